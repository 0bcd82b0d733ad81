"""What Celery runs."""

import logging

from celery import shared_task
from celery.worker import state

from ledger import rollup
from ledger.accounts import submissions
from ledger.alerts import queue
from ledger.audit import retention, scheduled_verify, seal_copies, seals, sqlite_scrub
from ledger.delivery import actions, request_settings

logger = logging.getLogger(__name__)


@shared_task
def sweep() -> None:
    actions.sweep()
    queue.sweep()


@shared_task
def deliver(action_id: str) -> None:
    if not _stopping():
        actions.deliver(action_id)


@shared_task
def alert(alert_id: str) -> None:
    if not _stopping():
        queue.deliver(alert_id)


@shared_task
def retain() -> None:
    retention.apply()
    request_settings.forget_old_headers()
    submissions.forget_old()
    if left := sqlite_scrub.clear_if_due():
        logger.warning("Erased values may still be in the database's files. %s", left)


@shared_task
def seal() -> None:
    seals.seal_changed()
    scheduled_verify.request_due()
    seal_copies.send_all()


@shared_task
def count() -> None:
    rollup.count_all()


@shared_task
def check(project_id: str) -> None:
    scheduled_verify.carry_out(int(project_id))


def _stopping() -> bool:
    """Celery may still hand out a message or two after SIGTERM. The sweep sends those to another worker."""
    return state.should_stop is not None
