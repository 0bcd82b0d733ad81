"""A page of runs in a chosen order. Each order has an index, so a page costs the same in a project of any size."""

import math
from dataclasses import dataclass
from typing import Any

from django.db.models import QuerySet

from ledger.db.snapshot import snapshot
from ledger.models import Project, Run
from ledger.reads.figures import uncounted

COLUMNS = {"started": "started_at", "status": "status", "agent": "agent", "steps": "steps", "updated": "updated_at"}
SORTS = tuple(sign + name for name in COLUMNS for sign in ("", "-"))
NEWEST = "-started"
_NUMBERS: dict[str, Any] = {"started_at": float, "steps": int, "updated_at": float}
_COUNTED = ("steps", "updated_at")  # These are indexed in `CountedRun` only.


@dataclass(frozen=True)
class Order:
    """Runs that tie go by their id, in the same direction."""

    sort: str = NEWEST
    last_id: int | None = None  # Of the page before, and that run's value as text.
    last_value: str = ""

    @property
    def column(self) -> str:
        return COLUMNS[self.sort.removeprefix("-")]

    @property
    def descending(self) -> bool:
        return self.sort.startswith("-")

    @property
    def place(self) -> tuple[Any, int] | None:
        """None for the first page, and for a value that cannot be read."""
        try:
            value = _NUMBERS.get(self.column, str)(self.last_value)
        except ValueError:
            return None
        is_sound = isinstance(value, str) or (abs(value) < 2**63 and math.isfinite(value))
        return (value, self.last_id) if self.last_id and is_sound else None


def page(project: Project, runs: QuerySet[Run], order: Order, size: int) -> list[Run]:
    with snapshot():
        if order.column not in _COUNTED or (changed := uncounted.listed(project)) is None:
            return _first(runs, order, order.column, "id", size)
        # The index is right about every run but those that have changed since they were counted.
        counted = runs.filter(counted__project=project).exclude(pk__in=changed)
        found = _first(counted, order, f"counted__{order.column}", "counted__run_id", size)
        fresh = list(runs.filter(pk__in=changed).order_by().values_list(order.column, "id"))
        if place := order.place:
            fresh = [one for one in fresh if (one < place if order.descending else one > place)]
        found += runs.filter(pk__in=[run for _, run in sorted(fresh, reverse=order.descending)[:size]])
    return sorted(found, key=lambda run: (getattr(run, order.column), run.pk), reverse=order.descending)[:size]


def _first(runs: QuerySet[Run], order: Order, column: str, tie: str, size: int) -> list[Run]:
    sign, past = ("-", "lt") if order.descending else ("", "gt")
    runs = runs.order_by(sign + column, sign + tie)
    if not order.place:
        return list(runs[:size])
    value, last_id = order.place
    # Apart, since with OR the database would read all the runs that tie.
    tied = list(runs.filter(**{column: value, f"{tie}__{past}": last_id})[:size])
    return tied + list(runs.filter(**{f"{column}__{past}": value})[: size - len(tied)])
