"""JSON text to values. What `json` would raise on is left in the value as a flaw, so that it costs one event only."""

import json
import re
import sys
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import Any

from django.conf import settings

from ledger.core.errors import Excessive, Invalid

_NOT_SPACE = re.compile(r"[^ \t\r\n]")
# Some lines of a broken array or indented object may parse by themselves. They must not be taken without the others.
_OPENS_A_DOCUMENT = re.compile(rb'(\xef\xbb\xbf)?\s*(\[\s*\{|\{\s*"events"\s*:|\{[ \t\r]*\n\s*")')
_STRING = r'"(?:[^"\\\n]++|\\.)*+"?'
_UP_TO_BRACKET = re.compile(rf'(?:[^"\[\]{{}}]++|{_STRING})*+(?:(?P<open>[\[{{])|(?P<close>[\]}}])|\Z)')
_UP_TO_OPENING = rf'(?:[^"\[{{]++|{_STRING})*+[\[{{]'
_NOT_BLANK = re.compile(rb"\S")
_LEAVES = frozenset({str, int, float, bool, type(None)})
# `{"events": [` and an event's own brace come before a field's value, and one more level shows that it is too deep.
_SPARE_LEVELS = 4
_OVERLONG_INTEGER = object()


class _Repeating(dict[str, Any]):
    """An object that gives `name` more than once. The last value stands, as it does for most parsers."""

    name: str


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members = dict(pairs)
    if len(members) == len(pairs):
        return members
    repeating = _Repeating(members)
    [(repeating.name, _)] = Counter(name for name, _ in pairs).most_common(1)
    return repeating


def _integer(digits: str) -> object:
    try:
        return int(digits)
    except ValueError:
        return _OVERLONG_INTEGER


_QUICK = json.JSONDecoder(object_pairs_hook=_object)
_PATIENT = json.JSONDecoder(object_pairs_hook=_object, parse_int=_integer)  # Several times slower on integers.


def count_containers(data: bytes) -> None:
    """Refuses, before they are parsed, more arrays and objects than fit in memory: `[],` swells twentyfold."""
    limit = settings.AFTERLOG_MAX_CONTAINERS
    if len(data) <= limit or data.count(b"[") + data.count(b"{") <= limit:
        return
    if re.match(f"(?:{_UP_TO_OPENING}){{{limit + 1}}}+", data.decode(json.detect_encoding(data), "replace")):
        detail = f"A request may hold {limit:,} arrays and objects (AFTERLOG_MAX_CONTAINERS). Send it in parts."
        raise Excessive("too_many_containers", detail)


def one(data: bytes, what: str) -> Any:
    """The only JSON value in `data`, which an error calls `what`."""
    try:
        found = list(islice(_each(data), 2))
    except ValueError as error:
        raise _not_json(what, error) from error
    if len(found) != 1:
        raise Invalid("bad_json", f"{what} must hold exactly one JSON value.")
    return found[0]


def several(data: bytes, what: str, most: int | None = None) -> list[Any]:
    """The values that follow one another in `data`. In JSON Lines, a broken line is an `Invalid` in its place."""
    try:
        return list(islice(_each(data), most))
    except ValueError as error:
        found = [] if _OPENS_A_DOCUMENT.match(data) else list(islice(_lines(data), most))
        if not any(isinstance(item, dict) for item in found):
            raise _not_json(what, error) from error
        return found


def flaw(fields: dict[str, Any]) -> Invalid | None:
    """Why an event, or another request's body, cannot be taken as it was parsed."""
    if isinstance(fields, _Repeating):
        return Invalid("bad_json", f"`{fields.name}` is given twice. Give it once.")
    for name, value in fields.items():
        flat = type(value) in _LEAVES or (type(value) is dict and _LEAVES.issuperset(map(type, value.values())))
        if not flat and (found := value_flaw(name, value)):
            return found
    return None


def value_flaw(name: str, value: object) -> Invalid | None:
    limit = settings.AFTERLOG_MAX_DEPTH
    level: list[Iterable[object]] = [[value]]  # The contents of each container at one depth.
    for _ in range(limit + 1):
        if _LEAVES.issuperset(map(type, chain.from_iterable(level))):
            return None
        containers: list[Iterable[object]] = []
        for item in [item for item in chain.from_iterable(level) if type(item) not in _LEAVES]:
            if isinstance(item, list):
                containers.append(item)
            elif isinstance(item, dict):
                containers.append(item.values())
            elif item is _OVERLONG_INTEGER:
                digits = sys.get_int_max_str_digits()
                return Invalid("bad_json", f"`{name}` holds an integer of over {digits:,} digits. Send it as text.")
        if not containers:
            return None
        level = containers
    return Invalid("too_deep", f"`{name}` nests deeper than {limit} levels (AFTERLOG_MAX_DEPTH). Flatten it.")


def _each(data: bytes) -> Iterator[Any]:
    text = data.decode(json.detect_encoding(data), "surrogatepass")  # As `json.loads` does.
    position = 0
    while start := _NOT_SPACE.search(text, position):
        position = start.start()
        try:
            value, position = _decode(text, position)
        except RecursionError:
            text = text[:position] + _pruned(text[position:], settings.AFTERLOG_MAX_DEPTH + _SPARE_LEVELS)
            value, position = _decode(text, position)
        yield value


def _decode(text: str, position: int) -> tuple[Any, int]:
    try:
        return _QUICK.raw_decode(text, position)
    except json.JSONDecodeError:
        raise
    except ValueError:  # An integer is too long.
        return _PATIENT.raw_decode(text, position)


def _lines(data: bytes) -> Iterator[Any]:
    # Split as bytes, so that a line that is not UTF-8 spoils no other, and U+2028 in a string ends none.
    number, end = 1, 0
    while found := _NOT_BLANK.search(data, end):
        number += data.count(b"\n", end, found.start())
        start = data.rfind(b"\n", end, found.start()) + 1
        end = len(data) if (newline := data.find(b"\n", start)) < 0 else newline
        try:
            yield one(data[start:end].rstrip(), f"Line {number}")
        except Invalid as error:
            yield Invalid(error.code, error.detail)  # Without the traceback, which would keep the body alive.


def _not_json(what: str, error: ValueError) -> Invalid:
    if isinstance(error, json.JSONDecodeError):
        line = f"line {error.lineno}, " if "\n" in error.doc.rstrip() else ""
        cause = f"{error.msg.removesuffix(' at')} at {line}column {error.colno}"
    else:
        cause = f"{error}. Encode it as UTF-8"
    return Invalid("bad_json", f"{what} is not JSON: {cause}.")


def _pruned(text: str, levels: int) -> str:
    """`text` with a 0 in place of every array and object that lies below so many levels."""
    kept = []
    depth = start = 0
    for token in _UP_TO_BRACKET.finditer(text):
        if token.lastgroup == "open":
            depth += 1
            if depth == levels + 1:
                kept.append(text[start : token.end() - 1] + "0")
        elif token.lastgroup == "close":
            depth -= 1
            if depth == levels:
                start = token.end()
    if depth <= levels:
        kept.append(text[start:])
    return "".join(kept)
