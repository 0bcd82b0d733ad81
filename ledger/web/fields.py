"""Text that routes take from paths and queries."""

from collections.abc import Iterable
from typing import Annotated

from pydantic import AfterValidator, GetPydanticSchema
from pydantic_core import core_schema

from ledger.reads.figures.overview import PERIODS


def one_of(words: Iterable[str]) -> GetPydanticSchema:
    schema = core_schema.literal_schema([str(word) for word in words])
    return GetPydanticSchema(lambda *_: schema)


def _without_nul(text: str) -> str:
    if "\x00" in text:
        raise ValueError("must not hold NUL")
    return text


# Compared with a column. PostgreSQL raises on a NUL, where it could have found nothing.
Term = Annotated[str, AfterValidator(_without_nul)]
Within = Annotated[str, one_of(PERIODS)]
