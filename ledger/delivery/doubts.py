"""Brings their disputes to the many runs that relied on one step, each in a transaction of its own.

This only makes them seen: a run that is written to before its turn takes up its doubts by itself.
"""

import time
from collections.abc import Callable, Iterator
from functools import partial

from ledger.append import transact
from ledger.core.rules import steps
from ledger.core.unit_of_work import UnitOfWork
from ledger.models import Doubt, Run

MOST = 200  # Runs in one sweep.
SECONDS = 0.6  # Of one sweep, which has other work too.


def due() -> Iterator[Callable[[], None]]:
    """A job for each run. It pauses after each for as long as that took, so that other writers get SQLite's lock."""
    until = time.monotonic() + SECONDS
    ids = Doubt.objects.filter(open=True).order_by("run_id").values_list("run_id", flat=True).distinct()[:MOST]
    for run in Run.objects.filter(pk__in=list(ids)).select_related("project"):
        began = time.monotonic()
        yield partial(transact, run.project, [run.name], partial(_take_up, name=run.name))
        if (now := time.monotonic()) > until:
            return
        time.sleep(now - began)


def _take_up(work: UnitOfWork, name: str) -> None:
    steps.take_up_doubts(work, work.run(name))
