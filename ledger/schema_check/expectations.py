"""Checks a result against the JSON Schema that its step declared in `expect`."""

import re
import time
from collections.abc import Callable
from typing import Any

from ledger.core.errors import Invalid
from ledger.core.json_text import dumps, encodable, line
from ledger.schema_check import sandbox

# Without these keywords, the work is bounded by the schema's size times the value's.
_UNBOUNDED = re.compile(r'"(?:\$ref|\$dynamicRef|\$recursiveRef|unevaluated|pattern|format|uniqueItems|multipleOf)')
_SMALL_SCHEMA = 8192
_SMALL_PRODUCT = 10_000_000  # Some milliseconds at worst.

_sandbox = sandbox.Sandbox()


def check_schema(schema: Any, field: str, seconds: float) -> None:
    try:
        reason = line(_fault(_text(schema), "", seconds), 300)
    except sandbox.Overran:
        reason = _overran(seconds)
    if reason:
        raise Invalid("invalid_event", f"`{field}` is not a usable, self-contained JSON Schema: {reason}")


def mismatch(schema: Any, value: Any, seconds: float) -> str:
    """What is wrong with the value, or "" if it is as expected."""
    try:
        return line(_fault(_text(schema), _text(value), seconds), 500)
    except sandbox.Overran:
        return f"It could not be checked: {_overran(seconds)}"


def countdown(seconds: float) -> Callable[[], bool]:
    """Says whether this thread, with its checks in the child, has any of so many seconds left.

    It counts CPU time and not the clock's, so that neither a busy machine nor a wait for a lock uses them up.
    """
    deadline, soonest = _cpu_seconds() + seconds, time.monotonic() + seconds  # That clock needs no system call.
    return lambda: time.monotonic() <= soonest or _cpu_seconds() <= deadline


def _cpu_seconds() -> float:
    return time.thread_time() + _sandbox.spent.seconds


def _fault(schema: str, value: str, seconds: float) -> str:
    if len(schema) <= _SMALL_SCHEMA and len(schema) * len(value) <= _SMALL_PRODUCT and not _UNBOUNDED.search(schema):
        return sandbox.fault(schema, value)
    return _sandbox.fault(schema, value, seconds)


def _text(value: Any) -> str:
    text = dumps(value)
    return dumps(encodable(value)) if "\\ud" in text else text


def _overran(seconds: float) -> str:
    return f"the schema needs over {seconds:g} s (AFTERLOG_MAX_EXPECT_SECONDS) or {sandbox.MEMORY >> 20} MiB."
