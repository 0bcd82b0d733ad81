"""What a reader yields. Only `ingest.transcript` knows how a `Log` becomes events.

No outcome is guessed. A `Result` has the `Ending` that the log gives, from its structured fields before its wording,
and `Ending.NO_WORD` if it gives none. A call with no `Result` is orphaned. One that only waits for approval gets a
`Result` with `Ending.AWAITS_APPROVAL`, which a later one may follow.

No call is dropped without a word. For each call that it cannot make a step of, a reader either yields `unread(why)`
from `read`, or calls `source.report_call(line, why)`, in one pass only. The import counts both, and shows the reasons.
Any other problem is a plain `Invalid`, or goes to `source.report`.

A better reading must not make a log that is already stored look new. A `Session` names its own calls, so there it never
does. In a `Log`, ids are digests of all the entries so far: so mark as `apart` an entry that an earlier reading or
another copy lacks, and give a `Result` that is now read differently its `plain` reading.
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
    origin: str = field(default="", compare=False)  # A name for its line, which a copy of that keeps.
    copied_from: str = field(default="", compare=False)  # The session, if the log says so.
    apart: bool = field(default=False, compare=False)  # No other entry's id depends on it.


@dataclass(frozen=True)
class Result:
    call: str
    value: object
    ending: Ending = Ending.SUCCEEDED
    tool: str = ""
    at: float | None = None
    plain: "Result | None" = field(default=None, compare=False)  # As a chat's basic fields have it.
    apart: bool = field(default=False, compare=False)


@dataclass(frozen=True)
class Usage:
    tokens: int  # Input, cached or not, and output.
    output_tokens: int = 0
    at: float | None = None
    key: str = ""  # In a session, what tells this report from the others.
    copied_from: str = field(default="", compare=False)
    apart: bool = field(default=False, compare=False)


LogItem = Call | Result | Usage


def identity(entry: LogItem) -> Json:
    """What tells it from others. A better reading of the talk or the ending must not make an old log look new.

    Stored ids are digests of this, so it stays as it is.
    """
    if isinstance(entry, Result):
        plain = entry.plain or entry
        told = {"call": plain.call, "value": plain.value, "tool": plain.tool, "at": plain.at}
        return told | {"error": bool(entry.plain) and plain.ending == Ending.ERROR, "final": True}
    return {
        name: value for name, value in vars(entry).items() if name not in ("talk", "apart", "origin", "copied_from")
    }


@dataclass(frozen=True)
class Script:
    """A session's call that made others. If those are all that it did, they stand in its place."""

    call: Call
    result: Result | None
    inner: list[LogItem]
    is_covered: bool


@dataclass(frozen=True)
class _Described:
    run: str
    title: str
    agent: str
    labels: Mapping[str, str]
    parent: str = field(default="", kw_only=True)


@dataclass(frozen=True)
class Log(_Described):
    """One conversation. A longer copy of it must have the same `run`, and `entries` that begin with these."""

    entries: Iterable[LogItem]
    at: float | None = None  # For the entries that have no time of their own.
    plain_run: str = ""  # Its run by the entries that are not `apart`, where an earlier reading has put it.


@dataclass(frozen=True)
class Session(_Described):
    """A log that names its run and its calls itself, so it may come in pieces, in any order. It is streamed."""

    entries: Iterable[LogItem | Script]
    aside: bool = False  # A subagent's piece, whose title serves only until the main one is read.
    is_live: bool = False  # Its run is being recorded in another way, which will end it.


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

    def read(self, source: Source) -> Iterator[Log | Session | Ready | Invalid]:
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
