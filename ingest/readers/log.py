"""What a reader yields. Only `ingest.transcript` knows how a `Log` becomes events.

No outcome is guessed. A `Result` has the `Ending` that the log gives, from its structured fields before its wording,
and `Ending.NO_WORD` if it gives none. A call with no `Result` is orphaned. One that only waits for approval gets a
`Result` with `Ending.AWAITS_APPROVAL`, which a later one may follow.

No call is dropped without a word. For each call that it cannot make a step of, a reader either yields `unread(why)`
from `read`, or calls `source.report_call(line, why)`, in one pass only. The import counts both, and shows the reasons.
Any other problem is a plain `Invalid`, or goes to `source.report`.
"""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Protocol

from afterlog_client.outcomes import Ending
from ingest.talk import Talk
from ledger.core.errors import Invalid
from ledger.core.json_text import Json
from ledger.jsonio import parsing
from ledger.jsonio.files import UNREAD_CALL, Source


@dataclass(frozen=True)
class Call:
    id: str  # As the log has it: it may be empty, and may come again.
    tool: str
    args: object
    batch: str = ""  # Shared by the calls of one model message, if it has several.
    at: float | None = None
    talk: Talk | None = field(default=None, compare=False)


@dataclass(frozen=True)
class Result:
    call: str
    value: object
    ending: Ending = Ending.SUCCEEDED
    tool: str = ""
    at: float | None = None
    flagged: bool = field(default=False, compare=False)  # A chat marks it as an error, whatever that turns out to mean.


@dataclass(frozen=True)
class Usage:
    tokens: int  # Input, cached or not, and output.
    output_tokens: int = 0
    at: float | None = None
    key: str = ""  # In a session, what tells this report from the others.


LogItem = Call | Result | Usage


def identity(entry: LogItem) -> Json:
    """What tells it from others. A better reading of the talk or the ending must not make an old log look new.

    Stored ids are digests of this, so it stays as it is.
    """
    if isinstance(entry, Result):
        told = {"call": entry.call, "value": entry.value, "tool": entry.tool, "at": entry.at}
        return told | {"error": entry.flagged, "final": True}
    return {name: value for name, value in vars(entry).items() if name != "talk"}


@dataclass(frozen=True)
class Log:
    """One conversation. A longer copy of it must have the same `run`, and `entries` that begin with these."""

    run: str
    title: str
    agent: str
    labels: Mapping[str, str]
    entries: Iterable[LogItem]


@dataclass(frozen=True)
class Session(Log):
    """A log that names its run and its calls itself, so it may come in pieces, in any order. It is streamed."""

    parent: str = ""
    aside: bool = False  # A subagent's piece, whose title serves only until the main one is read.


@dataclass(frozen=True)
class Ready:
    """An event of the protocol, with its own `run` and `id`."""

    event: Json
    where: str = ""


class Reader(Protocol):
    """One log format. A module with these three names is a reader."""

    NAME: str

    def detect(self, source: Source) -> bool:
        """Whether the content is in this format, whatever the file is called."""

    def read(self, source: Source) -> Iterator[Log | Ready | Invalid]:
        """What the file holds, and an `Invalid` for each part that is left out and not reported to `source`."""


def unread(why: str) -> Invalid:
    """Stands for one call that is left out."""
    return Invalid(UNREAD_CALL, why)


def parsed(text: str) -> object:
    """The object or array that `text` spells, or else the text itself."""
    if text.lstrip().startswith(("{", "[")):
        try:
            value = parsing.one(text, "The text")
        except Invalid:
            return text
        if not parsing.value_flaw("value", value):
            return value
    return text
