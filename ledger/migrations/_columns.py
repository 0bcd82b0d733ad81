"""Adds columns at no cost for each row. Django's own way copies a SQLite table once for each of them."""

from typing import Any

from django.db import migrations, models
from django.db.migrations.operations.base import Operation

# Released migrations rely on these. A column keeps its default in the database, where that does no harm.
_KINDS: dict[type, tuple[Any, str]] = {
    str: (models.TextField, "text NOT NULL DEFAULT ''"),
    bool: (models.BooleanField, "boolean NOT NULL DEFAULT FALSE"),
    int: (models.BigIntegerField, "bigint NOT NULL DEFAULT 0"),
    float: (models.FloatField, "double precision NOT NULL DEFAULT 0"),
}


def add_columns(model: str, **kinds: type) -> Operation:
    """The rows that exist get "", False or 0."""
    sql = [f'ALTER TABLE ledger_{model} ADD COLUMN "{name}" {_KINDS[kind][1]}' for name, kind in kinds.items()]
    added: list[Operation] = [migrations.AddField(model, name, field) for name, field in fields(**kinds)]
    return migrations.RunSQL(tuple(sql), state_operations=added)


def fields(**kinds: type) -> list[tuple[str, Any]]:
    return [(name, _KINDS[kind][0]()) for name, kind in kinds.items()]
