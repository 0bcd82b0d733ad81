"""The message history of a Pydantic AI agent, as `all_messages_json` writes it."""

from typing import Any

from afterlog_client.outcomes import Ending
from ingest.readers import endings, fields
from ingest.readers.log import Call, Result, Usage, parsed, unread
from ledger.core.errors import Invalid
from ledger.core.json_text import Json

NAME = "pydantic-ai-chat"

_ROLES = {"request": "user", "response": "assistant"}
_SPEECH = {"user-prompt": "text", "text": "text", "thinking": "thinking"}
_CALLS = ("tool-call", "builtin-tool-call")
_RETURNS = ("tool-return", "builtin-tool-return")
_OUTCOMES = {"denied": Ending.REFUSED, "interrupted": Ending.CUT_OFF}


def with_role(message: Any) -> Any:
    """One of its messages with the role and the speech that other formats have. Any other stays as it is."""
    given = fields.members(message)
    role, parts = _ROLES.get(fields.word(given.get("kind"))), fields.blocks(given.get("parts"))
    if not (role and any("part_kind" in part for part in parts)):
        return message
    # Older versions give a request no time but its parts'.
    at = next(filter(None, (one.get("timestamp") for one in (given, *parts))), None)
    return given | {"role": role, "parts": [_speech(part) or part for part in parts], "timestamp": at}


def usage(message: Json, at: float | None) -> list[Usage]:
    given = fields.members(message.get("usage") if message.get("kind") == "response" else None)
    output = fields.count(given.get("output_tokens"))
    tokens = fields.count(given.get("input_tokens")) + output
    return [Usage(tokens, output, at)] if tokens else []


def is_own(part: Json) -> bool:
    """A `retry-prompt` that names no tool is about the model's text."""
    kind = part.get("part_kind")
    return kind in (*_CALLS, *_RETURNS) or (kind == "retry-prompt" and bool(part.get("tool_name")))


def entries(part: Json, batch: str, _approvals: dict[str, str]) -> list[Call | Result | Invalid]:
    call, tool = fields.identifier(part.get("tool_call_id")), fields.identifier(part.get("tool_name")).strip()
    is_call = part["part_kind"] in _CALLS
    given = part.get("args" if is_call else "content")
    value = parsed(given) if isinstance(given, str) else given
    if is_call:
        return [Call(call, tool, value or {}, batch) if tool else unread("A tool call has no `tool_name`.")]
    outcome = fields.word(part.get("outcome") or "success") if part["part_kind"] in _RETURNS else "retried"
    return [Result(call, value, _ending(outcome, value), tool)]


def _ending(outcome: str, value: object) -> Ending:
    if outcome in ("failed", "retried"):
        return endings.of_error(value)
    if outcome == "success":  # which is also all that older versions say of a call that was denied or skipped
        return endings.of_answer(value)
    if outcome == "skipped" and endings.of_answer(value) == Ending.REFUSED:  # Else it may have begun elsewhere.
        return Ending.REFUSED
    return _OUTCOMES.get(outcome, Ending.NO_WORD)


def _speech(part: Json) -> Json | None:
    if not (kind := _SPEECH.get(fields.word(part.get("part_kind")))):
        return None
    content = part.get("content")
    said = "\n".join(one for one in (content if isinstance(content, list) else [content]) if isinstance(one, str))
    return {"type": kind, kind: said}
