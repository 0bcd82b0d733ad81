"""What a reader is given, and what it yields. Only `ingest.transcript` knows how that becomes events."""

import gzip
import zlib
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Protocol

from ledger.core.errors import Invalid
from ledger.web import values


@dataclass(frozen=True)
class Call:
    id: str  # As the log has it: it may be empty, and may come again.
    tool: str
    args: object
    batch: str = ""  # Shared by the calls of one model message, if it has several.


@dataclass(frozen=True)
class Result:
    call: str
    value: object
    error: bool = False
    tool: str = ""


@dataclass(frozen=True)
class Usage:
    tokens: int


Entry = Call | Result | Usage


@dataclass(frozen=True)
class Log:
    """One conversation. A longer copy of it must have the same `run`, and `entries` that begin with these."""

    run: str
    title: str
    agent: str
    labels: Mapping[str, str]
    entries: Iterable[Entry]


@dataclass(frozen=True)
class Source:
    path: Path

    @cached_property
    def documents(self) -> list[Any]:
        """The file's JSON values, with an `Invalid` for each broken line. Raises one if the file cannot be read."""
        try:
            data = self.path.read_bytes()
            if self.path.suffix.lower() == ".gz":
                data = gzip.decompress(data)
        except (OSError, EOFError, zlib.error) as error:
            raise Invalid("unreadable", f"Cannot read it: {getattr(error, 'strerror', None) or error}.") from error
        if found := values.several(data, "The file"):
            return found
        raise Invalid("unreadable", "The file is empty.")


class Reader(Protocol):
    """One log format. A module with these three names is a reader."""

    NAME: str

    def detect(self, source: Source) -> bool:
        """Whether the content is in this format, whatever the file is called."""

    def read(self, source: Source) -> Iterator[Log | Invalid]:
        """Each conversation that has tool calls, and an `Invalid` for each part that had to be left out."""


def parsed(text: str) -> object:
    """The object or array that `text` spells, or else the text itself."""
    if text.lstrip().startswith(("{", "[")):
        try:
            value = values.one(text.encode(errors="surrogatepass"), "The text")
        except Invalid:
            return text
        if not values.value_flaw("value", value):
            return value
    return text
