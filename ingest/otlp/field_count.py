"""Counts a protobuf message's fields without parsing it: two bytes of input can become two hundred of memory."""

from typing import Any

_VARINT, _DELIMITED = 0, 2
_FIXED_SIZES = {1: 8, 5: 4}  # By wire type.
_MOST_BITS = 70


def exceeds(data: bytes, descriptor: Any, most: int) -> bool:
    """Whether it has more fields than `most`, at all levels. Raises `ValueError` if it is malformed."""
    if len(data) <= 2 * most:
        return False
    known: dict[str, Any] = {}
    outer: list[tuple[int, Any]] = []
    position, end, inner = 0, len(data), _messages(descriptor, known)
    try:
        for _ in range(most + 1):
            while position >= end:
                if not outer:
                    return False
                end, inner = outer.pop()
            tag, position = _varint(data, position)
            if tag & 7 == _DELIMITED:
                size, position = _varint(data, position)
                if size and tag >> 3 in inner:
                    outer.append((end, inner))
                    end, inner = position + size, inner[tag >> 3]
                else:
                    position += size
            elif tag & 7 == _VARINT:
                _, position = _varint(data, position)
            else:
                position += _FIXED_SIZES[tag & 7]
    except LookupError:
        raise ValueError(f"it is malformed at byte {position:,}") from None
    return True


def _messages(descriptor: Any, known: dict[str, Any]) -> Any:
    """The numbers of the fields that are messages, each with the same of its own type."""
    if descriptor.full_name not in known:
        found = known[descriptor.full_name] = {}
        for field in descriptor.fields:
            if field.message_type:
                found[field.number] = _messages(field.message_type, known)
    return known[descriptor.full_name]


def _varint(data: bytes, position: int) -> tuple[int, int]:
    if (value := data[position]) < 128:
        return value, position + 1
    value = 0
    for shift in range(0, _MOST_BITS, 7):
        value |= (data[position] & 127) << shift
        position += 1
        if data[position - 1] < 128:
            return value, position
    raise IndexError
