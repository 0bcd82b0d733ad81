"""Rollbacks, and how far each of their writes has come. Like actions, they are not rebuilt from events."""

from django.db import models
from django.db.models import Q

from ledger.models import columns
from ledger.models.projections import Run
from ledger.models.projects import Project


class Rollback(models.Model):
    """It holds no reason and no selection, since those may have to be erased. Its runs' chains have them."""

    id = models.TextField(primary_key=True)
    project = models.ForeignKey(Project, models.CASCADE, related_name="+", db_index=False)
    digest = models.TextField()
    phase = models.TextField()
    proposed_by = models.TextField()
    proposed_seq = models.BigIntegerField()  # In the project's chain. Or that of an approval which no run took.
    approved_by = models.TextField()
    paused_by = models.TextField()
    created_at = models.FloatField()
    moved_at = models.FloatField()  # Renewed while it is starting.

    class Meta:
        indexes = (models.Index(fields=["project", "created_at"], name="rollback_newest"),)


class Item(columns.Item, models.Model):
    pk = models.CompositePrimaryKey("run_id", "name")
    run = models.ForeignKey(Run, models.DO_NOTHING, related_name="+", db_index=False, db_constraint=False)  # type: ignore[assignment]

    class Meta:
        indexes = (
            models.Index(fields=["rollback", "position"], name="item_order"),
            models.Index(fields=["rollback", "position"], name="item_parked", condition=Q(parked=True)),
            *(
                models.Index(
                    fields=["rollback", f"{kind}_lane", f"{kind}_stage", "open", "position"],
                    name=f"item_{kind}_lane",
                    condition=Q(**{f"{kind}_lane__gt": 0}),
                )
                for kind in ("resource", "tool")
            ),
        )
