"""Tells from a field's name whether it holds a secret."""

import re
from functools import lru_cache

MASK = "••••••"  # What a reader gets in a secret's place.

_WORD_BREAK = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|[^A-Za-z0-9]+")
# Only the end of a name counts: `token_count` and `password_policy` are no secrets, and nor is a bare `key`.
_SECRET = re.compile(
    r"(?:passw(?:or)?ds?|passphrase|secrets?|token|credentials?|authorization|cookies?|card_?number"
    r"|(?:api|access|private|secret|signing|encryption|license)_?keys?|(?:^|_)(?:auth|pass|cvv|cvc|ssn|otp))$"
)
_CURSOR = re.compile(r"(?:page|next|continuation|sync)_?token$")


def is_secret(name: str) -> bool:
    return _ends_in_secret(name[-80:])


@lru_cache(maxsize=1024)
def _ends_in_secret(name: str) -> bool:
    words = _WORD_BREAK.sub("_", name).lower().strip("_")
    return bool(_SECRET.search(words)) and not _CURSOR.search(words)
