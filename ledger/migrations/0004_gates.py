"""Adds gates, stops, approvals, and keys that are bound to an agent."""

from typing import Any

from django.db import migrations, models
from django.db.models import Q

from ledger.migrations._columns import add_columns, fields

_VERSION = """
    CREATE FUNCTION ledger_gates_version(project bigint) RETURNS text LANGUAGE plpgsql VOLATILE AS $$ BEGIN
        PERFORM pg_advisory_xact_lock_shared(hashtext('ledger_gates'), project::int);
        RETURN (SELECT gates_version FROM ledger_project WHERE id = project);
    END $$
"""


def add_function(apps: Any, editor: Any) -> None:
    if editor.connection.vendor == "postgresql":
        editor.execute(_VERSION)


def run() -> tuple[str, Any]:
    return "run", models.ForeignKey(
        "ledger.run", models.DO_NOTHING, related_name="+", db_index=False, db_constraint=False
    )


class Migration(migrations.Migration):
    dependencies = [("ledger", "0003_matching")]
    operations = [
        add_columns("action", claimed_by=str),
        add_columns("run", first_agent=str, stopped_by=str, parked_on=str, approval_due=float),
        add_columns("step", ungated=bool, requested=bool, approval=str, withheld=bool, hits=str),
        add_columns("key", agent=str),
        add_columns("project", gates_version=str),
        migrations.CreateModel(
            "Gate",
            [
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("project", models.ForeignKey("ledger.project", models.CASCADE, related_name="gates", db_index=False)),
                *fields(name=str, terms=str, changed_by=str, changed_at=float),
            ],
            {"constraints": [models.UniqueConstraint(fields=["project", "name"], name="gate_name")]},
        ),
        migrations.CreateModel(
            "Stop",
            [
                ("id", models.TextField(primary_key=True, serialize=False)),
                ("project", models.ForeignKey("ledger.project", models.CASCADE, related_name="stops")),
                *fields(terms=str, actor=str, created_at=float),
            ],
        ),
        migrations.CreateModel(
            "Approval",
            [
                ("id", models.TextField(primary_key=True, serialize=False)),
                run(),
                *fields(step=str, tool=str, gates=str, digest=str, likeness=str, state=str, open=bool),
                *fields(asked_seq=int, asked_at=float, seconds=float, expires_at=float),
                *fields(decided_seq=int, decided_by=str, decided_at=float, idempotency_key=str),
            ],
            {
                "indexes": [
                    models.Index(fields=["run", "open"], name="approval_of_run"),
                    models.Index(fields=["asked_at"], name="approval_pending", condition=Q(state="pending")),
                ]
            },
        ),
        migrations.CreateModel(
            "Hit",
            [
                (
                    "pk",
                    models.CompositePrimaryKey(
                        "run_id", "name", blank=True, editable=False, primary_key=True, serialize=False
                    ),
                ),
                run(),
                *fields(name=str, gate=str, kind=str, at=float, until=float),
                *fields(bucket=str, number=int, amount=float, ceiling=float, per=float),
            ],
            {
                "indexes": [
                    models.Index(fields=["gate", "kind", "at"], name="hit_of_gate"),
                    models.Index(fields=["bucket", "at", "number"], name="hit_of_bucket", condition=Q(bucket__gt="")),
                ]
            },
        ),
        migrations.RunPython(add_function),
    ]
