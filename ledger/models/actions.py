"""The queue of actions, and the signs of life of those who work it. None of this is rebuilt from events."""

from django.db import models
from django.db.models import Q

from ledger.models import columns
from ledger.models.projections import Run


class Action(columns.Action, models.Model):
    run = models.ForeignKey(Run, models.DO_NOTHING, related_name="+", db_index=False, db_constraint=False)  # type: ignore[assignment]
    id = models.TextField(primary_key=True)
    queued_at = models.FloatField(null=True)  # When the sweep last sent Celery a message for it.

    class Meta:
        indexes = (
            models.Index(fields=["run", "seq", "position"], name="action_order"),
            models.Index(fields=["run", "type", "position"], name="action_open", condition=Q(open=True)),
            models.Index(fields=["run", "step"], name="action_step", condition=Q(open=True)),
            models.Index(fields=["due_at"], name="action_due", condition=Q(due_at__isnull=False)),
        )


class Doubt(columns.Doubt, models.Model):
    pk = models.CompositePrimaryKey("run_id", "name")
    run = models.ForeignKey(Run, models.DO_NOTHING, related_name="+", db_index=False, db_constraint=False)  # type: ignore[assignment]

    class Meta:
        indexes = (models.Index(fields=["run"], name="doubt_open", condition=Q(open=True)),)


class Pulse(models.Model):
    """A row for the sweep and one for the web servers: when it last lived, and since when without a gap.

    Further rows are stalls of the web servers, each from `seen_at` to `up_since`.
    """

    seen_at = models.FloatField()
    up_since = models.FloatField()


class Residue(models.Model):
    """An erasure whose values may still lie in SQLite's files. It commits with the erasure, so no crash loses it."""

    due_at = models.FloatField()  # When the background task is to clear the files.
    rewritten = models.BooleanField(default=False)  # Only the write-ahead log is still to be emptied.
