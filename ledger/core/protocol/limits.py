"""What one request may cost. With what is stored, a small event can be much work, or have a large answer."""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

from ledger.core.errors import Excessive
from ledger.core.json_text import dumps


class Limits(NamedTuple):
    value_bytes: int = 1 << 20
    plan_steps: int = 10_000
    answer_bytes: int = 16 << 20
    seconds: float = 10.0
    expect_seconds: float = 0.5


class Checker(Protocol):
    """What needs a clock or another process, and so is handed to the core: `ledger.schema_check.expectations`."""

    def check_schema(self, schema: Any, field: str, seconds: float) -> None: ...
    def mismatch(self, schema: Any, value: Any, seconds: float) -> str: ...
    def countdown(self, seconds: float) -> Callable[[], bool]: ...


class Allowance:
    def __init__(self, limits: Limits, checker: Checker) -> None:
        self.limits = limits
        self.checker = checker
        self.has_time = checker.countdown(limits.seconds)
        self._room = limits.answer_bytes

    @property
    def has_room(self) -> bool:
        return self._room >= 0

    def carry(self, part_of_answer: object) -> None:
        self._room -= len(dumps(part_of_answer))

    def check(self) -> None:
        """Called before more work is begun. Raises if the request is to be given up."""
        if not self.has_room:
            limit = f"An answer may hold {self.limits.answer_bytes:,} bytes of stored results (AFTERLOG_MAX_BODY)."
            raise Excessive("answer_too_large", f"{limit} Nothing was stored: send the events in parts.")
        if not self.has_time():
            limit = f"A request's events may take {self.limits.seconds:g} s of CPU time (AFTERLOG_MAX_SECONDS)."
            raise Excessive("too_costly", f"{limit} Nothing was stored: send them in parts.")
