"""Steps as they once were. A step's row has only its latest try, so all of this is read off the events."""

import json
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from itertools import groupby
from operator import itemgetter
from typing import Literal, NamedTuple

from django.db.models import OuterRef, Q, Subquery

from ledger.core import apply, state
from ledger.core.enums import ActionStatus, ActionType, State
from ledger.core.json_text import Json
from ledger.core.memory_store import MemoryStore
from ledger.core.rules.recovery.planner import WHY
from ledger.core.unit_of_work import UnitOfWork
from ledger.db.project_settings import settings_of
from ledger.models import Event, Payload, Project, Run, Step
from ledger.models.packing import Whole
from ledger.reads import queries

Moment = tuple[int, str, int]  # A run's id, a step's, and the `seq` of an event.
_ENDS = {
    ActionStatus.PENDING: "Its undo waits for its turn.",
    ActionStatus.FAILED: "Its undo failed.",
    ActionStatus.CANCELLED: "Its undo was not sent.",
}


class Call(NamedTuple):
    seq: int
    at: float


@dataclass(slots=True)
class Undo:
    run: int
    step: str
    seq: int
    at: float
    by: Literal["undo", "hand", "agent"]
    rollback: str
    called_again: Call | None = None


def undos(run_ids: Collection[int]) -> list[Undo]:
    """Every time that a write was undone, by run and in order. Not those that are disputed, or were overruled."""
    touched = Step.objects.filter(Q(undo_generation__gt=0) | Q(state=State.COMPENSATED), run__in=run_ids).values("run")
    events = Event.objects.filter(run__in=touched).order_by("run_id", "seq")
    rows = events.values_list("run_id", Whole("record")).iterator(200)
    return [undo for run, of_run in groupby(rows, itemgetter(0)) for undo in _undos(run, map(itemgetter(1), of_run))]


def _undos(run: int, texts: Iterable[str]) -> list[Undo]:
    found: dict[tuple[str, int], Undo] = {}
    latest: dict[str, Undo] = {}  # Of the steps that have not been called since.
    undone: set[str] = set()
    disputed: set[str] = set()
    rollback = ""
    for text in texts:
        if not (latest or any(sign in text for sign in ('"compensated"', '"rollback":', '"disputed":'))):
            continue
        record = json.loads(text)
        kind, seq, at = record["type"], record["seq"], record["recorded_at"]
        rollback = record["changes"].get("run", {}).get("rollback", rollback)
        for name, change in record["changes"].get("steps", {}).items():
            is_overruled = kind == "repair" or name in disputed or change.get("disputed")
            if "disputed" in change:
                (disputed.add if change["disputed"] else disputed.discard)(name)
            if change.get("state") == State.COMPENSATED and name not in undone:
                by = _by(record, name)
                found[name, seq] = latest[name] = Undo(run, name, seq, at, by, rollback if by == "undo" else "")
                undone.add(name)
            elif name in undone and change.get("state", State.COMPENSATED) != State.COMPENSATED:
                undone.remove(name)
                if is_overruled:
                    del found[name, latest.pop(name).seq]
            if "tries" in change and name in latest and name not in undone:
                latest.pop(name).called_again = Call(seq, at)
    in_doubt = {(name, latest[name].seq) for name in undone & disputed}
    return [undo for place, undo in found.items() if place not in in_doubt]


def _by(record: Json, step: str) -> Literal["undo", "hand", "agent"]:
    if record.get("step") != step:  # The event is about the step that `undoes` it.
        return "agent"
    return "hand" if record["type"] == "repair" else "undo"


def as_of(project: Project, moments: Iterable[Moment]) -> dict[Moment, state.Step]:
    """Each step as it had been declared by then: its tool, title, arguments, key and resource."""
    wanted: dict[int, set[Moment]] = defaultdict(set)
    for moment in moments:
        wanted[moment[0]].add(moment)
    names = {name for some in wanted.values() for _, name, _ in some}
    rows = Step.objects.filter(run__in=list(wanted), name__in=names).defer("declaration", "evidence")
    steps = {(step.run_id, step.name): step for step in rows}
    found: dict[Moment, state.Step] = {}
    for run, some in wanted.items():
        found |= {moment: steps[moment[:2]] for moment in some}
        if changed := [moment for moment in some if steps[moment[:2]].declared_seq > moment[2]]:
            found |= _replayed(project, run, changed, {moment[1]: steps[moment[:2]] for moment in changed})
    return found


def _replayed(project: Project, run: int, moments: list[Moment], rows: dict[str, Step]) -> dict[Moment, state.Step]:
    payload = Payload.objects.filter(run=OuterRef("run"), seq=OuterRef("seq")).values(whole=Whole("text"))
    events = Event.objects.filter(run=run, seq__lte=max(seq for *_, seq in moments))
    trails = [row.trail for row in rows.values()]
    if not any(map(apply.is_cut, trails)):
        events = events.filter(seq__in={int(seq) for trail in trails for seq in trail.split()})
    work = UnitOfWork(MemoryStore(), settings_of(project), 0.0)
    steps = {name: state.Step("", name, row.tool, position=row.position) for name, row in rows.items()}
    found = {moment: steps[moment[1]].copy({}) for moment in moments}
    for text, kept in events.order_by("seq").values_list(Whole("record"), Subquery(payload)).iterator(20):
        if '"declared_seq":' not in text:
            continue
        record = json.loads(text)
        context = apply.replaying(work, record, json.loads(kept or "{}"))
        for name in steps.keys() & record["changes"]["steps"].keys():
            apply.to_step(context, steps[name], record["changes"]["steps"][name])
            found |= {one: steps[name].copy({}) for one in moments if one[1] == name and one[2] >= record["seq"]}
    return found


def left_standing(run: Run, names: Collection[str]) -> dict[str, str]:
    """Why the run's latest undo has left each of these writes standing, as far as the record still says."""
    preview = (queries.content(run, run.undo_seq) or {}).get("preview")
    found = dict.fromkeys(names, "It was not chosen for the undo.") if preview else {}
    for item in preview["steps"] if preview else ():
        found[item["step"]] = item.get("detail") or ""
    found.update(_ends(run))
    return {name: found[name] for name in names if found.get(name)}


def _ends(run: Run) -> Iterator[tuple[str, str]]:
    since = Event.objects.filter(run=run, seq__gte=run.undo_seq).order_by("seq")
    for text in since.values_list(Whole("record"), flat=True).iterator(200):
        facts = json.loads(text)["facts"] if '"actions":' in text else {}
        for action in facts.get("actions", {}).values():
            if action["type"] == ActionType.COMPENSATE:
                yield action["step"], _ENDS.get(action["status"], "")
        for step, why in facts.get("not_sent", {}).items():
            yield step, f"Its undo was not sent. {WHY[why]}"
