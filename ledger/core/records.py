"""The stored format: a record, its payload, and the hashes that bind them. See docs/reference/format.md."""

from typing import Any, NamedTuple

from pydantic_core import to_json

from ledger.core.enums import IN_DOUBT, Reason, State
from ledger.core.json_text import Json, dumps, sha256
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


class Written(NamedTuple):
    """An event, ready to be stored."""

    record: Json
    text: str
    hash: str
    payload: str | None


def write(record: Json, content: Json, findings: Json, salt: str) -> Written:
    kind, payload = record["type"], None
    for flag, now, assumed in (("milestone", MILESTONES, _MILESTONES), ("decision", DECISIONS, _DECISIONS)):
        if (kind in now) != (kind in assumed):
            record[flag] = kind in now
    if content or findings:
        # The salt goes with the payload, so that an erased value cannot be guessed from its digest.
        payload = dumps({"salt": salt, "content": content, "findings": findings})
        record["payload"] = sha256(payload)
    text = to_json(record, ensure_ascii=True).decode()  # Ids and finite numbers only, so the quick encoder will do.
    return Written(record, text, sha256(text), payload)


def copies(record: Json) -> tuple[Any, ...]:
    """What an event's row repeats of its record, for look-ups, in the order of `COPIES`. It depends on nothing else."""
    kind, stopped = record["type"], record["facts"].get("decision") == "stop"
    said = kind, record.get("id"), record["actor"], record["recorded_at"]
    flags = record.get("milestone", kind in _MILESTONES), record.get("decision", kind in _DECISIONS), stopped
    return (*said, *flags, *progress(record))


def progress(record: Json) -> tuple[bool | None, str | None, bool | None]:
    """The columns `moved`, `cause` and `setback`. Most events have none of them."""
    run, steps = record["changes"].get("run", {}), record["changes"].get("steps", {}).values()
    states = {step.get("state") for step in steps}
    doubt = State.ORPHANED in states or any(step.get("disputed") for step in steps)
    setback = doubt or State.FAILED in states or any(step.get("late") for step in steps)
    setback = setback or (record["type"] == "action" and State.COMPENSATED not in states)
    reason = run.get("reason") if run.get("reason") != Reason.WAITING else None
    return "status_seq" in run or None, reason or (IN_DOUBT if doubt else None), setback or None
