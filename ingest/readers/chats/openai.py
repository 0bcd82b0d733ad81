"""Messages of OpenAI's Chat Completions, as other providers and frameworks vary them, and Responses API items."""

from dataclasses import replace

from afterlog_client.outcomes import Ending
from ingest.readers import endings, fields, responses
from ingest.readers.log import Call, LogItem, Result, Usage, parsed, unread
from ledger.core.errors import Invalid
from ledger.core.json_text import Json

NAME = "openai-chat"

# Inspect's types of error that do not say that the call failed.
_ERROR_TYPES = {
    "timeout": Ending.TIMED_OUT,
    "approval": Ending.REFUSED,
    **dict.fromkeys(("cancelled", "limit", "sandbox_unavailable"), Ending.CUT_OFF),
    **dict.fromkeys(("output_limit", "unicode_decode"), Ending.NO_WORD),  # It ran, and its answer could not be passed.
}


def item_entries(item: Json, at: float | None, approvals: dict[str, str]) -> list[LogItem | Invalid]:
    """Of the Responses API. `approvals` keeps the step of each call that has asked for one."""
    kind = fields.word(item.get("type"))
    if kind in responses.NAMED:
        return [_call({"id": item.get("call_id", item.get("callId")), "function": item}, "", at)]
    if kind.removesuffix("_output") in responses.NAMED:
        plain = _plain({"tool_call_id": item.get("call_id"), "content": item.get("output")}, at)
        return [replace(plain, ending=responses.result(item, at).ending, plain=plain)]
    return [one if isinstance(one, Invalid) else replace(one, apart=True) for one in _built_in(item, at, approvals)]


def entries(message: Json, batch: str, at: float | None) -> list[LogItem | Invalid]:
    if is_result(message):
        return [*_results(message, at)]
    calls = message.get("tool_calls") or []
    if not isinstance(calls, list):
        return [unread("`tool_calls` must be an array.")]
    if not calls and message.get("function_call"):  # The form that came before `tool_calls`.
        calls = [{"function": message["function_call"]}]
    usage = fields.members(message.get("usage"))
    output = fields.count(usage.get("completion_tokens"))
    tokens = fields.count(usage.get("total_tokens")) or fields.count(usage.get("prompt_tokens")) + output
    return [
        *([Usage(tokens, output, at)] if tokens else []),
        *(_call(call, batch if len(calls) > 1 else "", at) for call in calls),
    ]


def is_result(message: Json) -> bool:
    """In Inspect, a user message that carries the images of some results has a list as its `tool_call_id`."""
    is_named = message.get("tool_call_ids") or fields.identifier(message.get("tool_call_id"))
    return fields.word(message.get("role")) in ("tool", "function") or bool(is_named)


def _built_in(item: Json, at: float | None, approvals: dict[str, str]) -> list[Call | Result | Invalid]:
    kind, asked = fields.word(item.get("type")), fields.identifier(item.get("approval_request_id"))
    if responses.is_output(kind):
        return [] if responses.is_of_hosted(item) else [responses.result(item, at)]
    if kind == "mcp_approval_response":
        is_refused = fields.flag(item.get("approve")) is False
        verdict = Result(asked, item.get("reason"), Ending.REFUSED if is_refused else Ending.NO_WORD, at=at)
        return [verdict] if asked in approvals else []
    if kind != "mcp_approval_request" and not responses.is_call(kind):
        return []
    if not (call := responses.call(item, at)):
        return [unread("The call has no `name`.")]
    if kind == "mcp_approval_request":
        approvals[call.id] = call.id
        return [call, Result(call.id, None, Ending.AWAITS_APPROVAL, at=at)]
    if not (result := responses.hosted_result(item, at)):
        return [call]
    return [replace(result, call=asked)] if asked in approvals else [call, result]


def _call(call: object, batch: str, at: float | None) -> Call | Invalid:
    given = fields.members(call)
    function = fields.members(given.get("function") or given.get("custom"))
    tool, args = function.get("name"), function.get("arguments", function.get("input"))
    if not function:  # Inspect and LangChain have no inner object.
        tool, args = given.get("function", given.get("name")), given.get("arguments", given.get("args"))
    if not isinstance(tool, str) or not tool.strip():
        return unread("A tool call has no `function.name`.")
    args = (parsed(args) if isinstance(args, str) else args) or {}
    return Call(fields.identifier(given.get("id")), tool, args, batch, at, apart=not function)


def _results(message: Json, at: float | None) -> list[Result]:
    plain = _plain(message, at)
    error, beside = message.get("error"), fields.members(message.get("extra"))
    ending = (
        _ERROR_TYPES.get(fields.word(fields.members(error).get("type")))
        or endings.of_fields(beside)
        or (endings.of_error(error) if error else None)
        or endings.of_answer(plain.value, is_error=plain.ending == Ending.ERROR or None)
    )
    result = replace(plain, value=error if error and not plain.value else plain.value, ending=ending, plain=plain)
    # Ollama's calls have no ids, so only this pairs them with their results.
    result = replace(result, tool=plain.tool or fields.identifier(message.get("tool_name")))
    listed = message.get("tool_call_ids")  # SWE-agent's.
    if not isinstance(listed, list) or not listed:
        return [result]
    return [replace(result, call=fields.identifier(call), apart=place > 0) for place, call in enumerate(listed)]


def _plain(message: Json, at: float | None) -> Result:
    """Stored ids depend on this reading, so it stays as it is."""
    content = fields.flattened(message.get("content"))
    value = parsed(content) if isinstance(content, str) else content
    error = (
        message.get("is_error") is True
        or message.get("status") == "error"
        or endings.is_worded_as_error(value)
        or (isinstance(value, dict) and list(value) == ["error"] and bool(value["error"]))
    )
    call, tool = fields.identifier(message.get("tool_call_id")), fields.identifier(message.get("name"))
    return Result(call, value, Ending.ERROR if error else Ending.SUCCEEDED, tool, at)
