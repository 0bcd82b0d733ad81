"""Steps as pages load them: without their payloads, which can be megabytes each."""

from django.db.models import QuerySet

from dashboard.text import labels
from dashboard.text.labels import Look
from ledger.core.enums import State
from ledger.models import Run, Step

TEXTS = ("declaration", "evidence", "trail", "after", "key_text", "resource_text")


def light() -> QuerySet[Step]:
    return Step.objects.defer(*TEXTS).order_by("rank")


def of(run: Run) -> QuerySet[Step]:
    return light().filter(run=run)


def named(run: Run, name: str) -> Step | None:
    """One step, whole."""
    return None if "\0" in name else Step.objects.filter(run=run, name=name).first()


def look(step: Step, logged: bool = False) -> Look:
    if step.disputed:
        return labels.DISPUTED
    return labels.LOGGED_FAILURE if logged and step.state == State.FAILED else labels.STEP[step.state]
