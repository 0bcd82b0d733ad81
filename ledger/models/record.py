"""The record itself. Triggers refuse to change it; docs/reference/format.md specifies it."""

import json
from typing import Any

from django.db import models
from django.db.models import Q

from ledger.audit.proof.seals import Signed
from ledger.core.json_text import dumps
from ledger.models.projections import Run
from ledger.models.projects import Project


class Event(models.Model):
    """`record` is the truth, and `hash` its SHA-256. The other columns repeat parts of it for look-ups."""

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
    hash = models.TextField()
    record = models.TextField()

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

    def __str__(self) -> str:
        return f"{self.type} {self.seq}"


class Payload(models.Model):
    """An event's erasable content, as ASCII-escaped JSON: PostgreSQL's own JSON types would alter or refuse it."""

    pk = models.CompositePrimaryKey("run_id", "seq")
    run = models.ForeignKey(Run, models.DO_NOTHING, related_name="+", db_index=False, db_constraint=False)
    seq = models.BigIntegerField()
    text = models.TextField()

    def __str__(self) -> str:
        return f"payload {self.seq}"

    @property
    def content(self) -> dict[str, Any]:
        content: dict[str, Any] = json.loads(self.text)["content"]
        return content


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

    def __str__(self) -> str:
        return f"seal {self.number}"

    @property
    def signed(self) -> Signed:
        return Signed(self.text, self.hash, self.signature, self.handover or None)

    @property
    def line(self) -> str:
        """The seal as it is printed, exported and kept elsewhere."""
        return dumps(self.signed.document())
