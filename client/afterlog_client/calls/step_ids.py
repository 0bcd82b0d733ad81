"""Step ids that a restarted agent arrives at again, by making the same calls."""

import threading
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from afterlog_client.calls.declarations import Call


@dataclass(frozen=True)
class _Occurrence:
    number: int
    writes_seen: int
    """The writes committed when it was called, and itself."""
    committed: bool = False


class StepIds:
    """Numbers the repeats of a call within one attempt: edit, test, edit, test.

    A call is a new step only if it committed and another write has committed since. After a
    failure or an unknown outcome it is a retry, which must keep its id and idempotency key.
    """

    def __init__(self, attempt: int, turn: str | None, planned: Iterable[str] = ()) -> None:
        self._attempt = attempt
        self._turn = turn
        self._lock = threading.Lock()
        self._planned = set(planned)
        self._in_plan: dict[Call, str] = {}
        self._latest: dict[str, _Occurrence] = {}
        self._watched_reads = {_identity(step): step for step in self._planned if _is_fresh(step)}
        self._reserved: set[tuple[str | None, str]] = set()
        self._writes = 0
        self._reads = 0

    def assign(self, call: Call) -> str:
        """The id under which `call` is about to be executed."""
        identity = call.identity(self._turn)
        with self._lock:
            if (call.batch, identity) not in self._reserved:
                self._latest[identity] = self._next(call, identity)
            step = _numbered(identity, self._latest[identity])
            if call.declaration.is_write or call.declaration.key or step in self._planned:
                return step
        return self.fresh(step)

    def identity(self, call: Call) -> str:
        """What the ids of all repeats of `call` begin with."""
        return call.identity(self._turn)

    def reserve(self, call: Call, batch: str) -> None:
        """Number `call` now, so that its id does not depend on which of its batch commits before it starts."""
        identity = call.identity(self._turn)
        with self._lock:
            self._latest[identity] = self._next(call, identity)
            self._reserved.add((batch, identity))

    def fresh(self, step: str) -> str:
        """An id that nothing else has, for a read that must be executed again."""
        with self._lock:
            self._reads += 1
            return f"{_identity(step)}-r{self._attempt}.{self._reads}"

    def earlier_read(self, step: str) -> str | None:
        """For a fresh read: the same read before it, if that may have failed and so be keeping a group broken."""
        with self._lock:
            return self._watched_reads.pop(_identity(step), None) if _is_fresh(step) else None

    def watch_read(self, call: Call, step: str) -> None:
        if call.group or step in self._planned:
            with self._lock:
                self._watched_reads[_identity(step)] = step

    def together(self, steps: Iterable[str]) -> None:
        """None of these came after another, so a retry of their batch must not take one for a new step."""
        with self._lock:
            for identity in map(_identity, steps):
                self._latest[identity] = replace(self._latest[identity], writes_seen=self._writes)

    def commit(self, call: Call, step: str) -> None:
        identity = _identity(step)
        with self._lock:
            latest = self._latest[identity]
            if not latest.committed and step == _numbered(identity, latest):
                self._latest[identity] = replace(latest, committed=True)
                self._writes += call.declaration.is_write

    def foresee(self, calls: Sequence[Call]) -> list[str]:
        """The ids that `calls` will get if they are made in this order from now on."""
        future = StepIds(self._attempt, self._turn)
        with self._lock:
            future._latest, future._writes = dict(self._latest), self._writes
        steps = []
        for call in calls:
            identity = call.identity(self._turn)
            future._latest[identity] = future._next(call, identity)
            steps.append(_numbered(identity, future._latest[identity]))
            future.commit(call, steps[-1])
        return steps

    def plan(self, steps: dict[Call, str]) -> None:
        with self._lock:
            self._in_plan.update(steps)
            self._planned.update(steps.values())

    def find(self, step: Call | str) -> str:
        """The id of a call that was planned or made before."""
        if isinstance(step, str):
            return step
        identity = step.identity(self._turn)
        with self._lock:
            latest = self._latest.get(identity, _Occurrence(1, 0))
            return self._in_plan.get(step) or _numbered(identity, latest)

    def _next(self, call: Call, identity: str) -> _Occurrence:
        seen = self._writes + call.declaration.is_write
        latest = self._latest.get(identity)
        if latest is None:
            return _Occurrence(1, seen)
        if not latest.committed:
            return _Occurrence(latest.number, seen)
        if call.declaration.key is None and self._writes > latest.writes_seen:
            return _Occurrence(latest.number + 1, seen)
        return latest


def _identity(step: str) -> str:
    return step.partition("-")[0]


def _is_fresh(step: str) -> bool:
    return step.partition("-")[2].startswith("r")


def _numbered(identity: str, occurrence: _Occurrence) -> str:
    return identity if occurrence.number == 1 else f"{identity}-{occurrence.number}"
