from django.db import migrations, models
from django.db.models import Q

from ledger.migrations._columns import add_columns, fields

_ORPHAN = Q(blocking=True, state="orphaned")
_COUNT_REUSED = """
    UPDATE ledger_run SET reused = (SELECT COUNT(*) FROM ledger_step s WHERE s.run_id = ledger_run.id AND s.reused)
    WHERE id IN (SELECT s.run_id FROM ledger_step s WHERE s.reused)
"""


class Migration(migrations.Migration):
    dependencies = (("ledger", "0011_span_calls"),)

    operations = (
        add_columns("step", twin=str, unanswered=bool),
        add_columns("attempt", seen_since=int),
        migrations.AddIndex("step", models.Index(fields=["twin"], name="step_twin", condition=Q(unanswered=True))),
        migrations.AddIndex(
            "step", models.Index(fields=["run", "tool", "position"], name="step_orphan", condition=_ORPHAN)
        ),
        migrations.AddIndex(
            "step",
            models.Index(
                fields=["run", "tool", "resource", "position"], name="step_orphan_resource", condition=_ORPHAN
            ),
        ),
        migrations.AddIndex("action", models.Index(fields=["run", "step"], name="action_step", condition=Q(open=True))),
        add_columns("run", reused=int),
        migrations.RunSQL((_COUNT_REUSED,)),
        migrations.CreateModel(
            "Doubt",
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
                *fields(name=str, step=str, source_run=str, source_step=str, source_state=str, open=bool),
            ],
        ),
        migrations.AddIndex("doubt", models.Index(fields=["run"], name="doubt_open", condition=Q(open=True))),
    )
