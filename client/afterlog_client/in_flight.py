"""The writes that an attempt has asked for and has no receipt of, and how long its end waits for them."""

import time
from typing import Protocol


class Write(Protocol):
    is_abandoned: bool

    def cancel(self) -> None: ...


class InFlight:
    def __init__(self, grace: float) -> None:
        self.writes: set[Write] = set()
        self._grace = grace
        self._deadline: float | None = None

    def is_over(self, *, in_a_hurry: bool) -> bool:
        """Ask until it is. A write that somebody awaits is waited for, and any other is cancelled after the grace."""
        writes = self.writes.copy()
        if not writes:
            return True
        if self._deadline is None and (in_a_hurry or all(write.is_abandoned for write in writes)):
            self._deadline = time.monotonic() + self._grace
        if self._deadline is None or time.monotonic() < self._deadline:
            return False
        for write in writes:
            write.cancel()
        return True
