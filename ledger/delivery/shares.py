"""Shares a worker's threads, so that an address which hangs holds up only its own work.

A job that may not start waits here, on no thread, and a thread that ends a job takes the next. So the broker's queue
always drains. What waits is only a row's id: if the process dies, the sweep sends it again.
"""

import threading
from collections import Counter
from collections.abc import Callable
from typing import NamedTuple


class Party(NamedTuple):
    """Whom a job waits for."""

    project: object
    address: object


class Shares:
    def __init__(self, threads: int, stopping: Callable[[], bool]) -> None:
        self._free, self._stopping = threads, stopping
        self._lock = threading.Lock()
        self._waiting: dict[Party, dict[str, Callable[[], object]]] = {}  # Both in the order of their turns.
        self._parties: Counter[Party] = Counter()  # The threads that each holds.
        self._projects: Counter[object] = Counter()

    def offer(self, party: Party, name: str, job: Callable[[], object]) -> None:
        """Adds the job unless one of its name waits, and then runs jobs on this thread for as long as any may start."""
        with self._lock:
            self._waiting.setdefault(party, {}).setdefault(name, job)
        while not self._stopping() and (taken := self._take()):
            party, job = taken
            try:
                job()
            finally:
                with self._lock:
                    self._count(party, -1)

    def _take(self) -> tuple[Party, Callable[[], object]] | None:
        with self._lock:
            if not (ready := [party for party in self._waiting if self._has_room(party)]):
                return None
            party = min(ready, key=lambda one: (self._projects[one.project], self._parties[one]))
            jobs = self._waiting.pop(party)
            job = jobs.pop(next(iter(jobs)))
            if jobs:
                self._waiting[party] = jobs
            self._count(party, 1)
            return party, job

    def _has_room(self, party: Party) -> bool:
        held = self._projects[party.project]
        if self._parties[party]:
            return held < self._free  # So each that hangs takes at most half of what the others left.
        return self._free > (1 if held else 0)  # The last thread is for a project that has none.

    def _count(self, party: Party, change: int) -> None:
        self._free -= change
        self._parties[party] += change
        self._projects[party.project] += change
