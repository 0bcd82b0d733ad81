"""Before-images of the files that Claude Code's tools change, in the shape that `afterlog_client.files` undoes."""

import hashlib
import json
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from afterlog_client.connection.transport import Json, encode
from afterlog_client.errors import Refused
from afterlog_client.files import Change, Images, content_of
from afterlog_client.folder import Folder, sha256

TOOLS = ("Edit", "MultiEdit", "Write", "NotebookEdit")
UNDO = "restore_file"
LARGEST_FILE = 4 << 20
# Leaves room for the call's own arguments in a request of 16 MiB, whatever JSON's escapes make of the file.
LARGEST_UNDO = 12 << 20
# The run's page works out the new text of the others from their arguments.
_KEEPS_AFTER = ("MultiEdit", "NotebookEdit")


def target(tool: str, args: Json, cwd: str) -> Path | None:
    """The file that the call changes."""
    return named_file(args, cwd) if tool in TOOLS else None


def named_file(args: Json, cwd: str) -> Path | None:
    path = args.get("file_path") or args.get("notebook_path")
    if isinstance(path, str):
        with suppress(OSError, RuntimeError, ValueError):
            return Path(cwd, Path(path).expanduser()).resolve()
    return None


def before(tool: str, args: Json, cwd: str) -> Json | None:
    """The undo's arguments, as far as they can be told before the call. None if the file cannot be kept."""
    if (file := target(tool, args, cwd)) is None:
        return None
    try:
        root = Path(cwd).resolve()
        if root not in file.parents:
            root = next(folder for folder in file.parents if folder.is_dir())
        name = Folder(root).name(file)
        found = _read(root, name)
        foreseen = _foreseen(tool, args, found)
        kept = dict(Images(root).prepared(Change(name, found, foreseen)).undo)
    except (OSError, Refused):
        return None
    return _ending_in(kept, tool, foreseen)


def after(tool: str, kept: Json, response: object) -> Json | None:
    """The undo's arguments once the call has succeeded, from the file as it now is."""
    try:
        now = _read(Path(kept["root"]), kept["path"])
        original = response.get("originalFile") if isinstance(response, dict) else None
        if isinstance(original, str) and original and _differs(original, kept):
            # Someone saved the file while the call waited for permission, and the undo must keep their work.
            change = Change(kept["path"], original.encode(errors="replace"), now)
            kept = dict(Images(kept["root"]).prepared(change).undo)
    except (OSError, Refused):
        return None
    return _ending_in(kept, tool, now)


def outcome(kept: Json) -> str:
    """What the file says of a call that did not report success."""
    with suppress(OSError, Refused):
        now = Folder(kept["root"]).hashes([kept["path"]])
        if now == kept["sha256_before"]:
            return "error"
        if now == kept["sha256_after"]:
            return "ok"
    return "unknown"


def fingerprint(kept: Mapping[str, Any]) -> str:
    """Covers all that steers an undo. The before-image itself is checked against its hash."""
    steering = [kept.get(name) for name in ("root", "path", "to", "sha256_before", "sha256_after", "mode")]
    return hashlib.sha256(json.dumps([steering, kept.get("new_folders")], sort_keys=True).encode()).hexdigest()


def _read(root: Path, name: str) -> bytes | None:
    if (root / name).exists() and (root / name).stat().st_size > LARGEST_FILE:
        raise Refused(f"{name} is too large to keep.")
    return Folder(root).read(name)


def _differs(original: str, kept: Json) -> bool:
    """Claude Code reports the text decoded and with plain line ends, so only text is compared, and loosely."""
    if "before_base64" in kept:
        return False
    ours = (content_of(kept, "before") or b"").decode("utf-8-sig")
    return ours.splitlines() != original.removeprefix("\ufeff").splitlines()


def _foreseen(tool: str, args: Json, found: bytes | None) -> bytes | None:
    """A guess, for a call that never reports. Where there is none, the file as it is."""
    with suppress(AttributeError, KeyError, TypeError, UnicodeError):
        if tool == "Write":
            return bytes(args["content"].encode())
        content = found or b""
        for edit in args["edits"] if tool == "MultiEdit" else [args]:
            old, new = edit["old_string"].encode(), edit["new_string"].encode()
            content = content.replace(old, new, -1 if old and edit.get("replace_all") else 1)
        return content
    return found


def _ending_in(kept: Json, tool: str, content: bytes | None) -> Json | None:
    kept = {**kept, "sha256_after": {kept["path"]: sha256(content)}}
    if tool in _KEEPS_AFTER and content is not None:
        kept["after"] = content.decode(errors="replace")
    return kept if len(encode(kept)) <= LARGEST_UNDO else None
