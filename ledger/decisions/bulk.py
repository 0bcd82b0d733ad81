"""Previews and approvals of many runs. A refusal stops only that run, and the undos of the others are one rollback."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

from ledger.core.errors import Missing, Problem, Refused
from ledger.core.rules.recovery import decisions, previews
from ledger.core.rules.recovery import rollbacks as rules
from ledger.core.rules.recovery.previews import Preview, Reviewed
from ledger.db.store import ReadOnlyStore
from ledger.decisions import rollbacks, single
from ledger.models import Project, Run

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
    rollback: str | None = None


def preview(project: Project, kind: str, choices: Sequence[Choice]) -> list[Preview | Problem]:
    """One for each choice, in order. Each undo is shown as it would go beside all the others that are not blocked."""
    runs = _runs(project, choices)
    found: list[Reviewed | Problem] = []
    for choice in choices:
        try:
            found.append(_review(_pick(runs, choice), kind, choice.scope))
        except Problem as problem:
            found.append(problem)
    ready = [one for one in found if isinstance(one, Reviewed) and kind == "compensate" and not one.preview.blockers]
    together = {part.run: rules.shown(part) for part in _plan(project, ready).parts}
    return [one if isinstance(one, Problem) else together.get(one.run.name, one.preview) for one in found]


def approve(project: Project, actor: str, reason: str, kind: str, choices: Sequence[Choice]) -> list[Outcome]:
    """One for each choice, in order. Repeating a call that broke off is safe: no digest is approved twice."""
    decisions.check_reason(reason)
    runs = _runs(project, choices)
    outcomes: dict[int, Outcome] = {}
    undoing: dict[str, Reviewed] = {}
    shown = preview(project, kind, choices) if kind == "compensate" and project.second_person else []
    for index, choice in enumerate(choices):
        try:
            run, seen = _pick(runs, choice), shown[index] if shown else None
            if isinstance(seen, Problem):
                raise seen
            if kind == "compensate":
                reviewed = _review(run, kind, choice.scope)
                decisions.check(reviewed.run, reviewed.preview, choice.digest, actor)
                if run.name in undoing:
                    raise Refused("stale_preview", "The request names this run twice.")
                if reviewed.preview.proposed_by or not reviewed.preview.second_person:
                    undoing[run.name] = reviewed
                    continue
                seen = seen or reviewed.preview
            seq = single.approve(run, actor, reason, kind, choice.scope, choice.digest, seen)
        except Problem as problem:
            outcomes[index] = Outcome(choice.run, ApprovalStatus.REJECTED, problem=problem)
        else:
            verdict = ApprovalStatus.APPROVED if kind == "resume" else ApprovalStatus.PROPOSED
            outcomes[index] = Outcome(choice.run, verdict, seq)
    undone = _undo(project, actor, reason, list(undoing.values())) if undoing else {}
    return [outcomes.get(index) or undone[choice.run] for index, choice in enumerate(choices)]


def _review(run: Run, kind: str, scope: Any) -> Reviewed:
    reviewed = single.review(run, kind, scope)
    if reviewed.preview.second_person and reviewed.run.proposed_digest == reviewed.preview.digest + previews.LEAVING:
        reviewed.preview.proposed_by = reviewed.run.proposed_by
    return reviewed


def _undo(project: Project, actor: str, reason: str, reviews: Sequence[Reviewed]) -> dict[str, Outcome]:
    refusal: Problem = Refused("stale_preview", "The run has changed since that preview. Look at a new one.")
    try:
        rollback, seqs = rollbacks.start(project, actor, reason, _plan(project, reviews), {})
    except Problem as problem:
        refusal, seqs = problem, {}
    return {
        name: Outcome(name, ApprovalStatus.APPROVED, seqs[name], rollback=rollback.id)
        if seqs.get(name)
        else Outcome(name, ApprovalStatus.REJECTED, problem=refusal)
        for name in (one.run.name for one in reviews)
    }


def _plan(project: Project, reviews: Sequence[Reviewed]) -> rules.Plan:
    parts = {one.run.name: rules.part_of(one) for one in reviews}
    return rules.plan(ReadOnlyStore(project.pk, (), ()), list(parts.values()))


def _runs(project: Project, choices: Sequence[Choice]) -> dict[str, Run]:
    for choice in choices:
        previews.read_scope(choice.scope)  # A malformed one is the request's fault, and not one run's.
    found = Run.objects.of(project).filter(name__in=[choice.run for choice in choices])
    return {run.name: run for run in found.select_related("project")}


def _pick(runs: dict[str, Run], choice: Choice) -> Run:
    if choice.run not in runs:
        raise Missing("not_found", f"The project has no run {choice.run}.")
    return runs[choice.run]
