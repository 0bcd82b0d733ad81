"""Budgets, and how much of them an attempt spent, in words."""

from typing import Any

from dashboard.spans import duration
from dashboard.wording import count
from ledger.models import Attempt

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
