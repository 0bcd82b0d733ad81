"""What people have written on runs, for whoever decides about them next."""

from collections.abc import Sequence

from ledger.models import Event, Run
from ledger.reads import queries
from ledger.reads.queries import Entry


def latest(runs: Sequence[Run], most: int = 4) -> list[Entry]:
    """Whole, and newest first. Those that were erased are left out."""
    events = Event.objects.filter(run__in=[run.pk for run in runs], milestone=True, type="note")
    return [one for one in queries.entries(events.order_by("-recorded_at")[:most]) if one.content]
