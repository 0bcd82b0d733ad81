"""The data folder, AFTERLOG_HOME, and the small files that Afterlog keeps there for itself."""

import os
import secrets
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

from django.core.exceptions import ImproperlyConfigured

from ledger.atomic_file import keep

DEFAULT_PORT = 8000
# By name, since the folder may be one that holds other things too.
_OWN = ("secret", "seal-keys", "url", "listener", "migrate.lock", "clearing.lock", "broker")


def prepare() -> Path:
    """Find the data folder, and make it if it is new."""
    home = Path(os.environ.get("AFTERLOG_HOME") or _user_data() / "afterlog").expanduser().resolve()
    try:
        home.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise ImproperlyConfigured(
            f"Cannot make the data folder {home}: {error.strerror}. Set AFTERLOG_HOME to a folder you can write to."
        ) from error
    return home


def make_private(home: Path, database: Path | None) -> None:
    """Closes Afterlog's files to other accounts, whatever the folder's mode and whichever version made them.

    A new SQLite database is made here, so that it is never open. Its journals take their mode from it.
    """
    paths = [home / name for name in _OWN]
    if database:
        with suppress(OSError):  # It exists, or else connecting will say what is wrong.
            database.touch(0o600, exist_ok=False)
        paths += [Path(f"{database.resolve()}{suffix}") for suffix in ("", "-wal", "-shm")]
    for path in paths:
        with suppress(OSError):  # It is not there, or is another account's, which `afterlog doctor` reports.
            if (mode := path.stat().st_mode) & 0o077:
                path.chmod(mode & 0o700)


def _user_data() -> Path:
    usual = "~/Library/Application Support" if sys.platform == "darwin" else "~/.local/share"
    return Path(os.environ.get("XDG_DATA_HOME") or usual)


def secret(home: Path) -> str:
    """The secret that signs sessions, made on first use and readable by its owner alone."""
    path = home / "secret"
    try:
        if not path.exists():
            # Several commands may start at once. A link appears whole and fails if one is there, so all read the same.
            with tempfile.NamedTemporaryFile("w", dir=home) as draft, suppress(FileExistsError):
                draft.write(secrets.token_urlsafe(48))
                draft.flush()
                os.fsync(draft.fileno())
                os.link(draft.name, path)
        return path.read_text().strip()
    except OSError as error:
        raise ImproperlyConfigured(
            f"Cannot keep a secret in {path}: {error.strerror}. Mend its permissions, or set AFTERLOG_SECRET_KEY."
        ) from error


def last_url(home: Path) -> str:
    """Where `afterlog up` last served, so that other commands print addresses that work."""
    with suppress(FileNotFoundError):
        if url := (home / "url").read_text().strip():
            return url
    return f"http://127.0.0.1:{DEFAULT_PORT}"


def remember_url(home: Path, url: str) -> None:
    keep(home / "url", url, 0o600)
