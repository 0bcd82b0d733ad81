"""Makes a backup, while agents go on writing."""

import os
import sqlite3
import tempfile
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path

from django.conf import settings
from django.core.management.base import CommandError
from django.db import connection

from afterlog.backup import archive
from afterlog.backup.archive import Manifest
from afterlog.config import environment
from ledger.atomic_file import sync


def database_file() -> Path:
    if connection.vendor != "sqlite":
        raise CommandError(
            "This install keeps its data in PostgreSQL. Use pg_dump and pg_restore, then `afterlog restore --finish`. "
            "docs/how-to/backup.md has the commands, and names the keys to keep."
        )
    return Path(connection.settings_dict["NAME"])


def save(path: Path, *, overwrite: bool) -> Manifest:
    """The file appears only once it is whole, on the disk, and has been read back."""
    database = database_file()
    if not database.exists():
        raise CommandError(f"There is no database at {database}. Is AFTERLOG_HOME the folder that you mean?")
    _check_place(path, database, overwrite=overwrite)
    try:
        # Beside the target, so that the last step is a rename, and private, since it holds the keys.
        with tempfile.TemporaryDirectory(dir=path.parent, prefix=".afterlog-backup-") as folder:
            draft, copy, made_at = Path(folder, "draft"), Path(folder, archive.DATABASE), datetime.now(UTC)
            keys = _keys()
            _copy(database, copy)
            if keys != _keys():  # The first seal, or a rotation: the copy's last seal may be by either key.
                keys = _keys()
                _copy(database, copy)
            for name, content in keys.items():
                Path(folder, name).touch(0o600)
                Path(folder, name).write_bytes(content)
            files = {name: Path(folder, name) for name in (archive.DATABASE, *keys)}
            archive.write(draft, files, made_at, [name for name in archive.KEYS.values() if environment.text(name)])
            manifest = archive.read(draft)
            _publish(draft, path, overwrite=overwrite)
    except OSError as error:
        raise CommandError(f"Cannot back up to {path}: {error.strerror}. No file was changed.") from error
    except sqlite3.Error as error:
        raise CommandError(f"Cannot copy {database} to {path.parent}: {error}. No file was changed.") from error
    return manifest


def _check_place(path: Path, database: Path, *, overwrite: bool) -> None:
    if path.is_dir():
        raise CommandError(f"{path} is a folder. Name a file, such as {path / 'afterlog-backup.zip'}.")
    if path.resolve().is_relative_to(settings.AFTERLOG_HOME) or path.resolve() == database.resolve():
        raise CommandError(f"{path} is among the data that it would back up, and would be lost with it.")
    if path.exists() and not (overwrite and path.is_file()):
        raise _taken(path)


def _taken(path: Path) -> CommandError:
    return CommandError(f"{path} exists. Choose another name, or replace a file with --overwrite.")


def _keys() -> dict[str, bytes]:
    paths = (settings.AFTERLOG_HOME / name for name, variable in archive.KEYS.items() if not environment.text(variable))
    return {path.name: path.read_bytes() for path in paths if path.exists()}


def _copy(database: Path, copy: Path) -> None:
    copy.touch(0o600)
    with (
        closing(sqlite3.connect(database, timeout=environment.SQLITE_BUSY_SECONDS)) as source,
        closing(sqlite3.connect(copy)) as target,
    ):
        # In one step, which reads one snapshot and holds up no writer. In several, each write would restart it.
        source.backup(target, pages=-1)
        target.execute("PRAGMA journal_mode=DELETE")  # So that the one file holds everything.
        (verdict,) = target.execute("PRAGMA integrity_check(1)").fetchone()
    if verdict != "ok":
        raise CommandError(f"The database {database} is damaged, so it was not backed up: {verdict}")


def _publish(draft: Path, path: Path, *, overwrite: bool) -> None:
    if not overwrite:
        try:
            os.link(draft, path)  # Unlike a rename, it fails if another backup has taken the name meanwhile.
        except OSError as error:
            if path.exists():
                raise _taken(path) from error
            draft.replace(path)  # FAT and many shares have no links.
    else:
        draft.replace(path)
    sync(path.parent)
