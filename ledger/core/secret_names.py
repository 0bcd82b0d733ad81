"""Tells from a field's name whether it holds a secret."""

import re

_WORD_BREAK = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|[^A-Za-z0-9]+")
# Only the end of a name counts: `token_count` and `password_policy` are no secrets, and nor is a bare `key`.
_SECRET = re.compile(
    r"(?:passw(?:or)?ds?|passphrase|secrets?|token|credentials?|authorization|cookies?|card_?number"
    r"|(?:api|access|private|secret|signing|encryption|license)_?keys?|(?:^|_)(?:auth|pass|cvv|cvc|ssn|otp))$"
)
_CURSOR = re.compile(r"(?:page|next|continuation|sync)_?token$")
_HINT = re.compile(r"pass|secret|token|key|auth|cookie|credential|card|cvv|ssn", re.IGNORECASE)


def is_secret(name: str, *, or_might_be: bool = False) -> bool:
    """`or_might_be` is for a title, which can do without a value, and shows it with no name to mask it by."""
    if or_might_be and _HINT.search(name):
        return True
    words = _WORD_BREAK.sub("_", name[-80:]).lower().strip("_")
    return bool(_SECRET.search(words)) and not _CURSOR.search(words)
