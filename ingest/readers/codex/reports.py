"""What Codex tells its interface about a call. Unlike the text for the model, this has the outcome in fields."""

import re

from afterlog_client.outcomes import Ending, of_exit_code
from ingest.readers import endings, fields
from ingest.readers.codex import outputs
from ingest.readers.log import Call, Result
from ledger.core.json_text import Json

# Events from before there were items, each with the item that has replaced it.
_EVENTS = {
    "exec_command_end": "command_execution",
    "patch_apply_end": "file_change",
    "mcp_tool_call_end": "mcp_tool_call",
    "dynamic_tool_call_response": "dynamic_tool_call",
}
_TOOLS = {"command_execution": "exec_command", "file_change": "apply_patch", "image_view": "view_image"}
_WITHOUT_STATUS = ("web_search", "image_view")  # They are reported only once they have worked.
_NO_CALLS = ("user_agent_control", "sub_agent_activity", "context_compaction", "function_call_output")
_ARGUMENTS = ("command", "cwd", "changes", "query", "action", "path", "prompt", "receiver_thread_ids")
_OUTPUTS = ("error", "aggregated_output", "result", "content_items", "agents_states", "stdout", "stderr")
_INNER_CAPITAL = re.compile(r"(?<=[a-z])(?=[A-Z])")


def kind_of(item: Json) -> str:
    """A rollout spells it `FileChange`, and `codex exec` spells it `file_change`."""
    return fields.word(_INNER_CAPITAL.sub("_", fields.identifier(item.get("type", item.get("item_type")))))


def of_event(event: Json) -> Json:
    """The item that a rollout's event reports as complete, if any."""
    kind = fields.word(event.get("type"))
    if kind not in _EVENTS:
        return fields.members(event.get("item")) if kind == "item_completed" else {}
    item = event | fields.members(event.get("invocation")) | {"type": _EVENTS[kind], "id": event.get("call_id")}
    if kind == "mcp_tool_call_end":
        answer = fields.members(event.get("result"))
        status = "completed" if "Ok" in answer else None
        item |= {"result": answer.get("Ok"), "error": answer.get("Err"), "status": status}
    return item


def is_call(item: Json) -> bool:
    """A kind that is not known here counts if it has a status. A command that the user typed does not."""
    kind = kind_of(item)
    if kind in _NO_CALLS or item.get("source") == "user_shell":
        return False
    return kind in (*_TOOLS, *_WITHOUT_STATUS) or kind.endswith("_call") or "status" in item


def call(item: Json, at: float | None) -> Call:
    kind = kind_of(item)
    tool = fields.identifier(item.get("tool") or item.get("kind")) or _TOOLS.get(kind, kind)
    if server := fields.identifier(item.get("server")):
        tool = f"mcp__{server}__{tool}"
    args = item.get("arguments") or {name: item[name] for name in _ARGUMENTS if item.get(name)}
    return Call(fields.identifier(item.get("id")), tool, args, at=at)


def result(item: Json, at: float | None) -> Result:
    value = next((item[name] for name in _OUTPUTS if item.get(name)), None)
    return Result(fields.identifier(item.get("id")), value, _ending(item, value), at=at)


def _ending(item: Json, value: object) -> Ending:
    kind, code = kind_of(item), fields.integer(item.get("exit_code"))
    status = endings.of_status(item.get("status"))
    if status == Ending.REFUSED:
        return status
    if error := item.get("error"):
        said = fields.identifier(fields.members(error).get("message", error))
        return outputs.of_own_words(said) or endings.of_error(error)
    if code == -1 and (own := outputs.of_own_words(fields.text(value))):  # It could not be started.
        return own
    if code is not None:
        return of_exit_code(code)
    if (success := fields.flag(item.get("success"))) is not None:
        return Ending.SUCCEEDED if success else Ending.ERROR
    if status == Ending.SUCCEEDED and kind == "command_execution":  # So a turn's end marks one that still runs.
        return Ending.NO_WORD
    if fields.flag(fields.members(value).get("isError")):
        return Ending.ERROR
    return Ending.SUCCEEDED if kind in _WITHOUT_STATUS and not item.get("status") else status
