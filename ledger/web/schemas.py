"""Answers that both agents and people get. These only describe: `ledger.reads.serializers` builds them."""

from datetime import datetime
from typing import Any

from pydantic import BaseModel, Field

from ledger.core.enums import ActionStatus, ActionType, Orphaned, State, Status
from ledger.core.events import Declaration


class Problem(BaseModel):
    title: str
    status: int
    code: str = Field(description="Stable, for programs.")
    detail: str = Field(description="What was wrong, and what to do.")


class StepRef(BaseModel):
    run: str
    step: str


class Step(Declaration):
    run: str
    state: State
    reason: Orphaned | None = Field(description="Why it is orphaned.")
    flags: list[str]
    try_: int = Field(alias="try", description="How many tries it has had.")
    attempt: int | None
    version: int = Field(description="The `seq` at which its state last changed.")
    idempotency_key: str | None
    source: StepRef | None = Field(description="Whose result a reused step got.")
    started_at: datetime | None
    ended_at: datetime | None
    planned_args: Any = Field(None, description="If the arguments changed since the plan.")
    result: Any
    error: Any = None
    observed: Any = None
    mismatch: str = Field("", description="How the result differs from `expect`.")
    result_missing: bool = Field(False, description="The result was too large to keep, or was erased.")
    omitted: bool = Field(False, description="In a brief: large values were left out. Fetch the step for them.")


class Note(BaseModel):
    type: str
    actor: str
    step: str | None
    text: str
    at: datetime


class Brief(BaseModel):
    run: str
    status: Status
    attempt: int | None
    turn: str | None
    done: list[Step]
    unknown: list[Step]
    undone: list[Step]
    remaining: list[Step]
    totals: dict[str, int] = Field(description="Of the four lists, each of which holds at most 200 steps.")
    checkpoint: Any
    notes: list[Note]
    why: str | None = Field(description="Why the run stopped or waited.")
    text: str = Field(description="The same, as a paragraph for a prompt.")


class Action(BaseModel):
    action: str
    id: str = Field(description="The same as `action`.")
    type: ActionType
    step: str | None
    status: ActionStatus
    outcome: str | None
    tries: int
    last_error: str | None
    idempotency_key: str | None
    created_at: datetime
    next_try_at: datetime | None
