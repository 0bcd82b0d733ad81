"""Agents' values, masked, cut to a size and made fit for a page."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

from pydantic_core import from_json

from dashboard.text import masking
from ledger.reads import queries

SHOWN = 2_000  # Characters of one value in the step panel. The rest loads on demand.
_SEARCHED = 16 * SHOWN  # Far enough that a secret which starts in view ends within it.
MAX_PAIRS = 24
_FILE_STATE = {"before", "before_base64", "sha256_before"}  # What a file's undo keeps. The diff says it better.
# UTF-8 cannot encode a lone surrogate, and a browser would drop or obey the control characters.
_UNPRINTABLE = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


@dataclass(frozen=True)
class Shown:
    """A small flat object as `pairs`, or anything else as the first part of its `text`."""

    pairs: tuple[tuple[str, str], ...] = ()
    text: str = ""
    hidden: int = 0  # Characters left out.


def printable(text: str) -> str:
    return _UNPRINTABLE.sub(lambda found: f"\\u{ord(found[0]):04x}", text)


def line(value: object, limit: int = 200) -> str:
    """A value on one short line."""
    text = value if isinstance(value, str) else json.dumps(masking.value(value), ensure_ascii=False)
    words = " ".join(masking.text(text[: limit * 4]).split())
    return printable(words if len(words) <= limit and len(text) <= limit * 4 else words[:limit] + "…")


def gist(value: object) -> str:
    """The first plain values in an answer, without the names and brackets that would fill a row. It may be cut off."""
    if isinstance(value, str) and value.startswith(("{", "[")):
        value = queries.head('{"value":' + value).get("value", value)
    if value in ([], {}):
        return "empty"
    return line(", ".join(islice(_leaves(masking.value(value)), 12)), 100)


def _leaves(value: object) -> Iterator[str]:
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _leaves(item)
    elif value not in (None, ""):
        yield line(value)


def whole(value: object) -> str:
    """A value in full. Tools often return JSON inside a string, which reads better indented."""
    return _indented(masking.value(unwrapped(value)))


def _indented(value: object) -> str:
    return printable(value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, indent=2))


def show(value: object) -> Shown:
    value, cut = unwrapped(value), 0
    if isinstance(value, str):  # Masking a megabyte is slow, and only the start is shown.
        value, cut = value[:_SEARCHED], max(len(value) - _SEARCHED, 0)
    value = masking.value(value)
    text = _indented(value) or '""'
    if cut or len(text) > SHOWN:
        return Shown(text=text[:SHOWN], hidden=len(text[SHOWN:]) + cut)
    if isinstance(value, dict) and 0 < len(value) <= MAX_PAIRS:
        pairs = [(printable(name), printable(json.dumps(item, ensure_ascii=False))) for name, item in value.items()]
        if all(len(item) <= 120 for _, item in pairs):
            return Shown(pairs=tuple(pairs))
    return Shown(text=text)


def call(declared: object) -> str:
    """A declared undo or probe, written as a function call, or an HTTP request."""
    if not isinstance(declared, dict):
        return ""
    if "tool" not in declared:
        body = f" {line(declared['json'], 300)}" if declared.get("json") is not None else ""
        return f"{line(declared.get('method', ''))} {line(declared.get('url', ''), 300)}{body}"
    args = declared.get("args")
    if isinstance(args, dict) and "path" in args and args.keys() & _FILE_STATE:
        args = f"path={_argument('path', args['path'])}, …"
    elif isinstance(args, dict):
        args = ", ".join(f"{name}={_argument(name, value)}" for name, value in args.items())
    return f"{line(declared.get('tool', ''))}({'' if args is None else line(args, 300)})"


def _argument(name: str, value: object) -> str:
    """A long one would crowd out the rest."""
    shown = json.dumps(masking.value(value, name), ensure_ascii=False)
    if len(shown) <= 60:
        return shown
    return f"<{len(value):,} characters>" if isinstance(value, str) and "\n" in value else shown[:40] + "…"


def unwrapped(value: object) -> object:
    if isinstance(value, str) and value.startswith(("{", "[")):
        try:
            return from_json(value.encode(errors="surrogatepass"))
        except ValueError:
            return value
    return value
