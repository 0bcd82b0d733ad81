"""The sentence for each type of event. Timelines, the Audit page and reports all take theirs from here."""

from collections.abc import Callable, Sequence
from itertools import islice
from typing import NamedTuple

from django.utils.html import format_html
from django.utils.safestring import SafeString

from dashboard.links import resource_link, source_url
from dashboard.text import labels, units
from dashboard.text.markup import clock, code, joined, quote, text
from ledger.core.enums import ActionType, ApprovalState, Reason, State, Status, Verdict
from ledger.core.json_text import Json
from ledger.core.plurals import count
from ledger.core.rules.matching.divergence import MOST_NAMED
from ledger.models import Run, Step
from ledger.reads.queries import Entry

MAX_SOURCES = 3
HEAD = 4_000  # Characters of a payload that a sentence may draw on.

_VERDICTS = {
    Verdict.APPLIED: "as having happened",
    Verdict.NOT_APPLIED: "as not having happened",
    Verdict.UNDONE: "as undone by hand",
}
_FINISHES = {
    "ok": "The agent finished",
    "idle": "The agent ended its turn",
    "waiting": "The agent stopped to wait for a person's answer or a call's outcome",
    "handoff": "The agent handed the run over",
    "halted": "The agent halted",
    "failed": "The agent failed",
}
_RECEIPTS = {
    "ok": "ok",
    "error": "an error",
    "unknown": "outcome unknown",
    "skipped": "skipped",
    "paused": "paused for a person",
    "deferred": "handed over, with its outcome to come",
}
_PROBES = {"applied": "it happened", "not_applied": "it has not happened"}


class Told(NamedTuple):
    """An event, with its run and the step that it is told of."""

    run: Run
    entry: Entry
    step: Step | None

    @property
    def run_change(self) -> Json:
        return dict(self.entry.changes.get("run", {}))

    @property
    def step_change(self) -> Json:
        return dict(self.entry.changes.get("steps", {}).get(self.entry.step, {}))


def tell(told: Told, step_words: str) -> SafeString | None:
    """None for an event that changed nothing worth a line."""
    entry = told.entry
    if entry.type in DECISION_SENTENCES:
        return _saying(
            format_html("<b>{}</b> {}", entry.actor, did(entry, step=step_words, counted=True)), entry, limit=HEAD
        )
    if entry.type != "intent" and entry.facts.get("decision") in ("stop", "done"):
        return None
    sentence = SENTENCES[entry.type]
    words = sentence if isinstance(sentence, str) else sentence(told)
    return None if words is None else format_html("{}", words)


def did(
    entry: Entry, run: str = "the run", step: str = "a step", *, alone: bool = False, counted: bool = False
) -> SafeString:
    """What a person did, to follow their name. One that stands `alone` names its run, and a `counted` one its undos."""
    facts, sentence = entry.facts, DECISION_SENTENCES[entry.type]
    undos = sum(made["type"] == ActionType.COMPENSATE for made in facts.get("actions", {}).values())
    return format_html(
        sentence if isinstance(sentence, str) else sentence(facts),
        run=run,
        of_run=format_html(" of {}", run) if alone else "",
        to_run=format_html(" to {}", run) if alone else "",
        step=step,
        verdict=_VERDICTS.get(facts.get("verdict", ""), ""),
        undos=count(undos, "undo") if counted else "an undo",
    )


def why_stopped(entry: Entry, step: Step | None) -> str:
    reason = entry.facts.get("reason", "")
    if reason == "budget" and step and step.group:
        return "the budget could not cover its whole group"
    if gate := entry.facts.get("gate"):
        return f"the limit {gate} was reached" if reason == "limit" else f"the gate {gate} denied it"
    return labels.WHY_STOPPED.get(reason, f"the run was {reason}")


def why_answered(entry: Entry) -> str:
    why = labels.WHY_ANSWERED.get(entry.facts.get("by", ""))
    return f": {why}" if why else ""


def divergence(replayed: Step, unasked: Sequence[Step]) -> SafeString:
    def named(step: Step) -> SafeString:
        return format_html("step {} ({})", step.position, code(step.tool))

    more = [text("perhaps more")] if len(unasked) == MOST_NAMED else []
    words = "It asked for {} again, but not for {}, which had followed it"
    return format_html(words, named(replayed), joined([*map(named, unasked), *more]))


def _saying(words: str, entry: Entry, field: str = "reason", limit: int = 200) -> SafeString:
    said = (entry.content or {}).get(field)
    return format_html("{}: {}", words, quote(said, limit)) if said else format_html("{}", words)


def _recovery(facts: Json) -> str:
    if facts["kind"] == "resume":
        return "approved a resume{of_run}"
    what = "{undos}{of_run}" + (" in a rollback" if "rollback" in facts else "")
    is_second = "confirms" in facts or "proposed_by" in facts
    return f"confirmed {what}, as the second person" if is_second else f"approved {what}"


def _start(told: Told) -> str | None:
    if "attempt" not in told.run_change:
        return None
    limit = units.budget((told.entry.content or {}).get("budget"))
    return format_html("<b>Attempt {}</b> started{}", told.run_change["attempt"], limit and f" · budget {limit}")


def _intent(told: Told) -> str:
    match told.entry.facts.get("decision"):
        case "go":
            approved = ", as approved" if "approval" in told.entry.facts else ""
            return f"Intent granted{approved}, try {told.entry.facts['try']}"
        case "done" if told.step_change.get("reused"):
            return format_html("Answered with the result from {}", code(told.step_change["source_run"]))
        case "done":
            return f"Asked again, and answered with the stored result{why_answered(told.entry)}"
        case "stop" if told.entry.facts.get("refused"):
            return f"Another call was stopped: {why_stopped(told.entry, told.step)}"
        case "stop":
            return f"Stopped: {why_stopped(told.entry, told.step)}"
    return "The log shows the call" if told.run.from_log else "The call was reported"


def _receipt(told: Told) -> str:
    change, facts = told.step_change, told.entry.facts
    if told.run.from_log:
        return "The log shows an error" if facts["outcome"] == "error" else "The log shows its answer"
    words = (
        f"{'Late receipt' if change.get('late') else 'Receipt'} for try {facts['try']}: {_RECEIPTS[facts['outcome']]}"
    )
    if facts["outcome"] == "ok" and change.get("state") in (State.FAILED, State.ORPHANED):
        words += ", but not what was expected"
    return _saying(words, told.entry, "error", 100)


def _sighting(told: Told) -> str:
    change = told.entry.changes.get("steps", {}).get(told.step.name, {}) if told.step else {}
    if "likeness" in change:
        return "From here on, the ledger recognises this call by its tool and arguments"
    return "The agent has its result" if change.get("seen_in", 0) > 0 else "The agent does not have its result"


def _budget(told: Told) -> str:
    if told.entry.content is None:
        return "The budget was changed"
    limit = units.budget(told.entry.content.get("budget"))
    return f"Budget changed to {limit}, from the next boundary on" if limit else "The budget was lifted"


def _conflict(told: Told) -> str:
    entry = told.entry
    words = _saying(format_html("<b>{}</b>", "Conflict"), entry, "cause")
    if sources := (entry.content or {}).get("sources"):
        read = [
            format_html("{} at {}", _source(told, name), code(seen))
            for name, seen in islice(sources.items(), MAX_SOURCES)
        ]
        more = [text(f"{len(sources) - MAX_SOURCES:,} more")] if len(sources) > MAX_SOURCES else []
        words = format_html("{} · it had read {}", words, joined(read + more))
    if other := entry.facts.get("source_run"):  # The ledger found it.
        url = source_url(told.run, other, entry.facts["source_step"])
        return format_html('{} · it missed <a href="{}">a write of {}</a>', words, url, code(other))
    choice = labels.CHOICES.get(entry.facts.get("action", ""))
    return format_html("{} · the agent chose {}", words, choice) if choice else words


def _source(told: Told, name: str) -> SafeString:
    found = told.entry.facts.get("resource")
    return resource_link(told.run.project, found, name) if found else code(name)


def _hold(told: Told) -> str:
    held = _saying(format_html("<b>{}</b>", "Parked" if "approval" in told.entry.facts else "Held"), told.entry)
    if not (until := told.run_change.get("held_until")):
        return held
    longest = units.age(round(until - told.entry.recorded_at))
    return format_html("{} · for up to {}, until {}", held, longest, clock(until))


def _release(told: Told) -> str | None:
    if "status" not in told.run_change:
        return None
    if told.run_change["status"] == Status.RESUMING:
        return "Released: the agent may go on"
    ready = told.entry.facts.get("ready", True)
    return "Released, but it could not go on" if ready else "The hold failed: its cause did not clear"


def _finish(told: Told) -> str:
    if told.run.from_log:
        return _saying("End of the log", told.entry)
    if told.run_change.get("reason") == Reason.STOPPED:  # Whatever the agent made of the refusal.
        return _saying("The agent ended, after a stop had refused one of its calls", told.entry)
    still_open = ", with work open" if told.run_change.get("reason") == Reason.INCOMPLETE else ""
    return _saying(_FINISHES[told.entry.facts.get("outcome", "ok")] + still_open, told.entry)


def _lapse(told: Told) -> str:
    quiet = told.run_change.get("status") == Status.IDLE
    if "approval" in told.entry.facts:
        return "The agent went silent while it waited for an approval, so the run was parked"
    return "Went quiet, with nothing open" if quiet else "The lease lapsed: the agent went silent"


def _request(told: Told) -> str:
    tool = code(told.step.tool) if told.step else "A call"
    gates = joined([code(gate) for gate in told.entry.facts["gates"]])
    return format_html("<b>Approval asked</b> for {}, which met the gate {}", tool, gates)


def _expiry(told: Told) -> str:
    if told.entry.facts["reason"] == "approval":
        is_pending = told.entry.facts["was"] == ApprovalState.PENDING
        return "The request for approval expired" if is_pending else "The agent did not come for its verdict in time"
    held = told.entry.facts["reason"] == Reason.HOLD_EXPIRED
    return "The hold ran out" if held else "No agent picked the run up in time"


def _action(told: Told) -> str:
    entry, outcome = told.entry, told.entry.facts["outcome"]
    if entry.facts["kind"] == ActionType.PROBE:
        early = ", but the call may still be in flight" if entry.facts.get("too_early") else ""
        said = "error" if "error" in (entry.content or {}) else "result"
        return _saying(f"Probe: {_PROBES.get(outcome, 'no clear answer')}{early}", entry, said)
    if entry.facts["kind"] == ActionType.RESUME:
        return _saying("The agent could not be started", entry, "error")
    words = {"ok": "Its undo succeeded", "error": "Its undo failed"}.get(outcome, "Its undo got no clear answer")
    return _saying(words, entry, "error")


def _dispute(told: Told) -> str:
    facts = told.entry.facts
    return format_html("A step of {} for the same effect is now {}", code(facts["source_run"]), facts["source_state"])


# Of people's events. The names in braces are those of `did`.
DECISION_SENTENCES: dict[str, str | Callable[[Json], str]] = {
    "pause": "paused {run}",
    "close": "closed {run} as it is",
    "note": "added a note{to_run}",
    "probe": "asked for {step}{of_run} to be probed",
    "repair": "marked {step}{of_run} {verdict}",
    "proposal": "approved an undo{of_run}, for a second person to confirm",
    "decline": "declined the undo{of_run} that waited for a second person",
    "recovery": _recovery,
    "verdict": lambda facts: ("approved" if facts["approved"] else "denied") + " the call in {step}{of_run}",
    "erasure": lambda facts: "erased the values of {run}" + (", under the retention rule" if "days" in facts else ""),
    "config": "changed the configuration",  # The Audit page says how: see `audit_rows.CHANGES`.
}
# Of agents' and the ledger's events. Text is escaped, unless it comes from `format_html`.
SENTENCES: dict[str, str | Callable[[Told], str | None]] = {
    "start": _start,
    "plan": "Planned",
    "intent": _intent,
    "receipt": _receipt,
    "recall": _sighting,
    "sighting": _sighting,
    "checkpoint": "Checkpoint",
    "context": "What led to it was reported",
    "usage": "Usage was reported",
    "budget": _budget,
    "conflict": _conflict,
    "hold": _hold,
    "release": _release,
    "finish": _finish,
    "request": _request,
    "lapse": _lapse,
    "revival": "The agent was heard from again",
    "expiry": _expiry,
    "auto_resume": "Cleared to resume by itself, as nothing was in doubt",
    "raised": lambda told: format_html("An effect in doubt here stopped run {}", code(told.entry.facts["source_run"])),
    "timeout": "Its timeout passed",
    "action": _action,
    "turn": "Its turn came",
    "dispute": _dispute,
}
