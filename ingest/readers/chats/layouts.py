"""Finds the conversations in a file: lists of messages, or the bodies of requests to a model and of its responses."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import chain, islice
from typing import Any

from ingest.readers import fields
from ingest.readers.log import Usage
from ledger.core.json_text import Json

_MESSAGES = ("traj", "messages")
_OTHER_LISTS = ("history", "contents", "input")  # SWE-agent's, Gemini's and the Responses API's.
_INPUT_TOKENS = ("input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens", "prompt_tokens")
_TOTAL_TOKENS = ("total_tokens", "totalTokens", "totalTokenCount", "total_token_count")
_OUTPUT_TOKENS = (
    "output_tokens",
    "completion_tokens",
    "outputTokens",
    "candidatesTokenCount",
    "candidates_token_count",
)


@dataclass
class Chat:
    messages: list[tuple[str, Any]]  # Each with the words that locate it. A response's `Usage` follows its messages.
    about: Json
    has_request: bool = True
    response: Json = field(default_factory=dict)  # The latest.


def is_message(item: object) -> bool:
    given = fields.members(item)
    return isinstance(given.get("role"), str) or isinstance(given.get("parts"), list)


def chats(found: Iterable[tuple[int, Any]]) -> Iterator[Chat]:
    """A file holds one conversation or many, in an array or one to a line; or it holds one message to a line."""
    return _continued(_paired(_each(found)))


def _each(found: Iterable[tuple[int, Any]]) -> Iterator[Chat]:
    rest = iter(found)
    first = list(islice(rest, 2))
    items: Iterable[tuple[str, Any]]
    match first:
        case [(_, list() as only)] | [(_, {"conversations": list() as only} | {"samples": list() as only, "eval": _})]:
            unit = "Message" if any(map(is_message, only)) else "Conversation"
            items = ((f"{unit} {number}: ", item) for number, item in enumerate(only, 1))
        case [(_, only)]:
            items = [("", only)]
        case _:
            items = ((f"Line {number}: ", item) for number, item in chain(first, rest))
    loose = []
    for where, item in items:
        if chat := _chat(where, item):
            yield chat
        else:
            loose.append((where, item))
    if loose:
        yield Chat(loose, {})


def _chat(where: str, item: object) -> Chat | None:
    record = fields.members(item)
    request, response = _body(record, "request", "input"), _body(record, "response", "output")
    listed = next((one for one in (item, *map(record.get, _MESSAGES)) if isinstance(one, list)), None)
    if listed is not None:
        # Beside `messages`, a list of output is a data set's expected answer.
        about, response = record, {} if isinstance(response.get("output"), list) else response
    elif is_message(record) or fields.word(record.get("type")).endswith(("_call", "_output")):
        return None
    else:
        about, listed = response | request | record, _asked(request)
        if listed is not None and about.get("id") == response.get("id") and _answer(response) is not None:
            about.pop("id", None)  # It names one response, and the next request holds this conversation again.
    answer = _answer(response)
    if listed is None and answer is None:
        return None
    messages = [(f"{where}Message {number}: ", one) for number, one in enumerate([*(listed or ()), *(answer or ())], 1)]
    if answer is None:
        return Chat(messages, about)
    if (usage := _usage(response)).tokens:
        messages.append((where, usage))
    return Chat(messages, about, listed is not None, response)


def _asked(request: Json) -> list[Any] | None:
    if isinstance(request.get("input"), str) and ("model" in request or _answer(request) is not None):
        return [{"role": "user", "content": request["input"]}]
    listed = next((one for one in map(request.get, (*_MESSAGES, *_OTHER_LISTS)) if isinstance(one, list)), None)
    return listed and [one for one in listed if not fields.members(one).get("is_demo")]


def _body(record: Json, name: str, in_bedrock: str) -> Json:
    """A log of calls to a model keeps the body under a name. So do OpenAI's batches and Bedrock's invocation logs."""
    held = fields.members(record.get(name))
    logged = fields.members(record.get(in_bedrock)).get(f"{in_bedrock}BodyJson")
    return fields.members(held.get("body")) or held or fields.members(logged) or record


def _answer(response: Json) -> list[Any] | None:
    """The model's messages, if this is a response. Of several candidates, the first is the one that agents take."""
    match response:
        case {"output": [*items]} if response.get("object") == "response" or any(map(_is_item, items)):
            return items
        case (
            {"output": {"message": dict() as message}}
            | {"choices": [{"message": dict() as message}, *_]}
            | {"candidates": [{"content": dict() as message}, *_]}
        ):
            return [message]
        case {"type": "message", "role": role, "content": content}:
            return [{"role": role, "content": content}]
    return None


def _is_item(item: object) -> bool:
    return fields.word(fields.members(item).get("type")).endswith(("message", "_call"))


def _usage(response: Json) -> Usage:
    given = fields.members(response.get("usage") or response.get("usageMetadata") or response.get("usage_metadata"))
    total, output = (max(fields.count(given.get(name)) for name in names) for names in (_TOTAL_TOKENS, _OUTPUT_TOKENS))
    total = total or sum(fields.count(given.get(name)) for name in _INPUT_TOKENS) + output
    return Usage(total, output, key=fields.identifier(response.get("id")), apart=True)


def _paired(found: Iterable[Chat]) -> Iterator[Chat]:
    """A response that follows a request is its answer."""
    asked: Chat | None = None
    for chat in found:
        if asked and not chat.has_request:
            about = {name: value for name, value in chat.about.items() if name != "id"} | asked.about
            yield Chat(asked.messages + chat.messages, about, response=chat.response)
            asked = None
            continue
        if asked:
            yield asked
        asked = None if chat.response else chat
        if chat.response:
            yield chat
    if asked:
        yield asked


def _continued(found: Iterable[Chat]) -> Iterator[Chat]:
    """A request of the Responses API may hold only what is new since its `previous_response_id`."""
    held: list[Chat] = []
    by_response: dict[str, Chat] = {}
    for chat in found:
        own = fields.identifier(chat.response.get("id")) if isinstance(chat.response.get("output"), list) else ""
        if own in by_response and by_response[own].response == chat.response:
            continue
        if earlier := by_response.get(fields.identifier(chat.about.get("previous_response_id"))):
            earlier.messages += chat.messages
            earlier.response = chat.response
        elif own:
            held.append(chat)
        else:
            yield chat
        if own:
            by_response[own] = earlier or chat
    yield from held
