"""What the agents' routes take and answer. The events themselves are defined by `ledger.core.protocol.events`."""

from typing import Any, Literal

from pydantic import BaseModel, Field, SkipValidation, create_model

from ledger.core.protocol.answers import Document, Done, Go, Noted, Rejected, Similar, StepDone, Stop, Wait, optional
from ledger.core.protocol.events import EVENTS, AgentEvent, Count, Id, Text
from ledger.delivery.actions import Abilities
from ledger.reads.brief import Started
from ledger.web import openapi
from ledger.web.responses import Problem

STRICT_STATUS = {"done": 409, "stop": 412, "wait": 423}
Result = Go | Started | Done | StepDone | Wait | Stop | Similar | Noted | Rejected


class Heartbeat(BaseModel):
    attempt: Count | None = Field(None, description="Required in a managed run.")


class Claim(BaseModel):
    agent: Id
    can: Abilities | None = Field(None, description="Left out, the executor is given any action.")


class Caller(Document):
    project: str
    project_id: str = Field(description="The same for every key of the project, and for no other project anywhere.")
    role: str
    agent: str | None = optional("The one that the key is bound to.")


class Report(BaseModel):
    outcome: Literal["ok", "error", "applied", "not_applied", "unknown"] = Field(
        description="An undo is `ok` or `error`. A probe is `applied`, `not_applied` or `unknown`."
    )
    result: Any = None
    error: Text | None = None


class Results(Document):
    results: SkipValidation[list[Result]] = Field(description="One for each event, in order.")


class Rejection(Problem):
    results: list[Result] | None = optional("Absent if the body as a whole was unreadable.")


def writing(preset: str = "") -> dict[str, Any]:
    """The `openapi_extra` of a route that takes events."""
    event: Any = AgentEvent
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
    for decision, status in STRICT_STATUS.items():
        described["responses"][status] = {
            "description": f"With `strict`: the decision is `{decision}`.",
            "content": {"application/json": {"schema": openapi.schema(Results)}},
        }
    return described
