"""Keeps a secret in the database so that the database alone does not give it away. The key is the server's secret."""

import base64
import hmac
from typing import TYPE_CHECKING, Any

from cryptography.fernet import Fernet, InvalidToken
from django.conf import settings
from django.db import models

LOCKED = "Its address was stored under another AFTERLOG_SECRET_KEY. Put that key back, or add the address again."


class Unreadable(Exception):
    """It was stored under another secret key."""


def encrypt(text: str, under: str = "") -> str:
    """With `under`, reading it takes that text as well."""
    return _cipher(under).encrypt(text.encode()).decode()


def decrypt(stored: str, under: str = "") -> str:
    try:
        return _cipher(under).decrypt(stored).decode()
    except InvalidToken:
        raise Unreadable from None


class Locked(str):
    """What an `EncryptedText` reads as under another secret key: the stored text, which saving leaves as it is."""

    __slots__ = ()


if TYPE_CHECKING:
    _Text = models.TextField[str, str]
else:
    _Text = models.TextField


class EncryptedText(_Text):
    """A query can tell only whether it is empty. Whoever uses its value checks first that it is not `Locked`."""

    def get_db_prep_save(self, value: Any, connection: Any) -> Any:
        is_plain = isinstance(value, str) and value and not isinstance(value, Locked)
        return super().get_db_prep_save(encrypt(value) if is_plain else value, connection)

    def from_db_value(self, value: str | None, *_: object) -> str | None:
        try:
            return value and decrypt(value)
        except Unreadable:
            return Locked(value)


def _cipher(under: str) -> Fernet:
    purpose = f"stored secrets{under}".encode()
    return Fernet(base64.urlsafe_b64encode(hmac.digest(settings.SECRET_KEY.encode(), purpose, "sha256")))
