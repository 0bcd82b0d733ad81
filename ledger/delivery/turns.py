"""Moves a rollback on: gives their turn to the runs whose next undo had to wait for other runs.

Whoever ends an undo looks at those that come next. That is only for speed: the sweep finds any that it misses.
"""

import time
from collections.abc import Iterable
from functools import partial

from django.db.models import Exists, OuterRef, Q, QuerySet, Subquery

from ledger.append import transact
from ledger.core.enums import Phase
from ledger.core.rules.recovery import compensation
from ledger.core.unit_of_work import UnitOfWork
from ledger.db.pacing import spare_the_lock
from ledger.models import Item, Project, Rollback

STARTING_SECONDS = 60.0  # An approval that reaches no further run in this time has lost its process.
MOST = 200  # Turns in one call.
_NEXT = 50
_KINDS = ("resource", "tool")

Lane = tuple[str, str, int, int]  # As in `UnitOfWork.vacated`.


def after(project: Project, vacated: Iterable[Lane]) -> None:
    _give(project, [], list(vacated))


def of(rollback: Rollback) -> None:
    waiting = Item.objects.filter(rollback=rollback.id, parked=True).order_by("position")
    due = _ready(waiting) if rollback.phase == Phase.RUNNING else waiting
    _give(rollback.project, list(due.values_list("run__name", flat=True)[:MOST]), [])


def under_way(now: float) -> list[Rollback]:
    """Those that have a run waiting, once any whose approval broke off have been given up."""
    parked = Item.objects.filter(rollback=OuterRef("id"), parked=True)
    lost = Rollback.objects.filter(phase=Phase.STARTING, moved_at__lt=now - STARTING_SECONDS)
    if lost.exists():
        lost.update(phase=Phase.ABANDONED)
    return list(Rollback.objects.filter(Exists(parked)).exclude(phase=Phase.STARTING).select_related("project"))


def _give(project: Project, runs: list[str], vacated: list[Lane]) -> None:
    until = time.monotonic() + 1
    for _ in range(MOST):
        while vacated and not runs:
            runs = _next_in(*vacated.pop())
        if not runs or time.monotonic() > until:
            return
        name, began = runs.pop(0), time.monotonic()
        vacated += transact(project, [name], partial(_take, name=name))
        if runs:
            spare_the_lock(time.monotonic() - began)


def _take(work: UnitOfWork, name: str) -> list[Lane]:
    compensation.take_turn(work, work.run(name))
    return work.vacated


def _next_in(rollback: str, kind: str, lane: int, stage: int) -> list[str]:
    behind = _in_lane(rollback, kind, lane).filter(**{f"{kind}_stage__gt": stage})
    positions = list(behind.values_list("position", flat=True)[:_NEXT])
    waiting = Item.objects.filter(rollback=rollback, position__in=positions, parked=True).order_by("position")
    return list(_ready(waiting).values_list("run__name", flat=True)) if positions else []


def _in_lane(rollback: object, kind: str, lane: object) -> QuerySet[Item]:
    held = Item.objects.filter(rollback=rollback, **{f"{kind}_lane": lane, f"{kind}_lane__gt": 0})
    return held.order_by(f"{kind}_stage", "open", "position")


def _ready(waiting: QuerySet[Item]) -> QuerySet[Item]:
    """Those for which `compensation` will find nothing ahead, or something that has ended."""
    for kind in _KINDS:
        lane = _in_lane(OuterRef("rollback"), kind, OuterRef(f"{kind}_lane"))
        ahead = lane.filter(**{f"{kind}_stage__lt": OuterRef(f"{kind}_stage")})
        waiting = waiting.alias(**{f"{kind}_ahead": Subquery(ahead.values("open")[:1])})
    is_clear = Q(resource_ahead__isnull=True, tool_ahead__isnull=True)
    return waiting.filter(is_clear | Q(resource_ahead=False) | Q(tool_ahead=False))
