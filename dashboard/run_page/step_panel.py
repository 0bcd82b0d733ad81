"""Everything about one step, for the panel beside the timeline."""

import json
from dataclasses import dataclass
from typing import Any

from django.utils.html import format_html
from django.utils.safestring import SafeString

from dashboard.links import resource_link, run_url, source_url
from dashboard.run_page import step_queries
from dashboard.text import diffs, labels, masking, values
from dashboard.text.diffs import Diff
from dashboard.text.events import disputes, sentences, timeline
from dashboard.text.events.timeline import Line
from dashboard.text.labels import Look
from dashboard.text.markup import code, text
from dashboard.text.values import Shown
from ledger.core.enums import ActionType, Effect, Orphaned, State
from ledger.core.json_text import Json
from ledger.core.protocol.context import MESSAGES
from ledger.core.requests import values_of_step
from ledger.core.rules.recovery import planner
from ledger.core.rules.recovery.previews import SERVES
from ledger.db import payloads
from ledger.delivery import default_undos
from ledger.models import Action, Event, Group, HttpRequest, Run, Step
from ledger.reads import context, queries
from ledger.reads.queries import Entry

MAX_EVIDENCE = 40
MAX_AFTER = 10
PARTS = {
    "error": "Error",
    "args": "Arguments",
    "planned_args": "Arguments in the plan",
    "result": "Result",
    "result_head": "Start of the result",
    "observed": "Observed",
    "expect": "Expected",
    "undo": "Undo",
    "user_message": "What the model was asked",
    "model_message": "What the model said",
}


@dataclass(frozen=True)
class Part:
    name: str
    heading: str
    shown: Shown


@dataclass(frozen=True)
class Mismatch:
    why: str
    sides: tuple[Part, Part]  # What was expected, and what came.


@dataclass(frozen=True)
class Departure:
    """An argument that is not as planned."""

    name: str
    planned: str
    sent: str


@dataclass(frozen=True)
class Panel:
    step: Step
    look: Look
    meaning: SafeString
    flags: list[Look]
    diff: Diff | None
    mismatch: Mismatch | None
    departures: list[Departure]
    parts: list[Part]
    messages: list[Part]
    messages_erased: bool
    group: Group | None
    after: list[tuple[Step, Look]]
    after_left_out: int
    result_missing: bool
    erased: str  # What of it an erasure took, with the verb.
    handles: list[tuple[str, str]]  # What to search for in the outside system.
    missed: Step | None
    can_probe: bool
    undo: str
    evidence: list[Line]
    evidence_left_out: int
    probe: Action | None
    repairable: bool
    undoable: bool


def parts_of(step: Step) -> dict[str, Any]:
    """The step's payloads, under the names in `PARTS`."""
    payloads.fill([step])
    return {**step.declared, **queries.outcome(step), **context.messages([step])[0]}


def describe(run: Run, step: Step) -> Panel:
    found = parts_of(step)
    headings = {**PARTS, "error": "What the log reports"} if run.from_log else PARTS
    mismatch, departures = _mismatch(found), _departures(found)
    told = {"expect", "undo", *MESSAGES, *(side.name for side in (mismatch.sides if mismatch else ()))}
    if departures:
        told.add("planned_args")
    after = step.after.splitlines()
    handles = [("idempotency key", step.idempotency_key if step.effect != Effect.READ and not run.from_log else "")]
    if step.reason == Orphaned.UNDO_UNKNOWN or step.state == State.COMPENSATING:
        sent = Action.objects.filter(run=run, type=ActionType.COMPENSATE, step=step.name, idempotency_key__gt="")
        undo_key = sent.order_by("-seq").values_list("idempotency_key", flat=True).first() or ""
        handles = [("the undo's idempotency key", undo_key), ("that of the call itself", handles[0][1])]
    handles += [("key", step.key_text), ("trace id", step.trace_id), ("step id", step.name)]
    shown = [(name, values.line(value, 300)) for name, value in handles if value]
    if step.resource:
        version = f" · version {step.resource_version:,}" if step.resource_version else ""
        link = resource_link(run.project, step.resource, step.resource_text)
        shown.insert(-1, ("resource", format_html("{}{}", link, version)))
    seqs = [int(seq) for seq in step.trail.split()]
    events = Event.objects.filter(run=run, seq__in=seqs[-MAX_EVIDENCE:]).order_by("seq")
    entries = queries.entries(events, sentences.HEAD)
    probes = Action.objects.filter(run=run, type=ActionType.PROBE, step=step.name).order_by("-seq")
    return Panel(
        step=step,
        look=step_queries.look(step, run.from_log),
        meaning=_meaning(run, step, entries),
        flags=[labels.FLAG[flag] for flag in step.flags if flag != ("disputed" if step.disputed else "reused")],
        diff=diffs.of(found) if step.effect != Effect.READ else None,
        mismatch=mismatch,
        departures=departures,
        parts=[
            Part(name, heading, values.show(found[name]))
            for name, heading in headings.items()
            if found.get(name) is not None and name not in told
        ],
        messages=[Part(name, PARTS[name], values.show(found[name])) for name in MESSAGES if name in found],
        messages_erased=context.is_erased(run, step),
        group=Group.objects.filter(run=run, name=step.group).first() if step.group else None,
        after=[
            (one, step_queries.look(one, run.from_log))
            for one in step_queries.of(run).filter(name__in=after[:MAX_AFTER])
        ],
        after_left_out=max(0, len(after) - MAX_AFTER),
        result_missing=bool(found.get("result_missing")) and not 0 < step.evidence_seq < run.erased_seq,
        erased=_erased(run, step),
        handles=shown,
        missed=_missed(run, step),
        can_probe=step.state == State.ORPHANED and step.reason != Orphaned.UNDO_UNKNOWN and _has_probe(run, step),
        undo=values.call(_undo(run, step)),
        evidence=timeline.evidence(run, step, entries),
        evidence_left_out=max(0, len(seqs) - MAX_EVIDENCE),
        probe=probes.first() if step.state == State.ORPHANED else None,
        repairable=step.deferred or step.state not in (State.RUNNING, State.COMPENSATING),
        undoable=step.stands and run.status in SERVES["compensate"],
    )


def _missed(run: Run, step: Step) -> Step | None:
    other, _, name = step.missed.partition("/")
    found = step_queries.light().filter(run__project=run.project, run__name=other, name=name)
    return found.select_related("run__project").first() if step.missed else None


def _has_probe(run: Run, step: Step) -> bool:
    if step.has_probe or not step.is_write:
        return step.has_probe
    row = HttpRequest.objects.filter(project=run.project, kind="probe", subject=step.tool, current=True).first()
    return row is not None and not row.definition.lacking(values_of_step(run.name, step, run.from_log))


def _erased(run: Run, step: Step) -> str:
    asked, told = (0 < seq < run.erased_seq for seq in (step.declared_seq, step.evidence_seq))
    return ("arguments and result were" if told else "arguments were") if asked else "result was" if told else ""


def _undo(run: Run, step: Step) -> Json | None:
    """The one that an approval would use now, or else the one that was used."""
    if step.stands and not step.has_undo:
        return planner.write_of(run.name, step, run.status, default_undos.of(run.project), run.from_log).call
    return queries.undo_call(step)


def _mismatch(found: dict[str, Any]) -> Mismatch | None:
    if not found.get("mismatch"):
        return None
    came = next((name for name in ("observed", "result_head") if found.get(name) is not None), "result")
    expected = Part("expect", "Expected", values.show(found.get("expect")))
    sides = expected, Part(came, "What came", values.show(found.get(came)))
    return Mismatch(values.line(found["mismatch"], 500), sides)


def _departures(found: dict[str, Any]) -> list[Departure]:
    """A plan may leave arguments out, so only those that it names can differ."""
    planned, sent = found.get("planned_args"), found.get("args")
    if not (isinstance(planned, dict) and isinstance(sent, dict)):
        return []

    def shown(args: dict[str, Any], name: str) -> str:
        if name not in args:
            return "left out"
        return values.line(json.dumps(masking.value(args[name], name), ensure_ascii=False))

    names = [name for name in planned if name not in sent or sent[name] != planned[name]][: values.MAX_PAIRS]
    return [Departure(values.line(name), shown(planned, name), shown(sent, name)) for name in names]


def _meaning(run: Run, step: Step, entries: list[Entry]) -> SafeString:
    if step.disputed:
        why = disputes.explain(run, step, entries)
        return format_html("{} It counts as {} until someone finds out what happened.", why, step.state)
    if step.state == State.FAILED and step.effect == Effect.READ and step.result_try == step.tries > 0:
        return text("It answered, but not with what was expected, so the answer does not count.")
    if step.state == State.ORPHANED:
        return text(_doubt(run, step))
    if step.deferred:
        return text("It was handed to something outside the agent, and its outcome has not come yet.")
    if step.reused:
        url = source_url(run, step.source_run, step.source_step)
        sentence = 'It was not executed: <a href="{}">a step of {}</a>{} had already done it.'
        return format_html(sentence, url, code(step.source_run), " with the same key" if step.key else "")
    if step.state == State.COMMITTED and step.effect == Effect.READ:
        return text("It was a read, and it answered.")
    if step.state == State.COMMITTED and step.undoes:
        return format_html('It undid <a href="{}">an earlier step</a>.', run_url(run, step=step.undoes))
    return text(step_queries.look(step, run.from_log).meaning)


def _doubt(run: Run, step: Step) -> str:
    if step.reason == Orphaned.UNDO_UNKNOWN:
        return "It happened, but nobody knows whether its undo went through."
    why = "the log has no result for it" if run.from_log else labels.WHY_ORPHANED[step.reason]
    safe = "" if step.blocking else " It is safe to repeat."
    return f"It may or may not have happened: {why}.{safe}"
