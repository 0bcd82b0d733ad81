"""Which version of Claude Code is on this machine, and whether the hook is safe with it."""

import os
import re
import shutil
import subprocess
from contextlib import suppress
from pathlib import Path

Version = tuple[int, ...]

OLDEST = "2.1.101"
_SECONDS = 30
_FOLDERS = (".local/bin", ".claude/local")  # Its own installers' folders. A shell may know the second by an alias only.


def checked(given: str | None) -> Version | None:
    """None if Claude Code is not found, as when an editor has a copy of its own."""
    if given is None:
        folders = [*os.get_exec_path(), *(str(Path.home() / folder) for folder in _FOLDERS)]
        if (program := shutil.which("claude", path=os.pathsep.join(folders))) is None:
            return None
        given = _asked(program)
    if not (version := _parsed(given)):
        raise ValueError(
            f"Nothing was installed, since {given[:80]!r} is no version of Claude Code. "
            f"Give the one that `claude --version` prints, as in --claude-version {OLDEST}."
        )
    if version < _parsed(OLDEST):
        raise ValueError(
            f"Nothing was installed, since Claude Code is {given}. Before {OLDEST}, a hook event that it does not know "
            "makes it ignore the whole settings file, deny rules included. Run `claude update` first."
        )
    return version


def _asked(program: str) -> str:
    with suppress(OSError, subprocess.TimeoutExpired):
        done = subprocess.run([program, "--version"], input=b"", capture_output=True, timeout=_SECONDS, check=False)
        return done.stdout.decode(errors="replace").strip()
    return ""


def _parsed(text: str) -> Version:
    found = re.search(r"^(\d+)\.(\d+)\.(\d+)", text, re.MULTILINE)
    return tuple(map(int, found.groups())) if found else ()
