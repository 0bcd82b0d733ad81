"""One conversation's messages as calls and results, each message in whichever format it turns out to have."""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, repeat

from afterlog_client.outcomes import Ending
from ingest.readers import anthropic_chat, endings, fields, responses
from ingest.readers.chats import bedrock, gemini, openai, pydantic_ai, vercel
from ingest.readers.log import Call, LogItem, Result, unread
from ingest.talk import Talk
from ledger.core.errors import Invalid
from ledger.core.json_text import Json

BY_PARTS = (gemini, bedrock, vercel, pydantic_ai)
TIMES = ("timestamp", "created_at", "created")
_MODELS = ("assistant", "ai", "model")
_CALL_TYPE = re.compile(r"((tool|function)[-_ ]?(call|use|request|invocation)s?|_call)$")
_CALL_FIELDS = ("toolCalls", "tool_call", "toolCall", "function_calls", "functionCall", "invalid_tool_calls")
_CALL_IN_TEXT = re.compile(r"^[ \t]*<(tool_call>|function=|invoke name=)", re.MULTILINE)


class Messages:
    def __init__(self) -> None:
        self.source = openai.NAME
        self._talk = Talk()
        self._approvals: dict[str, str] = {}

    def read(self, message: Json, batch: str) -> list[LogItem | Invalid]:
        at = next((fields.moment(message[name]) for name in TIMES if name in message), None)
        has_known_part = any(form.is_own(part) for part in parts(message) for form in BY_PARTS)
        if (has_known_part or pydantic_ai.usage(message, at)) and not message.get("tool_calls"):
            found = self._by_parts(message, batch, at or fields.moment(message.get("createdAt")))
        else:
            found = self._whole(message, batch, at)
        if fields.word(message.get("role")) in ("user", "human") and not openai.is_result(message):
            self._talk = self._talk.after_user(said(message))
        if not any(isinstance(entry, Call | Result | Invalid) for entry in found):
            found += _calls_in_other_forms(message)
        return found

    def _whole(self, message: Json, batch: str, at: float | None) -> list[LogItem | Invalid]:
        kind = fields.word(message.get("type"))
        if not message.get("tool_calls") and (anthropic_chat.calls(message) or anthropic_chat.results(message)):
            self.source, found = anthropic_chat.NAME, _anthropic(message, batch, at)
        elif kind.removesuffix("_output") in responses.NAMED or (kind and not message.get("role")):
            found = openai.item_entries(message, at, self._approvals)
        else:  # A message of plain speech looks the same in both formats, but for its usage.
            found = openai.entries(message, batch, at) or anthropic_chat.entries(message, batch, at)
        before, self._talk = list[Talk](), self._talk.after_model(thought=responses.reasoning(message))
        if fields.word(message.get("role")) in _MODELS:
            content = message.get("content") or message.get("parts")
            before, self._talk = anthropic_chat.talks({"content": content}, self._talk)
        talks = chain(before, repeat(self._talk))
        for place, entry in enumerate(found):
            led_to_it = next(talks) if isinstance(entry, Call | Invalid) else None
            found[place] = replace(entry, talk=led_to_it) if isinstance(entry, Call) else entry
        if any(isinstance(entry, Result) for entry in found):
            self._talk = self._talk.after_result()
        return found

    def _by_parts(self, message: Json, batch: str, at: float | None) -> list[LogItem | Invalid]:
        found: list[LogItem | Invalid] = [*pydantic_ai.usage(message, at)]
        is_model = fields.word(message.get("role")) in _MODELS
        if is_model and not message.get("parts") and isinstance(message.get("content"), str):
            self._talk = self._talk.after_model(message["content"])
        for part in parts(message):
            if not (form := next((form for form in BY_PARTS if form.is_own(part)), None)):
                self._talk = _after_part(self._talk, part) if is_model else self._talk
                continue
            self.source = form.NAME
            for entry in form.entries(part, batch, self._approvals):
                if isinstance(entry, Result):
                    self._talk = self._talk.after_result()
                    found.append(replace(entry, at=at))
                else:
                    found.append(replace(entry, at=at, talk=self._talk) if isinstance(entry, Call) else entry)
        if sum(isinstance(entry, Call) for entry in found) > 1:
            return found
        return [replace(entry, batch="") if isinstance(entry, Call) else entry for entry in found]


def parts(message: Json) -> list[Json]:
    listed = fields.blocks(message.get("parts") or _inner_parts(message))
    return listed or [*fields.blocks(message.get("content")), *fields.blocks(message.get("toolInvocations"))]


def said(message: Json) -> str:
    return fields.text(message.get("content")) or fields.text(message.get("parts") or _inner_parts(message))


def _inner_parts(message: Json) -> object:
    """Mastra keeps the AI SDK's parts inside the content."""
    return fields.members(message.get("content")).get("parts")


def call_hidden_in(item: Json) -> Invalid | None:
    """For an item or a part that no format has read."""
    kind = fields.word(item.get("type"))
    is_call = _CALL_TYPE.search(kind) or "callID" in item  # OpenCode's.
    return unread(f"A call of type `{kind[-50:]}` is in no known format.") if is_call else None


def _after_part(talk: Talk, part: Json) -> Talk:
    if part.get("thought") or part.get("type") == "reasoning":
        return talk.after_model(thought=fields.text(part) or fields.text(part.get("reasoning")))
    thought = fields.members(part.get("reasoningContent")).get("reasoningText") or part.get("thinking")
    return talk.after_model(fields.text(part), fields.text(thought))


def _anthropic(message: Json, batch: str, at: float | None) -> list[LogItem | Invalid]:
    found = [
        replace(one, ending=endings.of_answer(one.value, is_error=one.ending == Ending.ERROR), plain=one)
        if isinstance(one, Result)
        else one
        for one in anthropic_chat.entries(message, batch, at)
    ]
    for block in anthropic_chat.calls(message):
        if "tool_type" in block and "result" in block:  # Inspect keeps a server's tool and its result in one block.
            ending = endings.of_error(error) if (error := block.get("error")) else Ending.SUCCEEDED
            found.append(
                Result(fields.identifier(block.get("id")), error or block["result"], ending, at=at, apart=True)
            )
    return found


def _calls_in_other_forms(message: Json) -> Iterator[Invalid]:
    """Each call that a message seems to make, although no format has found one in it."""
    yield from filter(None, map(call_hidden_in, (message, *parts(message))))
    for name in _CALL_FIELDS:
        yield from (unread(f"A call under `{name}` is in no known format.") for _ in fields.blocks(message.get(name)))
    if fields.word(message.get("role")) in _MODELS:
        actions = fields.blocks(fields.members(message.get("extra")).get("actions"))
        written = _CALL_IN_TEXT.findall(said(message)) or actions or [message.get("action")]
        yield from (unread("A call is written in the model's text, and not as a tool call.") for one in written if one)
