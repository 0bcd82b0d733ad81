"""A file as a stream of JSON values. Readers may go through it more than once, though not twice at a time."""

import gzip
import json
import math
import re
import sys
import zlib
from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from itertools import islice, pairwise
from operator import itemgetter
from typing import IO, Any, cast

from ledger.core.errors import Invalid
from ledger.core.json_text import Json
from ledger.jsonio import parsing

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

SAMPLE = 4 << 20  # Characters that decide the layout. An array that is longer is read an item at a time.
UNREAD_CALL = "unread_call"
_HEAD_VALUES = 50
_GZIP = b"\x1f\x8b"
ZSTD_FRAME = re.compile(rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18")  # One with data, or one to skip.
DAMAGE = (OSError, EOFError, zlib.error, zstd.ZstdError)
_UNPACK = "Unpack it, and import the files inside."
_NOT_JSON = {
    rb"PK\x03\x04": f"It is a ZIP archive. {_UNPACK}",
    rb".{257}ustar(\0|  \0)": f"It is a tar archive. {_UNPACK}",
    rb"7z\xbc\xaf|Rar!\x1a|\xfd7zXZ|BZh[1-9]1AY": f"It is packed in a way other than gzip or Zstandard. {_UNPACK}",
    rb"\x89PNG": "It is a PNG image, not a log.",
    rb"\xff\xd8\xff": "It is a JPEG image, not a log.",
    rb"%PDF-": "It is a PDF document, not a log.",
    rb"SQLite format 3\0": "It is a SQLite database. Export the log from it as JSON.",
    rb"PAR1": "It is a Parquet table. Export its rows as JSON Lines.",
}
_BETWEEN_ITEMS = re.compile(r"[\s,]*")


class Source:
    def __init__(
        self, file: IO[bytes], progress: Callable[[int], object] | None = None, patience: float = math.inf
    ) -> None:
        """`file` must be seekable. `progress` is told how many of its bytes have been read.

        A reading ends early, and says so, once it has met `patience` problems.
        """
        self._patience = patience
        self._met = 0
        self._file = file
        self._progress = progress
        self._problems: dict[tuple[int, str], Invalid] = {}
        self._calls: list[tuple[int, Invalid]] = []

    @cached_property
    def head(self) -> list[Any]:
        """The first values, by which to tell the format."""
        return [value for _, value in islice(self.values(quietly=True), _HEAD_VALUES)]

    @property
    def other_kind(self) -> str:
        """What the file is, if its first bytes show that it is not JSON text."""
        with suppress(*DAMAGE):
            start = unpacked(self._file).read(512)
            return next((kind for mark, kind in _NOT_JSON.items() if re.match(mark, start, re.DOTALL)), "")
        return ""

    @property
    def first_records(self) -> list[Json]:
        items = (item for value in self.head for item in _items(value)[:_HEAD_VALUES])
        return [item for item in items if isinstance(item, dict)]

    @property
    def problems(self) -> list[Invalid]:
        """What has been left out so far."""
        noted = [(key[0], self._problems[key]) for key in sorted(self._problems)]
        return [problem for _, problem in sorted([*noted, *self._calls], key=itemgetter(0))]

    def report(self, line: int, detail: str) -> None:
        self._note(line, Invalid("bad_log", f"Line {line}: {detail}"))

    def report_call(self, line: int, detail: str) -> None:
        """Each report counts as one call that could not be read."""
        self._met += 1
        self._calls.append((line, Invalid(UNREAD_CALL, f"Line {line}: {detail}")))

    def values(self, *, quietly: bool = False) -> Generator[tuple[int, Any], None, None]:
        """Each value with the number of its line. What is not JSON goes to `problems`."""
        number = self._met = 0
        try:
            with self._text() as text:
                for number, value in _layout(text)(text):
                    if isinstance(value, Invalid):
                        self._note(number, value)
                    else:
                        yield number, value
                    if self._met >= self._patience:
                        detail = f"The rest was not read, after {self._patience:,} problems up to line {number:,}."
                        self._problems[0, ""] = Invalid("bad_log", f"{detail} `afterlog import` reads on to the end.")
                        return
                    if self._progress and not quietly:
                        self._progress(self._file.tell())
        except DAMAGE as error:
            where = f" past line {number}" if number else ""
            self._note(number + 1, Invalid("unreadable", f"Cannot read it{where}: {error}."))

    def records(self, *, quietly: bool = False) -> Generator[tuple[int, Json], None, None]:
        """For a format of one object to a line. An array of those objects serves as well."""
        for number, value in self.values(quietly=quietly):
            for item in _items(value):
                if self._met >= self._patience:
                    break
                if not isinstance(item, dict):
                    self.report(number, "It is not a JSON object.")
                elif flaw := parsing.value_flaw("record", item):
                    self.report(number, flaw.detail)
                else:
                    yield number, item

    def _note(self, line: int, problem: Invalid) -> None:
        self._met += 1
        self._problems[line, problem.detail] = problem

    @contextmanager
    def _text(self) -> Iterator[IO[str]]:
        text = parsing.as_text(unpacked(self._file))
        try:
            yield text
        finally:
            text.detach()


def unpacked(file: IO[bytes]) -> IO[bytes]:
    """Its content from the start, whether or not it is packed with gzip or Zstandard."""
    file.seek(0)
    start = file.read(4)
    file.seek(0)
    if start.startswith(_GZIP):
        return cast("IO[bytes]", gzip.GzipFile(fileobj=file, mode="rb"))
    return cast("IO[bytes]", zstd.ZstdFile(file)) if ZSTD_FRAME.match(start) else file


def _items(value: object) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _parsed(text: str, what: str) -> list[Any]:
    try:
        return parsing.several(text, what)
    except Invalid as error:
        return [Invalid(error.code, error.detail)]  # Without the traceback, which would keep the text alive.


def _layout(text: IO[str]) -> Callable[[IO[str]], Iterator[tuple[int, Any]]]:
    lines: list[str] = []
    room = SAMPLE
    try:
        while room and len(lines) < _HEAD_VALUES and (line := text.readline(room)):
            room -= len(line)
            lines += [line.strip()] if line.strip() else []
    except EOFError:  # A packed file that was cut off. Its beginning still counts, and the reading will report it.
        pass
    text.seek(0)
    whole = [isinstance(_parsed(line, "")[0], dict | list) for line in lines]
    # Within one document, two whole values have a comma between them, and the last line is no whole value.
    ended = bool(room) and len(lines) < _HEAD_VALUES
    if not lines or whole[0] or any(one and other for one, other in pairwise([*whole, ended])):
        return _lines
    if lines[0].startswith("["):
        return _array if _is_long(text) else _document
    return _document if lines[0].startswith("{") and len(lines) > 1 else _lines


def _is_long(text: IO[str]) -> bool:
    long = len(text.read(SAMPLE)) == SAMPLE
    text.seek(0)
    return long


def _lines(text: IO[str]) -> Iterator[tuple[int, Any]]:
    for number, line in enumerate(text, 1):
        if not line.isspace():
            yield from ((number, value) for value in _parsed(line.rstrip(), f"Line {number}"))


def _document(text: IO[str]) -> Iterator[tuple[int, Any]]:
    return ((1, value) for value in _parsed(text.read(), "The file"))


def _array(text: IO[str]) -> Iterator[tuple[int, Any]]:
    decoder = json.JSONDecoder()
    buffer = text.read(SAMPLE)
    number, counted, position = 1, 0, buffer.index("[") + 1
    while True:
        between = _BETWEEN_ITEMS.match(buffer, position)
        position = between.end() if between else position
        number += buffer.count("\n", counted, position)
        counted = position
        if buffer.startswith("]", position):
            if (buffer[position + 1 :] + text.read(SAMPLE)).strip():
                yield number, Invalid("bad_json", f"Line {number}: More follows the array. Put it in another file.")
            return
        try:
            value, position = decoder.raw_decode(buffer, position)
        except (ValueError, RecursionError):
            # Doubling keeps the cost of one long item linear.
            if not (more := text.read(max(SAMPLE, len(buffer) - position))):
                yield number, Invalid("bad_json", f"Line {number} is not JSON: the array breaks off there.")
                return
            buffer, counted, position = buffer[position:] + more, 0, 0
        else:
            yield number, value
