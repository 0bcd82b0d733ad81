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
from dashboard.text import labels, values
from dashboard.text.events import audit_rows, sentences
from ledger.core.json_text import Json
from ledger.core.plurals import count
from ledger.models import Event, Item
from ledger.reads import audit_log, queries, step_history
from ledger.reads.queries import Entry

MOST_READ = 5_000
MOST_TOLD = 50
MOST_RUNS_NAMED = 5
MOST_PREVIEW_STEPS = 30
MOST_WARNINGS = 5
PREVIEW_BUDGET = 300_000  # Steps read from all previews together: a few seconds of parsing.
TOGETHER = 300.0  # Seconds. A bulk approval takes one transaction for each run.
_HEAD = 13 * MAX_REASON  # Characters read of a payload, which begins with the reason. An escape may take twelve.

_WEIGHTY = (*audit_log.APPROVALS, "verdict", "config")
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

    def of(self, entries: list[Entry]) -> Iterator[tuple[Entry, Json]]:
        for entry in entries:
            if self._budget > 0 and (
                preview := (queries.content(self._runs[entry.run], entry.seq) or {}).get("preview")
            ):
                self._budget -= len(preview["steps"])
                yield entry, preview


def told(subject: Subject) -> list[Block]:
    events = Event.objects.filter(run__in=list(subject.by_id), milestone=True, decision=True)
    entries = audit_log.with_reasons(subject.project, events.order_by("recorded_at")[:MOST_READ], _HEAD)
    rollbacks = {entry.facts["rollback"] for entry in entries if "rollback" in entry.facts}
    of_rollbacks = audit_log.of_rollbacks(subject.project, rollbacks, MOST_READ)
    decisions = _gathered(sorted(entries + of_rollbacks, key=lambda entry: entry.recorded_at))
    if not decisions:
        return [say("Nobody has decided anything.")]
    # Notes and repairs must not crowd out the approvals.
    weighty = sorted(range(len(decisions)), key=lambda place: decisions[place].entries[0].type not in _WEIGHTY)
    shown = [decisions[place] for place in sorted(weighty[:MOST_TOLD])]
    previews = _Previews(subject)
    blocks = [block for decision in shown for block in _tell(subject, decision, previews)]
    return blocks + left_out(events.count() + len(of_rollbacks), sum(len(one.entries) for one in shown), "decisions")


def _gathered(entries: list[Entry]) -> list[_Decision]:
    decisions: list[_Decision] = []
    latest: dict[tuple[str, str, str | None, str], _Decision] = {}
    for entry in entries:
        key = (
            entry.actor,
            _did(entry),
            None if entry.content is None else entry.content.get("reason", ""),
            entry.facts.get("rollback", ""),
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
            latest[key] = _Decision(*key[:3], [entry])
            decisions.append(latest[key])
    return decisions


def _did(entry: Entry, run: str = "the work") -> str:
    if entry.type == "config":
        return audit_rows.CHANGES[entry.facts["change"]].format_map(entry.content or {})
    return str(sentences.did(entry, run))


def _tell(subject: Subject, decision: _Decision, previews: _Previews) -> Iterator[Block]:
    entries, first = decision.entries, decision.entries[0]
    alone, is_config = len(entries) == 1, first.type == "config"
    names = list(dict.fromkeys(entry.run for entry in entries))
    more = f"and {len(names) - MOST_RUNS_NAMED:,} more" if len(names) > MOST_RUNS_NAMED else ""
    reason = "Erased" if decision.reason is None else decision.reason and quoted(decision.reason, MAX_REASON)
    did = _did(first, "the run") if alone else f"{decision.did}, in {count(len(names), 'run')}"
    yield Subheading(text(values.line(decision.actor), f" {did}"))
    yield facts(
        ("When", moment(first.recorded_at) + (f", event {first.seq}" if alone and not is_config else "")),
        (
            "Run" if alone else "Runs",
            "" if subject.single or is_config else listed([*map(code, names[:MOST_RUNS_NAMED]), more]),
        ),
        ("Step", _step(subject, first) if alone else ""),
        *(_judged(subject, first) if first.type == "verdict" else _rollback(subject, entries)),
        ("Why", reason),
        ("Preview digest", code(first.facts["digest"]) if alone and "digest" in first.facts else ""),
    )
    if "digest" in first.facts:
        yield from _approved(subject, decision, previews)


def _step(subject: Subject, entry: Entry) -> Piece:
    if not entry.step:
        return ""
    (step,) = step_history.as_of(subject.project, [(subject.by_name[entry.run].pk, entry.step, entry.seq)]).values()
    # A request leaves the declaration of an earlier try in its place, and the verdict's own call follows.
    return listed([str(step.position), code(step.tool), "" if entry.type == "verdict" else effects.target(step)])


def _judged(subject: Subject, verdict: Entry) -> list[tuple[str, Piece]]:
    if (call := audit_log.judged(subject.project, verdict)) is None:
        return [("Arguments", "Erased")]
    return [("Gates", listed(map(code, call["gates"]))), ("Arguments", code(call["args"] or {}, 1_000))]


def _rollback(subject: Subject, entries: list[Entry]) -> list[tuple[str, Piece]]:
    if not (name := entries[0].facts.get("rollback")):
        return []
    runs = Item.objects.filter(rollback=name).values("run").distinct()
    outside = runs.exclude(run__in=list(subject.by_id)).count()
    beyond = f", which also covers {count(outside, 'run')} outside this report" if outside else ""
    return [("Rollback", text(code(name), beyond)), ("First approved by", entries[0].facts.get("proposed_by", ""))]


def _itemised(subject: Subject, items: list[tuple[Entry, Json]]) -> Block:
    moments = [(subject.by_name[entry.run].pk, item["step"], entry.seq) for entry, item in items]
    then = step_history.as_of(subject.project, moments)
    several = len({entry.run for entry, _ in items}) > 1
    rows = (
        (
            code(entry.run) if several else "",
            str(then[at].position),
            code(item["tool"]),
            "" if item["action"] == "run" and item.get("call") else effects.target(then[at]),
            _action(item["action"], item.get("detail")),
            code(values.call(item["call"]), 700) if item.get("call") and not item.get("detail") else "",
        )
        for (entry, item), at in zip(items, moments, strict=True)
    )
    return table(("Run", "Step", "Tool", "On", "Plan", "Call"), rows)


def _approved(subject: Subject, decision: _Decision, previews: _Previews) -> Iterator[Block]:
    tools: dict[str, Counter[str]] = {}
    warnings: Counter[str] = Counter()
    scopes: Counter[str] = Counter()
    items: list[tuple[Entry, Json]] = []
    calls: list[tuple[Entry, Json]] = []  # In a long resume, the committed steps must not crowd these out.
    for entry, preview in previews.of(decision.entries):
        for item in preview["steps"]:
            tools.setdefault(item["action"], Counter())[item["tool"]] += 1
            if len(items) <= MOST_PREVIEW_STEPS:
                items.append((entry, item))
            if len(calls) < MOST_PREVIEW_STEPS and item["action"] != "keep":
                calls.append((entry, item))
        warnings.update(warning["detail"] for warning in preview["warnings"])
        scopes[_scope(preview["scope"]) if preview["kind"] == "compensate" else ""] += 1
    read, total = scopes.total(), len(decision.entries)
    if not read:
        yield aside("The approved preview was erased." if decision.reason is None else "The export has the preview.")
        return
    opening = "The preview that was approved" if total == 1 else "The approved previews"
    scope = ", ".join(filter(None, scopes))
    yield say(opening, f" ({scope})" if scope else "", ":" if tools else " held no step.")
    if len(items) > MOST_PREVIEW_STEPS:
        sums = ((_action(action), f"{some.total():,}", effects.tools(some)) for action, some in tools.items())
        yield table(("Plan", "Steps", "Tools"), sums)
        items = calls
    if items:
        yield _itemised(subject, items)
    steps = sum(some.total() for some in tools.values())
    yield from left_out(steps, len(items), "steps of the preview", "The Audit page has them all.")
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


def _action(action: str, detail: str | None = None) -> Text:
    look = labels.PREVIEW[action]
    why = values.line(detail or look.meaning, 400)
    return text(state(look), f": {why[0].lower()}{why[1:].removesuffix('.')}")
