"""A report's account of who decided what, and why. One approval of many runs is told once."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from dashboard.forms import MAX_REASON
from dashboard.report import effects
from dashboard.report.document import (
    Block,
    Piece,
    Subheading,
    Text,
    aside,
    code,
    facts,
    left_out,
    listed,
    moment,
    quoted,
    say,
    state,
    strong,
    table,
    text,
)
from dashboard.report.subject import Subject
from dashboard.run_page import step_queries
from dashboard.text import labels, values
from dashboard.text.events import sentences
from ledger.core.json_text import Json
from ledger.core.plurals import count
from ledger.models import Event, Step
from ledger.reads import approvals, audit_log, queries
from ledger.reads.queries import Entry

MOST_READ = 5_000
MOST_TOLD = 50
MOST_RUNS_NAMED = 5
MOST_PREVIEW_STEPS = 30
MOST_WARNINGS = 5
PREVIEW_BUDGET = 300_000  # Steps read from all previews together: a few seconds of parsing.
TOGETHER = 300.0  # Seconds. A bulk approval takes one transaction for each run.
_HEAD = 8 * MAX_REASON  # Characters read of a payload, which begins with the reason. An escape takes six.

_SCOPES = {"all": "every write", "unsafe": "back to the last safe boundary"}


@dataclass
class _Decision:
    actor: str
    did: str
    reason: str | None  # None if it was erased.
    entries: list[Entry]


class _Previews:
    """Reads approved previews one at a time, for as long as the budget lasts."""

    def __init__(self, subject: Subject) -> None:
        self._runs = subject.by_name
        self._budget = PREVIEW_BUDGET

    def of(self, entries: list[Entry]) -> Iterator[Json]:
        for entry in entries:
            if self._budget > 0 and (
                preview := (queries.content(self._runs[entry.run], entry.seq) or {}).get("preview")
            ):
                self._budget -= len(preview["steps"])
                yield preview


def told(subject: Subject) -> list[Block]:
    events = Event.objects.filter(run__in=list(subject.by_id), milestone=True, decision=True)
    decisions = _gathered(audit_log.with_reasons(subject.project, events.order_by("recorded_at")[:MOST_READ], _HEAD))
    if not decisions:
        return [say("Nobody has decided anything.")]
    # Notes and repairs must not crowd out the approvals.
    weighty = sorted(range(len(decisions)), key=lambda place: "digest" not in decisions[place].entries[0].facts)
    shown = [decisions[place] for place in sorted(weighty[:MOST_TOLD])]
    previews = _Previews(subject)
    blocks = [block for decision in shown for block in _tell(subject, decision, previews)]
    return blocks + left_out(events.count(), sum(len(one.entries) for one in shown), "decisions")


def _gathered(entries: list[Entry]) -> list[_Decision]:
    decisions: list[_Decision] = []
    latest: dict[tuple[str, str, str | None], _Decision] = {}
    for entry in entries:
        key = (
            entry.actor,
            str(sentences.did(entry, "the work")),
            None if entry.content is None else entry.content.get("reason", ""),
        )
        alike = latest.get(key)
        if (
            alike
            and entry.type != "verdict"  # Each is about its own arguments.
            and alike.entries[-1].run != entry.run
            and entry.recorded_at - alike.entries[-1].recorded_at < TOGETHER
        ):
            alike.entries.append(entry)
        else:
            latest[key] = _Decision(*key, [entry])
            decisions.append(latest[key])
    return decisions


def _tell(subject: Subject, decision: _Decision, previews: _Previews) -> Iterator[Block]:
    entries, first = decision.entries, decision.entries[0]
    alone = len(entries) == 1
    names = list(dict.fromkeys(entry.run for entry in entries))
    more = f"and {len(names) - MOST_RUNS_NAMED:,} more" if len(names) > MOST_RUNS_NAMED else ""
    reason = "Erased" if decision.reason is None else decision.reason and quoted(decision.reason, MAX_REASON)
    yield Subheading(
        text(values.line(decision.actor), f" {decision.did}", "" if alone else f", in {count(len(names), 'run')}")
    )
    yield facts(
        ("When", moment(first.recorded_at) + (f", event {first.seq}" if alone else "")),
        ("Run" if alone else "Runs", "" if subject.single else listed([*map(code, names[:MOST_RUNS_NAMED]), more])),
        ("Step", _step(subject, first) if alone else ""),
        ("Arguments", _arguments(subject, first) if first.type == "verdict" else ""),
        ("Why", reason),
        ("Preview digest", code(first.facts["digest"]) if alone and "digest" in first.facts else ""),
    )
    if "digest" in first.facts:
        yield from _approved(subject, decision, previews)


def _steps(subject: Subject, entry: Entry, names: list[str]) -> dict[str, Step]:
    return {step.name: step for step in step_queries.of(subject.by_name[entry.run]).filter(name__in=names)}


def _step(subject: Subject, entry: Entry) -> Piece:
    if not entry.step:
        return ""
    step = _steps(subject, entry, [entry.step])[entry.step]
    return listed([str(step.position), code(step.tool), values.line(step.title, 100)])


def _arguments(subject: Subject, verdict: Entry) -> Piece:
    """As the person saw them, whatever the step has had since."""
    (request,) = approvals.payloads([approvals.named(subject.project, verdict.facts["approval"])])
    return code(values.line(request["content"].get("args"), 1_000)) if request["content"] else "Erased"


def _itemised(subject: Subject, entry: Entry, items: list[Json]) -> Block:
    named = _steps(subject, entry, [item["step"] for item in items])
    planned = ((named[item["step"]], item) for item in items)
    rows = (
        (str(step.position), code(item["tool"]), values.line(step.title, 100), _action(item["action"]))
        for step, item in planned
    )
    return table(("Step", "Tool", "On", "Plan"), rows)


def _sum(action: str, tools: Counter[str]) -> tuple[Piece, ...]:
    return _action(action), f"{tools.total():,}", effects.tools(tools.most_common(effects.MOST_TOOLS), tools.total())


def _approved(subject: Subject, decision: _Decision, previews: _Previews) -> Iterator[Block]:
    tools: dict[str, Counter[str]] = {}
    warnings: Counter[str] = Counter()
    scopes: Counter[str] = Counter()
    items: list[Json] = []
    for preview in previews.of(decision.entries):
        items = preview["steps"]
        for item in items:
            tools.setdefault(item["action"], Counter())[item["tool"]] += 1
        warnings.update(warning["detail"] for warning in preview["warnings"])
        scopes[_scope(preview["scope"]) if preview["kind"] == "compensate" else ""] += 1
    read, total = scopes.total(), len(decision.entries)
    if not read:
        yield aside("The approved preview was erased." if decision.reason is None else "The export has the preview.")
        return
    opening = "The preview that was approved" if total == 1 else "The approved previews, summed"
    scope = ", ".join(filter(None, scopes))
    yield say(opening, f" ({scope})" if scope else "", ":" if tools else " held no step.")
    if total == 1 and 0 < len(items) <= MOST_PREVIEW_STEPS:
        yield _itemised(subject, decision.entries[0], items)
    elif tools:
        yield table(("Plan", "Steps", "Tools"), (_sum(action, counted) for action, counted in tools.items()))
    for warning, times in warnings.most_common(MOST_WARNINGS):
        yield say(
            strong("Warning shown:", "doubt"),
            " ",
            values.line(warning, 400),
            f" ({times:,} times)" if times > 1 else "",
        )
    yield from left_out(len(warnings), MOST_WARNINGS, "warnings")
    yield from left_out(total, read, "previews", "They were erased, or are too long to sum.")


def _scope(scope: Any) -> str:
    return (
        _SCOPES[scope] if isinstance(scope, str) else "chosen steps" if isinstance(scope, list) else "from one step on"
    )


def _action(action: str) -> Text:
    look = labels.PREVIEW[action]
    return text(state(look), f": {look.meaning[0].lower()}{look.meaning[1:-1]}")
