"""Makes a table's columns from a class in `ledger.core.state`, so that each field is declared once."""

from dataclasses import fields
from typing import TYPE_CHECKING, Any, get_args

from django.db import models

from ledger.core import state

_COLUMNS: dict[Any, Any] = {
    str: models.TextField,
    bool: models.BooleanField,
    int: models.BigIntegerField,
    float: models.FloatField,
}


# What most steps lack. In these, null is the same as 0 or "", and on PostgreSQL it saves a quarter of a row.
# So a query must not look for a blank in one.
SPARSE = frozenset(
    {"estimate_tokens", "estimate_cost", "estimate_seconds", "tokens", "cost", "replayed_seq", "generation"}
    | {"undone_at", "undo_generation", "undo_seq", "resource_version", "undo_version", "crossed", "overlap", "mark"}
    | {"user_message_seq", "model_message_seq", "trace_id", "span_id", "args_print", "batch", "after", "branches"}
    | {"default_undo", "source_run", "source_step", "repeats", "hits", "pending", "approval", "verdict"}
)


class _Sparse:
    sql_blank = "0"

    def select_format(self, compiler: Any, sql: str, params: Any) -> tuple[str, Any]:
        return f"COALESCE({sql}, {self.sql_blank})", params


class SparseInteger(_Sparse, models.BigIntegerField):
    pass


class SparseFloat(_Sparse, models.FloatField):
    pass


class SparseText(_Sparse, models.TextField):
    sql_blank = "''"


SPARSE_COLUMNS: dict[Any, Any] = {int: SparseInteger, float: SparseFloat, str: SparseText}


def _abstract_model(kind: type[Any]) -> type[models.Model]:
    """With the class's properties too. A model overrides the fields that are keys."""
    members: dict[str, Any] = {name: one for name, one in vars(kind).items() if isinstance(one, property)}
    for field in fields(kind):
        plain, *optional = get_args(field.type) or [field.type]
        members[field.name] = _COLUMNS[plain](null=bool(optional))
        if kind is state.Step and field.name in SPARSE:
            members[field.name] = SPARSE_COLUMNS[plain](null=True)
    members |= {"__module__": __name__, "Meta": type("Meta", (), {"abstract": True})}
    return type(f"{kind.__name__}Columns", (models.Model,), members)


if TYPE_CHECKING:
    from ledger.core.state import Action, Approval, Attempt, Doubt, EffectKey, Group, Hit, Item, Pointer, Run, Step
else:
    Run, Step, Attempt, Group = map(_abstract_model, (state.Run, state.Step, state.Attempt, state.Group))
    Pointer, EffectKey, Action = map(_abstract_model, (state.Pointer, state.EffectKey, state.Action))
    Approval, Hit, Item, Doubt = map(_abstract_model, (state.Approval, state.Hit, state.Item, state.Doubt))
