"""What conflicts and early ends have cost: four figures for each attempt, and their sums. They are never merged."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, fields
from enum import StrEnum
from typing import Any

from django.db import models
from django.db.models import Case, Count, F, Max, Min, OuterRef, Q, QuerySet, Subquery, Sum, Value, When, Window
from django.db.models.fields.json import KT
from django.db.models.functions import Cast, Coalesce, Floor, NullIf, RowNumber

from ledger.core.enums import FINISHED, PROJECT_RUN, State, Status
from ledger.core.json_text import Json
from ledger.models import Attempt, Event, Project, Run, Step
from ledger.models.projections import in_state
from ledger.reads import queries

Attempts = QuerySet[Any, Any]  # Of `Attempt`, with annotations that its type knows nothing of.

UNSTATED = "unstated"  # Stands for the action of a conflict that names none.
MOST_CONFLICTS = 10  # Listed for one attempt. `actions` counts them all.
LONGEST_CONFLICT = 8_000  # Characters of payload, so that a page of attempts cannot pull in megabytes.

_ENDED_EARLY = ~Q(outcome__in=("", *FINISHED))
_COVERED = Q(conflicts__gt=0) | _ENDED_EARLY | Q(repairs__gt=0)
_FALLEN = (State.FAILED, State.ORPHANED, State.COMPENSATED, State.SKIPPED)


class By(StrEnum):
    POLICY = "policy"
    AGENT = "agent"
    CAUSE = "cause"
    ATTEMPT = "attempt"


_COLUMNS = {By.POLICY: "policy", By.AGENT: "run__agent", By.CAUSE: "why"}


@dataclass(frozen=True)
class Selection:
    """None selects all, and "" the attempts that have no agent or no policy. The times bound an attempt's start."""

    project: Project
    since: float | None = None
    until: float | None = None
    agent: str | None = None
    policy: str | None = None
    cause: str | None = None
    run: str | None = None
    run_ids: tuple[int, ...] | None = None


@dataclass(frozen=True)
class Figures:
    reasoning_seconds: float = 0.0
    discarded_cost: float = 0.0
    discarded_tokens: int = 0
    writes_preserved: int = 0
    human_repairs: int = 0

    def __add__(self, other: "Figures") -> "Figures":
        return Figures(*(getattr(self, one.name) + getattr(other, one.name) for one in fields(self)))


@dataclass(frozen=True)
class Total:
    """Of one policy, agent or cause."""

    name: str
    attempts: int
    runs: int
    completed: int
    actions: dict[str, int]
    figures: Figures


@dataclass(frozen=True)
class ReportedConflict:
    seq: int
    action: str
    cause: str | None  # These two are missing if the payload was erased, or is very long.
    sources: Json


@dataclass(frozen=True)
class Abort:
    """One attempt that had a conflict, ended early or needed a repair."""

    run: Run
    number: int
    at: float
    policy: str
    cause: str
    outcome: str
    figures: Figures
    actions: dict[str, int] = field(default_factory=dict)
    conflicts: list[ReportedConflict] = field(default_factory=list)

    @property
    def unlisted(self) -> int:
        return sum(self.actions.values()) - len(self.conflicts)


def covered(selection: Selection) -> Attempts:
    """The attempts that count, newest first, for `aborts`."""
    found = _selected(selection).filter(_COVERED)
    if selection.cause is not None:
        found = found.filter(why=selection.cause)
    return found.order_by("-at", "-run_id", "-number")


def names(selection: Selection, by: By) -> Attempts:
    """The policies, agents or causes to compare, as `name`. One that never aborted is worth comparing too."""
    if by is By.CAUSE or selection.cause is not None:
        found = covered(selection)
    else:
        found = _selected(selection).filter(_COVERED | ~Q(**{_COLUMNS[by]: ""}))
    return _named(found, by).values("name").distinct().order_by("name")


def most_aborted(selection: Selection, by: By, most: int) -> list[str]:
    ranked = names(selection, by).annotate(aborts=Count("number", filter=_COVERED)).order_by("-aborts", "name")
    return [row["name"] for row in ranked[:most]]


def totals(selection: Selection, by: By, chosen: Sequence[str]) -> list[Total]:
    """In the order of `chosen`. The runs of a policy or an agent include those that never aborted."""
    aborted = _named(covered(selection), by).filter(name__in=chosen)
    every = aborted if by is By.CAUSE else _named(_selected(selection), by).filter(name__in=chosen)
    completed = Count("run", distinct=True, filter=Q(run__status=Status.COMPLETED))
    tallies = every.values("name").annotate(runs=Count("run", distinct=True), completed=completed)
    runs = {row["name"]: (row["runs"], row["completed"]) for row in tallies}
    sums = {row["name"]: row for row in aborted.values("name").annotate(aborts=Count("number"), **_sums())}

    name = Subquery(aborted.filter(run=OuterRef("run"), number=OuterRef("attempt")).values("name"))
    conflicts = _conflicts().filter(run__in=aborted.filter(conflicts__gt=0).values("run")).annotate(name=name)
    actions: dict[str, dict[str, int]] = {}
    for row in conflicts.values("name", "action").annotate(times=Count("seq")).order_by("action"):
        actions.setdefault(row["name"], {})[row["action"]] = row["times"]

    found = [(one, sums.get(one, {}), runs.get(one, (0, 0))) for one in chosen]
    return [Total(one, row.get("aborts", 0), *run, actions.get(one, {}), _figures(row)) for one, row, run in found]


def overall(selection: Selection) -> tuple[int, tuple[float, float], Figures]:
    """How many attempts count, when the first and the last of them began, and their sum."""
    row = covered(selection).aggregate(aborts=Count("number"), first=Min("at"), last=Max("at"), **_sums())
    return row["aborts"], (row["first"] or 0.0, row["last"] or 0.0), _figures(row)


def over_time(
    selection: Selection, by: By, chosen: Collection[str], seconds: int
) -> dict[tuple[int, str | None], Figures]:
    """By the start of each period of `seconds`, and by name. The names that are not `chosen` are summed as None."""
    periods = _named(covered(selection), by).annotate(
        period=Floor(F("at") / seconds),
        series=Case(When(name__in=chosen, then="name"), output_field=models.TextField()),
    )
    rows = periods.values("period", "series").annotate(**_sums())
    return {(int(row["period"]) * seconds, row["series"]): _figures(row) for row in rows}


def priced(attempts: Attempts) -> Attempts:
    found: Attempts = attempts.select_related("run__project").annotate(**_parts())
    return found


def aborts(attempts: Sequence[Any]) -> list[Abort]:
    """Rows of `priced`, each with its conflicts."""
    found = {
        (row.run.name, row.number): Abort(
            row.run, row.number, row.at, row.policy, row.why, row.outcome, _figures(vars(row))
        )
        for row in attempts
    }
    contested = [row for row in attempts if row.conflicts]
    conflicts = _conflicts().filter(
        run__in={row.run_id for row in contested}, attempt__in={row.number for row in contested}
    )
    for row in conflicts.values("run__name", "attempt", "action").annotate(times=Count("seq")).order_by("action"):
        if abort := found.get((row["run__name"], row["attempt"])):
            abort.actions[row["action"]] = row["times"]
    place = Window(RowNumber(), partition_by=[F("run_id"), F("attempt")], order_by="seq")
    first = conflicts.annotate(place=place).filter(place__lte=MOST_CONFLICTS)
    for entry in sorted(queries.entries(first, LONGEST_CONFLICT), key=lambda entry: entry.seq):
        if abort := found.get((entry.run, entry.attempt)):
            content = entry.content or {}
            sources = content.get("sources") or {}
            action = entry.facts["action"] or UNSTATED
            abort.conflicts.append(ReportedConflict(entry.seq, action, content.get("cause"), sources))
    return list(found.values())


def _selected(selection: Selection) -> Attempts:
    """Every attempt, aborted or not, whatever its cause."""
    found = Attempt.objects.filter(run__project=selection.project).exclude(run__name=PROJECT_RUN)
    wanted = {
        "at__gte": selection.since,
        "at__lt": selection.until,
        "run__agent": selection.agent,
        "run__name": selection.run,
        "run__in": selection.run_ids,
        "policy": selection.policy,
    }
    # An observed run has no `start`, so its one attempt began with the run.
    at = Coalesce(NullIf("started_at", Value(0.0)), "run__created_at")
    why = Case(
        When(~Q(cause=""), then="cause"),
        When(conflicts__gt=0, then=Value("conflict")),
        When(Q(repairs__gt=0) & ~_ENDED_EARLY, then=Value("repair")),
        default="outcome",
        output_field=models.TextField(),
    )
    return found.annotate(at=at, why=why).filter(**{name: value for name, value in wanted.items() if value is not None})


def _named(attempts: Attempts, by: By) -> Attempts:
    named: Attempts = attempts.order_by().annotate(name=F(_COLUMNS[by]))
    return named


def _conflicts() -> QuerySet[Any, Any]:
    events = Event.objects.filter(milestone=True, type="conflict").alias(opened=Cast("record", models.JSONField()))
    attempt = Cast(KT("opened__attempt"), models.BigIntegerField())
    # A conflict need not name an action. PostgreSQL reads the JSON null as NULL, and SQLite as the word.
    named = NullIf(KT("opened__facts__action"), Value("null"), output_field=models.TextField())
    return events.annotate(attempt=attempt, action=Coalesce(named, Value(UNSTATED), output_field=models.TextField()))


def _parts() -> dict[str, Any]:
    """Each figure of one attempt, named so as not to clash with a column."""
    steps = Step.objects.filter(run=OuterRef("run"), attempt=OuterRef("number")).values("run")

    def discarded(unit: str) -> Any:
        # As floats: an agent's absurd count of tokens must not overflow the sum for everyone.
        real: models.FloatField[float, float] = models.FloatField()
        fallen = steps.filter(in_state(*_FALLEN)).annotate(spent=Sum(Cast(unit, real))).values("spent")
        loose = Case(When(_ENDED_EARLY, then=Cast(f"loose_{unit}", real)), default=0.0)
        return Cast(f"discarded_{unit}", real) + loose + Coalesce(Subquery(fallen), 0.0)

    standing = steps.filter(stands=True).annotate(writes=Count("name")).values("writes")
    return {
        "its_reasoning_seconds": F("seconds"),
        "its_discarded_cost": discarded("cost"),
        "its_discarded_tokens": discarded("tokens"),
        "its_writes_preserved": Coalesce(Subquery(standing), 0),
        "its_human_repairs": F("repairs"),
    }


def _sums() -> dict[str, Any]:
    return {name: Sum(part) for name, part in _parts().items()}


def _figures(row: Mapping[str, Any]) -> Figures:
    seconds, cost, tokens, writes, repairs = (row.get(f"its_{one.name}") or 0 for one in fields(Figures))
    return Figures(round(float(seconds), 9), round(float(cost), 9), int(tokens), int(writes), int(repairs))
