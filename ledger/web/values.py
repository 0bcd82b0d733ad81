"""JSON text to values. What `json` would raise on is left in the value as a flaw, so that it costs one event only."""

import io
import json
import re
import sys
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from typing import Any

from django.conf import settings

from ledger.core.errors import Invalid

_NOT_SPACE = re.compile(r"[^ \t\r\n]")
# Some lines of a broken array or indented object may parse by themselves. They must not be taken without the others.
_OPENS_A_DOCUMENT = re.compile(rb'(\xef\xbb\xbf)?\s*(\[\s*\{|\{\s*"events"\s*:|\{[ \t\r]*\n\s*")')
_STRING_OR_BRACKET = re.compile(r'"(?:[^"\\]++|\\.)*+"?|(?P<open>[\[{])|(?P<close>[\]}])')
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


_DECODER = json.JSONDecoder(object_pairs_hook=_object, parse_int=_integer)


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
        if not isinstance(value, str) and (found := value_flaw(name, value)):
            return found
    return None


def value_flaw(name: str, value: object) -> Invalid | None:
    limit = settings.AFTERLOG_MAX_DEPTH
    level = [value]
    for _ in range(limit + 1):
        containers = []
        for item in level:
            if isinstance(item, list):
                containers.append(item)
            elif isinstance(item, dict):
                containers.append(list(item.values()))
            elif item is _OVERLONG_INTEGER:
                digits = sys.get_int_max_str_digits()
                return Invalid("bad_json", f"`{name}` holds an integer of over {digits:,} digits. Send it as text.")
        if not containers:
            return None
        level = [item for container in containers for item in container]
    return Invalid("too_deep", f"`{name}` nests deeper than {limit} levels (AFTERLOG_MAX_DEPTH). Flatten it.")


def _each(data: bytes) -> Iterator[Any]:
    text = data.decode(json.detect_encoding(data), "surrogatepass")  # As `json.loads` does.
    position = 0
    while start := _NOT_SPACE.search(text, position):
        position = start.start()
        try:
            value, position = _DECODER.raw_decode(text, position)
        except RecursionError:
            text = text[:position] + _pruned(text[position:], settings.AFTERLOG_MAX_DEPTH + _SPARE_LEVELS)
            value, position = _DECODER.raw_decode(text, position)
        yield value


def _lines(data: bytes) -> Iterator[Any]:
    # Split as bytes, so that a line that is not UTF-8 spoils no other, and U+2028 in a string ends none.
    for number, line in enumerate(io.BytesIO(data), 1):
        if line.strip():
            try:
                yield one(line.rstrip(), f"Line {number}")
            except Invalid as error:
                yield error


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
    for token in _STRING_OR_BRACKET.finditer(text):
        if token.lastgroup == "open":
            depth += 1
            if depth == levels + 1:
                kept.append(text[start : token.start()] + "0")
        elif token.lastgroup == "close":
            depth -= 1
            if depth == levels:
                start = token.end()
    if depth <= levels:
        kept.append(text[start:])
    return "".join(kept)
