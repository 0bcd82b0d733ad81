"""The lines between the steps of a timeline, and those that give the evidence about one step."""

from dataclasses import dataclass, replace
from itertools import groupby
from typing import ClassVar

from django.db.models import Exists, OuterRef
from django.utils.html import format_html
from django.utils.safestring import SafeString

from dashboard.run_page import step_queries
from dashboard.text import units
from dashboard.text.events.sentences import Told, divergence, tell, why_answered, why_stopped
from dashboard.text.markup import code, text
from ledger.core.enums import LEDGER, State
from ledger.core.protocol.event_types import DECISIONS
from ledger.core.rules.recovery import planner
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
    mentioned = [
        name for e in entries for name in (e.step, e.facts.get("replayed"), *e.facts.get("unasked", ())) if name
    ]
    named = {step.name: step for step in step_queries.of(run).filter(name__in=mentioned)}
    endings = _endings(run, [entry.seq for entry in entries if entry.type in ("finish", "hold")])
    lines = []
    # An agent that asks again and again gets one line.
    for _, alike in groupby(entries, lambda e: (e.step, e.facts.get("reason")) if e.type == "intent" else e.seq):
        *before, entry = alike
        step = named.get(entry.step or "")
        if entry.type == "intent":
            words = _not_executed(entry, step, len(before) + 1)
            lines.append(replace(_line(run, entry, words), stop=entry.facts["decision"] == "stop"))
            continue
        comma = "" if entry.type == "verdict" else ","  # Its sentence ends with the step.
        subject = format_html("step {}, {}{}", step.position, code(step.tool), comma) if step else text("a step")
        if told := tell(Told(run, entry, step), subject):
            told = format_html("{}{}", told, endings.get(entry.seq, ""))
            if replayed := entry.facts.get("replayed"):
                how = divergence(named[replayed], [named[name] for name in entry.facts["unasked"]])
                told = format_html("{} · <b>Diverged.</b> {}", told, how)
            lines.append(_line(run, entry, told))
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


def _not_executed(entry: Entry, step: Step | None, times: int) -> SafeString:
    tool = code(step.tool if step else (entry.content or {}).get("tool", entry.step or "a call"))
    subject = format_html("step {}, {}", step.position, tool) if step else tool
    often = f", {times} times" if times > 1 else ""
    if entry.facts["decision"] == "done":
        return format_html("<b>Answered</b> from {}{}, and not executed{}", subject, often, why_answered(entry))
    like = "a call like " if entry.facts.get("refused") else ""
    return format_html("<b>Stopped</b> {}{}{}: {}", like, subject, often, why_stopped(entry, step))


def evidence(run: Run, step: Step, entries: list[Entry]) -> list[Line]:
    lines = []
    for entry in entries:
        if entry.type in ("intent", "receipt") and entry.step != step.name:
            words = text("Another step was reported" if entry.type == "receipt" else "Another step was started")
        elif why := entry.facts.get("not_sent", {}).get(step.name):
            words = text(f"Its undo was not sent. {planner.WHY[why]}")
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
