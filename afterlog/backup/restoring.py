"""Puts a backup into a data folder that has no database."""

import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from django.conf import settings
from django.core.management import call_command
from django.core.management.base import CommandError
from django.db import DatabaseError, connection

from afterlog.backup import archive
from afterlog.backup.archive import Manifest
from afterlog.backup.saving import database_file
from afterlog.config import environment
from afterlog.runtime.migrate import gap
from ledger.accounts import users
from ledger.atomic_file import keep, locked, sync
from ledger.audit import keyring
from ledger.decisions import after_restore

_SECRET_KEY = archive.KEYS[archive.SECRET]


def restore(path: Path) -> tuple[Manifest, int]:
    """Also says how many runs were stopped. The database appears last, so a restore that broke off can be repeated."""
    database, home = database_file(), settings.AFTERLOG_HOME
    try:
        # With this lock held, a command that starts meanwhile waits, where it would have made an empty database.
        with locked(home / "migrate.lock"):
            _check_empty(database)
            with tempfile.TemporaryDirectory(dir=database.parent, prefix=".afterlog-restore-") as name:
                folder = Path(name)
                manifest = archive.read(path, folder)
                keys = {key: (folder / key).read_text() for key in archive.KEYS if key in manifest.files}
                _check_seal_keys(home / keyring.FILE, keys.get(keyring.FILE))
                with _using(folder / archive.DATABASE, keys.get(archive.SECRET)):
                    _migrate(path, manifest)
                    stopped = after_restore.settle(users.COMMAND_LINE, manifest.time)
                # Loading the settings has made a `secret`. With no database, it has signed nothing.
                for key, content in keys.items():
                    keep(home / key, content, 0o600)
                sync(folder / archive.DATABASE)
                (folder / archive.DATABASE).replace(database)
                sync(database.parent)
    except OSError as error:
        raise CommandError(f"Cannot restore {path}: {error.strerror} ({error.filename}).") from error
    except (DatabaseError, sqlite3.Error) as error:
        raise CommandError(f"Cannot use the database in {path}: {error}. Nothing was restored.") from error
    return manifest, stopped


def _check_empty(database: Path) -> None:
    # SQLite would apply a journal that was left behind to the restored file.
    for file in (database.with_name(database.name + suffix) for suffix in ("", "-wal", "-journal")):
        if file.exists():
            raise CommandError(
                f"{file} exists, and a restore never overwrites data. "
                "Set AFTERLOG_HOME to a new folder, or stop the server and move this one away."
            )


def _check_seal_keys(present: Path, restored: str | None) -> None:
    if restored is not None and present.exists() and present.read_text() != restored:
        raise CommandError(f"{present} holds other keys than the backup, and may be their only copy. Move it away.")


@contextmanager
def _using(database: Path, secret: str | None) -> Iterator[None]:
    """The copy is made safe where no server can open it, under the secret key that the server will have."""
    name, key = connection.settings_dict["NAME"], settings.SECRET_KEY
    if secret and not environment.text(_SECRET_KEY):
        settings.SECRET_KEY = secret.strip()
    connection.close()
    connection.settings_dict["NAME"] = str(database)
    try:
        yield
    finally:
        connection.close()  # The last connection to close moves the journal into the file.
        connection.settings_dict["NAME"], settings.SECRET_KEY = name, key


def _migrate(path: Path, manifest: Manifest) -> None:
    found = gap()
    if found.unknown:
        raise CommandError(f"{path} was made by a newer Afterlog, {manifest.version}. Upgrade, then restore it.")
    lacks_key = _SECRET_KEY in manifest.from_environment and not environment.text(_SECRET_KEY)
    if lacks_key and "ledger.0013_secrets" in found.missing:
        raise CommandError(
            f"Set {_SECRET_KEY} as the server will have it: the secrets in {path} are encrypted with it."
        )
    call_command("migrate", verbosity=0, interactive=False, skip_checks=True)
