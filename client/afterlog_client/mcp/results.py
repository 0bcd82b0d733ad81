"""What a server's answer to a call proves and holds, and the results that the proxy gives in the server's place."""

import json
import re
from collections.abc import Callable, Collection
from contextlib import suppress
from typing import Any

from afterlog_client.calls.redaction import redact, secret_texts
from afterlog_client.connection.transport import Json
from afterlog_client.mcp import messages
from afterlog_client.mcp.messages import Message, as_object
from afterlog_client.outcomes import MCP_REFUSALS, Ending

FORM = "mcp"  # The `result_form` of a result that is stored as the server gave it.
# How the official SDKs report a result that breaks the tool's own schema. The tool has run by then.
_BAD_OUTPUT = re.compile(r"(MCP error -32602: )*(Output validation error|Invalid structured content)")


def ending(answer: Message) -> Ending:
    if answer.failure:
        return answer.failure
    if (answer.result.get("isError") or "error" in answer.body) and _BAD_OUTPUT.match(words(answer)):
        return Ending.NO_WORD
    if not isinstance(answer.body.get("result"), dict):
        is_refusal = as_object(answer.body.get("error")).get("code") in MCP_REFUSALS
        return Ending.REFUSED if is_refusal else Ending.NO_WORD
    if task_id(answer):
        return Ending.BACKGROUND
    match answer.result.get("resultType", "complete"):
        case "complete" if answer.result.get("isError"):
            return Ending.ERROR
        case "complete":
            return Ending.SUCCEEDED
        case "input_required":
            return Ending.AWAITS_APPROVAL
    return Ending.NO_WORD


def task_id(answer: Message) -> str:
    """Revision 2025-11-25 wraps a task's handle, and the later extension does not."""
    handle = answer.result if answer.result.get("resultType") == "task" else as_object(answer.result.get("task"))
    return str(handle.get("taskId", ""))


def words(answer: Message) -> str:
    if "error" in answer.body:
        return str(as_object(answer.body["error"]).get("message", answer.body["error"]))
    return "\n".join(_texts(answer.result))


def value(result: Any) -> Any:
    """What `{result}` stands for: the structured content, or else the text, as JSON if it is that."""
    if not isinstance(as_object(result).get("content"), list):  # A person gave it, in a repair.
        return result
    structured = result.get("structuredContent")
    return _parsed("\n".join(_texts(result))) if structured is None else structured


def public(value: Any, names: Collection[str], args: Any) -> Any:
    """`value` without the fields that have those names, also in JSON within a text, and without their values."""
    if not (hidden := frozenset(names)):
        return value
    secrets = secret_texts([args, _in_texts(value, _parsed)], hidden)

    def without_fields(text: str) -> str:
        inner = _parsed(text)
        return text if isinstance(inner, str) or (rest := redact(inner, hidden)) == inner else json.dumps(rest)

    return redact(_in_texts(value, without_fields), hidden, secrets=secrets)


def told(request: Message, text: str, *, is_error: bool = True) -> Message:
    """Words for the model, as the call's result."""
    return _answer(request, {"content": [{"type": "text", "text": text}], "isError": is_error})


def replayed(request: Message, done: Json, *, needs_structure: bool) -> Message:
    """The stored result of the ledger's `done`, with a sentence that says so."""
    remark = done.get("detail") or "This call was made earlier, and was not made again now."
    stored = None if done.get("result_missing") else done.get("result")
    if stored is not None and done.get("result_form") == FORM:
        return _answer(
            request, stored | {"content": [*(stored.get("content") or ()), {"type": "text", "text": remark}]}
        )
    known = "Its result was not kept." if stored is None else f"This is known of it: {json.dumps(value(stored))}"
    # A host rejects a success that lacks the structured content which the tool has promised.
    return told(request, f"It succeeded. {known} {remark}", is_error=needs_structure)


def _answer(request: Message, result: Json) -> Message:
    if "task" in request.params and not request.is_stateless:  # The host takes only a task's handle, or an error.
        return Message.error(request.id, messages.INTERNAL_ERROR, "\n".join(_texts(result)))
    return Message.of(id=request.id, result=result | ({"resultType": "complete"} if request.is_stateless else {}))


def _texts(result: Json) -> list[str]:
    content = result.get("content")
    return [str(one["text"]) for one in content if "text" in as_object(one)] if isinstance(content, list) else []


def _parsed(text: str) -> Any:
    with suppress(ValueError, RecursionError):
        if isinstance(found := json.loads(text), dict | list):
            return found
    return text


def _in_texts(value: Any, change: Callable[[str], Any]) -> Any:
    if isinstance(value, dict):
        return {name: _in_texts(item, change) for name, item in value.items()}
    if isinstance(value, list):
        return [_in_texts(item, change) for item in value]
    return change(value) if isinstance(value, str) else value
