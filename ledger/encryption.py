"""Keeps a secret in the database so that the database alone does not give it away. The key is the server's secret."""

import base64
import hmac

from cryptography.fernet import Fernet, InvalidToken
from django.conf import settings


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


def _cipher(under: str) -> Fernet:
    purpose = f"stored secrets{under}".encode()
    return Fernet(base64.urlsafe_b64encode(hmac.digest(settings.SECRET_KEY.encode(), purpose, "sha256")))
