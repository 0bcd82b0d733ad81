"""Fields that the formats share. A log is read as far as it makes sense, so an odd value is an absent one."""

import re
import textwrap

from pydantic import TypeAdapter, ValidationError

from ledger.core.json_text import Json
from ledger.core.protocol.events import Time

_TIME: TypeAdapter[float] = TypeAdapter(Time)
_FLAGS = {"true": True, "1": True, "false": False, "0": False}
_TITLE_WIDTH = 100
_RANDOM = re.compile(r"[A-Za-z0-9]{20}|[0-9a-f]{8}(-[0-9a-f]{4}){3}")
_TEXT_BLOCKS = ("text", "input_text", "output_text")


def members(value: object) -> Json:
    return value if isinstance(value, dict) else {}


def identifier(value: object) -> str:
    if isinstance(value, float) and value.is_integer():  # As a data frame writes it.
        value = int(value)
    return str(value) if isinstance(value, str | int | float) else ""


def is_random(call_id: str) -> bool:
    """Whether no other call can have this id. Some models number theirs, from 0 in each message."""
    return bool(_RANDOM.search(call_id))


def word(value: object) -> str:
    """A `type` or a `role`."""
    return value.strip().lower() if isinstance(value, str) else ""


def count(value: object) -> int:
    digits = identifier(value)
    return int(digits) if digits.isdecimal() and len(digits) < 12 else 0


def integer(value: object) -> int | None:
    digits = identifier(value).strip()
    return int(digits) if digits.removeprefix("-").isdecimal() and len(digits) < 12 else None


def flag(value: object) -> bool | None:
    """None unless it says true or false."""
    return _FLAGS.get(identifier(value).strip().lower())


def moment(value: object) -> float | None:
    try:
        return _TIME.validate_python(float(value) if isinstance(value, str) and count(value[:10]) else value)
    except (ValidationError, ValueError):
        return None


def blocks(content: object) -> list[Json]:
    listed = content if isinstance(content, list) else [content]
    return [block for block in listed if isinstance(block, dict)]


def text(content: object) -> str:
    if isinstance(content, str):
        return content
    return "\n".join(block["text"] for block in blocks(content) if isinstance(block.get("text"), str))


def flattened(content: object) -> object:
    """A list of nothing but text blocks as its text, and anything else as it is."""
    if isinstance(content, list) and content and all(members(item).get("type") in _TEXT_BLOCKS for item in content):
        return text(content)
    return content


def title(said: object) -> str:
    # Unlike `shorten`, `wrap` also cuts text that has no spaces.
    first, *rest = textwrap.wrap(" ".join(str(said)[: 10 * _TITLE_WIDTH].split()), _TITLE_WIDTH) or [""]
    return f"{first}…" if rest else first
