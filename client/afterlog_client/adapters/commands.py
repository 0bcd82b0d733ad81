"""A LangGraph `Command` as JSON and back, so that a call that is answered from the ledger steers the graph as it did.

A command often quotes the conversation and answers a call by its id. Those parts are kept as blanks, and are filled in
from the conversation that asks.
"""

import dataclasses
import json
from collections.abc import Sequence
from contextvars import ContextVar
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, ToolMessage, message_to_dict, messages_from_dict
from langgraph.errors import ParentCommand
from langgraph.types import Command, Send

from afterlog_client.calls import results
from afterlog_client.calls.values import to_json

# The id of the model's call that is being executed, and the conversation up to it.
ASKING: ContextVar[tuple[str | None, Sequence[BaseMessage]]] = ContextVar("afterlog_asking", default=(None, ()))


def call_id() -> str | None:
    return ASKING.get()[0]


def is_control(outcome: Any) -> bool:
    parts = outcome if isinstance(outcome, list) else [outcome]
    return any(isinstance(part, Command | ParentCommand) for part in parts)


def pack(outcome: Any) -> Any:
    """Raises if it would not come back whole."""
    packed = _packed(outcome)
    again = unpack(json.loads(json.dumps(packed, allow_nan=False)))
    if getattr(again, "args", again) != getattr(outcome, "args", outcome):  # An exception equals only itself.
        raise ValueError("it has a part with no JSON form")
    return packed


def _packed(value: Any) -> Any:
    asking, history = ASKING.get()
    if isinstance(value, ParentCommand):
        return {"raised": _packed(value.args[0])}
    if isinstance(value, Command):
        return {"command": {field.name: _packed(getattr(value, field.name)) for field in dataclasses.fields(value)}}
    if isinstance(value, Send):
        return {"send": [value.node, _packed(value.arg)]}
    if isinstance(value, BaseMessage):
        is_answer = isinstance(value, ToolMessage) and value.tool_call_id == asking
        return (
            {"asking": None} if value == _asking() else {"answer" if is_answer else "message": message_to_dict(value)}
        )
    if type(value) is dict and all(isinstance(name, str) for name in value):
        is_answer = value.get("role") == "tool" and value.get("tool_call_id") == asking
        return {"answer_dict" if is_answer else "dict": {name: _packed(item) for name, item in value.items()}}
    if type(value) is list:
        quoted = len(history) if history and value[: len(history)] == list(history) else 0
        return {"after_history" if quoted else "list": [_packed(item) for item in value[quoted:]]}
    return {"value": [public := to_json(value), results.form_of(value, public)]}


def unpack(packed: Any) -> Any:
    asking, history = ASKING.get()
    ((kind, value),) = packed.items()
    match kind:
        case "raised":
            return ParentCommand(unpack(value))
        case "command":
            return Command(**{name: unpack(item) for name, item in value.items()})
        case "send":
            return Send(value[0], unpack(value[1]))
        case "asking":
            return _asking()
        case "message" | "answer":
            (message,) = messages_from_dict([value])
            is_theirs = kind == "answer" and message.tool_call_id != asking
            return message.model_copy(update={"tool_call_id": asking, "id": None}) if is_theirs else message
        case "dict" | "answer_dict":
            return {name: unpack(item) for name, item in value.items()} | (
                {"tool_call_id": asking} if kind != "dict" else {}
            )
        case "list" | "after_history":
            return [*(history if kind != "list" else ()), *map(unpack, value)]
    return results.restore(value[0], value[1], Any)


def _asking() -> AIMessage | None:
    return next((message for message in reversed(ASKING.get()[1]) if isinstance(message, AIMessage)), None)
