"""Ready tools to write, edit, move and delete files, each with its probe and its undo.

A call looks at the file twice. What it finds first goes to the ledger with the intent, so that the step can be
probed and undone even if the process dies at once. It then makes its change only if it finds the same again.
"""

import base64
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ParamSpec

from afterlog_client.calls.declarations import Prepared
from afterlog_client.connection.transport import Json
from afterlog_client.context import current_step
from afterlog_client.errors import Refused
from afterlog_client.folder import Folder, sha256
from afterlog_client.log import Afterlog
from afterlog_client.steps import Step
from afterlog_client.tools import Tool

P = ParamSpec("P")
Args = Mapping[str, Any]
Where = str | os.PathLike[str]

# Each is raised before the one system call that makes the change, or by it.
NOT_APPLIED = (OSError, ValueError)


@dataclass(frozen=True)
class Change:
    """What a call would do: give `path` the content `after`, or else move it `to` another name."""

    path: str
    before: bytes | None
    after: bytes | None = None
    to: str | None = None


class Images:
    """What the ledger keeps of a change to a file under `root`, and the undo and the probe that work from it."""

    def __init__(self, root: Where) -> None:
        self._folder = Folder(root)
        self.root = self._folder.root

    def restore_file(self, step: Step) -> None:
        """The undo. Finding the file as it was before counts as success, since an undo may be delivered twice."""
        kept = step.handler_args
        with self._folder.locked():
            now = self._now(kept)
            if now != kept["sha256_before"]:
                if changed := [name for name in now if now[name] != kept["sha256_after"][name]]:
                    raise Refused(f"{changed[0]} has changed since this step, so it was left as it is.")
                if "to" in kept:
                    self._folder.move(kept["to"], kept["path"])
                else:
                    self._put_back(kept)
            self._folder.remove_if_empty(kept["new_folders"])

    def compare_file(self, step: Step) -> Json | None:
        """The probe."""
        kept = step.handler_args
        if kept.keys() == {"path"}:
            return None  # the first look found that the call could not be made
        with self._folder.locked():
            now = self._now(kept)
        if now == kept["sha256_after"]:
            return _result(kept)
        if now == kept["sha256_before"]:
            return None
        raise Refused(f"{kept['path']} is neither as this step found it nor as it would have left it.")

    def prepared(self, change: Change) -> Prepared:
        before, after = {change.path: sha256(change.before)}, {change.path: sha256(change.after)}
        probe: Json = {"root": str(self.root), "path": change.path, "sha256_before": before, "sha256_after": after}
        if change.to:
            before[change.to], after[change.to] = None, before[change.path]
            probe["to"] = change.to
        image = {} if change.to else {**_image("before", change.before), "mode": self._folder.mode(change.path)}
        return Prepared(
            {**probe, **image, "new_folders": self._folder.missing_folders(change.to or change.path)}, probe
        )

    def _now(self, kept: Args) -> dict[str, str | None]:
        if "sha256_after" not in kept:
            raise Refused("The ledger has no record of the file as this step found it.")
        # In another folder a missing file would pass for a step that never happened, or was undone.
        if kept["root"] != str(self.root):
            raise Refused(f"The step worked in {kept['root']}, and this executor serves {self.root}.")
        return self._folder.hashes(kept["sha256_after"])

    def _put_back(self, kept: Args) -> None:
        path, before = kept["path"], content_of(kept, "before")
        if sha256(before) != kept["sha256_before"][path]:
            raise Refused(f"The ledger's copy of {path} was redacted, so it cannot be restored.")
        mode = self._folder.mode(path)  # A chmod since is not this step's to undo.
        self._folder.put(path, before, kept["mode"] if mode is None else mode)


class Files(Images):
    """The tools `read`, `write`, `edit`, `move` and `delete`, for the files under `root`."""

    def __init__(self, log: Afterlog, root: Where = ".") -> None:
        super().__init__(root)
        self._log = log

        def write_file(path: Where, content: str | bytes) -> Json:
            """Create the file at `path`, or replace all that it holds."""
            return self._apply(self._written)

        def edit_file(path: Where, old: str, new: str, every: bool = False) -> Json:
            """Replace `old` with `new` in a file. It must occur exactly once, unless `every` is true."""
            return self._apply(self._edited)

        def move_file(path: Where, to: Where) -> Json:
            """Give a file another name, which must be free."""
            self._refuse_link(path)
            return self._apply(self._moved)

        def delete_file(path: Where) -> Json:
            """Delete a file."""
            self._refuse_link(path)
            return self._apply(self._deleted)

        self.write = self._tool(write_file, self._written)
        self.edit = self._tool(edit_file, self._edited)
        self.move = self._tool(move_file, self._moved, "{path} to {to}")
        self.delete = self._tool(delete_file, self._deleted)

    @cached_property
    def read(self) -> Tool[[Where], str]:
        """Made at its first use, since the agent may have a `read_file` of its own."""

        def read_file(path: Where) -> str:
            """Give the text of the file at `path`."""
            return self._existing(self._folder.name(path)).decode()

        return self._log.tool(effect="read", resource="{path}", title="{path}", recorded_as=self._recorded)(read_file)

    def _tool(
        self, function: Callable[P, Json], foresee: Callable[[Args], Change], title: str = "{path}"
    ) -> Tool[P, Json]:
        def prepare(args: Args) -> Prepared:
            try:
                return self.prepared(foresee(args))
            except (Refused, *NOT_APPLIED):
                # An edit that was done before no longer fits, and must still be answered `done`.
                # If the answer is `go`, the second look raises this again.
                return Prepared({"path": args["path"]}, {"path": args["path"]})

        tool = self._log.tool(
            resource="{path}",
            title=title,
            repeat="execute",
            not_applied=NOT_APPLIED,
            prepare=prepare,
            recorded_as=self._recorded,
        )(function)
        tool.undo(self.restore_file)
        tool.probe(self.compare_file)
        return tool

    def _apply(self, foresee: Callable[[Args], Change]) -> Json:
        step = current_step()
        with self._folder.locked():
            change = foresee(step.args)
            kept = self.prepared(change).undo
            # A call beside this one may have made the same folders.
            if {**kept, "new_folders": None} != {**step.handler_args, "new_folders": None}:
                raise Refused(f"{change.path} changed while this call waited for its turn. Read it again.")
            if change.to:
                self._folder.move(change.path, change.to)
            else:
                self._folder.put(change.path, change.after, kept["mode"])
        return _result(kept)

    def _written(self, args: Args) -> Change:
        return Change(args["path"], self._folder.read(args["path"]), content_of(args, "content"))

    def _edited(self, args: Args) -> Change:
        path, old = args["path"], args["old"].encode()
        before = self._existing(path)
        if not old or old not in before:
            raise Refused(f"{path} does not contain `old`. It must match exactly, line endings included.")
        if before.find(old) != before.rfind(old) and not args["every"]:
            raise Refused(f"{path} contains `old` more than once. Quote more of it, or pass every=True.")
        return Change(path, before, before.replace(old, args["new"].encode()))

    def _moved(self, args: Args) -> Change:
        before = self._existing(args["path"])
        if self._folder.read(args["to"]) is not None:
            raise Refused(f"{args['to']} exists. Delete it first, so that it can be restored.")
        return Change(args["path"], before, to=args["to"])

    def _deleted(self, args: Args) -> Change:
        return Change(args["path"], self._existing(args["path"]))

    def _existing(self, path: str) -> bytes:
        content = self._folder.read(path)
        if content is None:
            raise Refused(f"There is no file {path} in {self.root}.")
        return content

    def _refuse_link(self, path: Where) -> None:
        if (self.root / path).is_symlink():
            raise Refused(f"{path} is a symbolic link. Only regular files are moved and deleted.")

    def _recorded(self, args: Args) -> Args:
        recorded = {**args, **{name: self._folder.name(args[name]) for name in ("path", "to") if name in args}}
        for name, kinds in (("content", (str, bytes)), ("old", str), ("new", str)):
            if not isinstance(args.get(name, ""), kinds):
                raise TypeError(f"`{name}` must be text, not {type(args[name]).__name__}.")
        if isinstance(args.get("content"), bytes):
            recorded.update(_image("content", recorded.pop("content")))
        return recorded


def _image(name: str, content: bytes | None) -> Json:
    """As text where it is text, so that a person can read it."""
    if content is None:
        return {name: None}
    text = content.decode(errors="replace")
    if text.encode() == content and "\0" not in text:
        return {name: text}
    return {f"{name}_base64": base64.b64encode(content).decode()}


def content_of(fields: Args, name: str) -> bytes | None:
    if encoded := fields.get(f"{name}_base64"):
        return base64.b64decode(encoded)
    text: str | None = fields.get(name)
    return None if text is None else text.encode()


def _result(kept: Args) -> Json:
    path = kept.get("to", kept["path"])
    return {"path": path, "sha256": kept["sha256_after"][path]}
