"""The undos and rollbacks that one person has approved, and that wait for a second."""

from dataclasses import dataclass

from django.db.models import F, OuterRef, QuerySet, Subquery

from ledger.core.enums import Phase
from ledger.models import Event, Project, Rollback, Run
from ledger.reads import audit_log, rollbacks, serializers

MOST = 25


@dataclass(frozen=True)
class Proposal:
    """Of one run's undo, or else of a rollback."""

    key: str  # Names it within its project, and is never used again.
    by: str
    at: float
    run: Run | None = None
    rollback: Rollback | None = None

    @property
    def reason(self) -> str:
        if self.run:
            made = Event.objects.filter(run=self.run, seq=self.run.proposed_seq)
            (entry,) = audit_log.with_reasons(self.run.project, made, audit_log.HEAD)  # Without all of its preview.
            return str((entry.content or {}).get("reason", ""))
        return rollbacks.reason(self.rollback) if self.rollback else ""

    @property
    def url(self) -> str:
        if self.rollback:
            return serializers.rollback_url(self.rollback.project, self.rollback.id)
        assert self.run is not None
        return f"{serializers.url(self.run.project, self.run.name)}/undo?scope=proposed"


def of_runs(project: Project) -> QuerySet[Run]:
    return Run.objects.filter(project=project, proposed_seq__gt=0).filter(proposed_seq__gt=F("status_seq"))


def of_rollbacks(project: Project) -> QuerySet[Rollback]:
    return rollbacks.of(project).filter(phase=Phase.PROPOSED)


def waiting(project: Project) -> list[Proposal]:
    """The oldest, oldest first."""
    if not project.second_person:
        return []
    made = Event.objects.filter(run=OuterRef("pk"), seq=OuterRef("proposed_seq")).values("recorded_at")
    runs = of_runs(project).select_related("project").annotate(at=Subquery(made)).order_by("at")[:MOST]
    found = [Proposal(f"{run.pk}/{run.proposed_seq}", run.proposed_by, vars(run)["at"], run=run) for run in runs]
    many = of_rollbacks(project).reverse()[:MOST]
    found += [Proposal(f"{one.id}/{one.proposed_seq}", one.proposed_by, one.created_at, rollback=one) for one in many]
    return sorted(found, key=lambda one: one.at)[:MOST]


def total(project: Project) -> int:
    return of_runs(project).count() + of_rollbacks(project).count() if project.second_person else 0
