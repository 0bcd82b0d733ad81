"""A resource's history across runs: its reads, writes and undos, in order of time."""

import json
from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

from django.db.models import Q, QuerySet
from pydantic import Field

from ledger.core.enums import Orphaned, State
from ledger.core.errors import Missing
from ledger.core.json_text import Json, fingerprint
from ledger.core.protocol.answers import Document, StepRef
from ledger.db import payloads
from ledger.models import EffectKey, Event, Project, Step
from ledger.reads import queries
from ledger.reads.serializers import Name, Time, reference

_UNDONE = Q(state__in=[State.COMPENSATING, State.COMPENSATED]) | Q(reason=Orphaned.UNDO_UNKNOWN)
_UNDO_STATES = {State.COMPENSATED: State.COMMITTED, State.COMPENSATING: State.RUNNING}
_MOST_RETRIED = 200  # Steps on one page whose earlier tries are read from their events.


class Touch(Document):
    """One read, write or undo of a resource."""

    kind: Literal["read", "write", "undo"]
    at: Time
    version: int | None = Field(description="That it made, or that a read found. Null from before versions were kept.")
    run: str
    step: str
    agent: Name
    tool: str
    state: State = Field(description="Of an undo: `committed` once it has succeeded.")
    flags: list[str] = []
    missed: StepRef | None = Field(None, description="The write that a `stale` one missed.")
    args: Any = None
    result: Any = None
    call: Any = Field(None, description="Of an undo. Null if it was done by hand, or by the agent.")


class History(NamedTuple):
    version: int
    touches: list[Touch]
    has_more: bool


def print_of(project: Project, name: str) -> str:
    return fingerprint(bytes.fromhex(project.secret), "resource", name)


def history(project: Project, resource: str, most: int, beyond: float | None, *, latest_first: bool) -> History:
    """Of the resource with this fingerprint, from beyond a time on. Equal times are never divided between pages."""
    steps = Step.objects.filter(resource=resource, resource__gt="", run__project=project, granted_at__isnull=False)
    steps = steps.select_related("run")
    if not steps.exists():
        raise Missing("not_found", "No step of this project has read or written that resource.")

    def nearest(found: QuerySet[Step], column: str) -> list[Step]:
        found = found.order_by(f"-{column}" if latest_first else column)
        if beyond is not None:
            found = found.filter(**{f"{column}__{'lt' if latest_first else 'gt'}": beyond})
        payloads.fill(page := list(found[: 2 * most]))
        return page

    touches = [_try(step) for step in nearest(steps, "granted_at")]
    touches += [_undo(step) for step in nearest(steps.filter(_UNDONE), "changed_at")]
    retried = steps.filter(tries__gt=1).order_by("granted_at")
    retried = retried.reverse() if latest_first else retried.filter(granted_at__gt=beyond or 0)
    for step in retried[:_MOST_RETRIED]:
        touches += [
            one for one in _earlier(step) if beyond is None or (one.at < beyond if latest_first else one.at > beyond)
        ]
    touches.sort(key=lambda one: (one.at, one.version or 0), reverse=latest_first)
    page = [one for index, one in enumerate(touches) if index < most or one.at == touches[most - 1].at]
    row = EffectKey.objects.filter(project=project, fingerprint=resource).first()
    return History(row.version if row else 0, page, len(page) < len(touches))


def _about(step: Step) -> Json:
    return {"run": step.run.name, "step": step.name, "agent": step.run.agent, "tool": step.tool}


def _try(step: Step) -> Touch:
    version = step.resource_version if step.resource_version or not step.is_write else None
    values = {"args": step.declared.get("args"), "result": json.loads(step.evidence).get("result")}
    facts: Json = {"version": version, "state": step.state, "flags": step.flags, "missed": reference(step.missed)}
    return Touch(kind="write" if step.is_write else "read", at=step.granted_at or 0, **_about(step), **facts, **values)


def _undo(step: Step) -> Touch:
    state = _UNDO_STATES.get(State(step.state), State.ORPHANED)
    by_hand = step.state == State.COMPENSATED and ((step.repaired and step.verdict == "undone") or not step.undone_at)
    call = None if by_hand else queries.undo_call(step)
    return Touch(
        kind="undo", at=step.changed_at, version=step.undo_version or None, state=state, call=call, **_about(step)
    )


def _earlier(step: Step) -> Iterator[Touch]:
    """Its tries before the latest, and their undos."""
    seqs = [seq for seq in map(int, step.trail.split()) if seq < step.started_seq]
    tried, args, undo_version = None, None, None
    for entry in queries.entries(Event.objects.filter(run=step.run_id, seq__in=seqs).order_by("seq")):
        facts, content = entry.changes.get("steps", {}).get(step.name, {}), entry.content or {}
        args = content.get("args", args) if entry.step == step.name else args
        undo_version = facts.get("undo_version", undo_version)
        about: Json = _about(step) | {"at": entry.recorded_at}
        if "tries" in facts:
            kind: Literal["read", "write"] = "write" if step.is_write else "read"
            tried = Touch(kind=kind, version=facts.get("resource_version"), state=State.ORPHANED, args=args, **about)
            yield tried
        if tried and facts.get("state") not in (None, State.RUNNING, State.SKIPPED):
            tried.state = State(facts["state"])
            tried.result = content.get("result") if entry.type == "receipt" else tried.result
            if tried.state == State.COMPENSATED:
                yield Touch(kind="undo", version=undo_version or None, state=State.COMMITTED, **about)
