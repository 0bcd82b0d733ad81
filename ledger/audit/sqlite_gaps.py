"""Zeroes the unused middle of each b-tree page in a live SQLite database. `sqlite_scrub` says why, and runs it.

No SQL reaches those bytes, so they are written in the file. SQLite never reads them, so readers go on, and a crash at
any point harms nothing. Each piece is written under the write lock, with the whole write-ahead log in the file: then
no writer and no checkpoint can change a page between our reading it and writing it.

This is a program of its own, since a process that closes the file loses every lock that SQLite holds on it.
The layouts are those of https://sqlite.org/fileformat2.html, sections 1.6 and 4.1.
"""

import os
import sqlite3
import struct
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing

BLOCKED = 3  # The exit status when a reader of an older state has outlasted our patience.
READ_PAGES = 8_192  # The most that are searched for one piece, with no lock,
WRITE_PAGES = 256  # and the most of those that are then zeroed, in a few milliseconds.
_PAUSE = 0.1  # After each piece, to spare the CPU. A writer that met the lock looks again within this time.
_READER_SECONDS = 0.05  # For so long a piece keeps the lock, and waits for readers to end.
_LOCK_SECONDS = 30
_HEADER_BYTES = {2: 12, 5: 12, 10: 8, 13: 8}  # By a b-tree page's first byte. Page 1, the schema's, has none of them.
_LOG_HEADER, _FRAME_HEADER = 32, 24


class Blocked(Exception):
    pass


class Gaps:
    def __init__(self, path: str, stack: ExitStack) -> None:
        self._path = path
        self._file = os.open(path, os.O_RDWR)
        stack.callback(os.close, self._file)  # After the connections.
        self._writer, self._reader = (
            stack.enter_context(closing(sqlite3.connect(path, _LOCK_SECONDS, isolation_level=None))) for _ in range(2)
        )
        self._size = self._reader.execute("PRAGMA page_size").fetchone()[0]

    def zero(self, patience: float) -> None:
        """Afterwards no gap holds anything that was deleted before. The log's own file is still to be emptied."""
        for pages, is_last in self._pieces(self._keep_log()):
            deadline = time.monotonic() + patience
            while not self._zero_piece(pages, is_last=is_last):
                if time.monotonic() >= deadline:
                    raise Blocked
                time.sleep(4 * _READER_SECONDS)
            os.fsync(self._file)  # Or the next checkpoint would, with the lock held.
            time.sleep(0 if is_last else _PAUSE)

    def _pieces(self, count: int) -> Iterator[tuple[set[int], bool]]:
        pages, searched = set(), 0
        for page in range(1, count + 1):
            searched += 1
            if self._gap(page):
                pages.add(page)
            if searched == READ_PAGES or len(pages) == WRITE_PAGES:
                yield pages, False
                pages, searched = set(), 0
        yield pages, True

    def _zero_piece(self, pages: set[int], *, is_last: bool) -> bool:
        self._writer.execute("BEGIN IMMEDIATE")
        self._reader.execute("ROLLBACK")
        # A rebalance renumbers pages, gaps and all, and a connection may write a page back from its cache. So any page
        # that was written since the last piece may hold old bytes, even if the search has passed it.
        pages.update(self._logged())
        if is_quiet := self._checkpoint():
            for page in pages:
                if gap := self._gap(page):
                    os.pwrite(self._file, bytes(len(gap)), gap.start)
        self._keep_log()
        if is_quiet and is_last:  # Any commit makes the other connections drop their caches.
            (version,) = self._writer.execute("PRAGMA user_version").fetchone()
            self._writer.execute(f"PRAGMA user_version = {version:d}")
        self._writer.execute("COMMIT")
        return is_quiet

    def _keep_log(self) -> int:
        """While this read is open, the log loses no later write. Returns the number of pages."""
        self._reader.execute("BEGIN")
        return int(self._reader.execute("PRAGMA page_count").fetchone()[0])

    def _checkpoint(self) -> bool:
        deadline = time.monotonic() + _READER_SECONDS
        while True:
            busy, logged, moved = self._reader.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchone()
            if not busy and logged == moved >= 0:
                return True
            if time.monotonic() >= deadline:
                return False
            time.sleep(0.002)

    def _logged(self) -> Iterator[int]:
        """The pages in the log. A frame with another salt than its header's is left from before it last began anew."""
        with open(f"{self._path}-wal", "rb", buffering=0) as log:  # noqa: PTH123
            salt = log.read(_LOG_HEADER)[16:24]
            while len(frame := log.read(_FRAME_HEADER)) == _FRAME_HEADER and frame[8:16] == salt:
                yield int.from_bytes(frame[:4])
                log.seek(self._size, os.SEEK_CUR)

    def _gap(self, page: int) -> range | None:
        """Where in the file the bytes between a page's cell pointers and its cells are, unless all are zero."""
        offset = (page - 1) * self._size
        data = os.pread(self._file, self._size, offset)
        if len(data) < self._size or data[0] not in _HEADER_BYTES:
            return None
        cells, content = struct.unpack_from(">HH", data, 3)
        start, end = _HEADER_BYTES[data[0]] + 2 * cells, content or 1 << 16
        if not start < end <= self._size or data[start:end] == bytes(end - start):
            return None
        return range(offset + start, offset + end)


if __name__ == "__main__":
    try:
        with ExitStack() as opened:
            Gaps(sys.argv[1], opened).zero(float(sys.argv[2]))
    except Blocked:
        sys.exit(BLOCKED)
    except (OSError, sqlite3.Error) as error:
        sys.exit(str(error))
