"""The keys that sign seals. They stay out of the database, so that whoever can write to it cannot sign."""

import re
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from django.conf import settings

from ledger.atomic_file import keep, locked
from ledger.core.errors import BadConfiguration

FILE = "seal-keys"
SETTING = "AFTERLOG_SEAL_KEYS"


class CannotSeal(BadConfiguration):
    """The message says why, and what to do."""


def read() -> list[Ed25519PrivateKey]:
    """The first signs. The others only hand over to it. There are none before the first seal."""
    if settings.AFTERLOG_SEAL_KEYS:
        return _parsed(settings.AFTERLOG_SEAL_KEYS, SETTING)
    try:
        return _parsed(_path().read_text("utf-8-sig", "replace").split(), str(_path()))
    except FileNotFoundError:
        return []
    except OSError as error:
        raise CannotSeal(f"Cannot read {_path()}: {error.strerror}.") from error


def read_or_make() -> list[Ed25519PrivateKey]:
    if not (keys := read()):
        with locked(_path().with_suffix(".lock")):
            keys = read() or _write([_new()])
    return keys


@contextmanager
def rotating() -> Iterator[None]:
    """Puts a new key first, and drops the others once the block has handed every project over to it."""
    if settings.AFTERLOG_SEAL_KEYS:  # Whoever runs the server has put the new key first, and drops the old.
        yield
        return
    with locked(_path().with_suffix(".lock")):
        keys = _write([_new(), *read()])
        yield
        _write(keys[:1])


def _path() -> Path:
    return Path(settings.AFTERLOG_HOME) / FILE


def _new() -> Ed25519PrivateKey:
    return Ed25519PrivateKey.from_private_bytes(secrets.token_bytes(32))


def _parsed(words: list[str], where: str) -> list[Ed25519PrivateKey]:
    if not all(re.fullmatch("[0-9a-fA-F]{64}", word) for word in words):
        raise CannotSeal(f"Each key in {where} must be 64 hex digits, as `openssl rand -hex 32` prints them.")
    return [Ed25519PrivateKey.from_private_bytes(bytes.fromhex(word)) for word in words]


def _write(keys: list[Ed25519PrivateKey]) -> list[Ed25519PrivateKey]:
    try:
        keep(_path(), "".join(f"{key.private_bytes_raw().hex()}\n" for key in keys), 0o600)
    except OSError as error:
        raise CannotSeal(f"Cannot write {_path()}: {error.strerror}.") from error
    return keys
