"""What a report is made of, whatever its format. Text is plain here: each rendering escapes it in its own way."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum
from html.parser import HTMLParser
from typing import ClassVar

from django.utils.safestring import SafeString

from dashboard.text import labels, markup, values


class Style(StrEnum):
    PLAIN = "plain"
    STRONG = "strong"
    CODE = "code"


@dataclass(frozen=True, slots=True)
class Fragment:
    words: str
    style: Style = Style.PLAIN
    tone: str = ""


Text = tuple[Fragment, ...]
Piece = str | Fragment | Text


@dataclass(frozen=True, slots=True)
class Paragraph:
    kind: ClassVar[str] = "paragraph"
    text: Text
    aside: bool = False


@dataclass(frozen=True, slots=True)
class Facts:
    kind: ClassVar[str] = "facts"
    rows: tuple[tuple[str, Text], ...]


@dataclass(frozen=True, slots=True)
class Table:
    kind: ClassVar[str] = "table"
    head: tuple[str, ...]
    rows: tuple[tuple[Text, ...], ...]

    @property
    def labelled(self) -> list[list[tuple[str, Text]]]:
        return [list(zip(self.head, row, strict=True)) for row in self.rows]


@dataclass(frozen=True, slots=True)
class Subheading:
    kind: ClassVar[str] = "subheading"
    text: Text


@dataclass(frozen=True, slots=True)
class Commands:
    kind: ClassVar[str] = "commands"
    lines: tuple[str, ...]


Block = Paragraph | Facts | Table | Subheading | Commands


@dataclass(frozen=True, slots=True)
class Section:
    title: str
    blocks: tuple[Block, ...]


@dataclass(frozen=True, slots=True)
class Document:
    title: Text
    stem: str  # Of its file's name.
    opening: tuple[Block, ...]
    sections: tuple[Section, ...]


def text(*pieces: Piece) -> Text:
    """A `SafeString` is one of the dashboard's sentences, which reports share."""
    fragments: list[Fragment] = []
    for piece in pieces:
        if isinstance(piece, SafeString):
            fragments += _Sentence(piece).fragments
        elif isinstance(piece, str):
            fragments.append(Fragment(piece))
        else:
            fragments += [piece] if isinstance(piece, Fragment) else piece
    return tuple(fragment for fragment in fragments if fragment.words)


def say(*pieces: Piece) -> Paragraph:
    return Paragraph(text(*pieces))


def aside(*pieces: Piece) -> Paragraph:
    return Paragraph(text(*pieces), aside=True)


def facts(*rows: tuple[str, Piece]) -> Facts:
    """Without the rows that have no value."""
    return Facts(tuple((label, text(value)) for label, value in rows if text(value)))


def table(head: Iterable[str], rows: Iterable[Iterable[Piece]]) -> Table:
    """Without the columns that are empty throughout."""
    cells = [[text(cell) for cell in row] for row in rows]
    used = {place: name for place, name in enumerate(head) if any(row[place] for row in cells)}
    return Table(tuple(used.values()), tuple(tuple(row[place] for place in used) for row in cells))


def listed(pieces: Iterable[Piece], between: str = ", ") -> Text:
    return text(*[part for piece in pieces if text(piece) for part in (between, piece)][1:])


def left_out(total: int, shown: int, what: str, rest: str = "The export has them all.") -> list[Block]:
    return [aside(f"Left out: {total - shown:,} of {total:,} {what}. {rest}")] if total > shown else []


def code(value: object, limit: int = 200) -> Fragment:
    return Fragment(values.line(value, limit), Style.CODE)


def strong(words: str, tone: str = "") -> Fragment:
    return Fragment(words, Style.STRONG, tone)


def quoted(words: object, limit: int = 200) -> str:
    return f"“{values.line(words, limit)}”"


def state(look: labels.Look) -> Fragment:
    return strong(look.word, look.tone)


def moment(epoch: float) -> str:
    return f"{markup.moment(epoch):%Y-%m-%d %H:%M:%S}"


class _Sentence(HTMLParser):
    _STYLES = {"b": Style.STRONG, "strong": Style.STRONG, "code": Style.CODE}

    def __init__(self, html: SafeString) -> None:
        super().__init__()
        self.fragments: list[Fragment] = []
        self._open: list[str] = []
        self.feed(html)
        self.close()

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self._open.append(tag)
        if tag == "q":
            self.fragments.append(Fragment("“"))
        elif tag == "time":  # A page says "in 5 min", which is no use on paper. Its title is the time in full.
            self.fragments.append(Fragment(dict(attrs).get("title") or ""))

    def handle_endtag(self, tag: str) -> None:
        if self._open.pop() == "q":
            self.fragments.append(Fragment("”"))

    def handle_data(self, data: str) -> None:
        tag = self._open[-1] if self._open else ""
        if tag != "time":
            self.fragments.append(Fragment(data.replace("\xa0", " "), self._STYLES.get(tag, Style.PLAIN)))
