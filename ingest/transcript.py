"""A log's calls, results and usage as events, whatever format they were read from."""

import hashlib
import json
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from django.conf import settings

from afterlog_client.hook import names
from afterlog_client.outcomes import Ending
from ingest import effects
from ingest.readers.log import Call, Log, LogItem, Result, Script, Usage, identity
from ledger.core.json_text import canonical, finite, sha256

ID_PREFIX = "import:"
APART = "+"
_NAME_LENGTH = 180  # Ids end at 200 characters, and a repeated one needs room for its number.
_HEAD_LENGTH = 2000
_LATER_STAGES = {"waits": ("open", "result"), "open": ("result",)}


def events(run: str, log: Log) -> Iterator[dict[str, Any]]:
    """Each `id` holds the event's place in the log, and a digest of the log up to there."""
    steps, place = _Steps(), 0
    digest = hashlib.sha256(run.encode(errors="surrogatepass"))
    repeats: Counter[str] = Counter()
    when = _when(log.at)
    for entry in log.entries:
        # Of the entry and not of the event: a better guess at a tool's effect must not make an old log look new.
        told = canonical(finite(identity(entry)))
        if entry.apart:
            outcome = entry.ending.outcome if isinstance(entry, Result) else ""
            own = sha256(f"{digest.hexdigest()}{told}{outcome}")[:16]
            repeats[own] += 1
            event_id = f"{ID_PREFIX}{place}{APART}{own}-{repeats[own]}:{own}"
        else:
            place += 1
            digest.update(told.encode())
            event_id = f"{ID_PREFIX}{place}:{digest.hexdigest()[:16]}"
        event = {"id": event_id, **when, **_event(entry, steps)}
        when = _when(event.get("at")) if log.at else {}
        yield event


class SessionEvents:
    """Each `id` comes from the log's own names, so it is the same whichever copy or piece it is read from."""

    def __init__(self) -> None:
        self._steps = _Steps()
        self._latest: dict[str, str] = {}  # Steps, by their call's id.
        self._early: set[str] = set()  # Calls whose result came first.

    def of(self, entry: LogItem) -> dict[str, Any]:
        match entry:
            case Usage():
                return {"id": f"{ID_PREFIX}usage:{name(entry.key)}", **_usage(entry)}
            case Call():
                if entry.id not in self._early:
                    self._latest[entry.id] = self._steps.new(entry.id or entry.tool)
                self._early.discard(entry.id)
                step = self._latest[entry.id]
                return {"id": names.intent_id(step), **_intent(entry, step)}
            case Result():
                if stray := entry.call not in self._latest:
                    self._latest[entry.call] = self._steps.new(entry.call)
                    self._early.add(entry.call)
                step = self._latest[entry.call]
                return {"id": names.receipt_id(step, entry.ending.outcome), **_receipt(entry, step, stray=stray)}


def unwrapped(entries: Iterable[LogItem | Script], is_stored: Callable[[str], bool]) -> Iterator[LogItem]:
    """A script that already has a step keeps it. One that is settled there is not told again as its inner calls."""
    for entry in entries:
        if not isinstance(entry, Script):
            yield entry
        elif is_stored(names.receipt_id(name(entry.call.id), "ok")):
            continue
        elif entry.is_covered and not is_stored(names.intent_id(name(entry.call.id))):
            yield from entry.inner
        else:
            yield from (entry.call, *entry.inner, *filter(None, [entry.result]))


def superseding(event_id: str) -> list[str]:
    """The ids of the receipts that say more about a session's step. Once one is stored, this event is old news."""
    stage, _, step = event_id.removeprefix(ID_PREFIX).partition(":")
    return [f"{ID_PREFIX}{later}:{step}" for later in _LATER_STAGES.get(stage, ())]


def place(event_id: str) -> str:
    return event_id.rpartition(":")[0]


def ending(last_id: str, at: float | None) -> dict[str, Any]:
    """More may follow a log's last line, so the run is left idle. Calls still unanswered become orphans."""
    return {"id": last_id.replace(ID_PREFIX, f"{ID_PREFIX}end-"), "type": "finish", "outcome": "idle", **_when(at)}


def name(text: str) -> str:
    """As much of `text` as an id can hold."""
    return "".join(filter(str.isprintable, text[:_NAME_LENGTH])).strip()


@dataclass(frozen=True)
class _Waiting:
    step: str
    call: Call


class _Steps:
    """Names each call's step, and finds it again for the result, although a log may use one call id many times."""

    def __init__(self) -> None:
        self._uses: Counter[str] = Counter()
        self._waiting: dict[str, list[_Waiting]] = {}

    def new(self, wanted: str) -> str:
        step = base = name(wanted) or "call"
        while self._uses[step]:
            self._uses[base] += 1
            step = f"{base}-{self._uses[base]}"
        self._uses[step] += 1
        return step

    def open(self, call: Call) -> str:
        step = self.new(call.id or call.tool)
        # Once a later message uses an id again, a result with that id is no longer about the earlier call.
        same_message = [other for other in self._waiting.get(call.id, []) if call.batch == other.call.batch != ""]
        self._waiting[call.id] = [*same_message, _Waiting(step, call)]
        return step

    def close(self, result: Result) -> str | None:
        waiting = self._waiting.get(result.call)
        if not waiting:
            return None
        answered = next((other for other in waiting if other.call.tool == result.tool), waiting[0])
        if result.ending != Ending.AWAITS_APPROVAL:
            waiting.remove(answered)
        return answered.step


def _event(entry: LogItem, steps: _Steps) -> dict[str, Any]:
    match entry:
        case Usage():
            return _usage(entry)
        case Call():
            return _intent(entry, steps.open(entry))
        case Result():
            step = steps.close(entry)
            return _receipt(entry, step or steps.new(entry.call or entry.tool), stray=not step)


def _usage(usage: Usage) -> dict[str, Any]:
    output = {"output_tokens": usage.output_tokens} if usage.output_tokens else {}
    return {"type": "usage", "usage": {"tokens": usage.tokens, **output}, **_when(usage.at)}


def _intent(call: Call, step: str) -> dict[str, Any]:
    batch = {"batch": batch_name} if (batch_name := name(call.batch)) else {}
    declaration = _declaration(step, call.tool)
    context = {"context": said} if call.talk and (said := call.talk.context) else {}
    about = {**batch, **_when(call.at), **context, **({"log_line": call.origin} if call.origin else {})}
    return {"type": "intent", "record": True, **declaration, "args": fitted(call.args), **about}


def _receipt(result: Result, step: str, *, stray: bool) -> dict[str, Any]:
    subject = _declaration(step, result.tool) if stray else {"step": step}
    outcome = result.ending.outcome
    report = {"error" if outcome == "error" else "result": result.value}
    return {"type": "receipt", **subject, "outcome": outcome, **report, **_when(result.at)}


def _when(at: float | None) -> dict[str, float]:
    return {} if at is None else {"at": at}


def _declaration(step: str, tool: str) -> dict[str, Any]:
    return {"step": step, "tool": name(tool) or "unknown", "effect": effects.guess(tool).value}


def fitted(value: object) -> object:
    """The call has happened already, so it is worth more with the head of oversized arguments than rejected."""
    text = json.dumps(value)
    if len(text) <= settings.AFTERLOG_MAX_VALUE:
        return value
    return {"truncated": text[: min(_HEAD_LENGTH, settings.AFTERLOG_MAX_VALUE // 4)], "bytes": len(text)}
