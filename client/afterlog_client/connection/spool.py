"""Receipts on disk, from the moment a call returns until the ledger has them."""

# ruff: noqa: PTH104, PTH108  `pathlib` takes longer than these calls do.

import hashlib
import json
import logging
import os
import time
from collections import deque
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from afterlog_client import forks

logger = logging.getLogger("afterlog_client")


_ONE_PAGE = 4096  # Bytes. A power cut cannot leave so few half overwritten.
_WRITING = os.O_WRONLY | getattr(os, "O_BINARY", 0)


class Receipt(NamedTuple):
    name: str
    """The name of its file. Names sort by age."""
    run: str
    body: bytes


def default_folder() -> Path:
    if folder := os.environ.get("AFTERLOG_SPOOL"):
        return Path(folder)
    state = os.environ.get("XDG_STATE_HOME") or Path.home() / ".local" / "state"
    return Path(state) / "afterlog" / "spool"


def _project_of(folder: Path) -> str:
    try:
        return (folder / "project").read_text()
    except (OSError, ValueError):
        return ""


class Spool:
    """One file per receipt, so processes share a folder without locks.

    Files are not synced. They survive the death of the process; a power cut may lose one,
    which leaves its step orphaned and is therefore safe.

    While calls follow each other, a delivered receipt's file is kept for the next: making a file
    can take longer than all the rest of a call.
    """

    def __init__(self, folder: Path, url: str, key: str) -> None:
        # A receipt must reach only the ledger and project that granted its intent.
        self.folder = folder.absolute() / hashlib.sha256(f"{url} {key}".encode()).hexdigest()[:16]
        self._project = ""
        self._path = str(self.folder)
        self._delivered: deque[str] = deque()
        self._spare: deque[str] = deque()  # Their whole paths.
        forks.watch(self)

    def after_fork(self) -> None:
        self._delivered, self._spare = deque(), deque()

    def prepare(self) -> None:
        try:
            self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        except OSError as error:
            error.add_note("Receipts wait in this folder. Set AFTERLOG_SPOOL to a writable one.")
            raise

    @property
    def project(self) -> str:
        """The id of the project that the folder's key belongs to, once that is known."""
        self._project = self._project or _project_of(self.folder)
        return self._project

    def claim_for(self, project: str) -> None:
        self._project = project
        with suppress(OSError):
            self.prepare()
            (self.folder / "project").write_text(project)

    def take_over(self) -> None:
        """Moves here what waits under the project's other keys, which may have been revoked."""
        for other in {path.parent for path in self.folder.parent.glob("*/*.json")} - {self.folder}:
            if self.project and _project_of(other) == self.project:
                for path in other.glob("*.json"):
                    with suppress(OSError):  # Its writer has just delivered it.
                        path.rename(self.folder / path.name)

    def put(self, run: str, event_id: str, body: bytes) -> Receipt:
        receipt = Receipt(f"{time.time_ns():020d}-{event_id}.json", run, body)
        try:
            if len(body) > _ONE_PAGE or not self._put_in_spare(receipt):
                draft = self.folder / f"{event_id}.tmp"
                draft.write_bytes(body)
                draft.replace(self.folder / receipt.name)
        except OSError as error:
            # The effect has happened: raising would hide its result and tempt a retry.
            logger.warning("A receipt of run %s is kept in memory only: %s", run, error)
        return receipt

    def _put_in_spare(self, receipt: Receipt) -> bool:
        try:
            spare = self._spare.pop()
            file = os.open(spare, _WRITING)
            try:
                is_whole = os.write(file, receipt.body) == len(receipt.body)
                os.ftruncate(file, len(receipt.body))
            finally:
                os.close(file)
            if is_whole:
                os.rename(spare, f"{self._path}/{receipt.name}")
        except (IndexError, OSError):  # There is none, or another process has tidied it away.
            return False
        return is_whole

    def left_behind(self, known: Collection[str]) -> Iterator[Receipt]:
        self.tidy()
        for path in self.folder.parent.glob("*/*.spare"):  # Under any key. Its owner, if alive, makes another.
            with suppress(OSError):
                path.unlink()
        for path in sorted(self.folder.glob("*.json")):
            if path.name in known:
                continue
            try:
                body = path.read_bytes()
                path.stat()  # Or its file may have held the next receipt by then.
                run = json.loads(body)["run"]
            except FileNotFoundError:
                continue  # its writer is alive, and has just delivered it
            except (OSError, ValueError, LookupError, TypeError) as error:
                self.set_aside(path.name, f"it cannot be read ({error})")
            else:
                yield Receipt(path.name, run, body)

    def remove(self, name: str) -> None:
        with suppress(OSError):
            (self.folder / name).unlink()

    def remove_soon(self, name: str) -> None:
        """At the next `recycle` or `tidy`."""
        self._delivered.append(name)

    def recycle(self) -> None:
        with suppress(IndexError, OSError):
            while self._delivered:
                path = f"{self._path}/{self._delivered.pop()}"
                if self._spare:
                    os.unlink(path)
                else:
                    os.rename(path, spare := f"{path}.{os.getpid()}.spare")
                    self._spare.append(spare)

    def tidy(self) -> None:
        for names in (self._delivered, self._spare):
            with suppress(IndexError):
                while names:
                    self.remove(names.pop())

    def set_aside(self, name: str, why: str) -> None:
        kept = self.folder / f"{name}.rejected"
        with suppress(OSError):
            (self.folder / name).replace(kept)
        logger.error("A receipt was not recorded, because %s. It is kept as %s", why, kept)
