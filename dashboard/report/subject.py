"""Which runs a report is about."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property

from dashboard.text.values import line
from ledger.core.errors import Invalid, Missing
from ledger.core.rules.recovery.planner import Defaults
from ledger.decisions import bulk
from ledger.delivery import default_undos
from ledger.models import Project, Run
from ledger.reads import audit_log, incident_history, incidents, step_history
from ledger.reads.queries import epoch

MOST_RUNS = bulk.MOST_RUNS  # As many as one approval can hold.


@dataclass(frozen=True)
class Request:
    """Either `runs`, or an incident's `agent` and `cause` with an optional period. A time without a zone is in UTC."""

    runs: Sequence[str] = ()
    agent: str = ""
    cause: str = ""
    since: datetime | None = None
    until: datetime | None = None


@dataclass(frozen=True)
class Subject:
    project: Project
    runs: list[Run]
    total: int  # More than there are `runs` if the incident is too large for one report.
    agent: str = ""
    cause: str = ""
    period: tuple[float, float] | None = None  # When the first and the last of `runs` entered the incident.

    @property
    def single(self) -> Run | None:
        return self.runs[0] if self.total == 1 else None

    @cached_property
    def by_name(self) -> dict[str, Run]:
        return {run.name: run for run in self.runs}

    @cached_property
    def by_id(self) -> dict[int, Run]:
        return {run.pk: run for run in self.runs}

    @cached_property
    def episodes(self) -> dict[int, incident_history.Episode]:
        return incident_history.of(self.runs, self.period[0] if self.period else 0.0)

    @cached_property
    def undos(self) -> list[step_history.Undo]:
        return step_history.undos(list(self.by_id))

    @cached_property
    def undone_steps(self) -> set[tuple[int, str]]:
        return {(undo.run, undo.step) for undo in self.undos}

    @cached_property
    def default_undos(self) -> Defaults:
        return default_undos.of(self.project)

    def sum(self, count: str) -> int:
        return sum(getattr(run, count) for run in self.runs)


def find(project: Project, request: Request) -> Subject:
    if request.runs and (request.agent or request.cause or request.since or request.until):
        raise Invalid("invalid_request", "Give runs, or an incident's `agent`, `cause` and period, but not both.")
    subject = _named(project, request.runs) if request.runs else _incident(project, request)
    for run in subject.runs:
        run.project = project
    return subject


def _named(project: Project, names: Sequence[str]) -> Subject:
    names = list(dict.fromkeys(names))
    if len(names) > MOST_RUNS:
        raise Invalid("invalid_request", f"A report holds up to {MOST_RUNS:,} runs, and this names {len(names):,}.")
    names = audit_log.meant(project, names)
    runs = list(Run.objects.of(project).filter(name__in=filter(str.isprintable, names)).order_by("pk"))
    if missing := sorted(set(names) - {run.name for run in runs}):
        raise Missing("not_found", f"The project has no run {line(', '.join(missing))}.")
    return Subject(project, runs, len(runs))


def _incident(project: Project, request: Request) -> Subject:
    agent, cause, since, until = request.agent, request.cause, epoch(request.since), epoch(request.until)
    if cause not in incidents.CAUSES:
        raise Invalid("invalid_request", f"Give a `run`, or a `cause`: one of {', '.join(incidents.CAUSES)}.")
    if since is not None and until is not None and since >= until:
        raise Invalid("invalid_request", "`since` must be before `until`.")
    if not (agent.isprintable() and Run.objects.filter(project=project, agent=agent).exists()):
        agent = agent.strip()
    stays = incident_history.stays(project, agent, cause, since, until) if agent.isprintable() else []
    entered: dict[int, float] = {}
    for stay in sorted(stays, key=lambda stay: stay.entered_at):
        entered.setdefault(stay.run, stay.entered_at)
    if not entered:
        when = " in that period" if request.since or request.until else ""
        raise Missing("not_found", f"No run{incidents.whose(line(agent), cause)} {incidents.CAUSES[cause][0]}{when}.")
    first = list(entered)[:MOST_RUNS]
    found = Run.objects.in_bulk(first)
    period = entered[first[0]], entered[first[-1]]
    return Subject(project, [found[run] for run in first], len(entered), agent, cause, period)
