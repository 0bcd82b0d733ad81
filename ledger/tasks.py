"""What Celery runs."""

from celery import shared_task

from ledger import actions
from ledger.alerts import queue


@shared_task
def sweep() -> None:
    actions.sweep()
    queue.sweep()


@shared_task
def deliver(action_id: str) -> None:
    actions.deliver(action_id)


@shared_task
def alert(alert_id: str) -> None:
    queue.deliver(alert_id)
