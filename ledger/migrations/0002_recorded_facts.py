"""Gives events the columns that reports search by, and marks the runs that were read from a log."""

import json
from typing import Any

from django.db import migrations, models
from django.db.models import Exists, OuterRef, Q

from ledger.core.records import progress
from ledger.db import triggers
from ledger.db.sql import leniently

# No record that lacks all of these has anything to put in the new columns.
WORTH_READING = ('"status_seq":', '"reason":', '"orphaned"', '"failed"', '"disputed":', '"late":', '"type":"action"')
WITHOUT_DEFAULT: tuple[Any, ...] = (
    *(("run", "erased_seq", models.BigIntegerField()), ("run", "erased_by", models.TextField())),
    *(("run", "from_log", models.BooleanField()), ("step", "has_expect", models.BooleanField())),
    *(("step", name, models.TextField()) for name in ("args_print", "default_undo")),
    *(("attempt", name, models.FloatField()) for name in ("short_needed", "short_left")),
    ("attempt", "short_of", models.TextField()),
)


def fill_events(apps: Any, schema_editor: Any) -> None:
    if schema_editor.connection.vendor == "postgresql":
        schema_editor.execute("DROP TRIGGER IF EXISTS ledger_event_kept ON ledger_event")
    else:
        schema_editor.execute("DROP TRIGGER IF EXISTS ledger_event_no_update")
    events = apps.get_model("ledger", "Event").objects
    chosen = events.filter(Q.create([("record__contains", text) for text in WORTH_READING], connector=Q.OR))
    with leniently():
        for run, seq, record in chosen.values_list("run_id", "seq", "record").iterator():
            try:
                moved, cause, setback = progress(json.loads(record))
            except (ValueError, RecursionError, TypeError, KeyError, AttributeError):
                continue  # It is damaged, and `verify` names it.
            if moved or cause or setback:
                events.filter(run_id=run, seq=seq).update(moved=moved, cause=cause, setback=setback)
    triggers.install(schema_editor.connection.alias)


def mark_logged_runs(apps: Any, schema_editor: Any) -> None:
    """An importer or the trace route wrote the ids of their events. The hook is known only by its label."""
    imported = Q(request__startswith="import:") | Q(request__startswith="otlp:")
    events = apps.get_model("ledger", "Event").objects.filter(imported, run=OuterRef("pk"))
    labelled = apps.get_model("ledger", "Run").objects.filter(labels__contains='"source":')
    labelled.filter(Exists(events) | Q(labels__contains='"source":"claude-code-hook"')).update(from_log=True)


class Migration(migrations.Migration):
    dependencies = [("ledger", "0001_initial")]
    operations = [
        migrations.AddField("event", "moved", models.BooleanField(null=True)),
        migrations.AddField("event", "cause", models.TextField(null=True)),
        migrations.AddField("event", "setback", models.BooleanField(null=True)),
        # Columns now come from `state`, and have no default. One that the database keeps does no harm.
        migrations.SeparateDatabaseAndState(state_operations=[migrations.AlterField(*one) for one in WITHOUT_DEFAULT]),
        migrations.RunPython(fill_events),
        migrations.RunPython(mark_logged_runs),
    ]
