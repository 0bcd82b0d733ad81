"""Codex's rollouts: the items sent to and from the model, between events meant for its interface."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import chain, groupby

from afterlog_client.outcomes import Ending
from ingest.readers import fields, openai_chat
from ingest.readers.log import Call, LogItem, Result, Session, Usage, parsed
from ingest.talk import Talk
from ledger.core.json_text import Json, sha256
from ledger.jsonio.files import Source

NAME = "codex"

_WRAPPERS = ("session_meta", "response_item", "event_msg", "turn_context")
_CALLS = ("function_call", "custom_tool_call", "local_shell_call")
_EXIT = re.compile(r"^(?:Process exited with code|Exit code:) (-?\d+)", re.MULTILINE)
_RUNNING = re.compile(r"^(?:Process running with session|Script running with cell) ID (\S+)", re.MULTILINE)
_FAILED = re.compile(
    r"Script failed|(exec command|patch) rejected|(apply_patch verification|exec_command|write_stdin) failed"
    r"|failed (to parse function arguments|in sandbox)|unsupported call"
)
_ABORTED = re.compile(r"aborted( by user.*)?$", re.MULTILINE)
_IDE_REQUEST = re.compile(r"^## My request(?: for Codex)?:", re.MULTILINE)  # The editor's own notes come before it.
_TIME_ORDERED = re.compile(r"[0-9a-f]{8}-[0-9a-f]{4}-7")  # A version 7 UUID, which sorts by its time.
_COPYING_GAP = 0.5  # Seconds. A fork's history is written in one go, and no model answers so soon.


@dataclass(frozen=True)
class _Line:
    number: int
    kind: str
    item: Json
    at: float | None
    session: str = ""
    parent: str = ""
    copied: bool = False  # It happened in the session that this one was forked from.
    talk: Talk | None = None


def detect(source: Source) -> bool:
    return any(
        (fields.word(record.get("type")) in _WRAPPERS and "payload" in record) or _is_bare_meta(record)
        for record in source.first_records
    )


def read(source: Source) -> Iterator[Session]:
    for (session, parent), lines in groupby(_placed(_lines(source)), key=lambda line: (line.session, line.parent)):
        yield _session(source, session, parent, _with_talk(lines))


def _is_bare_meta(record: Json) -> bool:
    """Early versions wrote the session's description and its items with no wrapper."""
    return {"id", "timestamp", "instructions"} <= set(record) and not {"type", "messages"} & set(record)


def _lines(source: Source) -> Iterator[_Line]:
    for number, record in source.records():
        item = fields.members(record.get("payload", record))
        meta = fields.word(record.get("type")) == "session_meta" or _is_bare_meta(record)
        if not item and fields.word(record.get("type")) in _WRAPPERS:
            source.report(number, "Its `payload` must be an object.")
        kind = "session_meta" if meta else fields.word(item.get("type"))
        yield _Line(number, kind, item, fields.moment(record.get("timestamp")))


def _placed(lines: Iterable[_Line]) -> Iterator[_Line]:
    """Gives each line its session. A fork opens with a copy of its parent's lines, whose end is not marked."""
    session = parent = ancestor = ""
    copied = dated = False
    last = 0.0
    for line in lines:
        named = fields.identifier(line.item.get("id")) if line.kind == "session_meta" else ""
        turn = fields.identifier(line.item.get("turn_id"))
        soon = line.at is not None and abs(line.at - last) < _COPYING_GAP
        if named and named == ancestor:
            ancestor, copied = fields.identifier(line.item.get("forked_from_id")), True
        elif named and named != session:
            session = named
            parent = ancestor = fields.identifier(line.item.get("forked_from_id"))
            copied, dated = bool(parent), False
        elif copied and _TIME_ORDERED.match(turn) and _TIME_ORDERED.match(session):
            copied = dated = turn < session
        elif not dated and not soon:
            copied = False
        session = session or sha256(ascii(line.item))[:16]
        last = line.at or last
        yield replace(line, session=session, parent=parent, copied=copied)


def _with_talk(lines: Iterable[_Line]) -> Iterator[_Line]:
    """The model's words are taken from its items, which the events only repeat."""
    talk = Talk()
    for line in lines:
        if asked := _prompt(line):
            talk = talk.after_user(_IDE_REQUEST.split(asked, maxsplit=1)[-1])
        elif line.item.get("role") == "assistant":
            talk = talk.after_model(fields.text(line.item.get("content")))
        elif line.kind == "reasoning":
            talk = talk.after_model(thought=openai_chat.reasoning(line.item))
        elif line.kind.endswith("_output") or line.kind == "task_started":
            talk = talk.after_result()
        yield replace(line, talk=talk) if line.kind in _CALLS else line


def _session(source: Source, session: str, parent: str, lines: Iterator[_Line]) -> Session:
    labels = {"session": session, "source": NAME}
    opening, asked = [], ""
    for line in lines:
        if line.kind in (*_CALLS, "token_count") or line.kind.endswith("_output"):
            opening.append(line)
        if line.copied and line.kind != "session_meta":
            continue
        if cwd := fields.identifier(line.item.get("cwd")):
            labels.setdefault("cwd", cwd)
        if (asked := _prompt(line)) or line.kind in _CALLS:
            break
    entries = _batched(_entries(source, chain(opening, lines)))
    return Session(f"codex-{session}", fields.title(asked), NAME, labels, entries, parent=parent and f"codex-{parent}")


def _prompt(line: _Line) -> str:
    if line.kind == "user_message":
        return fields.text(line.item.get("message"))
    said = fields.text(line.item.get("content")) if line.item.get("role") == "user" else ""
    return "" if said.lstrip().startswith(("<", "# AGENTS.md")) else said  # Codex sends its context as the user.


def _entries(source: Source, lines: Iterable[_Line]) -> Iterator[LogItem | None]:
    """None stands where a model's message is known to have ended."""
    total = Usage(0)
    processes = _Processes()
    made: set[tuple[str, float | None]] = set()
    for line in lines:
        if line.kind == "token_count":
            spent, total = _spent(line, total)
            if spent.tokens > 0 and not line.copied:
                yield spent
        elif line.copied:
            continue
        elif line.kind in _CALLS:
            if not (call := _call(line)):
                source.report(line.number, "The call has no `name`.")
            elif (call.id, call.at) not in made:
                made.add((call.id, call.at))
                processes.note(call)
                yield call
        elif line.kind.removesuffix("_output") in _CALLS:
            yield None
            yield from processes.results(line)
        elif line.kind in ("task_started", "user_message", "turn_aborted"):
            yield None
    yield from processes.running.values()


def _spent(line: _Line, before: Usage) -> tuple[Usage, Usage]:
    """What is new in a report, and the total. Reports are cumulative, and repeat."""
    info = fields.members(line.item.get("info"))
    total, last = _usage(info.get("total_token_usage")), _usage(info.get("last_token_usage"))
    if not total.tokens:
        return total, before
    if last.tokens and (not before.tokens or total.tokens < before.tokens):  # It began elsewhere, or has begun again.
        new = last
    else:
        new = Usage(total.tokens - before.tokens, max(0, total.output_tokens - before.output_tokens))
    return replace(new, at=line.at, key=str(total.tokens)), total


def _usage(given: object) -> Usage:
    counts = fields.members(given)
    output = fields.count(counts.get("output_tokens"))
    return Usage(fields.count(counts.get("total_tokens")) or fields.count(counts.get("input_tokens")) + output, output)


def _call(line: _Line) -> Call | None:
    item = line.item
    tool = "local_shell" if line.kind == "local_shell_call" else fields.identifier(item.get("name"))
    args = item.get("arguments", item.get("input", item.get("action")))
    if line.kind == "function_call" and isinstance(args, str):
        args = parsed(args)
    call = fields.identifier(item.get("call_id", item.get("id")))
    return Call(call, tool, args or {}, at=line.at, talk=line.talk) if tool else None


class _Processes:
    """A command that outlasts its call is answered as running. Its end is told to a later call that polls it."""

    def __init__(self) -> None:
        self.running: dict[str, Result] = {}
        self._polled: dict[str, str] = {}

    def note(self, call: Call) -> None:
        args = fields.members(call.args)
        if call.tool in ("write_stdin", "wait"):
            self._polled[call.id] = fields.identifier(args.get("session_id", args.get("cell_id")))

    def results(self, line: _Line) -> Iterator[Result]:
        output = fields.flattened(line.item.get("output"))
        value = parsed(output) if isinstance(output, str) else output
        # Only the header speaks for the call: the command's own output may say anything.
        header = "" if isinstance(value, dict) else fields.text(output).partition("Output:")[0]
        exited = _EXIT.search(header)
        code = exited[1] if exited else fields.members(fields.members(value).get("metadata")).get("exit_code")
        failed = fields.identifier(code) not in ("", "0") or bool(_FAILED.match(header))
        call = fields.identifier(line.item.get("call_id"))
        ending = Ending.CUT_OFF if _ABORTED.search(header) else Ending.ERROR if failed else Ending.SUCCEEDED
        result = Result(call, value, ending, at=line.at)
        polled = self._polled.pop(call, "")
        if (running := _RUNNING.search(header)) and not polled:
            if earlier := self.running.get(running[1]):  # A resumed session numbers its processes afresh.
                yield earlier
            self.running[running[1]] = replace(result, ending=Ending.BACKGROUND)
            return
        yield result
        if polled in self.running and (exited or header.startswith(("Script completed", "Script failed"))):
            yield replace(result, call=self.running.pop(polled).call)


def _batched(entries: Iterable[LogItem | None]) -> Iterator[LogItem]:
    """Items carry no message id, but the calls of one message come together, before its usage and any output."""
    for are_calls, group in groupby(entries, key=lambda entry: isinstance(entry, Call)):
        if not are_calls:
            yield from filter(None, group)
            continue
        calls = [call for call in group if isinstance(call, Call)]
        yield from (replace(call, batch=calls[0].id) if len(calls) > 1 else call for call in calls)
