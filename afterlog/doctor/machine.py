"""Checks of this machine's files and settings."""

import os
import shutil
import stat
from ipaddress import ip_address
from pathlib import Path
from urllib.parse import urlsplit

from django.conf import settings
from django.db import connection
from django.template.defaultfilters import filesizeformat

from afterlog.config import environment
from afterlog.doctor.findings import Findings, fault, ok, warning
from afterlog.runtime.migrate import sqlite_file
from ledger.audit import keyring

LEAST_BYTES = 100 * 2**20  # A few of the largest requests.
AMPLE_BYTES = 2**30
SHORTEST_SECRET = 32


def folder() -> Findings:
    home = Path(settings.AFTERLOG_HOME)
    found = []
    if not os.access(home, os.W_OK | os.X_OK):
        found.append(fault(f"This account cannot write to {home}.", "Run as its owner, or set AFTERLOG_HOME."))
    if home.stat().st_mode & (stat.S_IRWXG | stat.S_IRWXO):
        found.append(warning(f"Other accounts can enter {home}.", f"chmod 700 {home}"))
    for path in filter(Path.exists, filter(None, (home / "secret", home / keyring.FILE, sqlite_file()))):
        if not os.access(path, os.R_OK):
            found.append(fault(f"This account cannot read {path}.", "Give it to the account that runs Afterlog."))
        elif path.stat().st_mode & (stat.S_IRWXG | stat.S_IRWXO):
            found.append(fault(f"{path} is open to other accounts.", f"chmod 600 {path}"))
    if len(settings.SECRET_KEY) < SHORTEST_SECRET:
        mend = (
            "Set AFTERLOG_SECRET_KEY to what `openssl rand -hex 32` prints. Everyone then signs in again, and "
            "executors' addresses, alert channels and requests' headers must be entered again."
        )
        found.append(warning("The secret key is short enough to guess.", mend))
    if connection.vendor == "postgresql":
        found.extend(
            warning(f"{name} is not set, so each data folder has its own.", "With several machines, set it on all.")
            for name in ("AFTERLOG_SECRET_KEY", keyring.SETTING)
            if not environment.text(name)
        )
    yield from found or [ok(f"{home} and its keys are private.")]


def disk() -> Findings:
    """PostgreSQL does not say how much room its own disk has."""
    places = [Path(settings.AFTERLOG_HOME), settings.AFTERLOG_SEAL_FOLDER]
    if connection.vendor == "sqlite":
        places.append(Path(connection.settings_dict["NAME"]).parent)
    for place in dict.fromkeys(place for place in places if place and place.exists()):
        free = shutil.disk_usage(place).free
        text = f"{filesizeformat(free)} is free for {place}.".replace("\N{NO-BREAK SPACE}", " ")
        mend = "Make room. Once the ledger's disk is full, every guarded write is refused."
        yield ok(text) if free >= AMPLE_BYTES else (warning if free >= LEAST_BYTES else fault)(text, mend)


def address() -> Findings:
    url = settings.AFTERLOG_URL
    if url.startswith("https://"):
        yield ok(f"People reach it at {url}, over TLS.")
    elif not _is_loopback(urlsplit(url).hostname or ""):
        mend = "Put a proxy with TLS in front, and set AFTERLOG_URL to its https:// address."
        yield warning(f"At {url}, keys and passwords cross the network in the clear.", mend)
    elif environment.items("AFTERLOG_ALLOWED_HOSTS"):
        yield warning(f"It answers to other names, but its links lead to {url}.", "Set AFTERLOG_URL.")
    else:
        yield ok(f"People reach it at {url}, which needs no TLS.")


def _is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
