"""The reader of chats: each conversation that a file holds becomes a run."""

from collections.abc import Iterator
from dataclasses import dataclass

from afterlog_client.outcomes import Ending
from ingest.readers import anthropic_chat, fields, responses
from ingest.readers.chats import layouts, messages, openai, pydantic_ai
from ingest.readers.log import Call, Log, LogItem, Result, Usage, identity
from ledger.core.errors import Invalid
from ledger.core.json_text import Json, canonical, finite, sha256
from ledger.jsonio import parsing
from ledger.jsonio.files import Source

NAME = ", ".join(form.NAME for form in (openai, anthropic_chat, *messages.BY_PARTS))

# Fields beside the messages that tell conversations apart, and stay the same as one grows.
_IDENTIFIERS = ("id", "conversation_id", "session_id", "thread_id", "task_id", "trial")
_TIMES = (*messages.TIMES, "started_at", "createdAt", "createTime")
# Items of the Responses API that are neither speech nor calls.
_OTHER_ITEMS = ("mcp_", "compaction", "item_reference", "reasoning", "configuration_update", "current_time")


@dataclass(frozen=True)
class _Start:
    """What every longer copy begins with."""

    said: int  # Messages, up to the first call.
    entry: Call | Result


def detect(source: Source) -> bool:
    found = (item for chat in layouts.chats(enumerate(source.head, 1)) for _, item in chat.messages)
    return any(layouts.is_message(item) or _is_call_item(fields.members(item)) for item in found)


def read(source: Source) -> Iterator[Log | Invalid]:
    for chat in layouts.chats(source.values()):
        yield from _read(chat)


def _is_call_item(item: Json) -> bool:
    """A call of the Responses API, or its output."""
    kind = fields.word(item.get("type"))
    if kind == "tool_call" or not (responses.is_call(kind) or responses.is_output(kind)):
        return kind == "mcp_approval_request"
    is_known = kind.removesuffix("_output") in (*responses.NAMED, *responses.HOSTED, "local_shell_call", "tool_search")
    return is_known or "call_id" in item or "callId" in item or {"id", "status"} <= item.keys()


def _flaw(item: object) -> Invalid | None:
    given = fields.members(item)
    kind = fields.word(given.get("type"))
    if layouts.is_message(item) or _is_call_item(given) or kind.startswith(_OTHER_ITEMS) or kind.endswith("reasoning"):
        return parsing.value_flaw("message", item)
    unknown = Invalid("bad_log", "It has no `role`. A conversation is a list of messages, or has `messages`.")
    return messages.call_hidden_in(given) or unknown


def _read(chat: layouts.Chat) -> Iterator[Log | Invalid]:
    entries: list[LogItem] = []
    opening: list[tuple[str, str]] = []
    starts: dict[bool, _Start] = {}  # Its first call or result, by whether that is `apart`.
    reader, number = messages.Messages(), 0
    for where, item in chat.messages:
        message = pydantic_ai.with_role(item)
        if isinstance(message, Usage):
            entries.append(message)
            continue
        number += 1
        if flaw := _flaw(message):
            yield Invalid(flaw.code, where + flaw.detail)
            continue
        is_part_of_name = fields.word(message.get("type")).endswith(("reasoning", "_call", "_output"))
        if False not in starts and (layouts.is_message(message) or is_part_of_name):
            opening.append((fields.word(message.get("role")), messages.said(message)))
        for entry in reader.read(message, f"message-{number}"):
            if isinstance(entry, Invalid):
                yield Invalid(entry.code, where + entry.detail)
                continue
            entries.append(entry)
            if not isinstance(entry, Usage):
                starts.setdefault(entry.apart, _Start(len(opening), entry))
    if not starts:
        return
    labels = {name: given for name in _IDENTIFIERS if (given := fields.identifier(chat.about.get(name)))}
    epoch = {"epoch": given} if (given := fields.identifier(chat.about.get("epoch"))) else {}  # Inspect's.
    asked = next((text for role, text in opening if role == "user" and text.strip()), "")
    yield Log(
        run=_name(labels | epoch, opening, next(iter(starts.values()))),
        title=fields.title(chat.about.get("title") or asked),
        agent=str(chat.about.get("agent") or chat.about.get("model") or reader.source),
        labels=labels | epoch | {"source": reader.source},
        entries=_without_interim_results(entries),
        at=_time(chat),
        plain_run=_name(labels, opening, starts[False]) if False in starts else "",
    )


def _name(labels: dict[str, str], opening: list[tuple[str, str]], start: _Start) -> str:
    return f"chat-{sha256(canonical(finite([labels, opening[: start.said], identity(start.entry)])))[:16]}"


def _time(chat: layouts.Chat) -> float | None:
    given = [fields.members(message) for _, message in chat.messages]
    holders = (chat.about, *given, *(fields.members(one.get("extra")) for one in given))
    return next(filter(None, (fields.moment(one[name]) for one in holders for name in _TIMES if name in one)), None)


def _without_interim_results(entries: list[LogItem]) -> list[LogItem]:
    """A request for approval, and its verdict, are a call's last word only if no other follows."""
    kept: list[LogItem] = []
    answered: set[str] = set()
    for entry in reversed(entries):
        if isinstance(entry, Call):
            answered.discard(entry.id)
        elif isinstance(entry, Result) and entry.call:
            is_interim = entry.ending in (Ending.AWAITS_APPROVAL, Ending.NO_WORD, Ending.REFUSED)
            if entry.apart and is_interim and entry.call in answered:
                continue
            answered.add(entry.call)
        kept.append(entry)
    return kept[::-1]
