"""Puts the hook into a Claude Code settings file and takes it out again, leaving all else as it is."""

import os
import re
from pathlib import Path
from typing import Any

from afterlog_client.hook.machine import read_object, write_object
from afterlog_client.hook.version import Version

TOOL_EVENTS = ("PreToolUse", "PermissionRequest", "PermissionDenied", "PostToolUse", "PostToolUseFailure")
TURN_EVENTS = ("UserPromptSubmit", "Stop", "StopFailure", "SubagentStop", "SessionEnd")
# The version of Claude Code that brought each of the others.
LATER_EVENTS = {"PostToolBatch": (2, 1, 118), "Interrupt": (2, 1, 335)}
# Seconds. The hook waits one at most for the ledger, so this is for a stalled disk.
TIMEOUT = 10
_OURS = re.compile(r"""(^|[/\s'"])afterlog-hook['"]?$""")


def path_of(scope: str) -> Path:
    if scope == "user":
        return Path(os.environ.get("CLAUDE_CONFIG_DIR") or Path.home() / ".claude") / "settings.json"
    return Path.cwd() / ".claude" / ("settings.local.json" if scope == "local" else "settings.json")


def events_of(version: Version | None) -> list[str]:
    later = (event for event, since in LATER_EVENTS.items() if version is None or version >= since)
    return [*TOOL_EVENTS, *TURN_EVENTS, *later]


def add(path: Path, command: str, events: list[str]) -> None:
    settings = _without_ours(path)
    hooks = settings.setdefault("hooks", {})
    for event in events:
        matcher = {"matcher": "*"} if event in TOOL_EVENTS else {}
        handler = {"type": "command", "command": command, "timeout": TIMEOUT}
        hooks.setdefault(event, []).append({**matcher, "hooks": [handler]})
    if settings != read_object(path):
        write_object(path, settings)


def remove(path: Path) -> bool:
    """Says whether the hook was there."""
    settings = _without_ours(path)
    if found := settings != read_object(path):
        write_object(path, settings)
    return found


def _without_ours(path: Path) -> dict[str, Any]:
    settings = read_object(path)
    hooks = settings.get("hooks", {})
    if not isinstance(hooks, dict) or not all(isinstance(groups, list) for groups in hooks.values()):
        raise ValueError(f"`hooks` in {path} must map each event to a list. The file was left as it is.")
    for event, groups in list(hooks.items()):
        for group in list(groups):
            handlers = group.get("hooks") if isinstance(group, dict) else None
            if not isinstance(handlers, list) or not any(map(_is_ours, handlers)):
                continue
            group["hooks"] = [handler for handler in handlers if not _is_ours(handler)]
            # Only what this emptied is taken away.
            if not group["hooks"]:
                groups.remove(group)
            if not groups:
                del hooks[event]
            if not hooks:
                del settings["hooks"]
    return settings


def _is_ours(handler: object) -> bool:
    return isinstance(handler, dict) and bool(_OURS.search(str(handler.get("command"))))
