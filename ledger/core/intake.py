"""Turns a parsed JSON value into an event that the rules can trust, or says which field is wrong."""

import json
from dataclasses import dataclass
from typing import Any, NamedTuple

from pydantic import BaseModel, ValidationError

from ledger.core import expectations
from ledger.core.errors import Invalid
from ledger.core.events import EVENTS, Declaration, Event, Plan
from ledger.core.values import Json, dumps, finite, line, sha256

HEAD = 4096  # Characters kept of a report that is too large: enough to see what it was.
_REPORTS = ("result", "error", "observed")
_NESTED = dict.fromkeys(("usage", "budget", "estimate", "undo", "probe")).keys()


@dataclass(frozen=True, slots=True)
class Limits:
    value_bytes: int = 1 << 20
    plan_steps: int = 10_000


class Arrival(NamedTuple):
    event: Event
    content: Json  # What is stored: the event as it was sent, but for what the warnings say.
    warnings: list[str]


def read(sent: object, limits: Limits) -> Arrival:
    if not isinstance(sent, dict):
        raise Invalid("invalid_event", "An event must be a JSON object with `type` and `run`.")
    kind = sent.get("type")
    shape = EVENTS.get(kind) if isinstance(kind, str) else None
    if shape is None:
        raise Invalid("invalid_event", f"`type` must be one of {', '.join(EVENTS)}.")
    if shape is Plan and isinstance(steps := sent.get("steps"), list) and len(steps) > limits.plan_steps:
        raise Invalid("too_large", f"`steps` is over the limit of {limits.plan_steps:,} in a plan. Send several plans.")

    warnings: list[str] = []
    content, size = _measured(sent, warnings)
    try:
        event = shape.model_validate(content)
    except ValidationError as error:
        raise Invalid("invalid_event", explain(error)) from None
    declarations = event.steps if isinstance(event, Plan) else [event] if isinstance(event, Declaration) else []
    for index, declaration in enumerate(declarations):
        where = f"steps.{index}." if shape is Plan else ""
        if declaration.expect is not None:
            expectations.check_schema(declaration.expect, f"{where}expect")
        if size > limits.value_bytes:
            _refuse_large(declaration.args, f"{where}args", limits)
    if size > limits.value_bytes:
        _refuse_large(content.get("state"), "state", limits)
        content = _cut_reports(content, limits, warnings)
    could_have = event.__pydantic_extra__ or shape is Plan or not _NESTED.isdisjoint(content)
    if could_have and (unknown := _unknown_fields(event)):
        warnings.append(f"Unknown fields were kept, and have no effect: {line(', '.join(unknown), 400)}.")
    return Arrival(event, content, warnings)


def storable(content: Json, limits: Limits) -> Json:
    """For what operators and executors report: finite, and with an oversized result cut to its head."""
    content, size = _measured(content, [])
    return _cut_reports(content, limits, []) if size > limits.value_bytes else content


def explain(error: ValidationError) -> str:
    sentences = []
    for fault in error.errors(include_url=False, include_input=False)[:5]:
        field = line(".".join(str(part) for part in fault["loc"] if not str(part).startswith(("dict[", "["))), 100)
        message = fault["msg"].removeprefix("Value error, ").replace("Input should", "must", 1)
        if fault["type"] == "missing":
            message = "is required"
        elif fault["type"] in ("model_type", "dict_type"):
            message = "must be an object"
        sentences.append(f"`{field}` {message}." if field else f"The event's field names {message}.")
    return " ".join(sentences)


def _measured(sent: Json, warnings: list[str]) -> tuple[Json, int]:
    try:
        return sent, len(dumps(sent))
    except ValueError:
        warnings.append("NaN and Infinity are not JSON, and were kept as text.")
        content = finite(sent)
        return content, len(dumps(content))


def _size(value: Any) -> int:
    return len(json.dumps(value, ensure_ascii=False, separators=(",", ":")).encode(errors="surrogatepass"))


def _refuse_large(value: Any, field: str, limits: Limits) -> None:
    if (size := _size(value)) > limits.value_bytes:
        raise Invalid(
            "too_large",
            f"`{field}` is {size:,} bytes, over the limit of {limits.value_bytes:,}. Send a reference to the data.",
        )


def _cut_reports(content: Json, limits: Limits, warnings: list[str]) -> Json:
    """A report is evidence, so one that is too large is shortened and never refused."""
    content = dict(content)
    for field in _REPORTS:
        if (size := _size(content.get(field))) > limits.value_bytes:
            text = dumps(content.pop(field))
            content |= {f"{field}_missing": True, f"{field}_head": text[:HEAD], f"{field}_sha256": sha256(text)}
            warnings.append(
                f"`{field}` is {size:,} bytes, over the limit of {limits.value_bytes:,}. Its head and digest were kept."
            )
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
