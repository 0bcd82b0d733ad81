"""Reading the ledger."""

import json
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

from django.db.models import (
    BooleanField,
    Case,
    Exists,
    ExpressionWrapper,
    F,
    OuterRef,
    Q,
    QuerySet,
    Subquery,
    TextField,
    Value,
    When,
)
from django.db.models.functions import Left, Length, StrIndex
from django.db.models.lookups import GreaterThan, LessThanOrEqual
from pydantic_core import from_json

from ledger.core.enums import ActionType
from ledger.core.errors import Missing
from ledger.core.json_text import Json, dumps, fingerprint, line, sha256
from ledger.core.long_values import NO_EVIDENCE
from ledger.core.protocol.events import is_known
from ledger.core.requests import Lacking, values_of_step
from ledger.core.rules.recovery.decisions import LONGEST_REASON
from ledger.db import payloads
from ledger.models import Action, Event, HttpRequest, Payload, Project, Run, Step
from ledger.models.packing import Whole
from ledger.reads.finding.text_search import containing

_LONGEST_NAME = 200
WHOLE_REASON = 13 * LONGEST_REASON  # A decision's payload begins with it, and a character may take twelve in JSON.


@dataclass(frozen=True)
class Entry:
    """An event, with its record and payload opened."""

    run: str
    seq: int
    type: str
    actor: str
    recorded_at: float
    hash: str
    step: str | None
    attempt: int | None
    at: float | None
    facts: Json
    changes: Json
    content: Json | None  # None if it was erased.
    unknown: Json = field(default_factory=dict)  # An agent's own fields, kept apart so that none passes for ours.


def runs(
    project: Project,
    status: str = "",
    agent: str = "",
    needs_attention: bool | None = None,
    label: str = "",
    parent: str = "",
) -> QuerySet[Run]:
    """`label` is NAME=VALUE, or a NAME with any value."""
    found = Run.objects.of(project).select_related("project").order_by("-id")
    if status:
        found = found.filter(status=line(status))
    if agent:
        found = found.filter(agent=line(agent))
    if needs_attention is not None:
        found = found.filter(needs_attention=needs_attention)
    if parent:
        found = found.filter(parent=parent)
    if label:
        found = found.filter(_labelled(label))
    return found


def _labelled(label: str) -> Q:
    """A name may hold "=" as well as a value may, so each reading counts."""
    cuts = [at for at, character in enumerate(label[: _LONGEST_NAME + 1]) if character == "="]
    members = [f"{dumps(label)}:", *(f"{dumps(label[:at])}:{dumps(label[at + 1 :])}" for at in cuts)]
    # Quotes are escaped inside a JSON string, so this matches only a whole member. SQLite's LIKE would ignore case.
    found = (GreaterThan(StrIndex("labels", Value(opening + member)), 0) for member in members for opening in "{,")
    return Q(*found, _connector=Q.OR)


def search(found: QuerySet[Run], q: str) -> QuerySet[Run]:
    """No index serves this: it reads each run and its steps until it has enough."""
    if q := line(q).strip():
        texts = Q(name=q) | containing("tool", q) | containing("key_text", q) | containing("resource_text", q)
        steps = Step.objects.filter(texts | Q(idempotency_key=q), run=OuterRef("pk"))
        found = found.filter(containing("name", q) | containing("title", q) | Q(agent=q) | Exists(steps))
    return found


def effects(
    project: Project, key: str | None = None, resource: str | None = None, tool: str | None = None
) -> QuerySet[Step]:
    """Was this done already? It goes by fingerprints, so it finds a step whose payloads were erased too."""
    secret = bytes.fromhex(project.secret)
    found = Step.objects.filter(run__project=project).select_related("run")
    if key is not None:
        found = found.filter(key=fingerprint(secret, "key", key), key__gt="")
    if resource is not None:
        found = found.filter(resource=fingerprint(secret, "resource", resource), resource__gt="")
    if tool is not None:
        found = found.filter(tool=line(tool))
    return found.order_by("-run_id", "position")


def at_most(column: str, characters: int, otherwise: str) -> Case:
    """A text column, or a stand-in where it is long: a page of rows must not pull in megabytes."""
    fits = LessThanOrEqual(Length(column), characters)
    return Case(When(fits, then=column), default=Value(otherwise), output_field=TextField())


def entries(events: QuerySet[Event], max_content: int | None = None, max_decision: int = WHOLE_REASON) -> list[Entry]:
    """In the order given. With `max_content`, only so many characters of a payload are read, or `max_decision`."""
    most = Case(When(Q(is_decision=True), then=Value(max_decision)), default=Value(max_content))
    text = F("text") if max_content is None else Left("text", most)
    own = Payload.objects.filter(run=OuterRef("run"), seq=OuterRef("seq"))
    payload = own.alias(is_decision=ExpressionWrapper(OuterRef("decision"), BooleanField())).values(kept=Whole(text))
    rows = events.annotate(payload=Subquery(payload)).values_list(Whole("record"), "hash", "payload", "decision")
    return [
        _entry(json.loads(record), digest or sha256(record), text if decision or not text else text[:max_content])
        for record, digest, text, decision in rows
    ]


def head(text: str) -> Json:
    """As much of a stored JSON object as `text`, its first characters, holds."""
    try:
        fields = json.loads(text)
    except ValueError:
        try:
            fields = from_json(text, allow_partial="trailing-strings")
        except ValueError:  # A lone surrogate, or a cut inside an escape.
            return {}
    return fields if isinstance(fields, dict) else {}


def content(run: Run, seq: int) -> Json | None:
    text = Payload.objects.filter(run=run, seq=seq).values_list(Whole("text"), flat=True).first() if seq else None
    return json.loads(text)["content"] if text else None


def undo_call(step: Step) -> Json | None:
    """The undo that was last approved for the step, or else the one that it declared."""
    payloads.fill([step])
    if step.has_undo or step.default_undo:
        return step.undo_call(step.default_undo)
    sent = Action.objects.filter(run=step.run_id, type=ActionType.COMPENSATE, step=step.name).order_by("-seq")
    if row := HttpRequest.objects.filter(id=Subquery(sent.values("request")[:1])).first():
        with suppress(Lacking):
            run = Run.objects.get(pk=step.run_id)
            return row.definition.call(values_of_step(run.name, step, run.from_log))
    return None


def outcome(step: Step) -> Json:
    return outcomes([step])[0]


def outcomes(steps: Iterable[Step]) -> list[Json]:
    """What was reported of each step. A reused step has its source's, which is in another run."""
    steps = list(steps)
    sources: dict[tuple[str, str, str], Step] = {}
    reused = [step for step in steps if step.reused and not step.withheld]
    told = Step.objects.only("evidence", "evidence_seq", "key")
    if keys := {step.key for step in reused if step.key}:
        holders = told.filter(key__in=keys, key__gt="", reused=False).annotate(run_name=F("run__name"))
        sources = {(one.key, one.run_name, one.name): one for one in holders}
    for step in (one for one in reused if not one.key):  # It took a twin's lost result.
        source = told.get(run__project=step.run.project_id, run__name=step.source_run, name=step.source_step)
        sources["", step.source_run, step.source_step] = source
    for source in sources.values():
        source.declaration = "{}"
    reporters = [sources.get((step.key, step.source_run, step.source_step), step) for step in steps]
    payloads.fill(reporters)
    return [
        json.loads(NO_EVIDENCE if step.withheld else reporter.evidence)
        for step, reporter in zip(steps, reporters, strict=True)
    ]


def _entry(record: Json, record_hash: str, payload: str | None) -> Entry:
    erased = payload is None and "payload" in record
    sent = head(payload).get("content", {}) if payload else {}
    unknown = {name: value for name, value in sent.items() if not is_known(record["type"], name)}
    return Entry(
        *(record["run"], record["seq"], record["type"], record["actor"], record["recorded_at"], record_hash),
        *(record.get("step"), record.get("attempt"), record.get("at"), record["facts"], record["changes"]),
        content=None if erased else {name: value for name, value in sent.items() if name not in unknown},
        unknown=unknown,
    )


def after(order: Sequence[str], place: Sequence[Any]) -> Q:
    """The rows that follow this place in the order."""
    condition = Q()
    tied: dict[str, Any] = {}
    for column, value in zip(order, place, strict=True):
        name = column.lstrip("-")
        condition |= Q(**tied, **{f"{name}__{'lt' if column.startswith('-') else 'gt'}": value})
        tied[name] = value
    return condition


def run_named(project: Project, name: str) -> Run:
    """Another project's run gets the same answer as one that does not exist."""
    run = Run.objects.of(project).filter(name=name).first() if name.isprintable() else None
    if run is None:
        raise Missing("not_found", f"The project {project.slug} has no run {name!r}.")
    run.project = project
    return run


def epoch(moment: datetime | None) -> float | None:
    """A time without a zone is in UTC."""
    return None if moment is None else moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
