"""Finding words in a column, whatever their case."""

import re

from django.db.models import Q

_FINAL_FORMS = {"σ": "ς"}  # noqa: RUF001


def containing(column: str, words: str) -> Q:
    """SQLite's LIKE knows the case of ASCII only, and so does PostgreSQL in the C locale."""
    if words.isascii():
        return Q(**{f"{column}__icontains": words})
    return Q(**{f"{column}__regex": "".join(map(_in_any_case, words))})


def _in_any_case(letter: str) -> str:
    folded = letter.casefold()
    forms = {letter, letter.lower(), letter.upper(), letter.title(), folded, _FINAL_FORMS.get(folded, letter)}
    return f"(?:{'|'.join(map(re.escape, sorted(forms)))})"
