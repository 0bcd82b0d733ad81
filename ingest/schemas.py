"""What the agents' routes take and answer. The events themselves are defined by `ledger.core.events`."""

import operator
from functools import reduce
from typing import Any, Literal

from pydantic import BaseModel, Field, create_model

from ledger.core.enums import ActionType, State, Status
from ledger.core.events import EVENTS, Call, Count, Id, Text
from ledger.web import openapi
from ledger.web.schemas import Brief, Problem, Step, StepRef


class Heartbeat(BaseModel):
    attempt: Count | None = Field(None, description="Required in a managed run.")


class Claim(BaseModel):
    agent: Id


class Report(BaseModel):
    outcome: Literal["ok", "error", "applied", "not_applied", "unknown"] = Field(
        description="An undo is `ok` or `error`. A probe is `applied`, `not_applied` or `unknown`."
    )
    result: Any = None
    error: Text | None = None


class Result(BaseModel):
    """Which fields are present depends on the event's type and on the decision."""

    status: Literal["recorded", "duplicate", "deferred", "rejected"]
    run: str | None
    seq: int | None = Field(description="Null if nothing was stored.")
    code: str = Field("", description="Why it was rejected.")
    detail: str = ""
    warnings: list[str] = []
    decision: Literal["go", "done", "wait", "stop"] | None = None
    reason: str = Field("", description="Why to wait or stop.")
    retry_after: float | None = Field(None, description="With `wait`: seconds until it is worth asking again.")
    try_: int | None = Field(None, alias="try", description="With an intent's `go`: send it back in the receipt.")
    idempotency_key: str = Field("", description="With an intent's `go`: pass it to the outside service.")
    args: Any = Field(None, description="With `done`: what the call was made with.")
    result: Any = Field(None, description="With `done`: what it returned.")
    result_missing: bool = Field(False, description="The result was too large to keep, or was erased.")
    source: StepRef | None = Field(None, description="With `done`: the step that did it.")
    attempt: int | None = Field(None, description="With a start's `go`: send it in every later event.")
    lease: float | None = None
    url: str = Field("", description="With a start: the address of the run's page.")
    brief: Brief | None = None
    state: State | None = Field(None, description="Of the step, after a receipt.")
    mismatch: str = Field("", description="How the result differs from `expect`.")
    run_status: Status | None = None
    remaining: dict[str, float] = Field({}, description="What is left of each limit in the attempt's budget.")


class Results(BaseModel):
    results: list[Result] = Field(description="One for each event, in order.")


class Rejection(Problem):
    results: list[Result] = Field([], description="Absent if the body as a whole was unreadable.")


class Renewal(BaseModel):
    decision: Literal["go", "stop"]
    reason: str = ""
    detail: str = ""
    run_status: Status


class Order(BaseModel):
    """A resume has `brief`. An undo or a probe has `step`, `call` and `idempotency_key`."""

    action: str
    run: str
    agent: str
    try_: int = Field(alias="try", description="Which delivery of the action this is.")
    brief: Brief | None = None
    step: Step | None = None
    call: Call | None = None
    idempotency_key: str | None = None


class Delivery(BaseModel):
    type: ActionType
    timestamp: str
    data: Order


def writing(preset: str = "") -> dict[str, Any]:
    """The `openapi_extra` of a route that takes events."""
    event: Any = reduce(operator.or_, EVENTS.values())
    if preset:
        optional: Any = (Literal[preset], preset)
        event = create_model(f"Posted{preset.title()}", __base__=EVENTS[preset], type=optional)
    wrapped = create_model(f"{(preset or 'event').title()}List", events=(list[event], ...))
    described = openapi.takes(event | list[event] | wrapped)
    described["requestBody"]["content"]["application/x-ndjson"] = {"schema": {"type": "string"}}
    described["parameters"] = [
        {
            "in": "header",
            "name": "Idempotency-Key",
            "schema": {"type": "string"},
            "description": "The `id` of a single event that has none.",
        }
    ]
    described["responses"] = openapi.problems({422: "At least one event was rejected. The others stand."}, Rejection)
    for status, decision in {409: "done", 412: "stop", 423: "wait"}.items():
        described["responses"][status] = {
            "description": f"With `strict`: the decision is `{decision}`.",
            "content": {"application/json": {"schema": openapi.schema(Results)}},
        }
    return described
