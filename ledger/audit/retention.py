"""The rule that erases a project's runs once they have been at rest for some days."""

import logging
import time
from functools import partial
from itertools import chain, zip_longest

from django.db.models import QuerySet

from ledger.append import transact
from ledger.audit import erase
from ledger.core.enums import LEDGER
from ledger.core.plurals import count
from ledger.core.rules import steps
from ledger.core.rules.erasure import By
from ledger.core.unit_of_work import UnitOfWork
from ledger.models import Project, Run, SpanMessage
from ledger.models.spans import REMEMBERED_SECONDS

logger = logging.getLogger(__name__)

DAY = 86_400
BATCH = 1_000  # Runs of one project in one pass.
BATCH_SECONDS = 20.0  # Passes begin a minute apart, and on SQLite agents wait for each run's transaction.


def apply() -> int:
    """Erases one batch of what is due, and says how many runs that was. Safe to run twice at once."""
    # These may belong to a trace that never became a run, which no erasure would reach.
    SpanMessage.objects.filter(received_at__lt=time.time() - REMEMBERED_SECONDS).delete()
    deadline, erased = time.monotonic() + BATCH_SECONDS, 0
    batches = [due(project)[:BATCH] for project in Project.objects.filter(retention_days__isnull=False)]
    # In turns, so that one project's backlog does not hold up the others.
    for run in filter(None, chain.from_iterable(zip_longest(*batches))):
        if time.monotonic() >= deadline:
            break
        try:
            erased += transact(run.project, [run.name], partial(_expire, run=run))
        except Exception:
            logger.exception("Retention failed on run %s of %s, and goes on with the others.", run.name, run.project)
    return erased


def due(project: Project) -> QuerySet[Run]:
    return Run.objects.none() if project.retention_days is None else older_than(project, project.retention_days)


def older_than(project: Project, days: int) -> QuerySet[Run]:
    """Oldest first, from an index that holds only the runs at rest with something to erase."""
    resting = Run.objects.filter(project=project, retained_since__isnull=False).select_related("project")
    return resting.filter(retained_since__lte=time.time() - days * DAY).order_by("retained_since")


def _expire(work: UnitOfWork, run: Run) -> bool:
    """Since the batch was read, the run may have woken, or an admin may have thought better of the rule."""
    days = Project.objects.values_list("retention_days", flat=True).get(pk=run.project_id)
    steps.take_up_doubts(work, work.run(run.name))
    since = work.run(run.name).retained_since
    if days is None or since is None or since > work.now - days * DAY:
        return False
    reason = f"The project keeps values for {count(days, 'day')}."
    erase.within(work, run, LEDGER, {"reason": reason}, {"by": By.RETENTION, "days": days})
    return True
