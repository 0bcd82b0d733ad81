"""Events, told as sentences: between the steps of a timeline, and as the evidence about one step."""

import json
from dataclasses import dataclass, fields
from typing import ClassVar

from django.db.models import OuterRef, QuerySet, Subquery
from django.db.models.functions import Left
from django.utils.html import format_html
from django.utils.safestring import SafeString

from dashboard import payloads, steps, wording
from dashboard.markup import code, quote, text
from dashboard.spans import age
from ledger.core.words import ActionType, Reason, State, Status, Verdict
from ledger.models import Event, Payload, Run, Step
from ledger.queries import Entry

HEAD = 4_000  # Characters of a payload that a sentence may draw on.

_VERDICTS = {
    Verdict.APPLIED: "as having happened",
    Verdict.NOT_APPLIED: "as not having happened",
    Verdict.UNDONE: "as undone by hand",
}
_DECISIONS = {"pause": "paused the run", "close": "closed the run as it is", "note": "noted"}
_FINISHES = {
    "ok": "The agent finished",
    "idle": "The agent ended its turn",
    "handoff": "The agent handed the run over",
    "halted": "The agent halted",
    "failed": "The agent failed",
}
_RECEIPTS = {"ok": "ok", "error": "an error", "unknown": "outcome unknown", "skipped": "skipped"}
_PROBES = {"applied": "it happened", "not_applied": "it has not happened"}
_PLAIN = {
    "budget": "The budget was changed",
    "revival": "The agent was heard from again",
    "auto_resume": "Cleared to resume by itself, as nothing was in doubt",
    "timeout": "Its timeout passed",
    "usage": "Usage was reported",
}


@dataclass(frozen=True)
class Line:
    kind: ClassVar[str] = "event"
    seq: int
    at: float
    words: SafeString
    human: bool


def read(run: Run, events: QuerySet[Event]) -> list[Entry]:
    """Entries with no more than the head of each payload, however large the results in them are."""
    head = Payload.objects.filter(run=OuterRef("run"), seq=OuterRef("seq")).values_list(Left("text", HEAD))
    entries = []
    for stored, digest, payload in events.filter(run=run).order_by("seq").values_list("record", "hash", Subquery(head)):
        record = json.loads(stored) | {"hash": digest, "content": payloads.head(payload or "{}").get("content", {})}
        entries.append(Entry(**{field.name: record.get(field.name) for field in fields(Entry)}))
    return entries


def milestones(run: Run, entries: list[Entry]) -> list[Line]:
    named = {step.name: step for step in steps.of(run).filter(name__in=[e.step for e in entries if e.step])}
    lines = []
    for entry in entries:
        step = named.get(entry.step or "")
        subject = format_html("step {}, {},", step.position, code(step.tool)) if step else text("a step")
        if words := _tell(run, entry, subject):
            lines.append(_line(run, entry, words))
    return lines


def evidence(run: Run, step: Step, entries: list[Entry]) -> list[Line]:
    lines = []
    for entry in entries:
        if entry.type in ("intent", "receipt") and entry.step != step.name:
            words = text("Another step was reported" if entry.type == "receipt" else "Another step was started")
        elif entry.type == "action" and entry.step != step.name:
            words = text("Its turn came")
        else:
            subject = text("it" if entry.step == step.name else "another step")
            words = _tell(run, entry, subject) or text(entry.type.capitalize())
        change = entry.changes.get("steps", {}).get(step.name, {})
        state = "disputed" if change.get("disputed") else change.get("state")
        if state and not (entry.type == "intent" and state == State.RUNNING):
            words = format_html("{} →&nbsp;<b>{}</b>", words, state)
        lines.append(_line(run, entry, words))
    return lines


def _line(run: Run, entry: Entry, words: SafeString) -> Line:
    human = entry.type in (*_DECISIONS, "repair", "probe", "recovery")
    # One clock keeps the lines in order. Only for a log is the ledger's own, the time of the import, of no use.
    at = entry.at if entry.at is not None and payloads.is_logged(run) else entry.recorded_at
    return Line(entry.seq, at, words, human)


def _saying(words: str | SafeString, entry: Entry, field: str = "reason", limit: int = 200) -> SafeString:
    said = (entry.content or {}).get(field)
    return format_html("{}: {}", words, quote(said, limit)) if said else format_html("{}", words)


def _tell(run: Run, entry: Entry, subject: SafeString) -> SafeString | None:
    """None for an event that changed nothing worth a line."""
    if deed := _deed(entry, subject):
        return _saying(format_html("<b>{}</b> {}", entry.actor, deed), entry, limit=HEAD)
    if entry.type in ("plan", "intent", "receipt", "action", "dispute"):
        return _of_a_step(run, entry)
    if entry.type in ("start", "finish", "hold", "release", "conflict"):
        return _of_the_agent(run, entry)
    return _of_the_ledger(entry)


def _deed(entry: Entry, subject: SafeString) -> str | SafeString:
    match entry.type:
        case "repair":
            return format_html("marked {} {}", subject, _VERDICTS[entry.facts["verdict"]])
        case "probe":
            return format_html("asked for {} to be probed", subject)
        case "recovery" if entry.facts["kind"] == "resume":
            return "approved a resume"
        case "recovery":
            undos = sum(made["type"] == ActionType.COMPENSATE for made in entry.facts.get("actions", {}).values())
            return f"approved {wording.count(undos, 'undo')}"
    return _DECISIONS.get(entry.type, "")


def _of_a_step(run: Run, entry: Entry) -> SafeString:
    facts = entry.facts
    match entry.type, facts.get("decision"):
        case "plan", _:
            return text("Planned")
        case "intent", "go":
            return text(f"Intent granted, try {facts['try']}")
        case "intent", "done":
            return text("Asked again, and answered with the stored result")
        case "intent", "stop":
            return format_html("Intent refused: {}", code(facts.get("reason", "")))
        case "intent", _:
            return text("The log shows the call" if payloads.is_logged(run) else "The call was reported")
        case "receipt", _ if payloads.is_logged(run):
            return text("The log shows an error" if facts["outcome"] == "error" else "The log shows its answer")
        case "receipt", _:
            return _saying(f"Receipt for try {facts['try']}: {_RECEIPTS[facts['outcome']]}", entry, "error", 100)
        case "dispute", _:
            sentence = "A step of {} with the same key is now {}"
            return format_html(sentence, code(facts["source_run"]), facts["source_state"])
    return _of_an_action(entry)


def _of_an_action(entry: Entry) -> SafeString:
    outcome = entry.facts["outcome"]
    if entry.facts["kind"] == ActionType.PROBE:
        early = ", but the call may still be in flight" if entry.facts.get("too_early") else ""
        return _saying(f"Probe: {_PROBES.get(outcome, 'no clear answer')}{early}", entry, "error")
    words = {"ok": "Its undo succeeded", "error": "Its undo failed"}.get(outcome, "Its undo got no clear answer")
    return _saying(words, entry, "error")


def _of_the_agent(run: Run, entry: Entry) -> SafeString | None:
    change = entry.changes.get("run", {})
    if entry.facts.get("decision") in ("stop", "done"):
        return None
    match entry.type:
        case "start":
            return format_html("<b>Attempt {}</b> started", change["attempt"]) if "attempt" in change else None
        case "finish" if payloads.is_logged(run):
            return _saying("End of the log", entry)
        case "finish":
            words = _FINISHES[entry.facts.get("outcome", "ok")]
            return _saying(words + (", with work open" if change.get("reason") == Reason.INCOMPLETE else ""), entry)
        case "hold":
            until = change.get("held_until")
            return _saying(f"Held for up to {age(round(until - entry.recorded_at))}" if until else "Held", entry)
        case "release" if "status" not in change:
            return None
        case "release":
            return text("Released" if change["status"] == Status.RESUMING else "Released, but it could not go on")
    conflict, action = _saying("Conflict", entry, "cause"), entry.facts.get("action")
    return format_html("{} · the agent chose {}", conflict, code(action)) if action else conflict


def _of_the_ledger(entry: Entry) -> SafeString:
    match entry.type:
        case "lapse" if entry.changes.get("run", {}).get("status") == Status.IDLE:
            return text("Went quiet, with nothing open")
        case "lapse":
            return text("The lease lapsed: the agent went silent")
        case "expiry" if entry.facts["reason"] == Reason.HOLD_EXPIRED:
            return text("The hold ran out")
        case "expiry":
            return text("No agent picked the run up in time")
        case "raised":
            return format_html("An effect in doubt here stopped run {}", code(entry.facts["source_run"]))
    return text(_PLAIN.get(entry.type, entry.type.capitalize()))
