"""Message lists in the format of OpenAI's Chat Completions, which many other providers and frameworks also write."""

import re
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from ingest.readers.log import Call, Entry, Log, Result, Source, Usage, parsed
from ledger.core.errors import Invalid
from ledger.core.values import canonical, finite, sha256
from ledger.web import values

NAME = "openai-chat"

_LISTS = ("traj", "messages")
# Fields beside the messages that tell conversations apart, and stay the same as one grows.
_IDENTIFIERS = ("id", "conversation_id", "session_id", "thread_id", "task_id", "trial")
_ERROR = re.compile(r"\s*(Error\b|ERROR\b|error:)")
_TITLE_WIDTH = 100


@dataclass(frozen=True)
class _Chat:
    messages: list[Any]
    about: dict[str, Any]


def detect(source: Source) -> bool:
    messages = [message for chat in _chats(source) for message in chat.messages if _is_message(message)]
    # Anthropic's messages have roles too, but keep their calls among the content.
    return bool(messages) and not any(
        block.get("type") == "tool_use" for message in messages for block in _blocks(message.get("content"))
    )


def read(source: Source) -> Iterator[Log | Invalid]:
    yield from (document for document in source.documents if isinstance(document, Invalid))
    chats = _chats(source)
    for number, chat in enumerate(chats, 1):
        try:
            if log := _log(chat):
                yield log
        except Invalid as error:
            yield Invalid(error.code, f"Conversation {number}: {error.detail}") if len(chats) > 1 else error


def _chats(source: Source) -> list[_Chat]:
    """A file holds one conversation or many, in an array or one to a line; or it holds one message to a line."""
    items = [document for document in source.documents if not isinstance(document, Invalid)]
    if len(items) == 1 and isinstance(items[0], list):
        items = items[0]
    if any(_is_message(item) for item in items):
        return [_Chat(items, {})]
    return [_chat(item) for item in items]


def _chat(item: object) -> _Chat:
    if isinstance(item, dict):
        for name in _LISTS:
            if isinstance(item.get(name), list):
                return _Chat(item[name], item)
    return _Chat(item if isinstance(item, list) else [item], {})


def _is_message(item: object) -> bool:
    return isinstance(item, dict) and isinstance(item.get("role"), str)


def _role(message: dict[str, Any]) -> str:
    return str(message["role"]).strip().lower()


def _log(chat: _Chat) -> Log | None:
    entries: list[Entry] = []
    opening: list[tuple[str, str]] = []  # What was said up to the first call: every longer copy begins with it.
    first: Call | Result | None = None
    for number, message in enumerate(chat.messages, 1):
        try:
            if not _is_message(message):
                raise Invalid("bad_log", "It has no `role`. A conversation is a list of messages, or has `messages`.")
            if flaw := values.value_flaw("message", message):
                raise flaw
            found = list(_entries(message, number))
        except Invalid as error:
            raise Invalid(error.code, f"Message {number}: {error.detail}") from error
        entries += found
        if first is None:
            opening.append((_role(message), _text(message.get("content"))))
            first = next((entry for entry in found if not isinstance(entry, Usage)), None)
    if first is None:
        return None
    labels = {
        name: _id(chat.about[name]) for name in _IDENTIFIERS if isinstance(chat.about.get(name), str | int | float)
    }
    identity = canonical(finite([labels, opening, vars(first)]))
    asked = next((text for role, text in opening if role == "user" and text.strip()), "")
    return Log(
        run=f"chat-{sha256(identity)[:16]}",
        title=_title(chat.about.get("title") or asked),
        agent=str(chat.about.get("agent") or chat.about.get("model") or NAME),
        labels=labels,
        entries=entries,
    )


def _title(said: object) -> str:
    # Unlike `shorten`, `wrap` also cuts text that has no spaces.
    first, *rest = textwrap.wrap(" ".join(str(said)[: 10 * _TITLE_WIDTH].split()), _TITLE_WIDTH) or [""]
    return f"{first}…" if rest else first


def _entries(message: dict[str, Any], number: int) -> Iterator[Entry]:
    if _role(message) in {"tool", "function"} or message.get("tool_call_id"):
        yield _result(message)
        return
    match message.get("usage"):
        case {"total_tokens": int(tokens)} if tokens > 0:
            yield Usage(tokens)
    calls = message.get("tool_calls") or []
    if not isinstance(calls, list):
        raise Invalid("bad_log", "`tool_calls` must be an array.")
    if not calls and message.get("function_call"):  # The form that came before `tool_calls`.
        calls = [{"function": message["function_call"]}]
    for call in calls:
        yield _call(call, batch=f"message-{number}" if len(calls) > 1 else "")


def _call(call: Any, batch: str) -> Call:
    match call:
        case {"function": {"name": str(tool)} as function} if tool.strip():
            args = function.get("arguments")
        case {"custom": {"name": str(tool)} as custom} if tool.strip():
            args = custom.get("input")
        case _:
            raise Invalid("bad_log", "A tool call has no `function.name`.")
    return Call(_id(call.get("id")), tool, (parsed(args) if isinstance(args, str) else args) or {}, batch)


def _result(message: dict[str, Any]) -> Result:
    content = message.get("content")
    blocks = _blocks(content)
    if blocks and len(blocks) == len(content or ()) and all(block.get("type") == "text" for block in blocks):
        content = _text(content)
    value = parsed(content) if isinstance(content, str) else content
    error = (
        message.get("is_error") is True
        or message.get("status") == "error"
        or (isinstance(value, str) and bool(_ERROR.match(value)))
        or (isinstance(value, dict) and list(value) == ["error"] and bool(value["error"]))
    )
    return Result(_id(message.get("tool_call_id")), value, error, _id(message.get("name")))


def _id(value: object) -> str:
    if isinstance(value, float) and value.is_integer():  # As a data frame writes it.
        value = int(value)
    return "" if value is None else str(value)


def _blocks(content: object) -> list[dict[str, Any]]:
    return [block for block in content if isinstance(block, dict)] if isinstance(content, list) else []


def _text(content: object) -> str:
    if isinstance(content, str):
        return content
    return "\n".join(block["text"] for block in _blocks(content) if isinstance(block.get("text"), str))
