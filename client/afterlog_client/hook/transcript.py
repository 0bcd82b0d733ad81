"""Looks a call up in Claude Code's transcript, which may lag behind the hooks."""

import json
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from afterlog_client.connection.transport import Json
from afterlog_client.hook import endings

# An open call is among the last things in its transcript, which can grow to hundreds of megabytes.
TAIL_BYTES = 8 << 20


def result(transcript: str, subagent: str | None, call: str) -> tuple[Json, Json] | None:
    """Its line and its block."""
    found = (pair for pair in _blocks(_tail(transcript, subagent), call) if pair[1].get("tool_use_id") == call)
    return next((pair for pair in found if pair[1].get("type") == "tool_result"), None)


def notices(transcript: str, subagent: str | None, mention: str) -> list[endings.Notice]:
    """A subagent's task may outlive it, and then the session is told of its end."""
    lines = _tail(transcript, subagent) + (_tail(transcript, None) if subagent else [])
    return [notice for line in _lines(lines, mention) for notice in endings.notices(line)]


def model_message(transcript: str, subagent: str | None, call: str) -> str | None:
    """What the model said before the call, or else what it thought. None if the call is not written yet."""
    lines = _tail(transcript, subagent)
    asking = next((line["message"] for line, block in _blocks(lines, call) if block.get("id") == call), None)
    if asking is None:
        return None
    before: list[Json] = []
    for line, block in _blocks(lines, str(asking.get("id") or call)):  # Each block of a message has its own line.
        if block.get("id") == call:
            break
        if line["message"].get("id") == asking.get("id"):
            before.append(block)
    return _joined(before, "text") or _joined(before, "thinking")


def task(transcript: str, subagent: str) -> str:
    """What a subagent was asked, with which its own transcript opens."""
    with (
        suppress(OSError, ValueError, LookupError, TypeError, AttributeError),
        _own(transcript, subagent).open("rb") as file,
    ):
        message = json.loads(file.readline(TAIL_BYTES))["message"]
        if message["role"] == "user":
            content = message["content"]
            return content if isinstance(content, str) else _joined(content, "text")
    return ""


def _own(transcript: str, subagent: str) -> Path:
    return Path(transcript).expanduser().with_suffix("") / "subagents" / f"agent-{subagent}.jsonl"


def _tail(transcript: str, subagent: str | None) -> list[bytes]:
    with suppress(OSError, ValueError):
        own = _own(transcript, subagent) if subagent else None
        with (own if own and own.exists() else Path(transcript).expanduser()).open("rb") as file:
            file.seek(max(0, file.seek(0, 2) - TAIL_BYTES))
            return file.readlines()
    return []


def _lines(lines: list[bytes], mention: str) -> Iterator[Json]:
    """Those that hold this text."""
    wanted = mention.encode(errors="replace")
    for text in (line for line in lines if wanted in line):
        with suppress(ValueError):  # A torn line.
            if isinstance(line := json.loads(text), dict):
                yield line


def _blocks(lines: list[bytes], mention: str) -> Iterator[tuple[Json, Json]]:
    """Of the messages that hold this text, each with its line. Lines of other types may have copies of them."""
    for line in _lines(lines, mention):
        with suppress(LookupError, TypeError):
            if line["type"] in ("user", "assistant"):
                yield from [(line, block) for block in line["message"]["content"] if isinstance(block, dict)]


def _joined(blocks: list[Json], field: str) -> str:
    return "\n\n".join(block[field].strip() for block in blocks if isinstance(block.get(field), str)).strip()
