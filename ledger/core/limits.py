"""What one request may cost. With what is stored, a small event can be much work, or have a large answer."""

import time
from dataclasses import dataclass

from ledger.core.errors import Excessive
from ledger.core.json_text import dumps
from ledger.schema_check import expectations


@dataclass(frozen=True, slots=True)
class Limits:
    value_bytes: int = 1 << 20
    plan_steps: int = 10_000
    answer_bytes: int = 16 << 20
    seconds: float = 10.0
    expect_seconds: float = 0.5


class Allowance:
    """Counts CPU time and not the clock's, so that neither a busy machine nor a wait for a lock uses it up."""

    def __init__(self, limits: Limits) -> None:
        self.limits = limits
        self._deadline = _cpu_seconds() + limits.seconds
        self._soonest = time.monotonic() + limits.seconds  # This clock is read without a system call.
        self._room = limits.answer_bytes

    @property
    def has_room(self) -> bool:
        return self._room >= 0

    @property
    def has_time(self) -> bool:
        return time.monotonic() <= self._soonest or _cpu_seconds() <= self._deadline

    def carry(self, part_of_answer: object) -> None:
        self._room -= len(dumps(part_of_answer))

    def check(self) -> None:
        """Called before more work is begun. Raises if the request is to be given up."""
        if not self.has_room:
            limit = f"An answer may hold {self.limits.answer_bytes:,} bytes of stored results (AFTERLOG_MAX_BODY)."
            raise Excessive("answer_too_large", f"{limit} Nothing was stored: send the events in parts.")
        if not self.has_time:
            limit = f"A request's events may take {self.limits.seconds:g} s of CPU time (AFTERLOG_MAX_SECONDS)."
            raise Excessive("too_costly", f"{limit} Nothing was stored: send them in parts.")


def _cpu_seconds() -> float:
    return time.thread_time() + expectations.seconds_elsewhere()
