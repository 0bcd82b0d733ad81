"""Finds the conversations in a file of message lists. Each may be in OpenAI's format or in Anthropic's."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import chain, islice, repeat
from typing import Any

from ingest.readers import anthropic_chat, fields, openai_chat
from ingest.readers.log import Call, Log, LogItem, Result, Usage, identity
from ingest.talk import Talk
from ledger.core.errors import Invalid
from ledger.core.json_text import Json, canonical, finite, sha256
from ledger.jsonio import parsing
from ledger.jsonio.files import Source

NAME = f"{openai_chat.NAME}, {anthropic_chat.NAME}"

_LISTS = ("traj", "messages")
# Fields beside the messages that tell conversations apart, and stay the same as one grows.
_IDENTIFIERS = ("id", "conversation_id", "session_id", "thread_id", "task_id", "trial")
_TIMES = ("timestamp", "created_at", "created")


@dataclass(frozen=True)
class _Chat:
    messages: list[tuple[str, Any]]  # Each with the words that locate it.
    about: Json


def detect(source: Source) -> bool:
    chats = _chats(enumerate(source.head, 1))
    return any(_is_message(message) for chat in chats for _, message in chat.messages)


def read(source: Source) -> Iterator[Log | Invalid]:
    for chat in _chats(source.values()):
        yield from _read(chat)


def _chats(found: Iterable[tuple[int, Any]]) -> Iterator[_Chat]:
    """A file holds one conversation or many, in an array or one to a line; or it holds one message to a line."""
    rest = iter(found)
    first = list(islice(rest, 2))
    items: Iterable[tuple[str, Any]]
    match first:
        case [(_, list() as only)] | [(_, {"conversations": list() as only})]:
            unit = "Message" if any(map(_is_message, only)) else "Conversation"
            items = ((f"{unit} {number}: ", item) for number, item in enumerate(only, 1))
        case [(_, only)]:
            items = [("", only)]
        case _:
            items = ((f"Line {number}: ", item) for number, item in chain(first, rest))
    loose = []
    for where, item in items:
        about = fields.members(item)
        listed = next((one for one in (item, *map(about.get, _LISTS)) if isinstance(one, list)), None)
        if listed is None:
            loose.append((where, item))
        else:
            yield _Chat([(f"{where}Message {number}: ", one) for number, one in enumerate(listed, 1)], about)
    if loose:
        yield _Chat(loose, {})


def _is_message(item: object) -> bool:
    return isinstance(fields.members(item).get("role"), str)


def _flaw(item: object) -> Invalid | None:
    # Items of the Responses API that are not speech have a `type` and no `role`.
    if _is_message(item) or fields.word(fields.members(item).get("type")).endswith(("reasoning", "_call", "_output")):
        return parsing.value_flaw("message", item)
    return Invalid("bad_log", "It has no `role`. A conversation is a list of messages, or has `messages`.")


def _is_anthropic(message: Json) -> bool:
    return not message.get("tool_calls") and bool(anthropic_chat.calls(message) or anthropic_chat.results(message))


def _read(chat: _Chat) -> Iterator[Log | Invalid]:
    entries: list[LogItem] = []
    opening: list[tuple[str, str]] = []  # What was said up to the first call: every longer copy begins with it.
    first: Call | Result | None = None
    source, talk = openai_chat.NAME, Talk()
    for number, (where, message) in enumerate(chat.messages, 1):
        if flaw := _flaw(message):
            yield Invalid(flaw.code, where + flaw.detail)
            continue
        if _is_anthropic(message):
            source = anthropic_chat.NAME
        if first is None:
            opening.append((fields.word(message.get("role")), fields.text(message.get("content"))))
        found = _entries(message, f"message-{number}")
        before, talk = _talks(message, talk, found)
        for entry in found:
            led_to_it = next(before) if isinstance(entry, Call | Invalid) else None
            if isinstance(entry, Invalid):
                yield Invalid(entry.code, where + entry.detail)
            else:
                entries.append(replace(entry, talk=led_to_it) if isinstance(entry, Call) else entry)
                first = first or (None if isinstance(entry, Usage) else entry)
    if first is None:
        return
    labels = {name: given for name in _IDENTIFIERS if (given := fields.identifier(chat.about.get(name)))}
    name = canonical(finite([labels, opening, identity(first)]))
    asked = next((text for role, text in opening if role == "user" and text.strip()), "")
    yield Log(
        run=f"chat-{sha256(name)[:16]}",
        title=fields.title(chat.about.get("title") or asked),
        agent=str(chat.about.get("agent") or chat.about.get("model") or source),
        labels=labels | {"source": source},
        entries=entries,
    )


def _talks(message: Json, talk: Talk, entries: list[LogItem | Invalid]) -> tuple[Iterator[Talk], Talk]:
    """The talk before each of the message's calls, and after it."""
    role, before = fields.word(message.get("role")), list[Talk]()
    talk = talk.after_model(thought=openai_chat.reasoning(message))
    if role in ("assistant", "ai", "model"):
        before, talk = anthropic_chat.talks(message, talk)
    talks = chain(before, repeat(talk))
    if any(isinstance(entry, Result) for entry in entries):
        talk = talk.after_result()
    if role in ("user", "human") and not message.get("tool_call_id"):
        talk = talk.after_user(fields.text(message.get("content")))
    return talks, talk


def _entries(message: Json, batch: str) -> list[LogItem | Invalid]:
    at = next((fields.moment(message[name]) for name in _TIMES if name in message), None)
    if _is_anthropic(message):
        return anthropic_chat.entries(message, batch, at)
    # A message of plain speech looks the same in both formats, but for its usage.
    return openai_chat.entries(message, batch, at) or (
        [] if anthropic_chat.calls(message) else anthropic_chat.entries(message, batch, at)
    )
