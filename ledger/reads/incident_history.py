"""When runs got into trouble, and when they got out. It is read off the events, so it outlasts the incident."""

import json
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from operator import itemgetter
from typing import Any

from django.db.models import OuterRef, Q, QuerySet, Subquery

from ledger.core.apply import AT_REST
from ledger.core.enums import IN_DOUBT, State, Status
from ledger.core.json_text import Json
from ledger.models import Event, Project, Run
from ledger.models.packing import Whole
from ledger.reads import incidents

# An incident that empties and fills again within this time is still the one that people were working on.
LULL = 15 * 60.0
_GIVEN_UP = (Status.COMPENSATED, Status.CLOSED)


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
    events = Event.objects.filter(cause=cause, run__project=project)
    if not incidents.is_of_all(agent, cause):
        events = events.filter(run__agent=agent)
    if since is not None:
        events = events.filter(run__updated_at__gte=since, recorded_at__gte=since)
    if until is not None:
        events = events.filter(run__created_at__lt=until, recorded_at__lt=until)
    leaving = Q(moved=True) | Q(decision=True) if cause == IN_DOUBT else Q(moved=True)
    later = Event.objects.filter(leaving, run=OuterRef("run"), seq__gt=OuterRef("seq")).order_by("seq")
    rows: QuerySet[Any, Any] = events.annotate(left=Subquery(later.values("recorded_at")[:1]))
    members, now = set(incidents.runs(project, agent, cause).values_list("pk", flat=True)), time.time()
    found = [
        Stay(run, at, left or (now if run in members else at))
        for run, at, left in rows.values_list("run", "recorded_at", "left")
    ]
    return found if since is not None else _last_outbreak(found)


def of(runs: Sequence[Run], since: float = 0.0) -> dict[int, Episode]:
    """By run id, for those that had trouble at `since` or later."""
    by_id = {run.pk: run for run in runs}
    telling = Q(moved=True) | Q(cause__isnull=False) | Q(decision=True) | Q(setback=True)
    turns = Event.objects.filter(telling, run__in=list(by_id), recorded_at__gte=since).order_by("run_id", "seq")
    rows = turns.values_list("run", "decision", "cause", Whole("record")).iterator(100)
    found = {run: _episode(by_id[run], of_run) for run, of_run in groupby(rows, itemgetter(0))}
    return {run: episode for run, episode in found.items() if episode}


def _episode(run: Run, turns: Iterable[tuple[int, bool, str | None, str]]) -> Episode | None:
    episode, last_trouble, was = None, 0.0, ""
    doubted: set[str] = set()
    for _, decision, cause, record in turns:
        fields = json.loads(record)
        at, status = fields["recorded_at"], fields["changes"].get("run", {}).get("status")
        settles = _follow_doubts(doubted, fields["changes"].get("steps", {}))
        if cause:
            episode = episode or Episode(at, cause)
            # A step is often in doubt a moment before its run stops, and the stop says more.
            told = cause if episode.cause == IN_DOUBT else episode.cause
            episode, last_trouble = replace(episode, cause=told, recovered_at=None), at
        # Undoing or closing it was not the end after all. An idle run's next turn is new work.
        goes_on = status == Status.RESUMING or (status == Status.ACTIVE and was in _GIVEN_UP)
        was = status or was
        if status in AT_REST and status != Status.CLOSED:
            doubted.clear()
        if episode is None:
            continue
        if goes_on:
            episode = replace(episode, recovered_at=None)
        if decision and fields["type"] not in ("note", "erasure") and episode.decided_at is None:
            episode = replace(episode, decided_at=at)
        if status == Status.ACTIVE and episode.resumed_at is None and episode.recovered_at is None:
            episode = replace(episode, resumed_at=at)
        if (status in AT_REST and episode.recovered_at is None) or (settles and was in AT_REST):
            episode = replace(episode, recovered_at=at)
    return episode and _checked(episode, run, last_trouble)


def _follow_doubts(doubted: set[str], changes: Json) -> bool:
    """Whether these changes settle a step."""
    settles = False
    for name, change in changes.items():
        if change.get("disputed") or change.get("state") == State.ORPHANED:
            doubted.add(name)
        elif name in doubted and ("state" in change or "disputed" in change):
            doubted.remove(name)
            settles = True
    return settles


def _checked(episode: Episode, run: Run, last_trouble: float) -> Episode:
    if run.needs_attention or (in_doubt(run) and run.status in AT_REST):
        return replace(episode, recovered_at=None)
    if episode.recovered_at is None and run.status in AT_REST:  # Doubt arose, and was settled, after the run's end.
        settled = run.decided_at if run.decided_at and run.decided_at >= last_trouble else run.updated_at
        return replace(episode, recovered_at=settled)
    return episode


def in_doubt(run: Run) -> bool:
    """Closing a run takes it out of the inbox, and settles nothing."""
    return bool(run.blocking or run.unknown_writes)


def _last_outbreak(found: list[Stay]) -> list[Stay]:
    kept: list[Stay] = []
    began = float("inf")
    for stay in sorted(found, key=lambda stay: -stay.left_at):
        if kept and stay.left_at < began - LULL:
            break
        kept.append(stay)
        began = min(began, stay.entered_at)
    return kept
