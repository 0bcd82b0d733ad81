"""Messages of OpenAI's Chat Completions, which many other providers also write, and items of its Responses API."""

import re

from afterlog_client.outcomes import Ending
from ingest.readers import fields
from ingest.readers.log import Call, LogItem, Result, Usage, parsed, unread
from ledger.core.errors import Invalid
from ledger.core.json_text import Json

NAME = "openai-chat"

_ERROR = re.compile(r"\s*(Error\b|ERROR\b|error:)")


def entries(message: Json, batch: str, at: float | None) -> list[LogItem | Invalid]:
    kind = fields.word(message.get("type"))
    if kind in ("function_call", "custom_tool_call"):
        return [_call({"id": message.get("call_id"), "function": message}, "", at)]
    if kind in ("function_call_output", "custom_tool_call_output"):
        return [_result({"tool_call_id": message.get("call_id"), "content": message.get("output")}, at)]
    if fields.word(message.get("role")) in ("tool", "function") or message.get("tool_call_id"):
        return [_result(message, at)]
    calls = message.get("tool_calls") or []
    if not isinstance(calls, list):
        return [Invalid("bad_log", "`tool_calls` must be an array.")]
    if not calls and message.get("function_call"):  # The form that came before `tool_calls`.
        calls = [{"function": message["function_call"]}]
    usage = fields.members(message.get("usage"))
    output = fields.count(usage.get("completion_tokens"))
    tokens = fields.count(usage.get("total_tokens")) or fields.count(usage.get("prompt_tokens")) + output
    return [
        *([Usage(tokens, output, at)] if tokens else []),
        *(_call(call, batch if len(calls) > 1 else "", at) for call in calls),
    ]


def reasoning(item: Json) -> str:
    """In an item of the Responses API, or where other providers put it in a message."""
    if fields.word(item.get("type")) == "reasoning":
        return fields.text(item.get("summary")) or fields.text(item.get("content"))
    return fields.text(item.get("reasoning_content") or item.get("reasoning"))


def _call(call: object, batch: str, at: float | None) -> Call | Invalid:
    given = fields.members(call)
    function = fields.members(given.get("function") or given.get("custom"))
    tool, args = function.get("name"), function.get("arguments", function.get("input"))
    if not isinstance(tool, str) or not tool.strip():
        return unread("A tool call has no `function.name`.")
    return Call(
        fields.identifier(given.get("id")), tool, (parsed(args) if isinstance(args, str) else args) or {}, batch, at
    )


def _result(message: Json, at: float | None) -> Result:
    content = fields.flattened(message.get("content"))
    value = parsed(content) if isinstance(content, str) else content
    error = (
        message.get("is_error") is True
        or message.get("status") == "error"
        or (isinstance(value, str) and bool(_ERROR.match(value)))
        or (isinstance(value, dict) and list(value) == ["error"] and bool(value["error"]))
    )
    call, tool = fields.identifier(message.get("tool_call_id")), fields.identifier(message.get("name"))
    return Result(call, value, Ending.ERROR if error else Ending.SUCCEEDED, tool, at, error)
