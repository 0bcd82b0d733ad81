"""What each record adds to the Overview's figures. It reads records only, so it holds nothing that can be erased."""

from collections.abc import Iterator
from dataclasses import dataclass, field, fields
from enum import StrEnum
from typing import NamedTuple

from ledger.core.apply import is_blocking, needs_attention
from ledger.core.enums import ApprovalState, Orphaned, State
from ledger.core.json_text import Json
from ledger.core.state import Run, Step


class Figure(StrEnum):
    RUNS = "runs"
    WRITES = "writes"
    FAILURES = "failures"
    ORPHANS = "orphans"
    UNDOS = "undos"
    APPROVALS = "approvals"
    RUNS_DECIDED = "runs_decided"
    RUNS_UNDECIDED = "runs_undecided"
    CALLS_DECIDED = "calls_decided"
    CALLS_UNDECIDED = "calls_undecided"


# A part of a figure is one of these, followed by a name or by one of `WAITS`.
TOOL, AGENT, WAIT = "tool:", "agent:", "wait:"
WAITS = (0, 60, 300, 900, 3600, 4 * 3600, 86400)  # Seconds at which each band of waiting times begins.

_ANSWERS = ("pause", "repair", "probe", "proposal", "decline", "recovery", "close")  # A note decides nothing.
_OF_A_STEP = ("tool", "effect", "idempotent", "undoes", "state", "reason", "disputed", "reused", "tries", "started_at")
_OF_A_RUN = frozenset(one.name for one in fields(Run)) - {"name", "blocking"}


class Occurrence(NamedTuple):
    figure: Figure
    at: float
    parts: tuple[str, ...] = ()
    seconds: float = 0.0


@dataclass(slots=True)
class Memory:
    """What the next record of a run cannot be understood without."""

    run: Json = field(default_factory=dict)
    blocking: int = 0
    alerted_at: float | None = None  # The run came to need a person then, and nobody has decided since.
    asked: dict[str, float] = field(default_factory=dict)  # When each pending approval was asked for.


class Reader:
    """Takes a run's records in order. `steps` must have what it left there of each step that they name."""

    def __init__(self, memory: Memory, steps: dict[str, Json], *, from_log: bool) -> None:
        self.memory = memory
        self.steps = steps
        self._from_log = from_log
        self._run = Run("", blocking=memory.blocking, **memory.run)

    def read(self, record: Json) -> Iterator[Occurrence]:
        changes, now = record["changes"], record["recorded_at"]
        needed = needs_attention(self._run)
        for name, value in changes.get("run", {}).items():
            if name in _OF_A_RUN:
                setattr(self._run, name, value)
                self.memory.run[name] = value
        if record["seq"] == 1:
            yield Occurrence(Figure.RUNS, self._run.started_at or now)
        for name, facts in changes.get("steps", {}).items():
            yield from self._of_step(record, self.steps.setdefault(name, {}), facts)
        self.memory.blocking = self._run.blocking
        for name, facts in changes.get("approvals", {}).items():
            yield from self._of_approval(name, facts, now)
        if record["type"] in ("proposal", "recovery") or record["facts"].get("approved"):
            yield Occurrence(Figure.APPROVALS, now)
        yield from self._of_alert(record["type"], now, needed=needed)

    def _of_step(self, record: Json, kept: Json, facts: Json) -> Iterator[Occurrence]:
        was = _step(kept)
        kept.update((name, facts[name]) for name in _OF_A_STEP if name in facts)
        step, now = _step(kept), record["recorded_at"]
        self._run.blocking += is_blocking(step) - is_blocking(was)
        if (step.state, step.tries, step.reused) == (was.state, was.tries, was.reused):
            return
        at: float = min(record["at"], now) if "at" in record else now
        parts = (TOOL + step.tool, AGENT + self._run.agent)
        if step.state == State.COMMITTED and step.is_write and not (step.reused or step.undoes):
            if _is_first(kept, Figure.WRITES, step):
                yield Occurrence(Figure.WRITES, at)
        elif step.state == State.FAILED and _is_first(kept, Figure.FAILURES, step):
            yield Occurrence(Figure.FAILURES, at, parts)
        elif step.state == State.ORPHANED:
            # The ledger gives up on a log's call when it has read the log, which may be months after the call.
            is_logged = self._from_log and "at" not in record and step.reason != Orphaned.UNDO_UNKNOWN
            yield Occurrence(Figure.ORPHANS, min(step.started_at or now, now) if is_logged else at, parts)
        elif step.state == State.COMPENSATED:
            yield Occurrence(Figure.UNDOS, at)

    def _of_approval(self, name: str, facts: Json, now: float) -> Iterator[Occurrence]:
        if "asked_at" in facts:
            self.memory.asked[name] = facts["asked_at"]
        if "state" in facts and name in self.memory.asked:
            asked_at = self.memory.asked.pop(name)
            if facts["state"] in (ApprovalState.APPROVED, ApprovalState.DENIED):
                yield _wait(Figure.CALLS_DECIDED, asked_at, now)
            else:
                yield Occurrence(Figure.CALLS_UNDECIDED, now)

    def _of_alert(self, kind: str, now: float, *, needed: bool) -> Iterator[Occurrence]:
        alerted_at, needs = self.memory.alerted_at, needs_attention(self._run)
        if alerted_at is not None and (kind in _ANSWERS or not needs):
            self.memory.alerted_at = None
            if kind in _ANSWERS:
                yield _wait(Figure.RUNS_DECIDED, alerted_at, now)
            elif kind != "auto_resume":  # Such a run was never waiting for anyone.
                yield Occurrence(Figure.RUNS_UNDECIDED, now)
        if needs and not needed:
            self.memory.alerted_at = now


def _step(kept: Json) -> Step:
    return Step("", "", **{name: kept[name] for name in _OF_A_STEP if name in kept})


def _is_first(kept: Json, figure: Figure, step: Step) -> bool:
    """A try counts once, although a refused undo or a second repair puts its step in the same state again."""
    counted, kept[figure] = kept.get(figure), step.tries
    return bool(counted != step.tries)


def _wait(figure: Figure, since: float, now: float) -> Occurrence:
    seconds = max(now - since, 0.0)
    return Occurrence(figure, now, (f"{WAIT}{max(band for band in WAITS if band <= seconds)}",), seconds)
