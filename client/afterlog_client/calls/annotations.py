"""Rebuilds a result that came with no form, as after a repair, from the type that its tool is annotated with."""

import base64
import dataclasses
import json
import types
import typing
from collections import abc
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from pathlib import PurePath
from typing import Any
from uuid import UUID


def from_json(value: Any, kind: Any) -> Any:
    """Rebuild a `kind` from what `to_json` made of it. Raises if `value` does not fit."""
    origin, parts = typing.get_origin(kind) or kind, typing.get_args(kind)
    if value is None or kind is Any:
        return value
    if origin in (typing.Union, types.UnionType):
        return _only_fit(value, parts)
    if not isinstance(origin, type):
        return value
    if typing.is_typeddict(origin):
        hints = typing.get_type_hints(origin)
        return {name: from_json(item, hints.get(name, Any)) for name, item in value.items()}
    if dataclasses.is_dataclass(origin):
        hints = typing.get_type_hints(origin)
        names = {f.name for f in dataclasses.fields(origin) if f.init}
        return origin(**{name: from_json(item, hints[name]) for name, item in value.items() if name in names})
    if hasattr(origin, "model_validate_json"):
        return origin.model_validate_json(json.dumps(value))
    if origin in (dict, abc.Mapping):
        names_kind, items_kind = parts or (Any, Any)
        return {
            int(name) if names_kind is int else from_json(name, names_kind): from_json(item, items_kind)
            for name, item in value.items()
        }
    if origin is abc.Sequence or issubclass(origin, list | tuple | set | frozenset):
        return _collection(value, origin, parts)
    return scalar(value, origin)


def _only_fit(value: Any, kinds: tuple[Any, ...]) -> Any:
    if type(value) in kinds:
        return value
    fits = []
    for kind in kinds:
        with suppress(TypeError, ValueError, AttributeError, ArithmeticError):
            fits.append(from_json(value, kind))
    if not fits or any(fit != fits[0] for fit in fits):
        raise TypeError(f"the result is {'more than one' if fits else 'none'} of {kinds}")
    return fits[0]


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


def scalar(value: Any, kind: Any) -> Any:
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
