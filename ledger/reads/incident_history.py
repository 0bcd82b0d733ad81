"""When runs got into trouble, and when they got out. It is read off the events, so it outlasts the incident."""

import json
import time
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any

from django.db.models import OuterRef, Q, QuerySet, Subquery

from ledger.core.enums import Reason, State, Status
from ledger.core.json_text import Json
from ledger.models import Event, Project, Run
from ledger.reads import incidents
from ledger.reads.incidents import IN_DOUBT

# An incident that empties and fills again within this time is still the one that people were working on.
LULL = 15 * 60.0
AT_REST = (Status.COMPLETED, Status.COMPENSATED, Status.CLOSED, Status.IDLE)

# A record's text has no spaces, and a quote inside a string is escaped, so these match fields and never an id.
MOVED = Q(record__contains='"status_seq":')
DOUBTED = Q(record__contains='"state":"orphaned"') | Q(record__contains='"disputed":true')


@dataclass(frozen=True, slots=True)
class Stay:
    """One run's time in an incident."""

    run: int
    entered_at: float
    left_at: float


@dataclass(frozen=True, slots=True)
class Episode:
    """A run's trouble, from the first sign of it. A time is None if that has not happened."""

    began_at: float
    cause: str
    decided_at: float | None = None
    resumed_at: float | None = None
    recovered_at: float | None = None


def stays(project: Project, agent: str, cause: str, since: float | None, until: float | None) -> list[Stay]:
    """Of the runs that entered the incident in the period. Without `since`, of its last outbreak before `until`."""
    events = Event.objects.filter(_may_enter(cause), run__project=project, run__agent=agent)
    if since is not None:
        events = events.filter(run__updated_at__gte=since, recorded_at__gte=since)
    if until is not None:
        events = events.filter(run__created_at__lt=until, recorded_at__lt=until)
    leaving = MOVED | Q(decision=True) if cause == IN_DOUBT else MOVED
    later = Event.objects.filter(leaving, run=OuterRef("run"), seq__gt=OuterRef("seq")).order_by("seq")
    rows: QuerySet[Any, Any] = events.annotate(left=Subquery(later.values("recorded_at")[:1]))
    members, now = set(incidents.runs(project, agent, cause).values_list("pk", flat=True)), time.time()
    found = [
        Stay(run, at, left or (now if run in members else at))
        for run, at, left, record in rows.values_list("run", "recorded_at", "left", "record").iterator(100)
        if _cause(json.loads(record)) == cause
    ]
    return found if since is not None else _last_outbreak(found)


def of(runs: Sequence[Run], since: float = 0.0) -> dict[int, Episode]:
    """By run id, for those that had trouble at `since` or later."""
    by_id = {run.pk: run for run in runs}
    found: dict[int, Episode] = {}
    last_trouble: dict[int, float] = {}
    for run, decision, record in _turns(by_id, since).values_list("run", "decision", "record").iterator(100):
        fields = json.loads(record)
        at, status = fields["recorded_at"], fields["changes"].get("run", {}).get("status")
        if cause := _cause(fields):
            episode = found.get(run) or Episode(at, cause)
            # A step is often in doubt a moment before its run stops, and the stop says more.
            cause = cause if episode.cause == IN_DOUBT else episode.cause
            found[run], last_trouble[run] = replace(episode, cause=cause, recovered_at=None), at
        if run not in found:
            continue
        episode = found[run]
        if decision and fields["type"] not in ("note", "erasure") and episode.decided_at is None:
            episode = replace(episode, decided_at=at)
        if status == Status.ACTIVE and episode.resumed_at is None:
            episode = replace(episode, resumed_at=at)
        if status in AT_REST and episode.recovered_at is None:
            episode = replace(episode, recovered_at=at)
        found[run] = episode
    return {run: _checked(episode, by_id[run], last_trouble[run]) for run, episode in found.items()}


def _turns(runs: Collection[int], since: float) -> QuerySet[Event]:
    turning = MOVED | DOUBTED | Q(decision=True) | Q(type="expiry")
    return Event.objects.filter(turning, run__in=list(runs), recorded_at__gte=since).order_by("run_id", "seq")


def _checked(episode: Episode, run: Run, last_trouble: float) -> Episode:
    if run.needs_attention:
        return replace(episode, recovered_at=None)
    if episode.recovered_at is None and run.status in AT_REST:  # Doubt arose, and was settled, after the run's end.
        settled = run.decided_at if run.decided_at and run.decided_at >= last_trouble else run.updated_at
        return replace(episode, recovered_at=settled)
    return episode


def _may_enter(cause: str) -> Q:
    """Narrows the events that `_cause` has to read."""
    if cause == IN_DOUBT:
        return DOUBTED
    named = Q(record__contains=f'"reason":"{cause}"')
    if cause == Reason.RECOVERY_FAILED:  # An undo's outcome is no milestone, but it follows a decision.
        return named & Q(run__decided_at__isnull=False)
    return named & Q(milestone=True)


def _cause(record: Json) -> str:
    """The incident that this event put its run in, if any."""
    changes = record["changes"]
    reason: str = changes.get("run", {}).get("reason", "")
    steps = changes.get("steps", {}).values()
    return reason or (
        IN_DOUBT if any(one.get("state") == State.ORPHANED or one.get("disputed") for one in steps) else ""
    )


def _last_outbreak(found: list[Stay]) -> list[Stay]:
    kept: list[Stay] = []
    began = float("inf")
    for stay in sorted(found, key=lambda stay: -stay.left_at):
        if kept and stay.left_at < began - LULL:
            break
        kept.append(stay)
        began = min(began, stay.entered_at)
    return kept
