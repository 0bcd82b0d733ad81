"""Says which two pieces of evidence about a disputed step conflict."""

from typing import Any

from django.utils.html import format_html
from django.utils.safestring import SafeString

from dashboard.links import source_url
from dashboard.text.markup import code, text
from ledger.core.enums import ActionType, Orphaned, State, Verdict
from ledger.models import Run, Step
from ledger.reads.queries import Entry

_TWICE = "Another step with the same key happened too, so the effect may have happened twice."


def explain(run: Run, step: Step, entries: list[Entry]) -> SafeString:
    """From the step's latest events. If the dispute is older than those, it can only say that there is one."""
    was: dict[str, Any] = {}
    judge, why = "", text("The evidence conflicts.")
    for entry in entries:
        change = entry.changes.get("steps", {}).get(step.name, {})
        if change.get("disputed"):
            why = _of_another_run(run, step, entry) if entry.type == "dispute" else text(_why(step, entry, was, judge))
        if change.get("verdict"):
            judge = entry.actor if entry.type == "repair" else "a probe"
        was |= change
    return why


def _of_another_run(run: Run, step: Step, entry: Entry) -> SafeString:
    name, state = entry.facts["source_run"], entry.facts["source_state"]
    url = source_url(run, name, entry.facts["source_step"])
    other = format_html('<a href="{}">a step of {}</a>', url, code(name))
    if step.reused:
        return format_html("The agent was told that {} had done this, but that step then became {}.", other, state)
    if state in (State.COMMITTED, State.ORPHANED):
        return format_html("It shares its key with {} that ran too, so it may have happened twice.", other)
    return format_html("It shares its key with {} that then became {}.", other, state)


def _why(step: Step, entry: Entry, was: dict[str, Any], judge: str) -> str:
    if entry.step != step.name:
        return "What became of another step of this run, which shares its key or undoes it, contradicts it."
    if entry.facts.get("kind") == ActionType.COMPENSATE:
        return "Its undo reported success after it had been given up."
    if entry.type != "receipt":
        return _TWICE
    if entry.facts["try"] < was.get("tries", 0):
        return f"A late receipt says that try {entry.facts['try']} happened after all, so it may have happened twice."
    if was.get("state") in (State.COMPENSATING, State.COMPENSATED) or was.get("reason") == Orphaned.UNDO_UNKNOWN:
        return "A receipt that came after its undo says that it happened, so the undo may have missed it."
    if was.get("verdict") == Verdict.NOT_APPLIED:
        return f"A late receipt says that it happened, after {judge} had found that it did not."
    if entry.facts["outcome"] == "error":
        return "It was committed, and then a receipt said that it did not happen."
    if was.get("state") == State.COMMITTED and not was.get("reused"):
        return "Two receipts give different results, so it may have happened twice."
    return _TWICE
