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


def _abstract_model(kind: type[Any]) -> type[models.Model]:
    """With the class's properties too. A model overrides the fields that are keys."""
    members: dict[str, Any] = {name: one for name, one in vars(kind).items() if isinstance(one, property)}
    for field in fields(kind):
        plain, *optional = get_args(field.type) or [field.type]
        members[field.name] = _COLUMNS[plain](null=bool(optional))
    members |= {"__module__": __name__, "Meta": type("Meta", (), {"abstract": True})}
    return type(f"{kind.__name__}Columns", (models.Model,), members)


if TYPE_CHECKING:
    from ledger.core.state import Action, Approval, Attempt, Doubt, EffectKey, Group, Hit, Item, Pointer, Run, Step
else:
    Run, Step, Attempt, Group = map(_abstract_model, (state.Run, state.Step, state.Attempt, state.Group))
    Pointer, EffectKey, Action = map(_abstract_model, (state.Pointer, state.EffectKey, state.Action))
    Approval, Hit, Item, Doubt = map(_abstract_model, (state.Approval, state.Hit, state.Item, state.Doubt))
