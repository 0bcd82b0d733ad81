"""What people have written on runs, for whoever decides about them next."""

from collections.abc import Collection, Sequence
from itertools import islice

from django.db.models import QuerySet

from ledger.models import Event, Project, Run
from ledger.reads import queries
from ledger.reads.queries import Entry

MOST = 4  # One more than a page shows.


def latest(runs: Sequence[Run]) -> list[Entry]:
    """Whole, and newest first. Those that were erased are left out."""
    events = Event.objects.filter(run__in=[run.pk for run in runs], milestone=True, type="note")
    return _read(events.order_by("-recorded_at")[:MOST])


def latest_by_name(project: Project, runs: Collection[str]) -> list[Entry]:
    """The same, for a rollback, which may have more runs than a query can name."""
    events = Event.objects.filter(project=project, decision=True, type="note").order_by("-recorded_at")
    found = ((run, seq) for run, seq, name in events.values_list("run", "seq", "run__name") if name in runs)
    return [one for run, seq in islice(found, MOST) for one in _read(Event.objects.filter(run=run, seq=seq))]


def _read(events: QuerySet[Event]) -> list[Entry]:
    return [one for one in queries.entries(events) if one.content]
