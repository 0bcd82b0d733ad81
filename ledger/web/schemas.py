"""Answers that both agents and people get. These only describe: `ledger.documents` builds them."""

from typing import Any

from pydantic import BaseModel, Field

from ledger.core.words import ActionStatus, ActionType, Effect, Orphaned, State


class Problem(BaseModel):
    title: str
    status: int
    code: str = Field(description="Stable, for programs.")
    detail: str = Field(description="What was wrong, and what to do.")


class Step(BaseModel):
    run: str
    step: str


class Brief(BaseModel):
    text: str


class Action(BaseModel):
    type: ActionType
