"""The lines between the steps of a timeline, and those that give the evidence about one step."""

from dataclasses import dataclass, replace
from itertools import groupby
from typing import ClassVar

from django.db.models import Exists, OuterRef
from django.utils.html import format_html
from django.utils.safestring import SafeString

from dashboard.run_page import step_queries
from dashboard.text import units
from dashboard.text.events.sentences import Told, tell, why_stopped
from dashboard.text.markup import code, text
from ledger.core.enums import LEDGER, State
from ledger.core.event_types import DECISIONS
from ledger.models import Attempt, Event, Run, Step
from ledger.reads.queries import Entry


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
        if words := tell(Told(run, entry, step), subject):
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
    why = why_stopped(entry, step)
    return format_html("<b>Stopped</b> {}{}: {}", subject, f", {times} times" if times > 1 else "", why)


def evidence(run: Run, step: Step, entries: list[Entry]) -> list[Line]:
    lines = []
    for entry in entries:
        if entry.type in ("intent", "receipt") and entry.step != step.name:
            words = text("Another step was reported" if entry.type == "receipt" else "Another step was started")
        elif entry.type == "action" and entry.step != step.name:
            words = text("Its turn came")
        else:
            subject = text("it" if entry.step == step.name else "another step")
            words = tell(Told(run, entry, step), subject) or text(entry.type.capitalize())
        change = entry.changes.get("steps", {}).get(step.name, {})
        state = "disputed" if change.get("disputed") else change.get("state")
        if state and not (entry.type == "intent" and state == State.RUNNING):
            words = format_html("{} →&nbsp;<b>{}</b>", words, state)
        lines.append(_line(run, entry, words))
    return lines


def _line(run: Run, entry: Entry, words: SafeString) -> Line:
    human = entry.type in DECISIONS and entry.actor != LEDGER
    # One clock keeps the lines in order. Only for a log is the ledger's own, the time of the import, of no use.
    at = entry.at if entry.at is not None and run.from_log else entry.recorded_at
    return Line(entry.seq, at, words, human)
