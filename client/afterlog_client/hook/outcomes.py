"""What became of a call that did not report success.

Claude Code fires no hook when a person, a rule or another hook denies a call, and may fire none when a person
interrupts one. The transcript, the file and the way in which the turn ended tell the two apart.
"""

from dataclasses import dataclass, replace

from afterlog_client.connection.transport import Json
from afterlog_client.hook import edits, transcript
from afterlog_client.hook.declarations import fitted

_CUT_SHORT = ("interrupted", "timed out", "aborted", "cancelled")
_BY_THE_USER = ("The user doesn't want to", "[Request interrupted by user")
_DENIED = "It was denied, and did not run."


@dataclass(frozen=True)
class OpenCall:
    """A call between its PreToolUse and its receipt."""

    run: str
    step: str
    tool: str
    is_read: bool
    args_digest: str
    subagent: str | None
    transcript: str
    kept: Json | None
    """The arguments of its undo."""
    asked: bool = False
    """A permission prompt was shown for it."""
    lacks_context: bool = False
    """The transcript did not have it yet when it began."""


def failed(call: OpenCall, error: str, *, interrupted: bool = False) -> Json:
    """The receipt of a call that ran and ended badly."""
    # Past its first two lines, an error is the command's own output.
    opening = " ".join(error.splitlines()[:2]).lower()
    if call.kept:
        outcome = edits.outcome(call.kept)
        if not interrupted and outcome == "unknown":
            outcome = "error"  # The usual failure of an edit is that someone else has changed the file.
    elif not call.is_read and (interrupted or any(word in opening for word in _CUT_SHORT)):
        outcome = "unknown"
    else:
        outcome = "error"
    return {"outcome": outcome, "error": fitted(error)}


def denied(reason: object = None) -> Json:
    return {"outcome": "error", "error": f"{_DENIED} {reason or ''}".strip()}


def from_transcript(call: OpenCall, *, turn_completed: bool) -> Json | None:
    """None while the transcript has no result for the call."""
    if (block := transcript.result(call.transcript, call.subagent, call.step)) is None:
        return None
    content = block.get("content")
    if not block.get("is_error"):
        return {"outcome": "ok", "result": fitted(content)}
    if isinstance(content, list):
        content = "\n".join(str(part.get("text", "")) for part in content if isinstance(part, dict))
    text = str(content)
    if not text.startswith(_BY_THE_USER):
        # By now the file is no witness: a second try may have made the very same edit.
        return failed(replace(call, kept=None), text)
    # The words do not say whether the call had begun. With no prompt to answer, it had.
    return denied() if call.asked or turn_completed else failed(call, text, interrupted=True)


def from_silence(call: OpenCall, *, turn_completed: bool) -> Json:
    """A turn that comes to its own end has heard from every call that ran."""
    if turn_completed:
        return denied()
    return failed(call, "The turn was cut short before this call reported.", interrupted=True)
