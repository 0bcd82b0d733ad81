"""Verification in the background, daily and on request, for the Audit page to show."""

import logging
import time
from contextlib import closing
from functools import partial

from django.db import transaction
from django.db.models import Q

from ledger.audit import seal_copies
from ledger.audit.keyring import CannotSeal
from ledger.audit.proof.seal_index import SealIndex
from ledger.audit.proof.verifier import Verification, hold
from ledger.audit.verify import verify
from ledger.core.errors import Invalid
from ledger.db import leases
from ledger.db.notify import wake
from ledger.db.outages import is_outage
from ledger.models import Check, Project

logger = logging.getLogger(__name__)

EVERY_SECONDS = 86_400
LEASE_SECONDS = 300  # Renewed between runs. It outlasts a run of millions of events.
_TASK = "ledger.tasks.check"


def latest(project: Project) -> Check | None:
    """Its `checked_at` is None until the first has ended."""
    return Check.objects.filter(project=project).first()


def request(project: Project) -> None:
    Check.objects.update_or_create(project=project, defaults={"pending": True})
    transaction.on_commit(partial(wake, [str(project.pk)], _TASK))


def request_due() -> None:
    """Also finds the requests whose message or worker was lost."""
    now = time.time()
    settled = Q(leased_until__gt=now) | Q(pending=False, checked_at__gt=now - EVERY_SECONDS)
    for project in Project.objects.exclude(pk__in=Check.objects.filter(settled).values("project")):
        request(project)


def carry_out(project_id: int) -> None:
    if not (lease := leases.take(Check.objects.filter(project=project_id), time.time(), LEASE_SECONDS, pending=True)):
        return
    project = Project.objects.get(pk=project_id)
    damage: list[str] = []
    try:
        with closing(SealIndex()) as seal_index:
            damage = _hold_copies(seal_index, project)
            found = verify(project.slug, seal_index, lambda: lease.renew(time.time()))
    except CannotSeal as error:
        found = Verification(project.slug, faults=[str(error)])
    except Exception as error:  # Or the page would go on showing the last result, which may be a good one.
        if is_outage(error):  # It is tried again when the lease ends.
            raise
        logger.exception("The verification of project %s could not finish.", project.slug)
        fault = f"The verification could not finish ({type(error).__name__}). The worker's log says where it stopped."
        found = Verification(project.slug, faults=[fault])
    for sentence in damage:
        found.fault(sentence)
    if found.problems:
        logger.error("Project %s failed verification. %s", project.slug, found.problems[0])
    counts = {"runs": found.runs, "events": found.events, "problems": found.problems, "caveats": found.caveats}
    lease.release(pending=False, checked_at=time.time(), **counts)


def _hold_copies(seal_index: SealIndex, project: Project) -> list[str]:
    damage = []
    for path, signed in seal_copies.in_folder(project):
        try:
            hold(seal_index, signed, str(path))
        except Invalid as error:
            damage.append(error.detail)
    return damage
