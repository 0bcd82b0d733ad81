"""How far the actions of a run's latest recovery have come."""

import time
from dataclasses import dataclass

from django.db.models import Count, Max, Min, Q

from dashboard.run_page import step_queries
from ledger.core.enums import ActionStatus, ActionType, Status
from ledger.db import liveness
from ledger.models import Action, Run, Step

SHOWN = 12
# Beat asks for a sweep every second. This allows for a busy machine, and for a worker that is restarting.
WORKER_SILENCE = 20.0


@dataclass(frozen=True)
class Item:
    action: Action
    step: Step | None

    @property
    def retries(self) -> bool:
        return self.action.status == ActionStatus.PENDING and bool(self.action.tries and self.action.due_at)


@dataclass(frozen=True)
class Progress:
    undoing: bool
    items: list[Item]
    total: int
    done: int
    first: int  # The number of the first item shown.


@dataclass(frozen=True)
class Worker:
    seen_at: float | None
    alive: bool


def worker() -> Worker:
    seen_at = liveness.seen_at()
    return Worker(seen_at, seen_at is not None and time.time() - seen_at < WORKER_SILENCE)


def latest(run: Run) -> Progress | None:
    """None if there was no recovery, or if the agent has since taken the run up again."""
    every = Action.objects.filter(run=run).exclude(type=ActionType.PROBE)
    seq = every.aggregate(last=Max("seq"))["last"]
    if seq is None or seq < run.undo_seq:  # The latest compensation had no undo to send.
        return None
    batch = every.filter(seq=seq)
    done = Q(status=ActionStatus.SUCCEEDED)
    sums = batch.aggregate(total=Count("id"), done=Count("id", filter=done), type=Min("type"))
    undoing = sums["type"] == ActionType.COMPENSATE
    if run.status == Status.ACTIVE or not (undoing or run.status == Status.RESUMING):
        return None
    # Undos succeed in order, so this keeps the one in flight in view.
    skip = max(0, min(sums["done"] - 2, sums["total"] - SHOWN))
    shown = list(batch.order_by("position")[skip : skip + SHOWN])
    found = {step.name: step for step in step_queries.of(run).filter(name__in=[action.step for action in shown])}
    items = [Item(action, found.get(action.step)) for action in shown]
    return Progress(undoing, items, sums["total"], sums["done"], skip + 1)
