"""The stored format: a record, its payload, and the hashes that bind them. See docs/reference/format.md."""

from typing import Any, NamedTuple

from pydantic_core import to_json

from ledger.core.enums import DECISIONS, MILESTONES
from ledger.core.json_text import Json, dumps, sha256

VERSION = 1
COPIES = ("type", "request", "actor", "recorded_at", "milestone", "decision", "stopped")


class Written(NamedTuple):
    """An event, ready to be stored."""

    record: Json
    text: str
    hash: str
    payload: str | None


def write(record: Json, content: Json, findings: Json, salt: str) -> Written:
    payload = None
    if content or findings:
        # The salt goes with the payload, so that an erased value cannot be guessed from its digest.
        payload = dumps({"salt": salt, "content": content, "findings": findings})
        record["payload"] = sha256(payload)
    text = to_json(record, ensure_ascii=True).decode()  # Ids and finite numbers only, so the quick encoder will do.
    return Written(record, text, sha256(text), payload)


def copies(record: Json) -> tuple[Any, ...]:
    """What an event's row repeats of its record, for look-ups, in the order of `COPIES`."""
    kind, stopped = record["type"], record["facts"].get("decision") == "stop"
    said = kind, record.get("id"), record["actor"], record["recorded_at"]
    return (*said, kind in MILESTONES, kind in DECISIONS, stopped)
