"""Guesses from a tool's name whether it only reads. A write taken for a read would be hidden, so doubt means write."""

import re
from fnmatch import fnmatchcase

from django.conf import settings

from ledger.core.enums import Effect

_READ_VERBS = frozenset({"get", "list", "search", "read", "find", "lookup", "describe", "count"})
_READ_NAMES = frozenset({"think", "calculate", "calculator", "grep", "glob", "ls", "web_search", "web_fetch"})
# Claude Code's and Codex's own tools that change nothing outside the conversation.
_CODING_READS = frozenset(
    {"NotebookRead", "TodoRead", "TodoWrite", "TaskGet", "TaskList", "TaskOutput", "BashOutput", "ToolSearch", "LSP"}
    | {
        "AskUserQuestion",
        "EnterPlanMode",
        "ExitPlanMode",
        "update_plan",
        "view_image",
        "grep_files",
        "request_user_input",
    }
)
# As in `get_or_create_user`, `search_replace` and `get_lock`.
_MAY_WRITE = frozenset(
    {"and", "or", "then", "add", "append", "create", "delete", "insert", "lock", "pop", "remove", "replace", "send"}
    | {"set", "update", "upsert", "write"}
)
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z0-9]+")


def guess(tool: str) -> Effect:
    if tool in _CODING_READS or any(fnmatchcase(tool, pattern) for pattern in settings.AFTERLOG_READ_TOOLS):
        return Effect.READ
    own_name = re.split(r"__|\.", tool)[-1]  # Without the server in `mcp__crm__get_user` or `crm.get_user`.
    words = [word.lower() for word in _WORD.findall(own_name)]
    if "_".join(words) in _READ_NAMES or (words and words[0] in _READ_VERBS and _MAY_WRITE.isdisjoint(words)):
        return Effect.READ
    return Effect.WRITE
