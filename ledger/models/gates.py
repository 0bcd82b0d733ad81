"""A project's gates and stops, and what the events say of the calls that met them."""

import json

from django.db import models
from django.db.models import Q

from ledger.core.enums import ApprovalState
from ledger.core.gates import definitions
from ledger.models import columns
from ledger.models.projections import Run
from ledger.models.projects import Project


class Gate(models.Model):
    project = models.ForeignKey(Project, models.CASCADE, related_name="gates", db_index=False)
    name = models.TextField()
    terms = models.TextField()  # JSON.
    changed_by = models.TextField()
    changed_at = models.FloatField()

    class Meta:
        constraints = (models.UniqueConstraint(fields=["project", "name"], name="gate_name"),)

    @property
    def definition(self) -> definitions.Gate:
        return definitions.Gate(name=self.name, **json.loads(self.terms))


class Stop(models.Model):
    """One that is in force. The project's chain has those that were lifted."""

    id = models.TextField(primary_key=True)
    project = models.ForeignKey(Project, models.CASCADE, related_name="stops")
    terms = models.TextField()  # JSON.
    actor = models.TextField()
    for_admin = models.BooleanField(default=False)  # A restore made it, and only an admin lifts it.
    created_at = models.FloatField()

    @property
    def reach(self) -> definitions.Reach:
        return definitions.Reach(**json.loads(self.terms))


class Approval(columns.Approval, models.Model):
    run = models.ForeignKey(Run, models.DO_NOTHING, related_name="+", db_index=False, db_constraint=False)  # type: ignore[assignment]
    id = models.TextField(primary_key=True)

    class Meta:
        indexes = (
            models.Index(fields=["run", "open"], name="approval_of_run"),
            models.Index(fields=["asked_at"], name="approval_pending", condition=Q(state=ApprovalState.PENDING.value)),
        )


class Hit(columns.Hit, models.Model):
    pk = models.CompositePrimaryKey("run_id", "name")
    run = models.ForeignKey(Run, models.DO_NOTHING, related_name="+", db_index=False, db_constraint=False)  # type: ignore[assignment]

    class Meta:
        indexes = (
            models.Index(fields=["gate", "kind", "at"], name="hit_of_gate"),
            models.Index(fields=["bucket", "at", "number"], name="hit_of_bucket", condition=Q(bucket__gt="")),
        )
