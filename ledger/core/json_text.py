"""JSON values as the ledger stores, compares and displays them."""

import hashlib
import json
import math
import re
from collections.abc import Callable, Collection
from functools import lru_cache
from typing import Any

import msgspec

Json = dict[str, Any]


def _encoder(*, sort_keys: bool) -> Callable[[Any], str]:
    """As `json.dumps`, which builds this anew for each value. ASCII only, so NUL and lone surrogates survive."""
    refuse, quote = json.JSONEncoder().default, json.encoder.encode_basestring_ascii
    pieces = json.encoder.c_make_encoder(None, refuse, quote, None, ":", ",", sort_keys, False, False)  # type: ignore[attr-defined]
    return lambda value: "".join(pieces(value, 0))


dumps, _sorted = _encoder(sort_keys=False), _encoder(sort_keys=True)
_SHA256 = hashlib.sha256()  # OpenSSL copies one sooner than it makes one.
_quickly = msgspec.json.Encoder().encode
_WHOLE_FLOAT = re.compile(r"\d(?:\.0|e\+\d+)(?:[,\]}]|$)")
_SURROGATE = re.compile("[\ud800-\udfff]")
# Control characters, surrogates, and the marks that reverse the direction of the text around them.
_UNSHOWABLE = re.compile("[\x00-\x1f\x7f-\x9f\ud800-\udfff\u202a-\u202e\u2066-\u2069]")


def quick_dumps(value: Any) -> str:
    """As `dumps`, for a value that has no NaN or infinity, and whose text nobody makes again: `1e16` has no sign."""
    try:
        data = _quickly(value)
    except (UnicodeEncodeError, TypeError):  # A lone surrogate, or a name that is not text.
        return dumps(value)
    return data.decode() if data.isascii() else dumps(value)


def canonical(value: Any) -> str:
    """One text for equal values: keys are sorted, and 1.0 is 1, as it is to a JavaScript agent."""
    text = _sorted(value)
    if (".0" in text or "e+" in text) and _WHOLE_FLOAT.search(text):
        return _sorted(whole_numbers(value))
    return text


def whole_numbers(value: Any) -> Any:
    return _mapped(value, _whole)


def fingerprint(secret: bytes, purpose: str, value: Any) -> str:
    """Lets the rules compare values that may later be erased. 128 bits: a collision would merge two effects."""
    keyed_inner, keyed_outer = _keyed(secret)
    inner, outer = keyed_inner.copy(), keyed_outer.copy()
    inner.update(f"{purpose}:{canonical(value)}".encode())
    outer.update(inner.digest())
    return str(outer.hexdigest()[:32])


@lru_cache(maxsize=256)
def _keyed(secret: bytes) -> list[Any]:
    """HMAC's two hashes with their keys, by RFC 2104. The module `hmac` takes twice as long over a short message."""
    key = (hashlib.sha256(secret).digest() if len(secret) > 64 else secret).ljust(64, b"\0")
    return [hashlib.sha256(bytes(byte ^ pad for byte in key)) for pad in (0x36, 0x5C)]


def sha256(text: str) -> str:
    hashed = _SHA256.copy()
    hashed.update(text.encode())
    return hashed.hexdigest()


def finite(value: Any) -> Any:
    """With NaN and the infinities, which JSON lacks, spelled out as text."""
    return _mapped(
        value, lambda leaf: json.dumps(leaf) if isinstance(leaf, float) and not math.isfinite(leaf) else leaf
    )


def encodable(value: Any) -> Any:
    """With lone surrogates, which UTF-8 lacks, replaced."""
    return _mapped(value, lambda leaf: _SURROGATE.sub("\ufffd", leaf) if isinstance(leaf, str) else leaf)


def without(value: Any, texts: Collection[str], stand_in: str) -> Any:
    """With these texts replaced, wherever they are."""
    pattern = re.compile("|".join(map(re.escape, sorted(texts, key=len, reverse=True))))
    return _mapped(value, lambda leaf: pattern.sub(stand_in, leaf) if texts and isinstance(leaf, str) else leaf)


def line(value: Any, most: int = 200) -> str:
    """One short line that any column can hold and any page can show."""
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    if len(text) > most:
        text = text[: most - 1] + "…"
    return text if text.isprintable() else _UNSHOWABLE.sub(lambda hit: " " if hit[0].isspace() else "\ufffd", text)


def _whole(leaf: Any) -> Any:
    return int(leaf) if isinstance(leaf, float) and leaf.is_integer() else leaf


def _mapped(value: Any, change: Any) -> Any:
    if isinstance(value, dict):
        return {change(name): _mapped(item, change) for name, item in value.items()}
    if isinstance(value, list):
        return [_mapped(item, change) for item in value]
    return change(value)
