"""The record itself. Triggers refuse to change it; docs/reference/format.md specifies it."""

from django.db import models
from django.db.models import Q

from ledger.core.json_text import dumps
from ledger.core.seals import Signed
from ledger.models.columns import SPARSE_COLUMNS
from ledger.models.projections import Run
from ledger.models.projects import Project


class Event(models.Model):
    """`record` is the truth, and `hash` its SHA-256. The other columns repeat parts of it for look-ups.

    Both are empty where the record is `packed`, so read it through `packing.Whole`.
    """

    pk = models.CompositePrimaryKey("run_id", "seq")
    # A constraint would cost a look-up for each event. A trigger keeps the run from being deleted instead.
    run = models.ForeignKey(Run, models.PROTECT, related_name="+", db_index=False, db_constraint=False)
    seq = models.BigIntegerField()
    project = models.ForeignKey(Project, models.DO_NOTHING, related_name="+", db_index=False, db_constraint=False)
    type = models.TextField()
    request = models.TextField(null=True)  # noqa: DJ001  The sender's `id`, which is unique where there is one.
    actor = models.TextField()
    recorded_at = models.FloatField()
    milestone = models.BooleanField()
    decision = models.BooleanField()
    stopped = models.BooleanField(db_default=False)  # The ledger answered `stop`.
    moved = models.BooleanField(null=True)  # It changed the run's status.
    cause = models.TextField(null=True)  # noqa: DJ001  Of the incident that it put the run in.
    setback = models.BooleanField(null=True)  # A step or an action did not simply go well.
    hash = models.TextField()
    record = models.TextField()
    packed = models.BinaryField(null=True)

    class Meta:
        constraints = (
            models.UniqueConstraint(
                fields=["run", "request"], name="event_request", condition=Q(request__isnull=False)
            ),
        )
        indexes = (
            models.Index(fields=["run", "seq"], name="event_milestone", condition=Q(milestone=True)),
            models.Index(fields=["run", "seq"], name="event_stopped", condition=Q(stopped=True)),
            models.Index(fields=["run", "seq"], name="event_checkpoint", condition=Q(type="checkpoint")),
            models.Index(fields=["project", "recorded_at"], name="event_decision", condition=Q(decision=True)),
        )


class Payload(models.Model):
    """An event's erasable content, as ASCII-escaped JSON: PostgreSQL's own JSON types would alter or refuse it."""

    pk = models.CompositePrimaryKey("run_id", "seq")
    run = models.ForeignKey(Run, models.DO_NOTHING, related_name="+", db_index=False, db_constraint=False)
    seq = models.BigIntegerField()
    text = SPARSE_COLUMNS[str](null=True)
    packed = models.BinaryField(null=True)  # As an event's.


class Seal(models.Model):
    """`text` is what was signed, and `hash` its SHA-256. `number`, `sealed_at` and `key` repeat parts of it."""

    pk = models.CompositePrimaryKey("project_id", "number")
    project = models.ForeignKey(Project, models.PROTECT, related_name="+", db_index=False)
    number = models.BigIntegerField()
    sealed_at = models.FloatField()
    key = models.TextField()
    hash = models.TextField()
    signature = models.TextField()
    handover = models.TextField(blank=True)
    text = models.TextField()

    @property
    def signed(self) -> Signed:
        return Signed(self.text, self.hash, self.signature, self.handover or None)

    @property
    def line(self) -> str:
        """The seal as it is printed, exported and kept elsewhere."""
        return dumps(self.signed.document())
