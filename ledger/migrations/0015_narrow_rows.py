"""Lets new rows be narrower. No stored row is read or changed."""

from typing import Any

from django.db import migrations, models

from ledger.models.columns import SPARSE_COLUMNS

_OF_A_STEP = {
    int: "estimate_tokens tokens replayed_seq generation undo_generation undo_seq resource_version undo_version"
    " user_message_seq model_message_seq",
    float: "estimate_cost estimate_seconds cost undone_at crossed overlap mark",
    str: "trace_id span_id args_print batch after branches default_undo source_run source_step repeats hits pending"
    " approval verdict",
}
_SPARSE = [("step", name, kind) for kind, names in _OF_A_STEP.items() for name in names.split()]
_SPARSE.append(("payload", "text", str))


def allow_null(apps: Any, schema_editor: Any) -> None:
    """SQLite would copy each table, and stores a blank in no room as it is."""
    for model, name, _ in _SPARSE if schema_editor.connection.vendor == "postgresql" else ():
        schema_editor.execute(f'ALTER TABLE ledger_{model} ALTER "{name}" DROP NOT NULL')


class Migration(migrations.Migration):
    dependencies = (("ledger", "0014_long_values"),)

    operations = (
        migrations.AddField("event", "packed", models.BinaryField(null=True)),
        migrations.AddField("payload", "packed", models.BinaryField(null=True)),
        migrations.SeparateDatabaseAndState(
            [migrations.RunPython(allow_null)],
            [migrations.AlterField(model, name, SPARSE_COLUMNS[kind](null=True)) for model, name, kind in _SPARSE],
        ),
    )
