"""The `str.format` strings over a call's arguments: its `key`, `resource`, `title` and `undoes`."""

import re
import string
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any

from afterlog_client.calls.redaction import redact
from afterlog_client.calls.values import Spelling, whole


@lru_cache(maxsize=1024)
def paths(template: str | None) -> list[list[str]]:
    """The fields of a template: `{order.id}` gives `["order", "id"]`."""
    fields = (name for _, name, _, _ in string.Formatter().parse(template or ""))
    return [re.split(r"[.\[\]]+", name) for name in fields if name is not None]


class Filler(string.Formatter):
    """Gives equal values the same text in every process. A key must also give other values another."""

    def __init__(self, redacted: frozenset[str], *, is_key: bool) -> None:
        self._redacted = redacted
        self._is_key = is_key

    def get_field(self, field_name: str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        value, name = super().get_field(field_name, args, kwargs)
        if value is None and self._is_key:
            raise ValueError(f"`{field_name}` is None, so unrelated calls would share the key")
        return value, name

    def format_field(self, value: Any, format_spec: str) -> Any:
        kind: Any = type(value)
        if kind is str or kind is int:
            return format(value, format_spec)
        if isinstance(value, float) and value.is_integer():
            with suppress(ValueError):  # A precision such as `.3` is for floats only.
                return format(int(value), format_spec)
        spelling = Spelling()
        bare = whole(spelling.of(value))
        spelled = redact(bare, self._redacted)
        if spelling.secrets and self._is_key:
            raise ValueError("it would hold a secret")
        # A model's own text has its sets in the process's order, and its redacted fields.
        if format_spec or (kind.__str__ is not object.__str__ and not spelling.has_set and spelled == bare):
            return format(value, format_spec)
        if spelling.unwritable:
            raise TypeError(spelling.unwritable)
        return format(spelled)
