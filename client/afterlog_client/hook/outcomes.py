"""What became of a call, from its hook's event or else from the transcript.

Claude Code fires no hook when a person, a rule or another hook denies a call, and may fire none when a person
interrupts one. The transcript, the file and the way in which the turn ended tell the two apart.
"""

from dataclasses import dataclass
from typing import NamedTuple

from afterlog_client.connection.transport import Json
from afterlog_client.hook import edits, endings, transcript
from afterlog_client.hook.declarations import fitted
from afterlog_client.outcomes import Ending

_DENIED = "It was denied, and did not run."


@dataclass(frozen=True)
class OpenCall:
    """A call from its PreToolUse until no more can be learnt of it."""

    run: str
    """The session's id."""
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
    in_doubt: bool = False
    """The ledger has been told that its outcome is not known."""
    task: str | None = None
    """Its name in the background, if it went there."""


class Finding(NamedTuple):
    ending: Ending
    said: object
    task: str = ""
    is_silence: bool = False
    """Nothing has been heard of the call, so the transcript may yet tell."""


def receipt(call: OpenCall, finding: Finding) -> Json:
    outcome: str = finding.ending.outcome
    # Once the call is in doubt the file is no witness: a second try may have made the very same edit.
    if outcome == "unknown" and call.kept and not call.in_doubt:
        outcome = edits.outcome(call.kept)
    is_error = outcome == "error" or (outcome == "unknown" and isinstance(finding.said, str))
    return {"outcome": outcome, "error" if is_error else "result": fitted(finding.said)}


def denied(reason: object = None) -> Finding:
    return Finding(Ending.REFUSED, f"{_DENIED} {reason or ''}".strip())


def from_notices(call: OpenCall, notices: list[endings.Notice]) -> Finding | None:
    own = (one for one in notices if one.call == call.step or (one.task and one.task == call.task))
    return next((Finding(one.ending, one.summary) for one in own), None)


def from_transcript(call: OpenCall, *, is_denial: bool) -> Finding | None:
    """None while the transcript has no news of the call. `is_denial` is what a person's stop is taken for."""
    if call.task is not None:
        return from_notices(call, transcript.notices(call.transcript, call.subagent, call.task or call.step))
    if (found := transcript.result(call.transcript, call.subagent, call.step)) is None:
        return None
    line, block = found
    ending, task = endings.of_result(call.tool, line, block, if_stopped=Ending.REFUSED if is_denial else Ending.CUT_OFF)
    if ending == Ending.REFUSED:
        return denied(endings.text(block.get("content")))
    return Finding(
        ending, block.get("content") if ending == Ending.SUCCEEDED else endings.text(block.get("content")), task
    )


def from_silence(*, is_denial: bool) -> Finding:
    if is_denial:
        return denied()
    return Finding(Ending.CUT_OFF, "The turn was cut short before this call reported.", is_silence=True)
