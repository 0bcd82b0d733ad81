"""The protocol's JSON for runs, steps, events, decisions and actions."""

import json
from collections.abc import Sequence
from datetime import UTC, datetime
from urllib.parse import quote

from django.conf import settings
from django.db.models import Case, Count, F, When, Window
from django.db.models.functions import RowNumber

from ledger.core.enums import ActionStatus, GroupState
from ledger.core.json_text import Json
from ledger.core.rules.previews import Preview
from ledger.models import Action, Group, Project, Run, Step
from ledger.reads import queries
from ledger.reads.queries import Entry

MOST_LISTED = 200  # Of a run's groups, and in each list of its brief.


def url(project: Project, run: str) -> str:
    return f"{settings.AFTERLOG_URL}/p/{project.slug}/runs/{quote(run, safe='')}"


def timestamp(seconds: float | None) -> str | None:
    if seconds is None:
        return None
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="microseconds").replace("+00:00", "Z")


def runs(listed: Sequence[Run]) -> list[Json]:
    troubled_first = Case(When(state=GroupState.BROKEN, then=0), When(state=GroupState.PARTIAL, then=1), default=2)
    ranked = Group.objects.filter(run__in=[run.pk for run in listed], members__gt=0).annotate(
        place=Window(RowNumber(), partition_by=F("run_id"), order_by=[troubled_first, F("name")]),
        total=Window(Count("name"), partition_by=F("run_id")),
    )
    groups: dict[int, dict[str, str]] = {}
    totals: dict[int, int] = {}
    rows = ranked.filter(place__lte=MOST_LISTED).order_by("place").values_list("run_id", "name", "state", "total")
    for run_id, name, state, total in rows:
        groups.setdefault(run_id, {})[name], totals[run_id] = state, total
    return [_run(run, groups.get(run.pk, {}), totals.get(run.pk, 0)) for run in listed]


def _run(run: Run, groups: dict[str, str], total_groups: int) -> Json:
    return {
        "run": run.name,
        "url": url(run.project, run.name),
        "agent": run.agent or None,
        "title": run.title or None,
        "labels": json.loads(run.labels),
        "parent": run.parent or None,
        "managed": run.managed,
        "status": run.status,
        "reason": run.reason or None,
        "attempt": run.attempt or None,
        "needs_attention": run.needs_attention,
        "counts": run.counts,
        "groups": groups,
        "totals": {"steps": run.steps, "groups": total_groups, "standing": run.standing, "blocking": run.blocking},
        "usage": {"tokens": run.tokens, "cost": run.cost, "seconds": run.seconds},
        "seq": run.seq,
        "created_at": timestamp(run.created_at),
        "updated_at": timestamp(run.updated_at),
        "status_at": timestamp(run.status_at),
        "held_until": timestamp(run.held_until),
        "erased_at": timestamp(run.erased_at),
        "erased_by": run.erased_by or None,
    }


def steps(listed: Sequence[Step]) -> list[Json]:
    names = dict(Run.objects.filter(pk__in={step.run_id for step in listed}).values_list("pk", "name"))
    pairs = zip(listed, queries.outcomes(listed), strict=True)
    return [_step(names[step.run_id], step, outcome) for step, outcome in pairs]


def _step(run: str, step: Step, outcome: Json) -> Json:
    # Ids and the tool come from the record: they may have been sent as numbers, and they outlast an erasure.
    ids = {"group": step.group, "batch": step.batch, "undoes": step.undoes, "after": step.after.splitlines()}
    return {
        "step": step.name,
        "run": run,
        "args": None,
        **step.declared,
        **{name: value for name, value in ids.items() if value},
        "tool": step.tool,
        "effect": step.effect,
        "idempotent": step.idempotent,
        "state": step.state,
        "reason": step.reason or None,
        "flags": step.flags,
        "try": step.tries,
        "version": step.changed_seq,
        "attempt": step.attempt or None,
        "idempotency_key": step.idempotency_key or None,
        "source": {"run": step.source_run, "step": step.source_step} if step.reused else None,
        "started_at": timestamp(step.started_at),
        "ended_at": timestamp(step.ended_at),
        "result": None,
        **outcome,
    }


def _heading(entry: Entry) -> Json:
    return {
        "run": entry.run,
        "seq": entry.seq,
        "type": entry.type,
        "actor": entry.actor,
        "recorded_at": timestamp(entry.recorded_at),
        "hash": entry.hash,
    }


def event(entry: Entry) -> Json:
    """The fields that were sent stand beside the ledger's own, and again in `content`, where none is shadowed."""
    return {
        **(entry.content or {}),
        **({"step": entry.step} if entry.step else {}),
        **_heading(entry),
        "facts": entry.facts,
        "content": entry.content,
    }


def decision(entry: Entry) -> Json:
    content = entry.content or {}
    return {
        **_heading(entry),
        "step": entry.step,
        "reason": content.get("reason"),
        "preview": content.get("preview"),
        "erased": entry.content is None,
        **{name: entry.facts.get(name) for name in ("kind", "verdict", "change")},
        **({"details": content} if entry.type == "config" else {}),
    }


def action(one: Action) -> Json:
    return {
        "action": one.id,
        "id": one.id,
        "type": one.type,
        "step": one.step or None,
        "status": one.status,
        "outcome": one.outcome or None,
        "tries": one.tries,
        "last_error": one.last_error or None,
        "idempotency_key": one.idempotency_key or None,
        "created_at": timestamp(one.created_at),
        "next_try_at": timestamp(one.due_at) if one.status == ActionStatus.PENDING else None,
    }


def preview(one: Preview) -> Json:
    return one.document()
