"""The backup file: a ZIP of the database, the keys, and a manifest with the SHA-256 of each."""

import hashlib
import shutil
import zlib
from collections.abc import Mapping, Sequence
from datetime import datetime
from importlib.metadata import version
from io import BufferedIOBase
from pathlib import Path
from typing import IO, Literal, cast
from zipfile import ZIP_DEFLATED, BadZipFile, ZipFile

from django.core.management.base import CommandError
from pydantic import BaseModel, ValidationError

from ledger.atomic_file import sync
from ledger.audit import keyring

FORMAT = 1
MANIFEST = "manifest.json"
DATABASE = "afterlog.sqlite3"
SECRET = "secret"
# Each key's file in the data folder, and the variable that takes its place.
KEYS = {SECRET: "AFTERLOG_SECRET_KEY", keyring.FILE: keyring.SETTING}
_LONGEST_MANIFEST = 1 << 16


class _Kind(BaseModel, frozen=True):
    kind: Literal["afterlog-backup"]
    format: int
    version: str  # Of the Afterlog that made it.


class Manifest(_Kind, frozen=True):
    made_at: datetime
    files: dict[str, str]
    from_environment: list[str]  # Variables that held a key, which the archive therefore lacks.

    @property
    def time(self) -> str:
        return f"{self.made_at:%Y-%m-%d %H:%M:%S} UTC"


def write(path: Path, files: Mapping[str, Path], made_at: datetime, from_environment: Sequence[str]) -> None:
    digests = {}
    for name, file in files.items():
        with file.open("rb") as source:
            digests[name] = _digest(source)
    manifest = Manifest(
        kind="afterlog-backup",
        format=FORMAT,
        version=version("afterlog"),
        made_at=made_at,
        files=digests,
        from_environment=list(from_environment),
    )
    path.touch(0o600)
    # Hashes do not compress, so a higher level takes much longer and saves little.
    with ZipFile(path, "w", ZIP_DEFLATED, compresslevel=1, strict_timestamps=False) as archive:
        archive.writestr(MANIFEST, manifest.model_dump_json(indent=2))
        for name, file in files.items():
            archive.write(file, name)
    sync(path)


def read(path: Path, into: Path | None = None) -> Manifest:
    """Checks every file against the manifest, and unpacks them if given a folder."""
    try:
        with ZipFile(path) as archive:
            manifest = _manifest(path, archive)
            for name, digest in manifest.files.items():
                if into:
                    (into / name).touch(0o600)
                    with archive.open(name) as member, (into / name).open("wb") as file:
                        shutil.copyfileobj(member, file)
                with (into / name).open("rb") if into else archive.open(name) as copy:
                    if _digest(copy) != digest:
                        raise CommandError(f"{path} is damaged: its {name} is not the one that was backed up.")
            return manifest
    except (BadZipFile, EOFError, KeyError, NotImplementedError, RuntimeError, zlib.error) as error:
        with path.open("rb") as start:
            ours = MANIFEST.encode() in start.read(64)  # The first entry's name, which outlasts a lost end.
        if ours:
            raise CommandError(f"{path} is cut short or damaged ({error}). Copy it again, or use another.") from error
        raise _foreign(path) from error


def _manifest(path: Path, archive: ZipFile) -> Manifest:
    with archive.open(MANIFEST) as member:
        text = member.read(_LONGEST_MANIFEST)
    try:
        if (made := _Kind.model_validate_json(text)).format > FORMAT:
            raise CommandError(f"{path} was made by a newer Afterlog, {made.version}. Upgrade, then restore it.")
        manifest = Manifest.model_validate_json(text)
    except ValidationError as error:
        raise _foreign(path) from error
    # Only known names are unpacked, so no entry can land outside the folder.
    if not {DATABASE} <= manifest.files.keys() <= {DATABASE, *KEYS}:
        raise _foreign(path)
    return manifest


def _foreign(path: Path) -> CommandError:
    return CommandError(f"{path} is not a file that `afterlog backup` made.")


def _digest(source: IO[bytes]) -> str:
    # A ZIP's member is buffered too, though its declared type does not say so.
    return hashlib.file_digest(cast("BufferedIOBase", source), "sha256").hexdigest()
