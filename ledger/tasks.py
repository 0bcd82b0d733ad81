"""What Celery runs."""

import logging
from collections.abc import Callable
from functools import partial

from celery import shared_task
from celery.worker import state
from django.conf import settings

from ledger import rollup
from ledger.accounts import submissions
from ledger.alerts import queue
from ledger.audit import retention, scheduled_verify, seal_copies, seals, sqlite_scrub
from ledger.delivery import actions, request_settings
from ledger.delivery.shares import Party, Shares

logger = logging.getLogger(__name__)


def _stopping() -> bool:
    """Celery may still hand out a message or two after SIGTERM. The sweep sends those to another worker."""
    return state.should_stop is not None


_deliveries = Shares(settings.AFTERLOG_WORKER_THREADS, _stopping)
_alerts = Shares(settings.ALERT_THREADS, _stopping)
_chores = Shares(settings.CHORE_THREADS, _stopping)


@shared_task
def sweep() -> None:
    actions.sweep()
    queue.sweep()


@shared_task
def deliver(action_id: str) -> None:
    if party := actions.party_of(action_id):
        _deliveries.offer(party, action_id, partial(actions.deliver, action_id))


@shared_task
def alert(alert_id: str) -> None:
    if party := queue.party_of(alert_id):
        _alerts.offer(party, alert_id, partial(queue.deliver, alert_id))


@shared_task
def retain() -> None:
    _chore("retain", _retain)


@shared_task
def seal() -> None:
    _chore("seal", _seal)


@shared_task
def count() -> None:
    _chore("count", rollup.count_all)


@shared_task
def check(project_id: str) -> None:
    _chore("check", partial(scheduled_verify.carry_out, int(project_id)), project_id)


def _chore(kind: str, job: Callable[[], object], name: str = "") -> None:
    _chores.offer(Party(kind, kind), name, job)


def _retain() -> None:
    retention.apply()
    request_settings.forget_old_headers()
    submissions.forget_old()
    if left := sqlite_scrub.clear_if_due():
        logger.warning("Erased values may still be in the database's files. %s", left)


def _seal() -> None:
    seals.seal_changed()
    scheduled_verify.request_due()
    seal_copies.send_all()
