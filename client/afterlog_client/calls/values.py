"""Python values as JSON, with one spelling in every process."""

import base64
import dataclasses
import hashlib
import json
from collections import abc
from datetime import date, time, timedelta
from decimal import Decimal
from enum import Enum
from pathlib import PurePath
from typing import Any
from uuid import UUID

from afterlog_client.calls.redaction import REDACTED

PLAIN = frozenset({str, int, float, bool, type(None)})
_sorted = json.JSONEncoder(sort_keys=True).encode


def to_json(value: Any) -> Any:
    """For showing. What has no JSON form becomes its `repr`."""
    return value if type(value) in PLAIN else Spelling(repr).of(value)


def is_secret(value: Any) -> bool:
    """True of pydantic's `SecretStr` and its kin."""
    return callable(getattr(type(value), "get_secret_value", None))


class Spelling:
    """One value's way to JSON, and what was met on it."""

    def __init__(self, describe: abc.Callable[[Any], str] | None = None, *, reveal: bool = False) -> None:
        self.unwritable = ""
        """Why the JSON does not stand for the value, if it does not."""
        self.secrets: list[Any] = []
        self.has_set = False
        # By default never a `repr`, which may hold an address.
        self._describe = describe or (lambda value: f"<{type(value).__name__}>")
        self._reveal = reveal

    def of(self, value: Any) -> Any:
        try:
            return self._encode(value)
        except Exception as error:  # noqa: BLE001 - a cycle, or a model's own serialiser
            self.unwritable = f"a {type(value).__name__} has no JSON form ({type(error).__name__})"
            return f"<{type(value).__name__} with no JSON form>"

    def _encode(self, value: Any) -> Any:
        if type(value) in PLAIN:
            return value
        if isinstance(value, Enum):
            return self._encode(value.value)
        if isinstance(value, (str, int, float)):
            return value
        if isinstance(value, (dict, abc.Mapping)):
            return {str(self._encode(name)): self._encode(item) for name, item in value.items()}
        if isinstance(value, list | tuple):
            return [self._encode(item) for item in value]
        if isinstance(value, abc.Set):  # Its order differs from one process to the next.
            self.has_set = True
            return sorted(map(self._encode, value), key=json.dumps)
        if dataclasses.is_dataclass(value):
            return {field.name: self._encode(getattr(value, field.name)) for field in dataclasses.fields(value)}
        if hasattr(value, "model_dump"):
            return self._mend(value, value.model_dump(mode="json", by_alias=True))
        return self._encode_scalar(value)

    def _encode_scalar(self, value: Any) -> Any:
        if isinstance(value, date | time):
            return value.isoformat()
        if isinstance(value, timedelta):
            return value.total_seconds()
        if isinstance(value, bytes | bytearray):
            return base64.b64encode(value).decode()
        if isinstance(value, Decimal | UUID | PurePath):
            return str(value)
        if is_secret(value):
            self.secrets.append(self._encode(value.get_secret_value()))
            return self.secrets[-1] if self._reveal else REDACTED
        self.unwritable = f"a {type(value).__name__} has no JSON form"
        return self._describe(value)

    def _mend(self, value: Any, dumped: Any) -> Any:
        """pydantic writes a set in its process's order, and a secret as asterisks."""
        if is_secret(value):
            return self._encode_scalar(value)
        if getattr(value, "__pydantic_root_model__", False):
            return self._mend(value.root, dumped)
        if isinstance(dumped, list) and isinstance(value, abc.Collection) and len(value) == len(dumped):
            items = list(map(self._mend, value, dumped))
            self.has_set |= isinstance(value, abc.Set)
            return sorted(items, key=json.dumps) if isinstance(value, abc.Set) else items
        if not isinstance(dumped, dict):
            return dumped
        if isinstance(value, abc.Mapping) and len(value) == len(dumped):
            return dict(zip(dumped, map(self._mend, value.values(), dumped.values()), strict=True))
        names = attribute_names(value)
        return {key: self._mend(getattr(value, names.get(key) or key, None), item) for key, item in dumped.items()}


def attribute_names(model: Any) -> dict[str, str]:
    """Those of a pydantic model, by the keys that it is written with."""
    fields = getattr(type(model), "model_fields", {})
    return {field.serialization_alias or name: name for name, field in fields.items()}


def whole(value: Any) -> Any:
    """JSON `value` with 5 for 5.0, as the ledger compares it."""
    if isinstance(value, dict):
        return {name: whole(item) for name, item in value.items()}
    if isinstance(value, list):
        return [whole(item) for item in value]
    return int(value) if isinstance(value, float) and value.is_integer() else value


def digest(*parts: Any) -> str:
    """Of JSON values. 128 bits."""
    return hashlib.sha256(_sorted(whole(list(parts))).encode()).hexdigest()[:32]
