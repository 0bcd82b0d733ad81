"""A seal: a signed list of runs' heads that names the seal before it."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Annotated, Literal

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from ledger.core.json_text import Json, dumps, sha256
from ledger.core.records import VERSION

_Count = Annotated[int, Field(ge=1, lt=1 << 63)]
_Hex = Annotated[str, Field(pattern="^[0-9a-f]{64}$")]


class Damaged(Exception):
    """It is not a seal as its key signed it. The message completes "The seal ..."."""


class Head(BaseModel):
    model_config = ConfigDict(strict=True, frozen=True)

    run: str
    seq: _Count
    hash: _Hex


class Statement(BaseModel):
    """What a seal's key vouches for."""

    model_config = ConfigDict(strict=True, frozen=True)

    v: Literal[1]
    project: str
    number: _Count
    prev: _Hex | Literal[""]
    sealed_at: Annotated[float, Field(ge=0, lt=1e11)]
    key: _Hex
    handed_over_by: _Hex | None
    whole: bool
    heads: list[Head]


@dataclass(frozen=True, slots=True)
class Signed:
    text: str
    hash: str
    signature: str
    handover: str | None

    def document(self) -> Json:
        signatures = {"signature": self.signature, "handover": self.handover}
        return {"kind": "seal", "hash": self.hash, **signatures, "text": self.text}

    @classmethod
    def of(cls, document: Json) -> "Signed":
        text, digest, signature, handover = (document.get(name) for name in ("text", "hash", "signature", "handover"))
        if isinstance(text, str) and isinstance(digest, str) and isinstance(signature, str):
            return cls(text, digest, signature, handover if isinstance(handover, str) else None)
        raise Damaged("lacks its `text`, `hash` or `signature`")

    def open(self) -> Statement:
        if not self.text.isascii() or sha256(self.text) != self.hash:
            raise Damaged("does not match its hash")
        try:
            statement = Statement.model_validate(json.loads(self.text))
        except (ValueError, ValidationError, RecursionError) as error:
            raise Damaged(f"is not in version {VERSION} of the format") from error
        if not statement.project.isprintable():
            raise Damaged("does not name a project in printable text")
        if not self._is_signed(statement.key, self.signature):
            raise Damaged("was not signed by the key that it names")
        if statement.handed_over_by and not self._is_signed(statement.handed_over_by, self.handover or ""):
            raise Damaged("was not signed by the earlier key that it says handed over")
        return statement

    def _is_signed(self, key: str, signature: str) -> bool:
        try:
            Ed25519PublicKey.from_public_bytes(bytes.fromhex(key)).verify(bytes.fromhex(signature), self.text.encode())
        except (InvalidSignature, ValueError):
            return False
        return True


def public(key: Ed25519PrivateKey) -> str:
    return key.public_key().public_bytes_raw().hex()


def sign(
    place: tuple[str, int, str],
    now: float,
    heads: Iterable[tuple[str, int, str]],
    key: Ed25519PrivateKey,
    earlier_key: Ed25519PrivateKey | None,
    *,
    whole: bool,
) -> Signed:
    """`place` is the project, the seal's number and the previous seal's hash."""
    project, number, prev = place
    text = dumps(
        {
            "v": VERSION,
            "project": project,
            "number": number,
            "prev": prev,
            "sealed_at": now,
            "key": public(key),
            "handed_over_by": earlier_key and public(earlier_key),
            "whole": whole,
            "heads": [{"run": run, "seq": seq, "hash": head} for run, seq, head in heads],
        }
    )
    handover = earlier_key.sign(text.encode()).hex() if earlier_key else None
    return Signed(text, sha256(text), key.sign(text.encode()).hex(), handover)
