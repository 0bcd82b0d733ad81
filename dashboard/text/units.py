"""Lengths of time and budgets, in words."""

from typing import Any

from ledger.core.plurals import count
from ledger.models import Attempt


def age(seconds: float) -> str:
    """One whole unit. static/afterlog/times.js keeps it ticking by the same steps."""
    seconds = max(seconds, 0)
    if seconds < 60:
        return f"{int(seconds)} s"
    if seconds < 3600:
        return f"{int(seconds // 60)} min"
    if seconds < 2 * 86400:
        return f"{int(seconds // 3600)} h"
    return f"{int(seconds // 86400)} days"


def duration(seconds: float) -> str:
    """As `age`, but exact enough to compare tool calls."""
    if seconds < 0.001:
        return "<1 ms"
    if seconds < 0.9995:
        return f"{seconds * 1000:.0f} ms"
    if seconds < 60:
        return f"{seconds:.1f} s".replace(".0 ", " ")
    if seconds < 3600:
        return f"{seconds / 60:.1f} min".replace(".0 ", " ")
    return age(seconds)


_LIMITS = ("tokens", "cost", "seconds", "steps")


def budget(limits: Any) -> str:
    """As an event gave it. "" if it sets no limit."""
    given = limits if isinstance(limits, dict) else {}
    return ", ".join(_amount(name, given[name]) for name in _LIMITS if isinstance(given.get(name), int | float))


def spent(attempt: Attempt) -> str:
    """As in "1,840 of 2,000 tokens". "" if the attempt had no budget."""
    parts = []
    for name in _LIMITS:
        if (limit := getattr(attempt, f"max_{name}")) is not None:
            used = getattr(attempt, name)
            parts.append(
                f"{f'{used:,}' if name in ('tokens', 'steps') else _amount(name, used)} of {_amount(name, limit)}"
            )
    return ", ".join(parts)


def _amount(name: str, amount: float) -> str:
    if name == "cost":
        return f"${amount:.4f}" if 0 < amount < 0.01 else f"${amount:,.2f}"
    if name == "seconds":
        return duration(amount) if amount else "0 s"
    return count(round(amount), name.removesuffix("s"))
