"""Previews and approvals of many runs. Each run has a transaction of its own, so a refusal stops only that run."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

from ledger.core.errors import Missing, Problem
from ledger.core.rules import decisions, previews
from ledger.core.rules.previews import Preview
from ledger.decisions import single
from ledger.models import Event, Project, Run

MOST_RUNS = 1_000


@dataclass(frozen=True, slots=True)
class Choice:
    run: str
    scope: Any = "all"
    digest: str = ""  # Of the preview that an approval is for.


class ApprovalStatus(StrEnum):
    APPROVED = "approved"
    PROPOSED = "proposed"  # Recorded, but nothing happens until a second person approves.
    REJECTED = "rejected"


@dataclass(frozen=True, slots=True)
class Outcome:
    run: str
    verdict: ApprovalStatus
    seq: int | None = None
    problem: Problem | None = None


def preview(project: Project, kind: str, choices: Sequence[Choice]) -> list[Preview | Problem]:
    """One for each choice, in order."""
    runs = _runs(project, choices)
    found: list[Preview | Problem] = []
    for choice in choices:
        try:
            found.append(single.preview(_pick(runs, choice), kind, choice.scope))
        except Problem as problem:
            found.append(problem)
    return found


def approve(project: Project, actor: str, reason: str, kind: str, choices: Sequence[Choice]) -> list[Outcome]:
    """One for each choice, in order. Repeating a call that broke off is safe: no digest is approved twice."""
    decisions.check_reason(reason)
    runs = _runs(project, choices)
    outcomes = []
    for choice in choices:
        try:
            run = _pick(runs, choice)
            seq = single.approve(run, actor, reason, kind, choice.scope, choice.digest)
        except Problem as problem:
            outcomes.append(Outcome(choice.run, ApprovalStatus.REJECTED, problem=problem))
        else:
            proposed = Event.objects.filter(run=run, seq=seq, type="proposal").exists()
            outcomes.append(Outcome(choice.run, ApprovalStatus.PROPOSED if proposed else ApprovalStatus.APPROVED, seq))
    return outcomes


def _runs(project: Project, choices: Sequence[Choice]) -> dict[str, Run]:
    for choice in choices:
        previews.read_scope(choice.scope)  # A malformed one is the request's fault, and not one run's.
    found = Run.objects.of(project).filter(name__in=[choice.run for choice in choices])
    return {run.name: run for run in found.select_related("project")}


def _pick(runs: dict[str, Run], choice: Choice) -> Run:
    if choice.run not in runs:
        raise Missing("not_found", f"The project has no run {choice.run}.")
    return runs[choice.run]
