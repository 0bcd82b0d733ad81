"""A stored result comes back equal to what the tool returned, or not at all.

Beside the result's JSON the ledger keeps its *form*, which says what JSON cannot: that this list was a tuple, and that
object a `Declined`. A form is null for plain JSON, and otherwise a list that begins with a kind.
"""

import dataclasses
import functools
import json
import sys
import typing
from collections import abc
from contextlib import suppress
from itertools import cycle
from typing import Any
from weakref import WeakValueDictionary

from afterlog_client.calls import annotations
from afterlog_client.calls.redaction import REDACTED
from afterlog_client.calls.values import PLAIN, attribute_names, to_json

LOST = '"lost"'
LONGEST_FORM = 100_000
_COLLECTIONS = {kind.__name__: kind for kind in (list, tuple, set, frozenset)}
_dumps = json.JSONEncoder(separators=(",", ":"), allow_nan=False).encode
_ASTERISKS = json.dumps("*" * 10)  # How pydantic writes a secret.

# Those of results so far. A class that was made in a function cannot be found by its name.
_classes: WeakValueDictionary[str, type] = WeakValueDictionary()


def form_of(value: Any, public: Any) -> str:
    """`public` is what the ledger will have of `value`. The form is tried out on it."""
    with suppress(Exception):  # Whatever a class's own code raises, its value cannot be rebuilt.
        shape, stored = _form(value), json.loads(_dumps(public))
        form = _dumps(shape)
        if len(form) <= LONGEST_FORM and (restore(stored, form, Any) if shape else stored) == value:
            return form
    return LOST


def restore(stored: Any, form: str | None, annotation: Any) -> Any:
    """Raises unless it gives the value that was returned."""
    if form == LOST:
        raise ValueError("part of it was redacted, or has no JSON form")
    if form is not None:
        return _Restorer(annotation).value(stored, json.loads(form))
    if REDACTED in (text := json.dumps(stored)) or _ASTERISKS in text:
        raise ValueError("part of it was redacted")
    return annotations.from_json(stored, annotation)


def _form(value: Any) -> Any:
    kind = type(value)
    if kind in PLAIN or (kind is dict and _is_flat(value)):
        return None
    if isinstance(value, abc.Mapping):
        names = [_form(name) or (None if isinstance(name, str) else _named(type(name))) for name in value]
        forms = _short(names), _short([_form(item) for item in value.values()])
        return ["dict", *forms] if any(map(any, forms)) else None
    if kind in _COLLECTIONS.values():
        items = sorted(value, key=lambda item: json.dumps(to_json(item))) if isinstance(value, abc.Set) else value
        parts = _short([_form(item) for item in items])
        return [kind.__name__, parts] if kind is not list or any(parts) else None
    if dataclasses.is_dataclass(kind):
        return [*_named(kind), {field.name: _form(getattr(value, field.name)) for field in dataclasses.fields(kind)}]
    if hasattr(kind, "_fields"):
        return [*_named(kind), [_form(item) for item in value]]
    if hasattr(kind, "model_validate_json"):
        # It reads itself, but may take one member of a union for another.
        read, attributes = kind.model_validate_json(json.dumps(to_json(value))), attribute_names(value)
        wrong = {key: name for key, name in attributes.items() if getattr(read, name) != getattr(value, name)}
        return [*_named(kind), {name: [key, _form(getattr(value, name))] for key, name in wrong.items()}]
    return _named(kind)


def _is_flat(value: dict[Any, Any]) -> bool:
    return {str}.issuperset(map(type, value)) and PLAIN.issuperset(map(type, value.values()))


def _short(forms: list[Any]) -> list[Any]:
    """A list of forms is gone through again and again, so one does for any number of its like."""
    return forms[:1] if all(form == forms[0] for form in forms) else forms


def _named(kind: type) -> list[str]:
    name = f"{kind.__module__}:{kind.__qualname__}"
    _classes[name] = kind
    return ["class", name]


class _Restorer:
    def __init__(self, annotation: Any) -> None:
        self._annotation = annotation

    def value(self, stored: Any, form: Any) -> Any:
        match form:
            case None:
                return stored
            case ["dict", names, items]:
                keys, values = map(self._key, stored, cycle(names)), map(self.value, stored.values(), cycle(items))
                return dict(zip(keys, values, strict=True))
            case ["class", name, *parts]:
                return self._instance(self._class(name), stored, *parts)
        return _COLLECTIONS[form[0]](map(self.value, stored, cycle(form[1])))

    def _key(self, text: str, form: Any) -> Any:
        kind = form and self._class(form[1])
        is_number = kind and issubclass(kind, int | float)
        return self.value(json.loads(text) if is_number else text, form)

    def _instance(self, kind: Any, stored: Any, parts: Any = None) -> Any:
        if dataclasses.is_dataclass(kind) and parts.keys() == {field.name for field in dataclasses.fields(kind)}:
            made = object.__new__(kind)  # type: ignore[arg-type]
            for name, form in parts.items():
                object.__setattr__(made, name, self.value(stored[name], form))
            return made
        if issubclass(kind, tuple):
            return kind._make(map(self.value, stored, parts))
        if hasattr(kind, "model_validate_json"):
            is_root = kind.__pydantic_root_model__
            mended = {name: self.value(stored if is_root else stored[key], how) for name, (key, how) in parts.items()}
            return kind.model_validate_json(json.dumps(stored)).model_copy(update=mended)
        return annotations.scalar(stored, kind)

    def _class(self, name: str) -> Any:
        """Nothing is imported. The annotation comes first, as a script has another name when it is imported."""
        module, _, path = name.partition(":")
        alike = [kind for kind in self._annotated if kind.__qualname__ == path]
        if len(alike) == 1:
            return alike[0]
        return _classes.get(name) or functools.reduce(getattr, path.split("."), sys.modules[module])

    @functools.cached_property
    def _annotated(self) -> set[type]:
        found: set[type] = set()
        waiting = [self._annotation]
        while waiting:
            waiting += typing.get_args(kind := waiting.pop())
            if isinstance(kind, type) and kind not in found:
                found.add(kind)
                with suppress(Exception):  # A name that exists only for a type checker.
                    waiting += typing.get_type_hints(kind).values()
        return found
