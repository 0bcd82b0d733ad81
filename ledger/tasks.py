"""What Celery runs."""

from celery import shared_task

from ledger import actions


@shared_task
def sweep() -> None:
    actions.sweep()


@shared_task
def deliver(action_id: str) -> None:
    actions.deliver(action_id)
