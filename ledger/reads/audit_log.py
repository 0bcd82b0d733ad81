"""What people did in a project: their decisions about its runs and their changes to its configuration."""

from collections.abc import Iterator
from dataclasses import dataclass

from django.db.models import OuterRef, QuerySet, Subquery
from django.db.models.functions import Coalesce, Length

from ledger.models import Event, Payload, Project, Run
from ledger.reads import queries
from ledger.reads.queries import Entry, after

APPROVALS = ("proposal", "recovery")
NEWEST_FIRST = ("-recorded_at", "-run_id", "-seq")
# The characters in an event's payload. A preview has a line for each step, so it can run to megabytes.
WEIGHT = Coalesce(
    Subquery(Payload.objects.filter(run=OuterRef("run"), seq=OuterRef("seq")).values(size=Length("text"))), 0
)
# Characters of a payload that hold the longest reason, even if each of its own is stored as two escapes.
HEAD = 125_000
BATCH = 200
RECENT = 2_000  # Decisions in which former members and shells are looked for.


@dataclass(frozen=True, slots=True)
class Selection:
    project: Project
    actor: str | None = None
    type: str | None = None
    run: str | None = None
    since: float | None = None
    until: float | None = None


def events(selection: Selection) -> QuerySet[Event]:
    conditions = {
        "actor": selection.actor,
        "type": selection.type,
        "run__name": selection.run,
        "recorded_at__gte": selection.since,
        "recorded_at__lt": selection.until,
    }
    given = {name: value for name, value in conditions.items() if value is not None}
    return Event.objects.filter(project=selection.project, decision=True, **given).order_by(*NEWEST_FIRST)


def older(selection: Selection, than: tuple[str, int] | None, limit: int) -> list[Entry]:
    """The decisions that follow the one with this run and seq, or else the newest. A long preview is cut short."""
    found = events(selection)
    if than:
        mark = Event.objects.filter(run__project=selection.project, run__name=than[0], seq=than[1])
        if place := mark.values_list("recorded_at", "run_id", "seq").first():
            # The first condition adds nothing but a range for the index.
            found = found.filter(recorded_at__lte=place[0]).filter(after(NEWEST_FIRST, place))
    return with_reasons(selection.project, found[:limit], HEAD)


def with_reasons(project: Project, decisions: QuerySet[Event], max_content: int) -> list[Entry]:
    """A cut payload that holds a lone surrogate cannot be read at all, and its reason must not go missing."""
    entries = queries.entries(decisions, max_content)
    return [_whole(project, one) if one.content == {} and one.type != "config" else one for one in entries]


def _whole(project: Project, entry: Entry) -> Entry:
    return queries.entries(Event.objects.filter(run__project=project, run__name=entry.run, seq=entry.seq))[0]


def approval(run: Run, seq: int | None) -> Entry | None:
    """The approval with this seq, or else the run's latest, with all of its preview."""
    found = Event.objects.filter(run=run, milestone=True, type__in=APPROVALS).order_by("-seq")
    return next(iter(queries.entries((found if seq is None else found.filter(seq=seq))[:1])), None)


def batches(selection: Selection) -> Iterator[list[Entry]]:
    """Every decision, with no query left open between batches: the reader may be slow."""
    last = None
    while batch := older(selection, last, BATCH):
        yield batch
        last = batch[-1].run, batch[-1].seq


def people(project: Project) -> list[str]:
    """Its members, and whoever else has acted lately."""
    members = project.members.values_list("user__username", flat=True)
    return sorted({*members, *events(Selection(project)).values_list("actor", flat=True)[:RECENT]})
