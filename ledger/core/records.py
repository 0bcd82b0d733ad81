"""The stored format: a record, its payload, and the hashes that bind them. See docs/reference/format.md."""

from typing import Any, NamedTuple

from ledger.core.enums import IN_DOUBT, Reason, State
from ledger.core.json_text import Json, quick_dumps, sha256
from ledger.core.protocol.event_types import DECISIONS, MILESTONES

VERSION = 1
COPIES = ("type", "request", "actor", "recorded_at", "milestone", "decision", "stopped", "moved", "cause", "setback")
# What a record is unless it says otherwise. These are part of the format: change `event_types`, and never these.
_DECISIONS = frozenset({"pause", "repair", "probe", "proposal", "recovery", "close", "note", "config", "erasure"})
_MILESTONES = (
    _DECISIONS
    | {"start", "finish", "hold", "release", "budget", "conflict"}
    | {"lapse", "revival", "expiry", "auto_resume", "raised"}
)
_ORPHANED, _FAILED, _COMPENSATED = State.ORPHANED, State.FAILED, State.COMPENSATED


class Written(NamedTuple):
    """An event, ready to be stored."""

    record: Json
    text: str
    hash: str
    payload: str | None


def write(record: Json, content: Json, findings: Json, salt: str) -> Written:
    kind, payload = record["type"], None
    if (kind in MILESTONES) != (kind in _MILESTONES):
        record["milestone"] = kind in MILESTONES
    if (kind in DECISIONS) != (kind in _DECISIONS):
        record["decision"] = kind in DECISIONS
    if content or findings:
        # The salt goes with the payload, so that an erased value cannot be guessed from its digest.
        payload = quick_dumps({"salt": salt, "content": content, "findings": findings})
        record["payload"] = sha256(payload)
    text = quick_dumps(record)
    return Written(record, text, sha256(text), payload)


def copies(record: Json) -> tuple[Any, ...]:
    """What an event's row repeats of its record, for look-ups, in the order of `COPIES`. It depends on nothing else."""
    kind, stopped = record["type"], record["facts"].get("decision") == "stop"
    said = kind, record.get("id"), record["actor"], record["recorded_at"]
    flags = record.get("milestone", kind in _MILESTONES), record.get("decision", kind in _DECISIONS), stopped
    return (*said, *flags, *progress(record))


def progress(record: Json) -> tuple[bool | None, str | None, bool | None]:
    """The columns `moved`, `cause` and `setback`. Most events have none of them."""
    changes, doubt, setback, undone = record["changes"], False, False, False
    for step in changes.get("steps", {}).values():
        state = step.get("state")
        doubt = doubt or state == _ORPHANED or step.get("disputed")
        setback = setback or state == _FAILED or step.get("late")
        undone = undone or state == _COMPENSATED
    run = changes.get("run", {})
    reason = run.get("reason") if run and run.get("reason") != Reason.WAITING else None
    setback = doubt or setback or (record["type"] == "action" and not undone)
    return "status_seq" in run or None, reason or (IN_DOUBT if doubt else None), True if setback else None
