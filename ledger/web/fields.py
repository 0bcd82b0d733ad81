"""Text that routes take from paths and queries."""

from typing import Annotated

from pydantic import AfterValidator


def _without_nul(text: str) -> str:
    if "\x00" in text:
        raise ValueError("must not hold NUL")
    return text


# Compared with a column. PostgreSQL raises on a NUL, where it could have found nothing.
Term = Annotated[str, AfterValidator(_without_nul)]
