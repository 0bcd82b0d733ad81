"""Events, told as sentences: between the steps of a timeline, and as the evidence about one step."""

from dataclasses import dataclass, replace
from itertools import groupby, islice
from typing import ClassVar

from django.db.models import Exists, OuterRef
from django.utils.html import format_html
from django.utils.safestring import SafeString

from dashboard.run_page import step_queries
from dashboard.text import labels, units, values
from dashboard.text.markup import clock, code, joined, quote, text
from dashboard.text.units import age
from ledger.core.enums import LEDGER, ActionType, Reason, State, Status, Verdict
from ledger.core.json_text import Json
from ledger.models import Attempt, Event, Run, Step
from ledger.reads.queries import Entry

MAX_SOURCES = 3
HEAD = 4_000  # Characters of a payload that a sentence may draw on.

VERDICTS = {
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
    stop: bool = False  # An intent that was refused.


def milestones(run: Run, entries: list[Entry]) -> list[Line]:
    named = {step.name: step for step in step_queries.of(run).filter(name__in=[e.step for e in entries if e.step])}
    endings = _endings(run, [entry.seq for entry in entries if entry.type in ("finish", "hold")])
    lines = []
    # An agent that asks again and again gets one line.
    for _, alike in groupby(entries, lambda e: (e.step, e.facts.get("reason")) if e.type == "intent" else e.seq):
        *before, entry = alike
        step = named.get(entry.step or "")
        if entry.type == "intent":
            lines.append(replace(_line(run, entry, _stopped(entry, step, len(before) + 1)), stop=True))
            continue
        subject = format_html("step {}, {},", step.position, code(step.tool)) if step else text("a step")
        if words := _tell(run, entry, step, subject):
            lines.append(_line(run, entry, format_html("{}{}", words, endings.get(entry.seq, ""))))
    return lines


def _endings(run: Run, seqs: list[int]) -> dict[int, str]:
    """What each attempt had spent and saved, by the event that ended it."""
    within = {"seq__gt": OuterRef("started_seq"), "seq__lt": OuterRef("said_seq")}
    saved = Exists(Event.objects.filter(run=run, type="checkpoint", stopped=False, **within))
    endings = {}
    for attempt in Attempt.objects.filter(run=run, said_seq__in=seqs).annotate(saved=saved):
        spent = units.spent(attempt)
        kept = " · checkpoint saved" if vars(attempt)["saved"] and attempt.outcome != "ok" else ""
        endings[attempt.said_seq] = (f" · {spent} spent" if spent else "") + kept
    return endings


def _stopped(entry: Entry, step: Step | None, times: int) -> SafeString:
    tool = code(step.tool if step else (entry.content or {}).get("tool", entry.step))
    subject = format_html("step {}, {}", step.position, tool) if step else tool
    why = _why_stopped(entry, step)
    return format_html("<b>Stopped</b> {}{}: {}", subject, f", {times} times" if times > 1 else "", why)


def _why_stopped(entry: Entry, step: Step | None) -> str:
    reason = entry.facts.get("reason", "")
    if reason == "budget" and step and step.group:
        return "the budget could not cover its whole group"
    return labels.WHY_STOPPED.get(reason, f"the run was {reason}")


def evidence(run: Run, step: Step, entries: list[Entry]) -> list[Line]:
    lines = []
    for entry in entries:
        if entry.type in ("intent", "receipt") and entry.step != step.name:
            words = text("Another step was reported" if entry.type == "receipt" else "Another step was started")
        elif entry.type == "action" and entry.step != step.name:
            words = text("Its turn came")
        else:
            subject = text("it" if entry.step == step.name else "another step")
            words = _tell(run, entry, step, subject) or text(entry.type.capitalize())
        change = entry.changes.get("steps", {}).get(step.name, {})
        state = "disputed" if change.get("disputed") else change.get("state")
        if state and not (entry.type == "intent" and state == State.RUNNING):
            words = format_html("{} →&nbsp;<b>{}</b>", words, state)
        lines.append(_line(run, entry, words))
    return lines


def _line(run: Run, entry: Entry, words: SafeString) -> Line:
    human = entry.type in (*_DECISIONS, "repair", "probe", "proposal", "recovery") or (
        entry.type == "erasure" and entry.actor != LEDGER
    )
    # One clock keeps the lines in order. Only for a log is the ledger's own, the time of the import, of no use.
    at = entry.at if entry.at is not None and values.is_logged(run) else entry.recorded_at
    return Line(entry.seq, at, words, human)


def _saying(words: str | SafeString, entry: Entry, field: str = "reason", limit: int = 200) -> SafeString:
    said = (entry.content or {}).get(field)
    return format_html("{}: {}", words, quote(said, limit)) if said else format_html("{}", words)


def _tell(run: Run, entry: Entry, step: Step | None, subject: SafeString) -> SafeString | None:
    """None for an event that changed nothing worth a line."""
    if did := _did(entry, subject):
        return _saying(format_html("<b>{}</b> {}", entry.actor, did), entry, limit=HEAD)
    if entry.type in ("plan", "intent", "receipt", "action", "dispute"):
        return _of_a_step(run, entry, step)
    if entry.type in ("start", "finish", "hold", "release", "budget", "conflict"):
        return _of_the_agent(run, entry)
    return _of_the_ledger(entry)


def _did(entry: Entry, subject: SafeString) -> str | SafeString:
    match entry.type:
        case "repair":
            return format_html("marked {} {}", subject, VERDICTS[entry.facts["verdict"]])
        case "probe":
            return format_html("asked for {} to be probed", subject)
        case "erasure":
            return "erased the run's values"
        case "proposal":
            return "approved an undo, for a second person to confirm"
        case "recovery" if entry.facts["kind"] == "resume":
            return "approved a resume"
        case "recovery":
            undos = sum(made["type"] == ActionType.COMPENSATE for made in entry.facts.get("actions", {}).values())
            return f"{'confirmed' if 'confirms' in entry.facts else 'approved'} {labels.count(undos, 'undo')}"
    return _DECISIONS.get(entry.type, "")


def _of_a_step(run: Run, entry: Entry, step: Step | None) -> SafeString:
    facts = entry.facts
    match entry.type, facts.get("decision"):
        case "plan", _:
            return text("Planned")
        case "intent", "go":
            return text(f"Intent granted, try {facts['try']}")
        case "intent", "done" if _change(entry).get("reused"):
            return format_html("Answered with the result from {}", code(_change(entry)["source_run"]))
        case "intent", "done":
            return text("Asked again, and answered with the stored result")
        case "intent", "stop":
            return text(f"Stopped: {_why_stopped(entry, step)}")
        case "intent", _:
            return text("The log shows the call" if values.is_logged(run) else "The call was reported")
        case "receipt", _ if values.is_logged(run):
            return text("The log shows an error" if facts["outcome"] == "error" else "The log shows its answer")
        case "receipt", _:
            return _of_a_receipt(entry)
        case "dispute", _:
            sentence = "A step of {} with the same key is now {}"
            return format_html(sentence, code(facts["source_run"]), facts["source_state"])
    return _of_an_action(entry)


def _change(entry: Entry) -> Json:
    change: Json = entry.changes.get("steps", {}).get(entry.step, {})
    return change


def _of_a_receipt(entry: Entry) -> SafeString:
    change, outcome = _change(entry), entry.facts["outcome"]
    words = f"{'Late receipt' if change.get('late') else 'Receipt'} for try {entry.facts['try']}: {_RECEIPTS[outcome]}"
    if outcome == "ok" and change.get("state") in (State.FAILED, State.ORPHANED):
        words += ", but not what was expected"
    return _saying(words, entry, "error", 100)


def _of_an_action(entry: Entry) -> SafeString:
    outcome = entry.facts["outcome"]
    if entry.facts["kind"] == ActionType.PROBE:
        early = ", but the call may still be in flight" if entry.facts.get("too_early") else ""
        said = "error" if "error" in (entry.content or {}) else "result"
        return _saying(f"Probe: {_PROBES.get(outcome, 'no clear answer')}{early}", entry, said)
    words = {"ok": "Its undo succeeded", "error": "Its undo failed"}.get(outcome, "Its undo got no clear answer")
    return _saying(words, entry, "error")


def _of_the_agent(run: Run, entry: Entry) -> SafeString | None:
    change = entry.changes.get("run", {})
    if entry.facts.get("decision") in ("stop", "done"):
        return None
    match entry.type:
        case "start" if "attempt" not in change:
            return None
        case "start":
            limit = units.budget((entry.content or {}).get("budget"))
            return format_html("<b>Attempt {}</b> started{}", change["attempt"], limit and f" · budget {limit}")
        case "budget" if entry.content is None:
            return text("The budget was changed")
        case "budget":
            limit = units.budget((entry.content or {}).get("budget"))
            return text(f"Budget changed to {limit}, from the next boundary on" if limit else "The budget was lifted")
        case "finish" if values.is_logged(run):
            return _saying("End of the log", entry)
        case "finish":
            words = _FINISHES[entry.facts.get("outcome", "ok")]
            return _saying(words + (", with work open" if change.get("reason") == Reason.INCOMPLETE else ""), entry)
        case "hold":
            held, until = _saying(format_html("<b>{}</b>", "Held"), entry), change.get("held_until")
            if not until:
                return held
            return format_html("{} · for up to {}, until {}", held, age(round(until - entry.recorded_at)), clock(until))
        case "release" if "status" not in change:
            return None
        case "release" if change["status"] == Status.RESUMING:
            return text("Released: the agent may go on")
        case "release":
            ready = entry.facts.get("ready", True)
            return text("Released, but it could not go on" if ready else "The hold failed: its cause did not clear")
    return _of_a_conflict(entry)


def _of_a_conflict(entry: Entry) -> SafeString:
    words = _saying(format_html("<b>{}</b>", "Conflict"), entry, "cause")
    if sources := (entry.content or {}).get("sources"):
        read = [format_html("{} at {}", code(name), code(seen)) for name, seen in islice(sources.items(), MAX_SOURCES)]
        more = [text(f"{len(sources) - MAX_SOURCES:,} more")] if len(sources) > MAX_SOURCES else []
        words = format_html("{} · it had read {}", words, joined(read + more))
    choice = labels.CHOICES.get(entry.facts.get("action", ""))
    return format_html("{} · the agent chose {}", words, choice) if choice else words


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
