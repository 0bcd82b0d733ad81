"""Spans of the GenAI and OpenInference conventions as events. A trace is a run, and a tool span is a step.

An event's id and content depend on the spans alone, so one that is sent again, by whatever way, adds nothing.
"""

import ast
import json
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from ingest import effects, transcript
from ingest.otlp import messages
from ingest.otlp.spans import Span
from ingest.readers.log import parsed
from ledger.core.context import MESSAGES
from ledger.core.json_text import Json, canonical, finite, line, sha256

SOURCE = "otlp"
USAGE_ID = "otlp:usage:"

# Each in order of preference: the GenAI convention, Google's ADK or an older name, and OpenInference.
_TOOL = ("gen_ai.tool.name", "tool.name")
_ARGS = ("gen_ai.tool.call.arguments", "gcp.vertex.agent.tool_call_args", "input.value")
_RESULT = ("gen_ai.tool.call.result", "gcp.vertex.agent.tool_response", "output.value")
_CALL_ID = ("gen_ai.tool.call.id", "tool.id", "tool_call.id")
_INPUT_TOKENS = ("gen_ai.usage.input_tokens", "gen_ai.usage.prompt_tokens", "llm.token_count.prompt")
_OUTPUT_TOKENS = ("gen_ai.usage.output_tokens", "gen_ai.usage.completion_tokens", "llm.token_count.completion")
_CONVERSATION = ("gen_ai.conversation.id", "session.id")
_SUMMARY = "(merged tools)"  # ADK's span about parallel calls, each of which has a span of its own too.
_MOST_TOKENS = 10**11
_LONGEST_REPR = 100_000  # Python's parser takes hundreds of times a text's size in memory.


@dataclass(frozen=True, slots=True)
class Link:
    """As much of a span as it takes to count its trace's usage, to pair models with tools, and to end the run."""

    span: str
    parent: str
    is_tool: bool
    is_root: bool
    title: str
    tokens: int
    ended_at: float | None
    started_at: float | None
    calls: str  # The one that it is, or those that it asked for: for each, `_names`. Separated by spaces.
    user_message: str  # These two are digests.
    model_message: str


def link(span: Span) -> tuple[Link, dict[str, str]]:
    """With its messages, by their digests."""
    if is_tool := _is_tool(span):
        said, requests = {}, [messages.Request(str(_first(span, _CALL_ID) or ""), _tool(span), _first(span, _ARGS))]
    else:
        talk, requests = messages.read(span)
        said = talk.context
    asked, answered = (_digest(said[name]) if name in said else "" for name in MESSAGES)
    about = span.id, span.parent, is_tool, span.is_root, span.name, _tokens(span), span.ended_at, span.started_at
    calls = " ".join(_names(request, is_made=is_tool) for request in requests)
    return Link(*about, calls, asked, answered), {_digest(text): text for text in said.values()}


def makes_event(span: Span) -> bool:
    return _is_tool(span) or _tokens(span) > 0


def steps(spans: Iterable[Span]) -> Iterator[Json]:
    """An intent and a receipt for each tool span, in the order in which the calls began."""
    for span in sorted(filter(_is_tool, spans), key=lambda span: (span.started_at or 0, span.id)):
        tool = _tool(span)
        step = {"run": span.trace, "step": span.id}
        intent: Json = {"type": "intent", "id": f"otlp:call:{span.id}", "record": True, "at": span.started_at, **step}
        intent |= {"tool": transcript.name(tool) or "unknown", "effect": effects.guess(tool).value}
        intent |= {"args": transcript.fitted(_decoded(_first(span, _ARGS))), "agent": _agent(span)}
        conversation = _first(span, _CONVERSATION)
        intent["labels"] = {"source": SOURCE} | ({"conversation": line(conversation)} if conversation else {})
        intent["context"] = {"trace_id": span.trace, "span_id": span.id}
        receipt: Json = {"type": "receipt", "id": f"otlp:result:{span.id}", "at": span.ended_at, **step}
        result = _decoded(_first(span, _RESULT))
        if span.error is None:
            receipt |= {"outcome": "ok", "result": result}
        else:
            receipt |= {"outcome": "error", "error": span.error or result or "The span's status is an error."}
        yield from map(_given, (intent, receipt))


def closing(trace: str, links: Mapping[str, Link], counted: Collection[str] = (), *, whole: bool) -> Iterator[Json]:
    """The usage of spans that are not `counted` yet, and the run's end. A trace with no tool span has neither.

    Unless the trace is known to be `whole`, it ends with its root, which is the last span to be exported.
    """
    tools = [one.span for one in links.values() if one.is_tool]
    if not tools:
        return
    fresh = _uncounted(links, counted)
    for one in fresh:
        usage = {"type": "usage", "id": USAGE_ID + one.span, "usage": {"tokens": one.tokens}}
        yield _given({"run": trace, "at": one.ended_at, **usage})
    roots = [one for one in links.values() if one.is_root]
    if roots or whole:
        roots = roots or [one for one in links.values() if one.parent not in links]
        outermost = max(roots, key=lambda one: (not one.parent, one.ended_at or 0, one.span), default=None)
        title = outermost.title if outermost else ""
        # A late span wakes the run, which must then end again, under another id.
        digest = sha256(json.dumps([title, sorted(tools), sorted([*counted, *(one.span for one in fresh)])]))
        ending = {"type": "finish", "id": f"otlp:end:{digest[:16]}", "outcome": "idle", "run_title": title or None}
        yield _given({"run": trace, **ending})


def _uncounted(links: Mapping[str, Link], counted: Collection[str]) -> list[Link]:
    """Wrappers repeat or add up the usage of the spans within them, so only the innermost count.

    If a wrapper came first and was counted, it stands for all that is within it.
    """
    spending = [one for one in links.values() if one.tokens]
    wrappers: set[str] = set()
    for one in spending:
        while (outer := _outer(links, one)) and outer.span not in wrappers:
            wrappers.add(outer.span)
            one = outer  # noqa: PLW2901
    within: dict[str, list[str]] = {}
    for one in links.values():
        if outer := _outer(links, one):
            within.setdefault(outer.span, []).append(one.span)
    covered, waiting = set(counted), list(counted)
    while waiting:
        inner = within.pop(waiting.pop(), [])
        covered.update(inner)
        waiting += inner
    fresh = (one for one in spending if one.span not in wrappers and one.span not in covered)
    return sorted(fresh, key=lambda one: (one.ended_at or 0, one.span))


def _outer(links: Mapping[str, Link], inner: Link) -> Link | None:
    """What a tool spends, as when it is another agent, is no part of the model call that asked for it."""
    return None if inner.is_tool else links.get(inner.parent)


def _is_tool(span: Span) -> bool:
    kind = span.attributes.get("openinference.span.kind")
    called = span.attributes.get("gen_ai.operation.name") == "execute_tool" or str(kind).upper() == "TOOL"
    return called and _first(span, _TOOL) != _SUMMARY


def _tokens(span: Span) -> int:
    return _count(_first(span, _INPUT_TOKENS)) + _count(_first(span, _OUTPUT_TOKENS))


def _tool(span: Span) -> str:
    return str(_first(span, _TOOL) or span.name.removeprefix("execute_tool "))


def _names(call: messages.Request, *, is_made: bool) -> str:
    """Digests that a call shares with its request: of the id if both have one, and otherwise of the arguments."""
    args = _decoded(call.args) or {}
    if isinstance(args, dict) and len(args) == 1:  # LangChain records a lone argument without its name.
        (args,) = args.values()
    own, other = ("call", "request") if is_made else ("request", "call")
    names = (
        [("id", call.id), (f"{other} has no id", args)]
        if call.id
        else [(f"{one} has no id", args) for one in (own, other)]
    )
    return ",".join(_digest([call.tool, *name]) for name in names)


def _digest(value: object) -> str:
    return sha256(canonical(finite(value)))[:32]


def _agent(span: Span) -> str:
    """The service comes first: it is what an executor is deployed with, and one service may hold many agents."""
    named = "" if span.service.startswith("unknown_service") else span.service
    return transcript.name(named or str(_first(span, ("gen_ai.agent.name", "agent.name")) or "")) or SOURCE


def _first(span: Span, names: Iterable[str]) -> Any:
    return next((span.attributes[name] for name in names if span.attributes.get(name) is not None), None)


def _count(value: Any) -> int:
    with suppress(TypeError, ValueError, OverflowError):
        return count if 0 < (count := int(value)) <= _MOST_TOKENS else 0
    return 0


def _decoded(value: object) -> object:
    """Attributes are flat, so structure comes as JSON text, or from LangChain as a Python repr."""
    if not isinstance(value, str):
        return value
    if value.startswith("{'") and len(value) <= _LONGEST_REPR:
        with suppress(ValueError, TypeError, SyntaxError, MemoryError, RecursionError):
            return parsed(json.dumps(ast.literal_eval(value)))
    return parsed(value)


def _given(event: Mapping[str, object]) -> Json:
    return {name: value for name, value in event.items() if value is not None}
