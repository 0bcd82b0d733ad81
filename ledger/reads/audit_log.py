"""What people did in a project: their decisions about its runs and their changes to its configuration."""

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

from django.db.models import OuterRef, Q, QuerySet, Subquery
from django.db.models.functions import Coalesce, Length

from ledger.core.errors import UNREADABLE
from ledger.core.json_text import Json, line
from ledger.db.snapshot import snapshot
from ledger.models import Event, Payload, Project, Run, Step
from ledger.reads import approvals, queries
from ledger.reads.queries import Entry, after

APPROVALS = ("proposal", "recovery")  # Those with a preview.
ANY_APPROVAL = "approval"  # Selects in place of a type.
UNREADABLE_TYPE = "unreadable"  # Of an entry that stands for a damaged record.
_ANY_APPROVAL = (
    Q(type__in=APPROVALS)
    | Q(type="verdict", record__contains='"approved":true')
    | Q(type="config", record__contains='"change":"rollback_proposed"')
    | Q(type="config", record__contains='"change":"rollback_approved"')
)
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
        "actor": selection.actor and selection.actor.strip(),
        "type": None if selection.type == ANY_APPROVAL else selection.type,
        "run__name": selection.run and meant(selection.project, [selection.run])[0],
        "recorded_at__gte": selection.since,
        "recorded_at__lt": selection.until,
    }
    given = {name: value for name, value in conditions.items() if value is not None}
    found = Event.objects.filter(project=selection.project, decision=True, **given).order_by(*NEWEST_FIRST)
    return found.filter(_ANY_APPROVAL) if selection.type == ANY_APPROVAL else found


def meant(project: Project, typed: Sequence[str]) -> list[str]:
    """Runs' ids without the space that a paste leaves around them, unless a run has that very id."""
    padded = [name for name in typed if name != name.strip() and name.isprintable()]
    exact = set(Run.objects.filter(project=project, name__in=padded).values_list("name", flat=True))
    return [name if name in exact else name.strip() for name in typed]


def older(selection: Selection, than: tuple[str, int] | None, limit: int) -> list[Entry]:
    """The decisions that follow the one with this run and seq, or else the newest. A long preview is cut short."""
    found = events(selection)
    if than:
        mark = Event.objects.filter(run__project=selection.project, run__name=than[0], seq=than[1])
        if place := mark.values_list("recorded_at", "run_id", "seq").first():
            # The first condition adds nothing but a range for the index.
            found = found.filter(recorded_at__lte=place[0]).filter(after(NEWEST_FIRST, place))
    return readable(found[:limit], lambda some: with_reasons(selection.project, some, HEAD))


def readable(chosen: QuerySet[Event], read: Callable[[QuerySet[Event]], list[Entry]]) -> list[Entry]:
    """A damaged record hides no other: its place is taken by an entry that has only what its row says."""
    with snapshot():
        rows = list(chosen.values_list("run_id", "run__name", "seq", "actor", "recorded_at", "hash"))
        with suppress(*UNREADABLE):
            entries = read(chosen)
            if [(entry.run, entry.seq) for entry in entries] == [row[1:3] for row in rows]:
                return entries
        if len(rows) > 1:
            return [one for row in rows for one in readable(Event.objects.filter(run=row[0], seq=row[2]), read)]
    return [
        Entry(run, seq, UNREADABLE_TYPE, who, at, digest, None, None, None, {}, {}, {})
        for _, run, seq, who, at, digest in rows
    ]


def with_reasons(project: Project, decisions: QuerySet[Event], max_content: int) -> list[Entry]:
    """A cut payload that holds a lone surrogate cannot be read at all, and its reason must not go missing."""
    entries = queries.entries(decisions, max_content, max_content)
    return [_whole(project, one) if one.content == {} and one.type != "config" else one for one in entries]


def _whole(project: Project, entry: Entry) -> Entry:
    return queries.entries(Event.objects.filter(run__project=project, run__name=entry.run, seq=entry.seq))[0]


def approval(run: Run, seq: int | None) -> Entry | None:
    """The approval or verdict with this seq, or else the run's latest resume or undo, with all of its preview."""
    chosen = Q(type__in=APPROVALS) if seq is None else Q(type__in=(*APPROVALS, "verdict"), seq=seq)
    return next(iter(queries.entries(Event.objects.filter(chosen, run=run, milestone=True).order_by("-seq")[:1])), None)


def judged(project: Project, verdict: Entry) -> Json | None:
    """The call as the person saw it, whatever its step has had since, and the gates that asked. None if erased."""
    request = approvals.named(project, verdict.facts["approval"])
    (payload,) = approvals.payloads([request])
    call = {"tool": request.tool, "args": payload["content"].get("args"), "gates": request.gates.split()}
    return call if payload["content"] else None


def of_rollbacks(project: Project, names: Collection[str], most: int) -> list[Entry]:
    """What people did to these rollbacks as a whole, which the project's chain has: a first approval, or a pause."""
    if not names:
        return []
    found = events(Selection(project, type="config")).filter(record__contains='"change":"rollback_')
    return [one for one in queries.entries(found[:most]) if (one.content or {}).get("rollback") in names]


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


def tools_of(project: Project, entries: Sequence[Entry]) -> dict[tuple[str, str], str]:
    """The tool of each step that these are about, by its run and id. The client's ids are hashes, which say nothing."""
    about = [entry for entry in entries if entry.step]
    names = {line(str(entry.step)) for entry in about}  # A record that was tampered with can hold anything.
    steps = Step.objects.filter(run__project=project, run__name__in={entry.run for entry in about}, name__in=names)
    return {(run, name): tool for run, name, tool in steps.values_list("run__name", "name", "tool")}
