"""Adds what the ledger needs to find a call's step by itself."""

from django.db import migrations, models
from django.db.models import Q

from ledger.migrations._columns import add_columns


class Migration(migrations.Migration):
    dependencies = [("ledger", "0002_recorded_facts")]
    operations = [
        add_columns("action", tool=str, handler=str),
        add_columns("attempt", on_exit=str, shown=str, turn_print=str, paused_turn=str, turn_writes=int),
        add_columns("attempt", paused_seq=int),
        add_columns(
            "run", divergence=str, finished_seq=int, has_named=bool, matched=int, paused=int, replayed_from=int
        ),
        add_columns("step", likeness=str, family=str, scope=str, seen_in=int, seen_seq=int, replayed_seq=int),
        add_columns("step", by_model=bool, foreseen=bool, paused=bool, repeat=bool, branches=str),
        migrations.AddIndex(
            "step",
            models.Index(
                fields=["likeness", "seen_in", "position"], name="step_likeness", condition=Q(likeness__gt="")
            ),
        ),
        migrations.AddIndex(
            "step",
            models.Index(
                fields=["family", "seen_in", "position"], name="step_family", condition=Q(family__gt="", stands=True)
            ),
        ),
        migrations.CreateModel(
            "Pointer",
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
                ("name", models.TextField()),
                ("step", models.TextField()),
                ("seq", models.BigIntegerField()),
            ],
        ),
    ]
