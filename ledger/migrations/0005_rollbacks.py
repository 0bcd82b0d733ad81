"""Adds resources' versions, rollbacks, and the requests that stand in for an executor."""

from typing import Any

from django.db import migrations, models
from django.db.models import Q

from ledger.migrations._columns import add_columns, fields

# As `apply` derives it for a write that has no version.
_MARK = """
    UPDATE ledger_step SET mark = granted_at
    WHERE resource > '' AND effect <> 'read' AND undoes = '' AND NOT reused AND granted_at IS NOT NULL
    AND (disputed OR state IN ('running', 'committed', 'orphaned', 'compensating'))
"""


def of_a_project() -> list[tuple[str, Any]]:
    project: Any = models.ForeignKey("ledger.project", models.CASCADE, related_name="+", db_index=False)
    return [("id", models.TextField(primary_key=True, serialize=False)), ("project", project)]


class Migration(migrations.Migration):
    dependencies = [("ledger", "0004_gates")]
    operations = [
        add_columns("action", request=str, over=float),
        add_columns("run", undo_seq=int, undo_paused=bool, rollback=str),
        add_columns("step", commutes=bool, resource_version=int, undo_version=int, crossed=float),
        add_columns("step", pending=str, overlap=float, missed=str, mark=float),
        migrations.RunSQL(_MARK),
        migrations.AddIndex(
            "step", models.Index(fields=["resource", "commutes", "mark"], name="step_mark", condition=Q(mark__gt=0))
        ),
        migrations.AddIndex(
            "run", models.Index(fields=["project", "id"], name="run_proposed", condition=Q(proposed_seq__gt=0))
        ),
        migrations.AddIndex(
            "step", models.Index(fields=["resource"], name="step_unsettled", condition=Q(mark__gt=0, watched=True))
        ),
        migrations.CreateModel(
            "HttpRequest",
            [*of_a_project(), *fields(kind=str, subject=str, current=bool, terms=str, headers=str)],
            {
                "constraints": [
                    models.UniqueConstraint(
                        fields=["project", "kind", "subject"], name="request_once", condition=Q(current=True)
                    )
                ]
            },
        ),
        migrations.CreateModel(
            "Rollback",
            [
                *of_a_project(),
                *fields(digest=str, phase=str, proposed_by=str, proposed_seq=int, approved_by=str, paused_by=str),
                *fields(created_at=float, moved_at=float),
            ],
            {"indexes": [models.Index(fields=["project", "created_at"], name="rollback_newest")]},
        ),
        migrations.CreateModel(
            "Item",
            [
                (
                    "pk",
                    models.CompositePrimaryKey(
                        "run_id", "name", blank=True, editable=False, primary_key=True, serialize=False
                    ),
                ),
                (
                    "run",
                    models.ForeignKey(
                        "ledger.run", models.DO_NOTHING, related_name="+", db_index=False, db_constraint=False
                    ),
                ),
                *fields(name=str, rollback=str, position=int, step=str, tool=str, action=str, approved_seq=int),
                *fields(progress=str, why=str, because=str, open=bool, parked=bool),
                *fields(resource_lane=int, resource_stage=int, tool_lane=int, tool_stage=int),
            ],
            {
                "indexes": [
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
                ]
            },
        ),
    ]
