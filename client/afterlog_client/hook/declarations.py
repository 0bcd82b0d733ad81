"""A call of Claude Code's as a step's declaration."""

from collections.abc import Iterable
from fnmatch import fnmatchcase
from typing import Any

from afterlog_client.connection.transport import Json, encode
from afterlog_client.hook import edits

READS = (
    *("Read", "Glob", "Grep", "LS", "LSP", "NotebookRead", "WebFetch", "WebSearch", "ToolSearch"),
    *("BashOutput", "TaskOutput", "ListMcpResourcesTool", "ReadMcpResourceTool"),
    # These change only the conversation. A subagent's own calls are recorded one by one.
    *("Agent", "Task", "Skill", "AskUserQuestion", "EnterPlanMode", "ExitPlanMode"),
    *("TodoRead", "TodoWrite", "TaskCreate", "TaskGet", "TaskList", "TaskUpdate"),
)
# The ledger refuses `args` over 1 MiB.
LARGEST_VALUE = 1_000_000
HEAD = 20_000
_TITLES = ("description", "command", "pattern", "url", "query", "file_path")


def of(payload: Json, reads: Iterable[str]) -> Json:
    tool, args = payload["tool_name"], arguments(payload)
    file = edits.named_file(args, payload["cwd"]) if tool in (*edits.TOOLS, "Read", "NotebookRead") else None
    title = str(file) if file else next((args[name] for name in _TITLES if isinstance(args.get(name), str)), "")
    return {
        "step": payload["tool_use_id"],
        "tool": tool,
        "args": fitted(args),
        "title": title.removeprefix(f"{payload['cwd']}/")[:200] or None,
        "effect": "read" if any(fnmatchcase(tool, name) for name in (*READS, *reads)) else "write",
        "resource": str(file) if file else None,
    }


def arguments(payload: Json) -> Json:
    args = payload.get("tool_input")
    return args if isinstance(args, dict) else {}


def fitted(value: Any) -> Any:
    """A value that is too large gives way to its head. An object first tries that on its fields."""
    text = encode(value)
    if len(text) <= LARGEST_VALUE:
        return value
    if isinstance(value, dict):
        # Under another name, so that the head of a file is not taken for the file.
        short = {name: field for name, field in value.items() if len(encode(field)) <= HEAD}
        short |= {f"{name}_head": str(field)[:HEAD] for name, field in value.items() if name not in short}
        if len(encode(short)) <= LARGEST_VALUE:
            return short
    return {"head": text[:HEAD].decode()}
