"""Turns the hook events of one Claude Code session into the events of an observed run."""

import hashlib
import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, replace
from pathlib import Path
from typing import Self

from afterlog_client.calls.messages import cut
from afterlog_client.connection.outbox import new_event, new_id
from afterlog_client.connection.transport import Json, encode
from afterlog_client.folder import Folder
from afterlog_client.hook import declarations, edits, endings, formatting, names, outcomes, transcript
from afterlog_client.hook.machine import Machine, read_object, write_object
from afterlog_client.hook.outcomes import Finding, OpenCall
from afterlog_client.outcomes import Ending

_NOT_TYPED = ("<task-notification>", "<system-reminder>")  # Claude Code submits these itself.
# The before-image is in the undo already.
_COPIES = ("originalFile", "originalFileContents", "original_file", "updated_file")


class Session:
    """Each hook event is a process of its own, so what one leaves for the next is in a folder."""

    def __init__(self, machine: Machine, session: str) -> None:
        self._machine = machine
        self._session = session
        self._folder = machine.folder(f"sessions/{_digest(session)}")
        self._notes: Json = {}

    @contextmanager
    def locked(self) -> Iterator[Self]:
        """Parallel calls fire their hooks at once."""
        with Folder(self._folder).locked():
            path = self._folder / "notes.json"
            self._notes = read_object(path)
            before = dict(self._notes)
            # A session that an earlier version began to record keeps its run.
            self._notes.setdefault("run", self._session if before else names.RUN_PREFIX + self._session)
            yield self
            if self._notes != before:
                write_object(path, self._notes)

    def hear(self, payload: Json) -> None:
        match payload["hook_event_name"]:
            case "UserPromptSubmit":
                self._prompt(payload, str(payload.get("prompt") or "").strip())
            case "PreToolUse":
                self._begin(payload)
            case "PermissionRequest":
                self._note_prompt(payload)
            case "PermissionDenied":
                self._close(self._call(payload), outcomes.denied(payload.get("reason")))
            case "PostToolUse":
                self._answer(payload)
            case "PostToolUseFailure":
                error = str(payload.get("error") or "It failed.")
                ending = Ending.CUT_OFF if payload.get("is_interrupt") else endings.of_error(error)
                self._close(self._call(payload), Finding(ending, error))
            case "PostToolBatch":
                self._end_batch(payload)
            case "Stop" | "SubagentStop" | "StopFailure" | "Interrupt" | "SessionEnd":
                self._end(payload)

    def review(self) -> None:
        """Settles the calls that the transcript has answered, for a session that has gone quiet."""
        for call in self._calls():
            if finding := outcomes.from_transcript(call, is_denial=call.asked and not call.in_doubt):
                self._close(call, finding)
        self._rest()

    def _prompt(self, payload: Json, prompt: str) -> None:
        self._notes["stopped"] = False
        if prompt.startswith(_NOT_TYPED):  # It may come in the middle of a turn.
            notices = list(endings.notices_in(prompt))
            for call in self._calls():
                if finding := outcomes.from_notices(call, notices):
                    self._close(call, finding)
        else:
            self._notes.setdefault("title", " ".join(prompt.split())[:120])
            self._settle(payload)
        self._note_message(prompt)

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
        call = payload["tool_name"], declarations.arguments(payload), payload["cwd"]
        self._look_at_edits(payload, edits.target(*call))
        self._open(payload, edits.before(*call))

    def _open(self, payload: Json, kept: Json | None) -> OpenCall:
        declared = declarations.of(payload, self._machine.reads)
        call = self._described(payload, declared, kept)
        self._notes["unfinished"] = True
        context, is_early = self._context(call)
        about = {"record": True, "undo": self._undo(kept), "context": context}
        self._send("intent", {"id": names.intent_id(call.step), **declared, **self._heading(payload), **about})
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
            run=self._session,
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

    def _answer(self, payload: Json) -> None:
        call, result, more = self._call(payload), payload.get("tool_response"), {}
        ending, task = endings.of_output(call.tool, result)
        if call.kept and ending == Ending.SUCCEEDED:
            if (kept := edits.after(call.tool, call.kept, result)) != call.kept:
                more["undo"] = self._undo(kept)
            if kept:
                self._notes["edits"] = {
                    **self._notes.get("edits", {}),
                    call.step: formatting.watched(kept, call.subagent),
                }
        if isinstance(result, dict) and call.tool in edits.TOOLS:
            result = {name: value for name, value in result.items() if name not in _COPIES}
        self._close(call, Finding(ending, result, task), **more)

    def _look_at_edits(self, payload: Json, target: Path | None = None) -> None:
        watched = self._notes.get("edits", {}).items()
        self._notes["edits"] = {
            step: formatting.looked_at(one, payload.get("agent_id"), target) for step, one in watched
        }

    def _end_batch(self, payload: Json) -> None:
        self._look_at_edits(payload)
        listed = payload.get("tool_calls")
        batch = (
            [call.get("tool_use_id") for call in listed if isinstance(call, dict)] if isinstance(listed, list) else []
        )
        for step in [step for step in self._notes["edits"] if step in batch]:
            formatting.keep(self._machine, self._notes["edits"].pop(step))
        for call in self._open_calls():
            if call.step in batch and (finding := outcomes.from_transcript(call, is_denial=True)):
                self._close(call, finding)

    def _end(self, payload: Json) -> None:
        event, subagent = payload["hook_event_name"], payload.get("agent_id")
        self._settle(payload)
        watched = self._notes.get("edits", {}).items()
        self._notes["edits"] = {step: edit for step, edit in watched if edit["subagent"] != subagent}
        if event != "SubagentStop":
            self._notes["stopped"] = True
        if event == "SessionEnd":
            for call in self._calls():
                self._file(call.step).unlink()
        if event == "StopFailure" and self._notes.get("settled") and not self._open_calls():
            reason = ": ".join(str(payload[name]) for name in ("error", "error_details") if payload.get(name))
            self._send("finish", {"outcome": "failed", "reason": reason or None})
            self._notes.update(unfinished=False, failed=True)
        else:
            self._rest(mends=event == "Stop")

    def _rest(self, *, mends: bool = False) -> None:
        """A `finish` would orphan the calls of a subagent that works on in the background."""
        is_due = self._notes.get("unfinished") or (mends and self._notes.get("failed"))
        if is_due and self._notes.get("stopped") and not self._open_calls():
            self._send("finish", {"outcome": "idle"})
            self._notes.update(unfinished=False, failed=False)

    def _settle(self, payload: Json) -> None:
        """The turn is over for the calls of this event's thread, or for all if the session has ended."""
        event, calls = payload["hook_event_name"], self._calls()
        asked = [call for call in calls if call.asked and not call.in_doubt]
        for call in calls:
            is_over = not call.in_doubt and (call.subagent == payload.get("agent_id") or event == "SessionEnd")
            # A turn that comes to its own end has heard from every call that ran.
            is_denied = is_over and event in ("Stop", "SubagentStop")
            if event == "Interrupt":  # Of two calls that were asked about, one may have been approved, and running.
                is_denied = is_likely_denied = payload.get("reason") == "permission_denied" and asked == [call]
            else:
                is_likely_denied = is_denied or call in asked
            if finding := outcomes.from_transcript(call, is_denial=is_likely_denied):
                self._close(replace(call, kept=None) if is_denied else call, finding)
            elif is_over:
                self._close(call, outcomes.from_silence(is_denial=is_denied))

    def _close(self, call: OpenCall, finding: Finding, **more: object) -> None:
        receipt = outcomes.receipt(call, finding)
        settled = self._notes.get("settled", ())
        if call.step not in settled:  # A second report is evidence of its own.
            receipt["id"] = names.receipt_id(call.step, receipt["outcome"])
        context = self._context(call)[0] if call.lacks_context else None
        self._send("receipt", {"step": call.step, "tool": call.tool, **receipt, **more, "context": context})
        self._notes["unfinished"] = not self._notes.get("failed") or self._notes.get("unfinished")
        is_background = finding.ending == Ending.BACKGROUND
        if receipt["outcome"] == "unknown" and (is_background or finding.is_silence):
            self._keep(replace(call, in_doubt=True, lacks_context=False, task=finding.task if is_background else None))
            return
        # Enough to know a late or second report of a call, which comes within the same turn.
        self._notes["settled"] = [*settled[-99:], call.step]
        self._file(call.step).unlink(missing_ok=True)

    def _heading(self, payload: Json) -> Json:
        title = self._notes.get("title") or f"Claude Code in {Path(payload['cwd']).name}"
        return {"run_title": title, "from_log": True, "labels": {"source": names.SOURCE, "cwd": payload["cwd"]}}

    def _undo(self, kept: Json | None) -> Json | None:
        if kept is None:
            return None
        (self._machine.folder("undos") / edits.fingerprint(kept)).touch()
        return {"tool": edits.UNDO, "args": kept}

    def _send(self, kind: str, fields: Json) -> None:
        event = new_event(kind, self._notes["run"], {**fields, "agent": self._machine.agent})
        self._machine.spool().put(event["run"], new_id(), encode(event))

    def _keep(self, call: OpenCall) -> None:
        write_object(self._file(call.step), asdict(call))

    def _open_calls(self) -> list[OpenCall]:
        return [call for call in self._calls() if not call.in_doubt]

    def _calls(self) -> list[OpenCall]:
        return [OpenCall(**read_object(path)) for path in sorted(self._folder.glob("*.call"))]

    def _file(self, step: str) -> Path:
        return self._folder / f"{_digest(step)}.call"


def with_open_calls(machine: Machine) -> list[Session]:
    sessions = {read_object(path).get("run") for path in machine.folder("sessions").glob("*/*.call")}
    return [Session(machine, session) for session in sessions if session]


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:32]
