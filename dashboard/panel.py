"""Everything about one step, for the panel beside the timeline."""

from dataclasses import dataclass
from typing import Any

from django.utils.html import format_html
from django.utils.safestring import SafeString

from dashboard import narration, payloads, steps, wording
from dashboard.addresses import run_url
from dashboard.markup import code, text
from dashboard.narration import Line
from dashboard.payloads import Shown
from dashboard.wording import Look
from ledger import queries
from ledger.core.recovery import SERVES
from ledger.core.words import ActionType, Effect, Orphaned, State
from ledger.models import Action, Event, Run, Step

MAX_EVIDENCE = 40
PARTS = {
    "error": "Error",
    "args": "Arguments",
    "planned_args": "Arguments in the plan",
    "mismatch": "How it differs from what was expected",
    "result": "Result",
    "result_head": "Start of the result",
    "observed": "Observed",
    "expect": "Expected",
}


@dataclass(frozen=True)
class Part:
    name: str
    heading: str
    shown: Shown


@dataclass(frozen=True)
class Panel:
    step: Step
    look: Look
    meaning: SafeString
    flags: list[Look]
    parts: list[Part]
    result_missing: bool
    handles: list[tuple[str, str]]  # What to search for in the outside system.
    undo: str
    evidence: list[Line]
    evidence_left_out: int
    probe: Action | None
    repairable: bool
    undoable: bool


def values(step: Step) -> dict[str, Any]:
    """The step's payloads, under the names in `PARTS`."""
    return {**step.declared, **queries.outcome(step)}


def describe(run: Run, step: Step) -> Panel:
    logged = payloads.is_logged(run)
    found = values(step)
    headings = {**PARTS, "error": "What the log reports"} if logged else PARTS
    if not found.get("mismatch"):
        found.pop("expect", None)
    handles = [("idempotency key", step.idempotency_key if step.effect != Effect.READ and not logged else "")]
    handles += [("key", step.key_text), ("resource", step.resource_text), ("step id", step.name)]
    seqs = [int(seq) for seq in step.trail.split()]
    events = Event.objects.filter(seq__in=seqs[-MAX_EVIDENCE:])
    probes = Action.objects.filter(run=run, type=ActionType.PROBE, step=step.name).order_by("-seq")
    return Panel(
        step=step,
        look=steps.look(step, logged),
        meaning=meaning(run, step),
        flags=[wording.FLAG[flag] for flag in step.flags if flag != "disputed"],
        parts=[
            Part(name, heading, payloads.show(found[name]))
            for name, heading in headings.items()
            if found.get(name) is not None
        ],
        result_missing=bool(found.get("result_missing")),
        handles=[(name, payloads.line(value, 300)) for name, value in handles if value],
        undo=payloads.call(found.get("undo")),
        evidence=narration.evidence(run, step, narration.read(run, events)),
        evidence_left_out=max(0, len(seqs) - MAX_EVIDENCE),
        probe=probes.first() if step.has_probe and step.state == State.ORPHANED else None,
        repairable=step.state not in (State.RUNNING, State.COMPENSATING),
        undoable=step.stands and run.status in SERVES["compensate"],
    )


def meaning(run: Run, step: Step) -> SafeString:
    if step.disputed:
        return text(f"The evidence conflicts. It counts as {step.state} until someone finds out what happened.")
    if step.state == State.ORPHANED:
        return text(_doubt(run, step))
    if step.reused:
        url = run_url(Run(project=run.project, name=step.source_run), step=step.source_step)
        sentence = 'It was not executed: <a href="{}">a step of {}</a> with the same key had already done it.'
        return format_html(sentence, url, code(step.source_run))
    if step.state == State.COMMITTED and step.effect == Effect.READ:
        return text("It was a read, and it answered.")
    if step.state == State.COMMITTED and step.undoes:
        return format_html('It undid <a href="{}">an earlier step</a>.', run_url(run, step=step.undoes))
    return text(steps.look(step, payloads.is_logged(run)).meaning)


def _doubt(run: Run, step: Step) -> str:
    if step.reason == Orphaned.UNDO_UNKNOWN:
        return "It happened, but nobody knows whether its undo went through."
    why = "the log has no result for it" if payloads.is_logged(run) else wording.WHY_ORPHANED[step.reason]
    safe = "" if step.blocking else " It is safe to repeat."
    return f"It may or may not have happened: {why}.{safe}"
