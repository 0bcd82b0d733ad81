"""Which writes a rollback is to take back, and the plan for them."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Annotated

from django.db.models import Exists, OuterRef, Q, QuerySet, TextField, Value
from django.db.models.functions import Concat
from pydantic import BaseModel, ConfigDict, Field, StrictStr

from ledger.core import long_values, state
from ledger.core.enums import Phase
from ledger.core.errors import Excessive, Invalid, Missing
from ledger.core.json_text import line
from ledger.core.plurals import count
from ledger.core.protocol.events import Id, Time
from ledger.core.rules.recovery import previews, rollbacks
from ledger.core.rules.recovery.planner import Write
from ledger.core.rules.recovery.previews import Remark
from ledger.core.rules.recovery.rollbacks import Part, Plan
from ledger.db import payloads
from ledger.db.pacing import paced
from ledger.db.snapshot import snapshot
from ledger.db.store import ReadOnlyStore
from ledger.db.tables import STEPS
from ledger.delivery import default_undos, executors
from ledger.models import Item, Project, Run, Step
from ledger.models.projections import IN_DOUBT, UNDER_WAY, WRITE
from ledger.reads import queries
from ledger.reads import rollbacks as reads

MOST_WRITES = 100_000
MOST_RUNS = 10_000  # That are named one by one.
_AT_ONCE = 200  # Steps that are held with their texts.
_MOST_TOOLS = 5
_NOTHING = "The selection matches no write that stands. Check its names and times: a time with no zone is in UTC."


class WriteRef(BaseModel):
    run: Id
    step: Id


class Selection(BaseModel):
    """A write is selected if it meets every field that is given."""

    model_config = ConfigDict(extra="forbid")  # A misspelt field would select more than was meant.

    runs: Annotated[list[Id], Field(max_length=MOST_RUNS)] | None = None
    agent: Id | None = None
    tool: Id | None = None
    label: Annotated[StrictStr, Field(min_length=1)] | None = Field(None, description="NAME=VALUE, or a NAME.")
    since: Time | None = Field(None, description="Of the write, and not of its run.")
    until: Time | None = None
    rollback: Id | None = Field(None, description="What that rollback has left, or is waiting to have confirmed.")
    overwrite: list[WriteRef] = Field([], description="`overwritten` writes that are to be undone all the same.")


@dataclass(frozen=True)
class Review:
    plan: Plan
    warnings: list[Remark]


def review(project: Project, selection: Selection, among: QuerySet[Run] | None = None) -> Review:
    """Reads one snapshot, and takes no lock. `among` narrows it to some runs, in ways that a selection cannot."""
    with snapshot():
        runs = _runs(project, selection, among)
        steps = _steps(runs, selection)
        if steps[: MOST_WRITES + 1].count() > MOST_WRITES:
            detail = f"The selection has more than {MOST_WRITES:,} writes. Roll it back in parts, the latest first."
            raise Excessive("too_many_writes", detail)
        rows = Run.objects.filter(pk__in=steps.values("run_id"))
        found = {
            row[0]: row[1:] for row in rows.values_list("pk", "name", "status", "status_seq", "erased_seq", "agent")
        }
        undos = Step.objects.filter(IN_DOUBT | UNDER_WAY, run__in=rows, watched=True, undoes__gt="")
        doubted = {f"{found[run][0]}/{step}" for run, step in undos.values_list("run_id", "undoes")}
        stored = steps.values_list("run_id", *STEPS.fields).iterator(_AT_ONCE)
        loaded = _whole((run, state.Step(found[run][0], *row)) for run, *row in paced(stored))
        by_run: dict[str, list[Write]] = defaultdict(list)
        statuses = {name: status for name, status, *_ in found.values()}
        from_logs = set(rows.filter(from_log=True).values_list("name", flat=True))
        for write in rollbacks.writes_of(loaded, statuses, doubted, default_undos.of(project), from_logs):
            by_run[write.run].append(write)
        parts = [Part(name, moved, erased, by_run[name]) for name, _, moved, erased, _ in found.values()]
        overwrite = _named(project, selection)
        plan = rollbacks.plan(ReadOnlyStore(project.pk, (), ()), parts, overwrite, paced)
    agents = {name: agent for name, *_, agent in found.values()}
    return Review(plan, list(_warnings(project, plan, agents, overwrite)))


def _whole(steps: Iterator[tuple[int, state.Step]]) -> Iterator[state.Step]:
    while page := list(islice(steps, _AT_ONCE)):
        long_values.restore(page, payloads.read, with_evidence=True)
        yield from (step for _, step in page)


def _runs(project: Project, selection: Selection, among: QuerySet[Run] | None) -> QuerySet[Run]:
    if among is None and not selection.model_dump(
        include=set(Selection.model_fields) - {"overwrite"}, exclude_none=True
    ):
        raise Invalid("invalid_request", "Select the writes by `runs`, `agent`, `tool`, `label`, `since` or `until`.")
    runs = queries.runs(project, agent=selection.agent or "", label=selection.label or "").order_by()
    if selection.runs is not None:
        named = Run.objects.of(project).filter(name__in=selection.runs)
        for name in sorted(set(selection.runs) - set(named.values_list("name", flat=True)))[:1]:
            raise Missing("not_found", f"`runs`: the project has no run {name}.")
        runs = runs.filter(name__in=selection.runs)
    if selection.rollback:
        runs = runs.filter(pk__in=reads.items(reads.named(project, selection.rollback)).values("run_id"))
    return runs if among is None else runs.filter(pk__in=among.order_by().values("pk"))


def _steps(runs: QuerySet[Run], selection: Selection) -> QuerySet[Step]:
    """As `planner.is_candidate`."""
    steps = Step.objects.filter(WRITE, Q(stands=True) | IN_DOUBT | UNDER_WAY, undoes="", reused=False)
    terms = {"tool": selection.tool, "started_at__gte": selection.since, "started_at__lt": selection.until}
    steps = steps.filter(run__in=runs.values("pk"), **{name: one for name, one in terms.items() if one is not None})
    if selection.rollback:
        name = Concat(Value(f"{selection.rollback} "), OuterRef("name"), output_field=TextField())
        not_redone = Q(approved_seq=0) | Q(approved_seq__gt=OuterRef("started_seq"))
        steps = steps.filter(Exists(Item.objects.filter(not_redone, run=OuterRef("run_id"), name=name)))
    return steps


def _named(project: Project, selection: Selection) -> set[str]:
    named = {f"{one.run}/{one.step}" for one in selection.overwrite}
    earlier = reads.named(project, selection.rollback) if selection.rollback else None
    if earlier and earlier.phase == Phase.PROPOSED:  # The second person is to see what the first approved.
        over = reads.items(earlier).filter(action="undo", because__gt="")
        named |= {f"{run}/{step}" for run, step in over.values_list("run__name", "step")}
    return named


def _warnings(project: Project, plan: Plan, agents: dict[str, str], named: set[str]) -> Iterator[Remark]:
    if not plan.writes:
        yield Remark("nothing_selected", _NOTHING)
    undos = [write for write in plan.writes if write.action == "undo"]
    if bare := [write.tool for write in undos if not write.resource]:
        tools = line(", ".join(sorted(set(bare))[:_MOST_TOOLS]))
        detail = f"{count(len(bare), 'write names', 'writes name')} no resource ({tools})"
        yield Remark("no_resource", f"{detail}, so nothing can tell whether an undo would overwrite a later write.")
    if over := sum(bool(write.over) for write in undos):
        yield Remark(
            "later_write", f"{count(over, 'undo overwrites', 'undos overwrite')} a later change, as you chose."
        )
    if beside := [write.resource_text or "one that is erased" for write in undos if write.beside]:
        names = line(", ".join(sorted(set(beside))[:_MOST_TOOLS]))
        detail = f"{count(len(beside), 'write')} ran beside another to the same resource ({names})."
        yield Remark("overlap", f"{detail} {previews.OVERLAP}")
    if relying := previews.relying(ReadOnlyStore(project.pk, (), ()), undos):
        yield previews.relied_on(len(set().union(*relying.values())), "the result of one of these writes")
    for stray in sorted(named - {write.reference for write in plan.writes})[:1]:
        yield Remark("not_selected", f"`overwrite` names {stray}, which is not among the selected writes.")
    for agent in sorted({agents[write.run] for write in undos if previews.needs_executor(write)}):
        if not executors.listening(project, agent):
            yield previews.no_executor(agent, "compensate")
