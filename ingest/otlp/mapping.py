"""Spans as events. A trace is a run, and a tool span is a step.

An event's id and content depend on the spans alone, so one that is sent again, by whatever way, adds nothing.
"""

import json
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from ingest import effects, transcript
from ingest.otlp import calls, endings, messages
from ingest.otlp.spans import Span
from ingest.readers import fields
from ledger.core.json_text import Json, canonical, finite, line, sha256
from ledger.core.protocol.context import MESSAGES

SOURCE = "otlp"
USAGE_ID = "otlp:usage:"

_INPUT_TOKENS = ("gen_ai.usage.input_tokens", "gen_ai.usage.prompt_tokens", "llm.token_count.prompt")
_OUTPUT_TOKENS = ("gen_ai.usage.output_tokens", "gen_ai.usage.completion_tokens", "llm.token_count.completion")
_CONVERSATION = ("gen_ai.conversation.id", "session.id")
_THREAD = "traceloop.association.properties.thread_id"
_MOST_TOKENS = 10**11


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
    call: str  # A digest that every span of its call has, in any trace.
    waits: bool  # For approval, as far as can be told.


def link(span: Span) -> tuple[Link, dict[str, str]]:
    """With its messages, by their digests."""
    said, identity, waits = {}, "", False
    if is_tool := calls.is_tool(span.attributes):
        call = calls.read(span.name, span.attributes)
        requests = [messages.Request(call.id, call.tool, call.args)]
        identity, waits = _identity(span, call), endings.may_wait(span, call)
    else:
        talk, requests = messages.read(span)
        said = talk.context
    asked, answered = (_digest(said[name]) if name in said else "" for name in MESSAGES)
    about = span.id, span.parent, is_tool, span.is_root, span.name, _tokens(span), span.ended_at, span.started_at
    names = " ".join(_names(request, is_made=is_tool) for request in requests)
    return Link(*about, names, asked, answered, identity, waits), {_digest(text): text for text in said.values()}


def makes_event(span: Span) -> bool:
    return calls.is_tool(span.attributes) or _tokens(span) > 0


def steps(spans: Iterable[Span]) -> Iterator[Json]:
    """An intent and a receipt for each tool span, in the order in which the calls began."""
    tools = (span for span in spans if calls.is_tool(span.attributes))
    for span in sorted(tools, key=lambda span: (span.started_at or 0, span.id)):
        call = calls.read(span.name, span.attributes)
        step = {"run": span.trace, "step": span.id}
        intent: Json = {"type": "intent", "id": f"otlp:call:{span.id}", "record": True, "at": span.started_at, **step}
        intent |= {"tool": transcript.name(call.tool) or "unknown", "effect": effects.guess(call.tool).value}
        intent |= {"args": transcript.fitted(call.args), "agent": _agent(span)}
        conversation = calls.first(span.attributes, *_CONVERSATION)
        intent["labels"] = {"source": SOURCE} | ({"conversation": line(conversation)} if conversation else {})
        intent["context"] = {"trace_id": span.trace, "span_id": span.id}
        receipt: Json = {"type": "receipt", "id": f"otlp:result:{span.id}", "at": span.ended_at, **step}
        receipt["outcome"] = outcome = endings.of(span, call).outcome
        if outcome == "error":
            receipt["error"] = span.error or call.output or "The span reports an error."
        else:
            receipt |= {"result": call.output, "error": span.error or None if outcome == "unknown" else None}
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


def _tokens(span: Span) -> int:
    return _count(calls.first(span.attributes, *_INPUT_TOKENS)) + _count(calls.first(span.attributes, *_OUTPUT_TOKENS))


def _identity(span: Span, call: calls.ToolCall) -> str:
    """Without an id of its own, a call is told by its arguments, and only within a conversation."""
    conversation = calls.first(span.attributes, *_CONVERSATION, _THREAD)
    if fields.is_random(call.id):
        return _digest([span.service, call.tool, call.id])
    return _digest([span.service, call.tool, call.id, call.args, conversation or ("" if call.id else span.trace)])


def _names(call: messages.Request, *, is_made: bool) -> str:
    """Digests that a call shares with its request: of the id if both have one, and otherwise of the arguments."""
    args = calls.decoded(call.args) or {}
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
    return (
        transcript.name(named or str(calls.first(span.attributes, "gen_ai.agent.name", "agent.name") or "")) or SOURCE
    )


def _count(value: Any) -> int:
    with suppress(TypeError, ValueError, OverflowError):
        return count if 0 < (count := int(value)) <= _MOST_TOKENS else 0
    return 0


def _given(event: Mapping[str, object]) -> Json:
    return {name: value for name, value in event.items() if value is not None}
