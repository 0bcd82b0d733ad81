"""What a model's span says of its conversation, as GenAI, OpenInference, ADK and the Vercel AI SDK put it."""

import re
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ingest.otlp.calls import HIDDEN
from ingest.otlp.spans import Span
from ingest.readers import fields
from ingest.readers.log import parsed
from ingest.talk import Talk
from ledger.core.json_text import Json

# Lists as attributes: OpenInference's, and those of the GenAI convention before it had `gen_ai.input.messages`.
_FLAT = re.compile(r"(?:llm\.(input|output)_messages|gen_ai\.(prompt|completion))\.(\d{1,6})\.(?:message\.)?(.+)")
_FLAT_TEXT = re.compile(r"content|contents\.\d+\.message_content\.text")
_FLAT_CALL = re.compile(r"tool_calls\.(\d+)\.(?:tool_call\.)?(?:function\.)?(id|name|arguments)")


class Request(NamedTuple):
    """A model's request for a tool call."""

    id: str
    tool: str
    args: Any


@dataclass
class _Message:
    role: str = ""
    texts: list[str] = field(default_factory=list)
    thoughts: list[str] = field(default_factory=list)
    requests: list[Request] = field(default_factory=list)


def read(span: Span) -> tuple[Talk, list[Request]]:
    """Both are empty unless the model asked for a tool."""
    talk, answers = Talk(), _messages(span, "output")
    requests = [request for answer in answers for request in answer.requests]
    if not requests:
        return talk, []
    for message in _messages(span, "input"):
        if message.role in ("user", "human"):
            talk = talk.after_user("\n".join(message.texts))
    for answer in answers:
        talk = talk.after_model("\n".join(answer.texts), "\n".join(answer.thoughts))
    return talk, requests


def _messages(span: Span, side: str) -> list[_Message]:
    if listed := fields.blocks(_structure(span, f"gen_ai.{side}.messages")):
        return [_of_parts(message) for message in listed]
    if "ai.prompt.messages" in span.attributes:
        return _of_vercel(span, side)
    exchanged = fields.members(_structure(span, f"gcp.vertex.agent.llm_{'request' if side == 'input' else 'response'}"))
    listed = fields.blocks(exchanged.get("contents") or exchanged.get("content"))
    return [_of_parts(message) for message in listed] or _flattened(span, side)


def _structure(span: Span, name: str) -> object:
    value = span.attributes.get(name)
    return parsed(value) if isinstance(value, str) else value


def _of_parts(given: Json) -> _Message:
    message = _Message(fields.word(given.get("role")))
    for part in fields.blocks(given.get("parts")):
        kind, text = fields.word(part.get("type")), part.get("content", part.get("text"))
        if call := part if kind == "tool_call" else fields.members(part.get("function_call")):
            message.requests.append(_request(call))
        elif isinstance(text, str) and (kind in ("reasoning", "thinking") or part.get("thought")):
            message.thoughts.append(text)
        elif isinstance(text, str) and kind in ("text", ""):
            message.texts.append(text)
    return message


def _of_vercel(span: Span, side: str) -> list[_Message]:
    if side == "input":
        asked = fields.blocks(_structure(span, "ai.prompt.messages"))
        return [_Message(fields.word(one.get("role")), [fields.text(one.get("content"))]) for one in asked]
    text, thought = (fields.text(span.attributes.get(f"ai.response.{name}")) for name in ("text", "reasoning"))
    requests = [
        _request({"id": one.get("toolCallId"), "name": one.get("toolName"), "args": one.get("input", one.get("args"))})
        for one in fields.blocks(_structure(span, "ai.response.toolCalls"))
    ]
    return [_Message("assistant", [text], [thought], requests)]


def _flattened(span: Span, side: str) -> list[_Message]:
    sides = (side, "prompt" if side == "input" else "completion")
    members: dict[int, Json] = {}
    for name, value in span.attributes.items():
        if (found := _FLAT.fullmatch(name)) and (found[1] or found[2]) in sides and value != HIDDEN:
            members.setdefault(int(found[3]), {})[found[4]] = value
    return [_of_members(members[index]) for index in sorted(members)]


def _of_members(members: Json) -> _Message:
    message, calls = _Message(fields.word(members.get("role"))), dict[str, Json]()
    for name in sorted(members, key=lambda name: (len(name), name)):
        if found := _FLAT_CALL.fullmatch(name):
            calls.setdefault(found[1], {})[found[2]] = members[name]
        elif _FLAT_TEXT.fullmatch(name) and isinstance(members[name], str):
            is_thought = members.get(name.removesuffix("text") + "type") == "reasoning"
            (message.thoughts if is_thought else message.texts).append(members[name])
    message.requests = [_request(call) for call in calls.values()]
    return message


def _request(call: Json) -> Request:
    args = call.get("arguments", call.get("args"))
    return Request(fields.identifier(call.get("id")), fields.identifier(call.get("name")), args)
