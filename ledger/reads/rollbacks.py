"""How far a rollback has come."""

from collections import Counter
from typing import Literal

from django.db.models import Count, Exists, F, OuterRef, Q, QuerySet

from ledger.core.enums import PROJECT_RUN, Phase, Progress
from ledger.core.errors import Missing
from ledger.core.json_text import line
from ledger.models import Action, Item, Project, Rollback, Run
from ledger.reads import queries

Status = Literal["proposed", "running", "paused", "done", "incomplete"]
_SHORT = Q(action="blocked") | Q(progress__in=[Progress.FAILED, Progress.STOPPED, Progress.OVERWRITTEN])


def of(project: Project) -> QuerySet[Rollback]:
    return Rollback.objects.filter(project=project).select_related("project").order_by("-created_at", "-id")


def named(project: Project, name: str) -> Rollback:
    rollback = of(project).filter(id=name).first() if name.isprintable() else None
    if rollback is None:
        raise Missing("not_found", f"The project has no rollback {line(name)}.")
    return rollback


def items(rollback: Rollback) -> QuerySet[Item]:
    return Item.objects.filter(rollback=rollback.id).order_by("position")


def status(rollback: Rollback) -> Status:
    """It is `done` if every undo in its plan succeeded, and nothing was blocked."""
    if rollback.phase == Phase.PROPOSED:
        return "proposed"
    found = items(rollback).aggregate(open=Count("name", filter=Q(open=True)), short=Count("name", filter=_SHORT))
    if rollback.phase == Phase.PAUSED and (found["open"] or found["short"] or not rollback.approved_by):
        return "paused"
    if found["open"] or rollback.phase == Phase.STARTING:
        return "running"
    return "incomplete" if found["short"] or rollback.phase == Phase.ABANDONED else "done"


def counts(rollback: Rollback) -> Counter[str]:
    """By progress."""
    return Counter(dict(items(rollback).order_by().values_list("progress").annotate(Count("name"))))


def reason(rollback: Rollback) -> str:
    """The approver's, or else the first person's. Empty once the runs that held it have been erased."""
    approved = items(rollback).filter(approved_seq__gt=0)
    if item := approved.exclude(run__erased_seq__gt=F("approved_seq")).select_related("run").first():
        return str((queries.content(item.run, item.approved_seq) or {}).get("reason", ""))
    if approved.exists():
        return ""
    chain = Run.objects.filter(project=rollback.project, name=PROJECT_RUN).first()
    return str(((chain and queries.content(chain, rollback.proposed_seq)) or {}).get("reason", ""))


def errors(found: QuerySet[Item]) -> dict[tuple[int, str], str]:
    """By run and step, the last error of each undo that was sent and has not succeeded."""
    sent = found.filter(run=OuterRef("run"), approved_seq=OuterRef("seq"), step=OuterRef("step"), why="")
    troubled = Action.objects.filter(Exists(sent), run__in=found.values("run"), last_error__gt="").exclude(outcome="ok")
    return {(run, step): error for run, step, error in troubled.values_list("run_id", "step", "last_error")}
