"""The binary form of an array. PostgreSQL reads it sooner than JSON, and psycopg is slow to write it."""

from collections.abc import Sequence
from struct import Struct, pack
from typing import Any

_OIDS = {"boolean": 16, "bytea": 17, "bigint": 20, "text": 25, "double precision": 701}
_FIXED = {"boolean": "?", "bigint": "q", "double precision": "d"}
_length = Struct(">i").pack
_NULL = _length(-1)


def encode(kind: str, values: Sequence[Any]) -> bytes:
    if kind in _FIXED:
        item = Struct(f">i{_FIXED[kind]}")
        size, encoded = item.size - len(_NULL), item.pack
        items = [_NULL if value is None else encoded(size, value) for value in values]
    else:
        if kind == "text":
            values = [value if value is None else value.encode() for value in values]
        items = [_NULL if value is None else _length(len(value)) + value for value in values]
    return pack(">5i", 1, None in values, _OIDS[kind], len(values), 1) + b"".join(items)
