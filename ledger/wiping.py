"""What an erasure does to the tables, in a few statements for a run of any length."""

from django.db import connection

from ledger.core import texts
from ledger.core.erasure import By
from ledger.core.values import Json
from ledger.models import Action, Attempt, Payload, Residue, SpanLink, Step

# Seconds until the worker rewrites SQLite's files. Whoever asks for an erasure usually does that first. Retention
# erases all day long, and must not have writers wait for a rewrite each time.
_REQUESTED, _RETENTION = 30, 86_400


def wipe(project_id: int, run_id: int, record: Json) -> None:
    """The counterpart of `apply.forget`, for the rows that the transaction did not load."""
    Payload.objects.filter(run=run_id, seq__lt=record["seq"]).delete()
    steps = Step.objects.filter(run=run_id)
    steps.filter(evidence_seq=0).update(**texts.BLANK_STEP, evidence="{}")
    steps.filter(evidence_seq__gt=0).update(**texts.BLANK_STEP, evidence=texts.NO_EVIDENCE)
    Attempt.objects.filter(run=run_id).update(**texts.BLANK_ATTEMPT)
    Action.objects.filter(run=run_id).exclude(last_error="").update(last_error="")
    SpanLink.objects.filter(project=project_id, trace=record["run"]).update(title="")
    if connection.vendor == "sqlite":
        wait = _RETENTION if record["facts"]["by"] == By.RETENTION else _REQUESTED
        Residue.objects.create(due_at=record["recorded_at"] + wait)
