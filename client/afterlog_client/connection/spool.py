"""Receipts on disk, from the moment a call returns until the ledger has them."""

import hashlib
import json
import logging
import os
import time
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

logger = logging.getLogger("afterlog_client")


@dataclass(frozen=True)
class Receipt:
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
    """

    def __init__(self, folder: Path, url: str, key: str) -> None:
        # A receipt must reach only the ledger and project that granted its intent.
        self.folder = folder / hashlib.sha256(f"{url} {key}".encode()).hexdigest()[:16]
        self._project = ""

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
        draft = self.folder / f"{event_id}.tmp"
        try:
            draft.write_bytes(body)
            draft.replace(self.folder / receipt.name)
        except OSError as error:
            # The effect has happened: raising would hide its result and tempt a retry.
            logger.warning("A receipt of run %s is kept in memory only: %s", run, error)
        return receipt

    def left_behind(self, known: Collection[str]) -> Iterator[Receipt]:
        for path in sorted(self.folder.glob("*.json")):
            if path.name in known:
                continue
            try:
                body = path.read_bytes()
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

    def set_aside(self, name: str, why: str) -> None:
        kept = self.folder / f"{name}.rejected"
        with suppress(OSError):
            (self.folder / name).replace(kept)
        logger.error("A receipt was not recorded, because %s. It is kept as %s", why, kept)
