"""Intents and receipts are most of a ledger, so their records and payloads are stored compressed.

Such a row has its text column empty, and a Zstandard frame in `packed`. Whatever SQL searches in stays plain text.
"""

import sys
from pathlib import Path
from typing import Any

from django.db.models import F, Func, TextField

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

LONGEST = 1 << 16  # Characters. Of a longer payload, a page reads only the head.
LABELS = '"labels":'  # Erasure finds the payloads that have some by this.

# It was trained on made-up events, and is a part of the stored format: never change it.
DICTIONARY = zstd.ZstdDict(Path(__file__).with_name("dictionary.zstd").read_bytes())
_FRAME = b"\x28\xb5\x2f\xfd"
_Option = zstd.CompressionParameter
_COMPRESSORS = [
    zstd.ZstdCompressor(
        options={_Option.compression_level: 1, _Option.checksum_flag: checksum, _Option.dict_id_flag: False},
        zstd_dict=DICTIONARY.as_digested_dict,
    )
    for checksum in (False, True)
]


def is_packable(kind: str, milestone: bool, text: str) -> bool:
    """Of the record or the payload of such an event."""
    return kind in ("intent", "receipt") and not milestone and len(text) <= LONGEST and LABELS not in text


def pack(text: str, *, checksum: bool = False) -> bytes:
    """A record needs a checksum, as its row has no hash. A payload's hash is in its record."""
    return _COMPRESSORS[checksum].compress(text.encode(), zstd.ZstdCompressor.FLUSH_FRAME)


def whole(text: Any, packed: Any) -> Any:
    """What a row's two columns stand for. A damaged frame gives text that is not JSON."""
    if text or not isinstance(packed, bytes):
        return text
    reader = zstd.ZstdDecompressor(DICTIONARY)
    try:
        found = reader.decompress(packed, LONGEST + 1)
        if reader.eof and not reader.unused_data:
            return found.decode()
    except (zstd.ZstdError, UnicodeDecodeError):
        pass
    return f"x'{packed.hex()}'"


class _WholeField(TextField):
    def from_db_value(self, value: Any, *_: object) -> Any:
        if isinstance(value, bytes):
            return whole("", value) if value.startswith(_FRAME) else value.decode(errors="surrogateescape")
        return value


class Whole(Func):
    """Selects a row's "record" or "text", or an expression of it, and in its place what is packed."""

    function = "COALESCE"

    def __init__(self, text: Any) -> None:
        super().__init__(_Plain(text), F("packed"), output_field=_WholeField())


class _Plain(Func):
    template = "NULLIF(%(expressions)s, '')"

    def as_postgresql(self, compiler: Any, connection: Any) -> Any:
        return self.as_sql(compiler, connection, template=f"convert_to({self.template}, 'UTF8')")
