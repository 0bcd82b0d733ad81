"""What the agents' routes take and answer. The events themselves are defined by `ledger.core.events`."""

import operator
from functools import reduce
from typing import Any, Literal

from pydantic import BaseModel, Field, create_model

from ledger.core.events import EVENTS, Count, Id, Text
from ledger.core.words import ActionType, Status
from ledger.web import openapi
from ledger.web.schemas import Brief, Problem, Step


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
    status: Literal["recorded", "duplicate", "deferred", "rejected"]


class Results(BaseModel):
    results: list[Result] = Field(description="One for each event, in order.")


class Rejection(Problem):
    results: list[Result] = Field([], description="Absent if the body as a whole was unreadable.")


class Renewal(BaseModel):
    decision: Literal["go", "stop"]


class Delivery(BaseModel):
    type: ActionType


def writing(preset: str = "") -> dict[str, Any]:
    """The `openapi_extra` of a route that takes events."""
    event: Any = reduce(operator.or_, EVENTS.values())
    if preset:
        event = create_model(f"Posted{preset.title()}", __base__=EVENTS[preset], type=(Literal[preset], preset))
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
