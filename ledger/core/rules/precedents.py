"""Lets one decision of the rules serve for many of a batch's receipts.

Most of a batch tells of new steps that differ only in their names, values and times. The rules decide the first. If
that changed nothing but its own step and its attempt's counts, they would say the same of the next, so that one gets a
copy of the record with its own values put in. Nothing here says what becomes of a step, and any other event makes the
rules decide anew.
"""

from collections.abc import Callable, Iterator, Sequence
from operator import attrgetter
from typing import Any, NamedTuple

from ledger.core import apply, records
from ledger.core.draft import moment_after
from ledger.core.enums import Status
from ledger.core.json_text import Json
from ledger.core.protocol.answers import Answer, Noted
from ledger.core.protocol.events import Receipt
from ledger.core.protocol.validation import Arrival
from ledger.core.rules import declarations
from ledger.core.state import Attempt, Run, Step
from ledger.core.unit_of_work import UnitOfWork

_SAME = ("run", "tool", "outcome", "effect", "idempotent", "commutes", "batch", "attempt", "agent", "from_log")
# No rule decides by the values of these, for a new step that no gate applies to.
_OWN = ("step", "id", "at", "try", "title", "args", "undo", "probe", "result", "result_form", "error", "observed")
FEWEST, _AT_ONCE = 5, 100  # Events in a request that is worth the trouble, and receipts that follow together.
_FIELDS = frozenset({"type", *_SAME, *_OWN})
_COUNTS = frozenset({"commits", "writes"})
_ANSWERED_APART = ("status", "id", "run", "seq", "warnings")
_same = attrgetter(*_SAME)


class _Precedent(NamedTuple):
    run: Run
    attempt: Attempt
    record: Json
    facts: Json  # Of its step.
    seqs: list[str]  # The facts that name the event itself.
    counts: list[str]  # Those of the attempt that it raised.
    said: Json  # The rest of its answer.


_Follower = tuple[Receipt, Arrival, _Precedent]


def answers(work: UnitOfWork, arrivals: Sequence[Arrival], decide: Callable[[Arrival], Answer]) -> Iterator[Answer]:
    """The same as `decide` would give for each, and with the same records."""
    known: dict[object, _Precedent] = {}
    waiting: list[_Follower] = []
    names: set[tuple[str, str | None]] = set()  # Their steps and ids, which `work` does not know yet.

    def follow() -> Iterator[Answer]:
        if waiting:
            yield from _follow(work, waiting)
            waiting.clear()
            names.clear()

    for arrival in arrivals:
        event = arrival.event
        if len(waiting) == _AT_ONCE or (event.run, event.step) in names or (event.run, event.id) in names:
            yield from follow()
        kind = None
        if event.type == "receipt" and (kind := _kind(work, event, arrival)) and (precedent := known.get(kind)):
            waiting.append((event, arrival, precedent))
            names.add((event.run, event.step))
            names.add((event.run, event.id or event.step))
            continue
        yield from follow()
        written = len(work.written)
        yield (answer := decide(arrival))
        if kind and len(work.written) == written + 1 and (precedent := _precedent(work, answer)):
            known[kind] = precedent
        else:
            known.clear()
    yield from follow()


def _kind(work: UnitOfWork, event: Receipt, arrival: Arrival) -> tuple[Any, ...] | None:
    """What it must have in common with a precedent, if it can set or follow one."""
    if (
        not event.tool
        or event.outcome not in ("ok", "error")
        or event.context
        or not _FIELDS.issuperset(arrival.content)
    ):
        return None
    if work.step(event.run, event.step) or (event.id and work.record(event.run, event.id)):
        return None
    return (_same(event), not event.undo, not event.probe, not event.id, event.at is None)


def _precedent(work: UnitOfWork, answer: Answer) -> _Precedent | None:
    """Of the last record, which such a receipt has written."""
    record = work.written[-1].record
    run, changes = work.run(record["run"]), record["changes"]
    if answer.seq != record["seq"] or run.status != Status.ACTIVE or not changes.keys() <= {"steps", "attempts"}:
        return None
    counts = changes.get("attempts", {}).get(str(run.attempt), {})
    (step,) = work.load_steps(run.name, changes["steps"])
    if not _COUNTS.issuperset(counts) or any(work.controls.applying(run.owner, step.tool, step.is_write)):
        return None
    facts = changes["steps"][step.name]
    seqs = [name for name in facts if name.endswith("_seq")]
    said = {name: value for name, value in vars(answer).items() if value and name not in _ANSWERED_APART}
    return _Precedent(run, work.attempt(run.name, run.attempt), record, facts, seqs, list(counts), said)


def _follow(work: UnitOfWork, followers: list[_Follower]) -> list[Answer]:
    """One thing at a time for them all: a short loop stays in the processor's caches, and takes half the time."""
    prints = [_fingerprints(work, event, precedent) for event, _, precedent in followers]
    made: list[tuple[apply.EventContext, Json]] = []
    now = work.written[-1].record["recorded_at"]
    for (event, arrival, precedent), facts in zip(followers, prints, strict=True):
        run, now = precedent.run, moment_after(work, now)
        run.seq += 1
        record: Json = precedent.record | {"seq": run.seq, "recorded_at": now, "step": event.step}
        record["changes"] = _changes(event, precedent, facts, now)
        if event.at is not None:
            record["at"] = event.at
        if event.id:
            record["id"], record["request"] = event.id, work.fingerprint("request", arrival.request)
        made.append((apply.EventContext(work, run, run.seq, now, "receipt", arrival.content, {}), record))
    for (context, record), facts in zip(made, prints, strict=True):
        apply.to_step(context, Step(record["run"], record["step"]), facts)
    for context, record in made:
        record["prev"] = context.run.head
        written = records.write(record, context.content, context.findings, work.salt())
        context.run.head = written.hash
        work.add_written(written)
    for context, record in {record["run"]: (context, record) for context, record in made}.values():
        apply.to_head(context, record, context.run.head)
    return [
        Noted(id=event.id, run=event.run, seq=context.seq, warnings=arrival.warnings, **precedent.said)
        for (event, arrival, precedent), (context, _) in zip(followers, made, strict=True)
    ]


def _fingerprints(work: UnitOfWork, event: Receipt, precedent: _Precedent) -> Json:
    facts = precedent.facts.copy()
    facts["match"] = work.fingerprint("match", declarations.matched(event.args, None))
    if "result_print" in facts:
        facts["result_print"] = work.fingerprint("result", event.result)
    return facts


def _changes(event: Receipt, precedent: _Precedent, facts: Json, now: float) -> Json:
    for name in precedent.seqs:
        facts[name] = precedent.run.seq
    facts["granted_at"] = now
    facts["started_at"] = facts["ended_at"] = now if event.at is None else event.at
    if not precedent.counts:
        return {"steps": {event.step: facts}}
    attempt, counts = precedent.attempt, {}
    for name in precedent.counts:
        counts[name] = getattr(attempt, name) + 1
        setattr(attempt, name, counts[name])
    return {"steps": {event.step: facts}, "attempts": {str(attempt.number): counts}}
