"""JSON text to values. What `json` would raise on is left in the value as a flaw, so that it costs one event only."""

import codecs
import io
import json
import re
import sys
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import IO, Any, cast

from django.conf import settings

from ledger.core.errors import Excessive, Invalid

_NOT_SPACE = re.compile(r"[^ \t\r\n\v\f\ufeff]")  # Files that were joined have byte-order marks between their values.
# Some lines of a broken array or indented object may parse by themselves. They must not be taken without the others.
_OPENS_A_DOCUMENT = re.compile(r'\s*(\[\s*\{|\{\s*"events"\s*:|\{[ \t\r]*\n\s*")')
_STRING = r'"(?:[^"\\\n]++|\\.)*+"?'
_UP_TO_BRACKET = re.compile(rf'(?:[^"\[\]{{}}]++|{_STRING})*+(?:(?P<open>[\[{{])|(?P<close>[\]}}])|\Z)')
_UP_TO_OPENING = rf'(?:[^"\[{{]++|{_STRING})*+[\[{{]'
_LEAVES = frozenset({str, int, float, bool, type(None)})
# `{"events": [` and an event's own brace come before a field's value, and one more level shows that it is too deep.
_SPARE_LEVELS = 4
_OVERLONG_INTEGER = object()
# Stands for bytes that are not text. JSON allows it nowhere, so it spoils its own line and no other.
_UNDECODABLE = "\x1a"
codecs.register_error("afterlog_undecodable", lambda error: (_UNDECODABLE, cast("UnicodeDecodeError", error).end))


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


def as_text(file: IO[bytes]) -> io.TextIOWrapper:
    """UTF-8, 16 or 32, with a byte-order mark or without."""
    encoding = json.detect_encoding(file.read(4))
    file.seek(0)
    return io.TextIOWrapper(file, encoding, "afterlog_undecodable")


def body_text(data: bytes) -> str:
    """Refuses, before they are parsed, more arrays and objects than fit in memory: `[],` swells twentyfold."""
    text, limit = data.decode(json.detect_encoding(data), "afterlog_undecodable"), settings.AFTERLOG_MAX_CONTAINERS
    if text.count("[") + text.count("{") > limit and re.match(f"(?:{_UP_TO_OPENING}){{{limit + 1}}}+", text):
        detail = f"A request may hold {limit:,} arrays and objects (AFTERLOG_MAX_CONTAINERS). Send it in parts."
        raise Excessive("too_many_containers", detail)
    return text


def one(text: str, what: str) -> Any:
    """The only JSON value in `text`, which an error calls `what`."""
    try:
        found = list(islice(_each(text), 2))
    except json.JSONDecodeError as error:
        raise _not_json(what, error) from error
    if len(found) != 1:
        raise Invalid("bad_json", f"{what} must hold exactly one JSON value.")
    return found[0]


def several(text: str, what: str, most: int | None = None) -> list[Any]:
    """The values that follow one another in `text`. In JSON Lines, a broken line is an `Invalid` in its place."""
    try:
        return list(islice(_each(text), most))
    except json.JSONDecodeError as error:
        found = [] if _OPENS_A_DOCUMENT.match(text) else list(islice(_lines(text), most))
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


def _each(text: str) -> Iterator[Any]:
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


def _lines(text: str) -> Iterator[Any]:
    number, end = 1, 0
    while found := _NOT_SPACE.search(text, end):
        number += text.count("\n", end, found.start())
        start = text.rfind("\n", end, found.start()) + 1
        end = len(text) if (newline := text.find("\n", start)) < 0 else newline
        try:
            yield one(text[start:end], f"Line {number}")
        except Invalid as error:
            yield Invalid(error.code, error.detail)  # Without the traceback, which would keep the body alive.


def _not_json(what: str, error: json.JSONDecodeError) -> Invalid:
    where = (f"line {error.lineno}, " if "\n" in error.doc.rstrip() else "") + f"column {error.colno}"
    if error.doc.startswith(_UNDECODABLE, error.pos):
        return Invalid("bad_json", f"{what} is not JSON: the bytes at {where} are not text. Encode it as UTF-8.")
    return Invalid("bad_json", f"{what} is not JSON: {error.msg.removesuffix(' at')} at {where}.")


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
