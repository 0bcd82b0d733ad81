"""Turns a parsed JSON value into an event that the rules can trust, or says which field is wrong."""

import json
from collections.abc import Sequence
from typing import Any, NamedTuple

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from ledger.core.errors import Excessive, Invalid
from ledger.core.json_text import Json, dumps, finite, line, quick_dumps, sha256
from ledger.core.protocol import context
from ledger.core.protocol.events import EVENTS, AgentEvent, Declaration, Plan
from ledger.core.protocol.limits import Allowance, Limits

HEAD = 4096  # Characters kept of a report that is too large: enough to see what it was.
PLANS = 3  # How many plans of the greatest size a request may hold. Each takes about 60 MB to write.
_REPORTS = ("result", "error", "observed")
# The ledger adds these to a report that it has cut. From anyone else, they must not pass for its word.
_OF_A_CUT = {f"{field}_{part}" for field in _REPORTS for part in ("missing", "head", "sha256")}
_NESTED = dict.fromkeys(("usage", "budget", "estimate", "undo", "probe")).keys()
_DIGESTS, _LISTS_OF_ASKS = ("hidden", "hidden_rest", "origin", "mention"), ("steps", "seen", "lost", "find")
_MAY_HOLD_DIGESTS = frozenset(_DIGESTS + _LISTS_OF_ASKS)
_ODD_CONTEXT = (
    "`context` is an object with the texts `user_message` and `model_message`, and the ids `trace_id` and `span_id`. "
    "The rest was kept as `sent_context`, and has no effect."
)
_PLAINER = {
    "missing": "is required",
    "model_type": "must be an object",
    "dict_type": "must be an object",
    "extra_forbidden": "is not a known field",
}


class Arrival(NamedTuple):
    event: AgentEvent
    content: Json  # What is stored: the event as it was sent, but for `context` and what the warnings say.
    warnings: list[str]
    request: Json  # What a resend must equal: every field but `context`, under the name that it was sent with.


def read(sent: object, allowance: Allowance) -> Arrival:
    limits = allowance.limits
    if not isinstance(sent, dict):
        raise Invalid("invalid_event", "An event must be a JSON object with `type` and `run`.")
    kind = sent.get("type")
    shape = EVENTS.get(kind) if isinstance(kind, str) else None
    if shape is None:
        raise Invalid("invalid_event", f"`type` must be one of {', '.join(EVENTS)}.")
    if shape is Plan and isinstance(steps := sent.get("steps"), list) and len(steps) > limits.plan_steps:
        limit = f"the limit of {limits.plan_steps:,} in a plan (AFTERLOG_MAX_PLAN_STEPS)"
        raise Invalid("too_large", f"`steps` is over {limit}. Send several plans.")
    for field in ("state", "args"):
        # Measuring millions of items would take seconds.
        if isinstance(value := sent.get(field), (list, dict)) and len(value) > limits.value_bytes:
            raise _too_large(field, f"has {len(value):,} items", limits)

    warnings: list[str] = []
    content, size = _measured(sent, limits, warnings)
    said, odd = context.split(content["context"]) if "context" in content else ({}, None)
    try:
        event = shape.model_validate(content | {"context": said or None} if "context" in content else content)
    except ValidationError as error:
        raise Invalid("invalid_event", explain(error)) from None
    declarations: Sequence[Declaration] = (
        event.steps if event.type == "plan" else [event] if event.type == "intent" or event.type == "receipt" else []
    )
    for index, declaration in enumerate(declarations):
        where = f"steps.{index}." if shape is Plan else ""
        if declaration.expect is not None:
            allowance.check()
            allowance.checker.check_schema(declaration.expect, f"{where}expect", limits.expect_seconds)
        if size > limits.value_bytes:
            _refuse_large(declaration.args, f"{where}args", limits)
    content, request = _without_context(content, odd, warnings)
    if kind in ("intent", "plan", "recall") and not _MAY_HOLD_DIGESTS.isdisjoint(content):
        content = _without_digests(content)
    if not _OF_A_CUT.isdisjoint(content):
        content = {f"sent_{name}" if name in _OF_A_CUT else name: value for name, value in content.items()}
    if size > limits.value_bytes:
        _refuse_large(content.get("state"), "state", limits)
        content, request = _cut_reports(content, limits, warnings), _cut_reports(request, limits, [])
    could_have = event.__pydantic_extra__ or shape is Plan or not _NESTED.isdisjoint(content)
    if could_have and (unknown := _unknown_fields(event)):
        warnings.append(f"Unknown fields were kept, and have no effect: {line(', '.join(unknown), 400)}.")
    return Arrival(event, content, warnings, request)


def _without_context(sent: Json, odd: object, warnings: list[str]) -> tuple[Json, Json]:
    """The content and the request. `rules.context` adds to the content what its run does not hold yet."""
    if sent.get("context") is None:
        return sent, sent
    rest = {name: value for name, value in sent.items() if name != "context"}
    if odd is None:
        return rest, rest
    warnings.append(_ODD_CONTEXT)
    return rest | {"sent_context": odd}, rest | {"context": odd}


def _without_digests(content: Json) -> Json:
    """These are made of the whole arguments, and a short secret could be guessed from its digest."""
    kept = {name: value for name, value in content.items() if name not in _DIGESTS}
    for name in _LISTS_OF_ASKS:
        if isinstance(asks := kept.get(name), list):
            kept[name] = [_without_digests(ask) if isinstance(ask, dict) else ask for ask in asks]
    return kept


def count_steps(events: Sequence[object], limits: Limits) -> None:
    """A plan that is too large by itself is left for `read` to reject, so that it costs no other event."""
    plans = (event.get("steps") for event in events if isinstance(event, dict) and event.get("type") == "plan")
    sizes = (len(steps) for steps in plans if isinstance(steps, list))
    if sum(size for size in sizes if size <= limits.plan_steps) > (most := PLANS * limits.plan_steps):
        limit = f"A request's plans may hold {most:,} steps in all ({PLANS} times AFTERLOG_MAX_PLAN_STEPS)."
        raise Excessive("too_many_steps", f"{limit} Nothing was stored: send them in parts.")


def storable(content: Json, limits: Limits) -> Json:
    """For what operators and executors report: finite, and with an oversized result cut to its head."""
    content, size = _measured(content, limits, [])
    return _cut_reports(content, limits, []) if size > limits.value_bytes else content


def explain(error: ValidationError) -> str:
    return " ".join(map(explain_fault, error.errors(include_url=False, include_input=False)[:5]))


def explain_fault(fault: ErrorDetails) -> str:
    field = line(".".join(str(part) for part in fault["loc"] if not str(part).startswith(("dict[", "["))), 100)
    message = fault["msg"].removeprefix("Value error, ").replace("Input should", "must", 1)
    message = _PLAINER.get(fault["type"], message)
    if message.startswith("`"):  # It is about several fields, and names them.
        return f"{message}."
    return f"`{field}` {message}." if field else f"The event's field names {message}."


def _measured(sent: Json, limits: Limits, warnings: list[str]) -> tuple[Json, int]:
    """The size is exact only where it matters."""
    try:
        text = quick_dumps(sent)
        is_clear = 2 * len(text) < limits.value_bytes and "null" not in text  # It may write that for NaN.
        return sent, len(text if is_clear else dumps(sent))
    except ValueError:
        warnings.append("NaN and Infinity are not JSON, and were kept as text.")
        content = finite(sent)
        return content, len(dumps(content))


def _size(value: Any, text: str) -> int:
    """In UTF-8, given the value as ASCII JSON, in which an escape takes more room than its character."""
    if "\\u" not in text:
        return len(text)
    return len(json.dumps(value, ensure_ascii=False, separators=(",", ":")).encode(errors="surrogatepass"))


def _refuse_large(value: Any, field: str, limits: Limits) -> None:
    if (size := _size(value, dumps(value))) > limits.value_bytes:
        raise _too_large(field, f"is {size:,} bytes", limits)


def _too_large(field: str, size: str, limits: Limits) -> Invalid:
    return Invalid("too_large", f"`{field}` {size}, {_over(limits)}. Send a reference to the data.")


def _over(limits: Limits) -> str:
    return f"over the limit of {limits.value_bytes:,} bytes (AFTERLOG_MAX_VALUE)"


def _cut_reports(content: Json, limits: Limits, warnings: list[str]) -> Json:
    """A report is evidence, so one that is too large is shortened and never refused."""
    content = dict(content)
    for field in _REPORTS:
        text = dumps(content.get(field))
        if (size := _size(content.get(field), text)) > limits.value_bytes:
            del content[field]
            content |= {f"{field}_missing": True, f"{field}_head": text[:HEAD], f"{field}_sha256": sha256(text)}
            warnings.append(f"`{field}` is {size:,} bytes, {_over(limits)}. Its head and digest were kept.")
    return content


def _unknown_fields(shape: BaseModel, where: str = "") -> list[str]:
    names = [where + name for name in shape.model_extra or ()]
    fields = shape.__dict__
    for name in _NESTED:
        if (inner := fields.get(name)) is not None:
            names += _unknown_fields(inner, f"{where}{name}.")
    if isinstance(shape, Plan):
        names += dict.fromkeys(name for step in shape.steps for name in _unknown_fields(step, "steps."))
    return names
