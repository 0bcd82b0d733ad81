"""The API's JSON for runs, steps, events, decisions and actions. Each type builds its JSON, and describes it."""

import json
from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime
from typing import Annotated, Any, Literal
from urllib.parse import quote

from django.conf import settings
from django.db.models import Case, Count, F, When, Window
from django.db.models.functions import RowNumber
from pydantic import BeforeValidator, Field, PlainSerializer, SkipValidation, WithJsonSchema

from ledger import models
from ledger.core.enums import ActionStatus, ActionType, GroupState, Orphaned, Reason, State, Status, Verdict
from ledger.core.json_text import Json
from ledger.core.protocol.answers import Document, StepRef
from ledger.core.protocol.events import Context, Declaration
from ledger.core.rules.recovery.previews import Kind, Preview
from ledger.db import payloads
from ledger.reads import context, queries
from ledger.reads.queries import Entry

MOST_LISTED = 200  # Of a run's groups, and in each list of its brief.


def url(project: models.Project, run: str) -> str:
    return f"{settings.AFTERLOG_URL}/p/{project.slug}/runs/{quote(run, safe='')}"


def rollback_url(project: models.Project, rollback: str) -> str:
    return f"{settings.AFTERLOG_URL}/p/{project.slug}/rollbacks/{rollback}"


def approval_url(project: models.Project, approval: str) -> str:
    return f"{settings.AFTERLOG_URL}/p/{project.slug}/approvals?approval={approval}"


def reference(text: str) -> StepRef | None:
    """Of a step that is stored as "run/step"."""
    run, _, step = text.partition("/")
    return StepRef(run=run, step=step) if text else None


def timestamp(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="microseconds").replace("+00:00", "Z")


Time = Annotated[float, PlainSerializer(timestamp), WithJsonSchema({"type": "string", "format": "date-time"})]
EMPTY_IS_NULL = BeforeValidator(lambda value: value or None)  # A column holds "" or 0 where the API has null.
Name = Annotated[str | None, EMPTY_IS_NULL]


class Run(Document):
    run: str = Field(validation_alias="name")
    url: str = Field(description="Of its page.")
    agent: Name
    title: Name
    labels: dict[str, str]
    parent: Name
    managed: bool
    status: Status
    reason: Annotated[Reason | None, EMPTY_IS_NULL]
    attempt: Annotated[int | None, EMPTY_IS_NULL]
    needs_attention: bool
    partly_undone: bool = Field(description="An undo has ended or halted, and has left writes standing.")
    rollback: Name = Field(description="The one that its latest undo was a part of.")
    counts: dict[State, int]
    groups: dict[str, GroupState] = Field(description=f"At most {MOST_LISTED}, troubled ones first.")
    totals: dict[Literal["steps", "groups", "standing", "blocking"], int]
    usage: dict[Literal["tokens", "cost", "seconds"], int | float]
    seq: int
    started_at: Time = Field(description="By the clock of its log or trace, if it has one. Otherwise `created_at`.")
    created_at: Time
    updated_at: Time
    status_at: Time
    held_until: Time | None
    approval: Name = Field(validation_alias="parked_on", description="The request that it is parked on.")
    erased_at: Time | None = Field(description="Of its latest erasure. No value from before it is left.")
    erased_by: Name
    trace_id: Name
    span_id: Name


def runs(listed: Sequence[models.Run]) -> list[Json]:
    troubled_first = Case(When(state=GroupState.BROKEN, then=0), When(state=GroupState.PARTIAL, then=1), default=2)
    ranked = models.Group.objects.filter(run__in=[run.pk for run in listed], members__gt=0).annotate(
        place=Window(RowNumber(), partition_by=F("run_id"), order_by=[troubled_first, F("name")]),
        total=Window(Count("name"), partition_by=F("run_id")),
    )
    groups: dict[int, dict[str, str]] = {}
    totals: dict[int, int] = {}
    rows = ranked.filter(place__lte=MOST_LISTED).order_by("place").values_list("run_id", "name", "state", "total")
    for run_id, name, state, total in rows:
        groups.setdefault(run_id, {})[name], totals[run_id] = state, total
    return [_run(run, groups.get(run.pk, {}), totals.get(run.pk, 0)) for run in listed]


def _run(run: models.Run, groups: dict[str, str], total_groups: int) -> Json:
    return Run.of(
        vars(run),
        url=url(run.project, run.name),
        labels=json.loads(run.labels),
        counts=run.counts,
        partly_undone=run.partly_undone,
        groups=groups,
        totals={"steps": run.steps, "groups": total_groups, "standing": run.standing, "blocking": run.blocking},
        usage={"tokens": run.tokens, "cost": run.cost, "seconds": run.seconds},
    )


class StepState(Document):
    """What the ledger itself knows of a step. It outlasts an erasure."""

    step: str = Field(validation_alias="name")
    run: str
    tool: str
    effect: Literal["read", "write", "irreversible"]
    idempotent: bool
    state: State
    reason: Annotated[Orphaned | None, EMPTY_IS_NULL] = Field(description="Why it is orphaned.")
    flags: list[str]
    tries: int = Field(serialization_alias="try", description="How many tries it has had.")
    version: int = Field(validation_alias="changed_seq", description="The `seq` at which its state last changed.")
    attempt: Annotated[int | None, EMPTY_IS_NULL]
    idempotency_key: Name
    source: StepRef | None = Field(description="Whose result a reused step got.")
    resource_version: Annotated[int | None, EMPTY_IS_NULL] = Field(description="That it made, or that a read found.")
    started_at: Time | None
    ended_at: Time | None


class Step(StepState, Declaration, json_schema_serialization_defaults_required=False):  # type: ignore[misc]
    """With its declaration and its outcome, as they were reported."""

    planned_args: Any = Field(None, description="If the arguments changed since the plan.")
    missed: StepRef | None = Field(None, description="Of a `stale` write. Not for a key that is bound to an agent.")
    result: Any
    error: Any = None
    observed: Any = None
    mismatch: str = Field("", description="How the result differs from `expect`.")
    result_missing: bool = Field(False, description="The result was too large to keep, or was erased.")
    context: Context | None = Field(None, description="What led to it. Not in a brief, nor for an executor.")
    omitted: bool = Field(False, description="In a brief: large values were left out. Fetch the step for them.")


def steps(listed: Sequence[models.Step], *, across_runs: bool = False) -> list[Json]:
    names = dict(models.Run.objects.filter(pk__in={step.run_id for step in listed}).values_list("pk", "name"))
    payloads.fill(listed)
    pairs = zip(listed, queries.outcomes(listed), strict=True)
    return [
        _step(names[step.run_id], step, outcome | (_missed(step) if across_runs else {})) for step, outcome in pairs
    ]


def steps_with_context(listed: Sequence[models.Step], *, across_runs: bool = False) -> list[Json]:
    found = steps(listed, across_runs=across_runs)
    for step, document, messages in zip(listed, found, context.messages(listed), strict=True):
        ids = {"trace_id": step.trace_id, "span_id": step.span_id}
        document["context"] = messages | {name: one for name, one in ids.items() if one} or None
    return found


def _missed(step: models.Step) -> Json:
    return {"missed": missed.fields()} if (missed := reference(step.missed)) else {}


def _step(run: str, step: models.Step, outcome: Json) -> Json:
    # Ids come from the record: they may have been sent as numbers, and they outlast an erasure.
    ids = {"group": step.group, "batch": step.batch, "undoes": step.undoes, "after": step.after.splitlines()}
    source = StepRef(run=step.source_run, step=step.source_step) if step.reused and not step.withheld else None
    declared = {"step": step.name, "args": None, **step.declared, **{name: one for name, one in ids.items() if one}}
    return declared | StepState.of(vars(step), run=run, flags=step.flags, source=source) | {"result": None} | outcome


class Recorded(Document):
    run: str
    seq: int
    type: str
    actor: str
    recorded_at: Time
    hash: str


class Event(Recorded):
    """The fields that were sent stand beside these, and again in `content`, where none is shadowed."""

    facts: Json = Field(description="What the ledger decided.")
    content: SkipValidation[Json | None] = Field(description="As it was sent. Null if it was erased.")


def event(entry: Entry) -> Json:
    sent = None if entry.content is None else entry.content | entry.unknown
    return (sent or {}) | ({"step": entry.step} if entry.step else {}) | Event.of(vars(entry), content=sent)


def event_alone(entry: Entry) -> Json:
    """Without what may tell of other agents' runs."""
    facts = {name: fact for name, fact in entry.facts.items() if not name.startswith("source_")}
    content = entry.content and {name: one for name, one in entry.content.items() if name != "preview"}
    return event(replace(entry, facts=facts, content=content))


class Decision(Recorded):
    step: str | None
    reason: str | None = None
    preview: SkipValidation[Preview | None] = Field(None, description="What was approved.")
    erased: bool = Field(description="Whether the reason and the preview were erased.")
    kind: Kind | None = None
    rollback: str | None = Field(None, description="The one that an approval was a part of.")
    verdict: Verdict | None = None
    approval: str | None = Field(None, description="The request that a `verdict` event decided.")
    approved: bool | None = None
    change: str | None = Field(None, description="What a `config` event changed. Its `run` is `/project`.")
    details: Json | None = Field(None, description="Only of a `config` event.", exclude_if=lambda given: given is None)


def decision(entry: Entry) -> Json:
    content = entry.content or {}
    said = {"reason": content.get("reason"), "preview": content.get("preview"), "erased": entry.content is None}
    return Decision.of(entry.facts | vars(entry) | said, details=content if entry.type == "config" else None)


class Action(Document):
    action: str = Field(validation_alias="id")
    id: str = Field(description="The same as `action`.")
    type: ActionType
    step: Name
    status: ActionStatus
    outcome: Name
    tries: int
    last_error: Name
    idempotency_key: Name
    created_at: Time
    next_try_at: Time | None


def action(one: models.Action) -> Json:
    return Action.of(vars(one), next_try_at=one.due_at if one.status == ActionStatus.PENDING else None)
