"""Items of OpenAI's Responses API, which Codex's rollouts are made of too."""

from afterlog_client.outcomes import Ending, of_exit_code
from ingest.readers import endings, fields
from ingest.readers.log import Call, Result, parsed
from ledger.core.json_text import Json

NAMED = ("function_call", "custom_tool_call")
# OpenAI runs these, and the item holds the outcome. Any other's `status` says only that the model has written it out.
HOSTED = ("web_search_call", "file_search_call", "image_generation_call", "code_interpreter_call", "mcp_call")
_ARGUMENTS = ("arguments", "input", "action", "actions", "operation", "queries", "code", "revised_prompt")
_OUTPUTS = ("output", "outputs", "result", "results", "tools")


def is_call(kind: str) -> bool:
    return kind.endswith("_call") or kind == "program"


def is_output(kind: str) -> bool:
    return kind.endswith(("_output", "_call_result"))


def call_id(item: Json) -> str:
    return fields.identifier(item.get("call_id") or item.get("callId") or item.get("id"))


def call(item: Json, at: float | None) -> Call | None:
    """None if it lacks the name of its tool."""
    kind = fields.word(item.get("type"))
    tool = fields.identifier(item.get("name")).strip()
    if kind not in (*NAMED, "mcp_call", "mcp_approval_request"):
        tool = tool or kind.removesuffix("_call")
    server = fields.identifier(item.get("server_label"))
    prefix = f"mcp__{server}" if server else fields.identifier(item.get("namespace"))
    if tool and prefix.startswith("mcp__"):
        tool = f"{prefix.removesuffix('__')}__{tool.removeprefix('__')}"
    given = next((name for name in _ARGUMENTS if item.get(name) is not None), "")
    args = item.get(given)
    if given == "arguments" and isinstance(args, str):
        args = parsed(args)
    elif given in ("actions", "queries", "code", "revised_prompt"):
        args = {given: args}
    return Call(call_id(item), tool, args or {}, at=at) if tool else None


def hosted_result(item: Json, at: float | None) -> Result | None:
    """None for a call that is answered by another item."""
    kind = fields.word(item.get("type"))
    is_answered = item.get("call_id") or item.get("callId") or kind in (*NAMED, "local_shell_call")
    if kind not in HOSTED and is_answered:
        return None
    if error := item.get("error"):
        return Result(call_id(item), error, endings.of_error(error), at=at)
    value, ending = _value(item), endings.of_status(item.get("status"))
    # Codex leaves an image `generating` once it has it, and an `mcp_call` need not have a status.
    if value is not None and ending == Ending.NO_WORD and (kind == "image_generation_call" or not item.get("status")):
        ending = Ending.SUCCEEDED
    if ending == Ending.SUCCEEDED:
        ending = endings.of_answer(value, is_error=False)
    return Result(call_id(item), value, ending, at=at)


def is_of_hosted(item: Json) -> bool:
    """A search for tools on the server has an output that names no call. The call's own item has told its outcome."""
    return fields.word(item.get("type")) == "tool_search_output" and not item.get("call_id")


def result(item: Json, at: float | None) -> Result:
    value = _value(item)
    ending = endings.of_status(item.get("status")) if item.get("status") else Ending.SUCCEEDED
    if fields.word(item.get("type")) == "shell_call_output":
        outcomes = [fields.members(command.get("outcome")) for command in fields.blocks(value)]
        ending = endings.worst([ending, endings.worst(list(map(_of_command, outcomes)))])
    elif ending == Ending.SUCCEEDED:
        ending = endings.of_answer(value)
    return Result(call_id(item), value, ending, at=at)


def reasoning(item: Json) -> str:
    """In an item of its own, or where other providers put it in a message."""
    if fields.word(item.get("type")) == "reasoning":
        return fields.text(item.get("summary")) or fields.text(item.get("content"))
    return fields.text(item.get("reasoning_content") or item.get("reasoning"))


def _value(item: Json) -> object:
    value = next((item[name] for name in _OUTPUTS if item.get(name) is not None), None)
    value = fields.flattened([value]) if fields.members(value).get("type") == "text" else fields.flattened(value)
    return parsed(value) if isinstance(value, str) else value


def _of_command(outcome: Json) -> Ending:
    code = fields.integer(outcome.get("exit_code", outcome.get("exitCode")))
    return endings.of_status(outcome.get("type")) if code is None else of_exit_code(code)
