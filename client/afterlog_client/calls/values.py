"""Python values to JSON, and back to an annotated type."""

import base64
import dataclasses
import hashlib
import json
import types
import typing
from collections import abc
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from pathlib import PurePath
from typing import Any
from uuid import UUID


def to_json(value: Any, *, exact: bool = False) -> Any:
    """`value` as JSON types. What has no JSON form becomes its `repr`, or with `exact` an error."""
    try:
        return _encode(value, exact)
    except Exception as error:  # a cycle, or a model's own serialiser
        if exact:
            raise TypeError(str(error)) from error
        return f"<{type(value).__name__} with no JSON form>"


def _encode(value: Any, exact: bool) -> Any:
    if isinstance(value, Enum):
        return _encode(value.value, exact)
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, abc.Mapping):
        return {str(_encode(name, exact)): _encode(item, exact) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [_encode(item, exact) for item in value]
    if isinstance(value, abc.Set):
        # A set's order differs from one process to the next; a step's id must not.
        return sorted((_encode(item, exact) for item in value), key=json.dumps)
    if dataclasses.is_dataclass(value):
        return {f.name: _encode(getattr(value, f.name), exact) for f in dataclasses.fields(value)}
    if hasattr(value, "model_dump"):
        return _encode(value.model_dump(mode="json", by_alias=True), exact)
    return _encode_scalar(value, exact)


def _encode_scalar(value: Any, exact: bool) -> Any:
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, timedelta):
        return value.total_seconds()
    if isinstance(value, bytes | bytearray):
        return base64.b64encode(value).decode()
    if isinstance(value, Decimal | UUID | PurePath):
        return str(value)
    if exact:
        raise TypeError(f"a {type(value).__name__} has no JSON form")
    return repr(value)


def from_json(value: Any, kind: Any) -> Any:
    """Rebuild a `kind` from what `to_json` made of it. Raises if `value` does not fit."""
    origin, parts = typing.get_origin(kind) or kind, typing.get_args(kind)
    if value is None or kind is Any:
        return value
    if origin in (typing.Union, types.UnionType):
        return _first_fit(value, parts)
    if not isinstance(origin, type):
        return value
    if typing.is_typeddict(origin):
        hints = typing.get_type_hints(origin)
        return {name: from_json(item, hints.get(name, Any)) for name, item in value.items()}
    if dataclasses.is_dataclass(origin):
        hints = typing.get_type_hints(origin)
        names = {f.name for f in dataclasses.fields(origin) if f.init}
        return origin(**{name: from_json(item, hints[name]) for name, item in value.items() if name in names})
    if hasattr(origin, "model_validate"):
        return origin.model_validate(value)
    if origin in (dict, abc.Mapping):
        names_kind, items_kind = parts or (Any, Any)
        return {
            int(name) if names_kind is int else from_json(name, names_kind): from_json(item, items_kind)
            for name, item in value.items()
        }
    if origin is abc.Sequence or issubclass(origin, list | tuple | set | frozenset):
        return _collection(value, origin, parts)
    return _scalar(value, origin)


def _first_fit(value: Any, kinds: tuple[Any, ...]) -> Any:
    if type(value) in kinds:
        return value
    for kind in kinds:
        try:
            return from_json(value, kind)
        except (TypeError, ValueError, AttributeError, ArithmeticError):
            continue
    raise TypeError(f"a {type(value).__name__} is none of {kinds}")


def _collection(value: Any, origin: Any, parts: tuple[Any, ...]) -> Any:
    if not isinstance(value, list):
        raise TypeError(f"a {type(value).__name__} is not a list")
    if hasattr(origin, "_fields"):
        hints = typing.get_type_hints(origin)
        kinds = [hints.get(name, Any) for name in origin._fields]
        return origin(*map(from_json, value, kinds))
    if origin is tuple and parts and parts[-1] is not ...:
        return tuple(from_json(item, part) for item, part in zip(value, parts, strict=True))
    items = [from_json(item, parts[0] if parts else Any) for item in value]
    return items if origin is abc.Sequence else origin(items)


def _scalar(value: Any, kind: Any) -> Any:
    if kind in (datetime, date, time):
        return kind.fromisoformat(value)
    if kind is timedelta:
        return timedelta(seconds=value)
    if kind in (bytes, bytearray):
        return kind(base64.b64decode(value))
    if issubclass(kind, Enum | Decimal | UUID | PurePath):
        return kind(value)
    if isinstance(value, kind) or (kind is float and isinstance(value, int)):
        return value
    raise TypeError(f"a {type(value).__name__} is not a {kind.__name__}")


def digest(*parts: Any) -> str:
    # 80 bits: a million steps in one run collide less than once in 10**12 runs.
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:20]


def id_for_key(key: str) -> str:
    return digest("key", key)
