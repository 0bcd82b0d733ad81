"""Turns the hook events of one Claude Code session into the events of an observed run."""

import hashlib
import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, replace
from pathlib import Path
from typing import Self

from afterlog_client.calls.messages import cut
from afterlog_client.connection.outbox import new_event
from afterlog_client.connection.transport import Json, encode
from afterlog_client.folder import Folder
from afterlog_client.hook import declarations, edits, outcomes, transcript
from afterlog_client.hook.machine import Machine, read_object, write_object
from afterlog_client.hook.outcomes import OpenCall

SOURCE = "claude-code-hook"
_NOT_TYPED = ("<task-notification>", "<system-reminder>")  # Claude Code submits these itself.
# The before-image is in the undo already.
_COPIES = ("originalFile", "originalFileContents", "original_file", "updated_file")


class Session:
    """Each hook event is a process of its own, so what one leaves for the next is in a folder."""

    def __init__(self, machine: Machine, run: str) -> None:
        self._machine = machine
        self._run = run
        self._folder = machine.folder(f"sessions/{_digest(run)}")
        self._notes: Json = {}

    @contextmanager
    def locked(self) -> Iterator[Self]:
        """Parallel calls fire their hooks at once."""
        with Folder(self._folder).locked():
            path = self._folder / "notes.json"
            self._notes = read_object(path)
            before = dict(self._notes)
            yield self
            if self._notes != before:
                write_object(path, self._notes)

    def hear(self, payload: Json) -> None:
        match payload["hook_event_name"]:
            case "UserPromptSubmit":
                self._notes.setdefault("title", " ".join(str(payload.get("prompt") or "").split())[:120])
                self._notes["stopped"] = False
                self._settle(payload, turn_completed=False)
                self._note_message(str(payload.get("prompt") or "").strip())
            case "PreToolUse":
                self._begin(payload)
            case "PermissionRequest":
                self._note_prompt(payload)
            case "PermissionDenied":
                self._close(self._call(payload), outcomes.denied(payload.get("reason")))
            case "PostToolUse":
                self._succeed(payload)
            case "PostToolUseFailure":
                call, error = self._call(payload), str(payload.get("error") or "It failed.")
                self._close(call, outcomes.failed(call, error, interrupted=bool(payload.get("is_interrupt"))))
            case "Stop" | "SubagentStop" | "StopFailure" | "SessionEnd":
                self._end(payload)

    def review(self) -> None:
        """Settles the calls that the transcript has answered, for a session that has gone quiet."""
        for call in self._open_calls():
            if receipt := outcomes.from_transcript(call, turn_completed=False):
                self._close(call, receipt)

    def _note_message(self, prompt: str) -> None:
        if not self._machine.context:
            self._notes.pop("prompt", None)
        elif not prompt.startswith(_NOT_TYPED):
            self._notes["prompt"] = cut(prompt)

    def _context(self, call: OpenCall) -> tuple[Json | None, bool]:
        """And whether the transcript may yet add to it."""
        if not self._machine.context:
            return None, False
        asked = transcript.task(call.transcript, call.subagent) if call.subagent else self._notes.get("prompt", "")
        said = transcript.model_message(call.transcript, call.subagent, call.step)
        return {"user_message": cut(asked), "model_message": cut(said or "")}, said is None

    def _begin(self, payload: Json) -> None:
        if self._file(payload["tool_use_id"]).exists():
            return  # The hook is in two settings files.
        if not payload.get("agent_id"):
            self._notes["stopped"] = False
        self._open(payload, edits.before(payload["tool_name"], declarations.arguments(payload), payload["cwd"]))

    def _open(self, payload: Json, kept: Json | None) -> OpenCall:
        declared = declarations.of(payload, self._machine.reads)
        call = self._described(payload, declared, kept)
        self._notes["unfinished"] = True
        context, is_early = self._context(call)
        about = {"record": True, "undo": self._undo(kept), "context": context}
        self._send("intent", {**declared, **self._heading(payload), **about})
        call = replace(call, lacks_context=is_early)
        self._keep(call)
        return call

    def _call(self, payload: Json) -> OpenCall:
        """The call that an event reports on. One that is not open was settled before, or began before the install."""
        if saved := read_object(self._file(payload["tool_use_id"])):
            return OpenCall(**saved)
        if payload["tool_use_id"] in self._notes.get("settled", ()):
            return self._described(payload, declarations.of(payload, self._machine.reads), None)
        return self._open(payload, None)

    def _described(self, payload: Json, declared: Json, kept: Json | None) -> OpenCall:
        return OpenCall(
            run=self._run,
            step=declared["step"],
            tool=declared["tool"],
            is_read=declared["effect"] == "read",
            args_digest=_digest(declarations.arguments(payload)),
            subagent=payload.get("agent_id"),
            transcript=str(payload.get("transcript_path") or ""),
            kept=kept,
        )

    def _note_prompt(self, payload: Json) -> None:
        """This event has no `tool_use_id`. Another hook may have rewritten the arguments since PreToolUse."""
        calls = [call for call in self._open_calls() if call.tool == payload["tool_name"] and not call.asked]
        same = [call for call in calls if call.args_digest == _digest(declarations.arguments(payload))]
        if same or len(calls) == 1:
            self._keep(replace((same or calls)[0], asked=True))

    def _succeed(self, payload: Json) -> None:
        call, result = self._call(payload), payload.get("tool_response")
        receipt: Json = {"outcome": "ok"}
        if call.kept and (kept := edits.after(call.tool, call.kept, result)) != call.kept:
            receipt["undo"] = self._undo(kept)
        if isinstance(result, dict):
            if call.tool in edits.TOOLS:
                result = {name: value for name, value in result.items() if name not in _COPIES}
            if result.get("interrupted") is True and call.tool == "Bash":
                receipt = outcomes.failed(call, "The command was interrupted.", interrupted=True)
        self._close(call, {**receipt, "result": declarations.fitted(result)})

    def _end(self, payload: Json) -> None:
        event = payload["hook_event_name"]
        self._settle(payload, turn_completed=event in ("Stop", "SubagentStop"))
        if event != "SubagentStop":
            self._notes["stopped"] = True
        # A `finish` would orphan the calls of a subagent that works on in the background.
        if not self._notes.get("stopped") or self._open_calls():
            return
        if event == "StopFailure" and self._notes.get("settled"):
            reason = ": ".join(str(payload[name]) for name in ("error", "error_details") if payload.get(name))
            self._send("finish", {"outcome": "failed", "reason": reason or None})
            self._notes.update(unfinished=False, failed=True)
        elif self._notes.get("unfinished") or (event == "Stop" and self._notes.get("failed")):
            self._send("finish", {"outcome": "idle"})
            self._notes.update(unfinished=False, failed=False)

    def _settle(self, payload: Json, *, turn_completed: bool) -> None:
        for call in self._open_calls():
            over = call.subagent == payload.get("agent_id") or payload["hook_event_name"] == "SessionEnd"
            if receipt := outcomes.from_transcript(call, turn_completed=over and turn_completed):
                self._close(call, receipt)
            elif over:
                self._close(call, outcomes.from_silence(call, turn_completed=turn_completed))

    def _close(self, call: OpenCall, receipt: Json) -> None:
        context = self._context(call)[0] if call.lacks_context else None
        self._send("receipt", {"step": call.step, "tool": call.tool, **receipt, "context": context})
        # Enough to know a late or second report of a call, which comes within the same turn.
        self._notes["settled"] = [*self._notes.get("settled", ())[-99:], call.step]
        self._file(call.step).unlink(missing_ok=True)

    def _heading(self, payload: Json) -> Json:
        title = self._notes.get("title") or f"Claude Code in {Path(payload['cwd']).name}"
        return {"run_title": title, "from_log": True, "labels": {"source": SOURCE, "cwd": payload["cwd"]}}

    def _undo(self, kept: Json | None) -> Json | None:
        if kept is None:
            return None
        (self._machine.folder("undos") / edits.fingerprint(kept)).touch()
        return {"tool": edits.UNDO, "args": kept}

    def _send(self, kind: str, fields: Json) -> None:
        event = new_event(kind, self._run, {**fields, "agent": self._machine.agent})
        self._machine.spool().put(self._run, event["id"], encode(event))

    def _keep(self, call: OpenCall) -> None:
        write_object(self._file(call.step), asdict(call))

    def _open_calls(self) -> list[OpenCall]:
        return [OpenCall(**read_object(path)) for path in sorted(self._folder.glob("*.call"))]

    def _file(self, step: str) -> Path:
        return self._folder / f"{_digest(step)}.call"


def with_open_calls(machine: Machine) -> list[Session]:
    runs = {read_object(path).get("run") for path in machine.folder("sessions").glob("*/*.call")}
    return [Session(machine, run) for run in runs if run]


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:32]
