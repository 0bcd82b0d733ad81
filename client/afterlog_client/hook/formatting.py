"""Notes what other hooks make of a file that a call has edited, so that the edit can still be undone.

Hooks run in parallel, so a formatter may write after this one has looked. All have ended by the thread's next
PreToolUse or PostToolBatch. Only the second shows that no time has passed in which a person could work on the file.
"""

from contextlib import suppress
from pathlib import Path

from afterlog_client.connection.transport import Json
from afterlog_client.errors import Refused
from afterlog_client.folder import Folder
from afterlog_client.hook import edits
from afterlog_client.hook.machine import Machine, read_object, write_object


def watched(kept: Json, subagent: str | None) -> Json:
    """What the session keeps of an edit until its batch ends."""
    return {"root": kept["root"], "path": kept["path"], "undo": edits.fingerprint(kept), "subagent": subagent}


def looked_at(edit: Json, subagent: str | None, target: Path | None = None) -> Json:
    """The edit with its file's hashes, if they are about to change for another reason."""
    if "hashes" in edit or (edit["subagent"] != subagent and target != Path(edit["root"], edit["path"])):
        return edit
    with suppress(OSError, Refused):
        return edit | {"hashes": Folder(edit["root"]).hashes([edit["path"]])}
    return edit | {"hashes": None}


def keep(machine: Machine, edit: Json) -> None:
    write_object(machine.folder("undos") / edit["undo"], {"formatted": edit.get("hashes")})


def as_formatted(machine: Machine, kept: Json) -> Json:
    """The undo's arguments, for a file that is as its formatters left it."""
    formatted = read_object(machine.folder("undos") / edits.fingerprint(kept)).get("formatted")
    is_so = formatted and Folder(kept["root"]).hashes([kept["path"]]) == formatted
    return kept | {"sha256_after": formatted} if is_so else kept
