"""One window of a run's timeline: its steps in order of starting, with what happened between them."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import groupby
from typing import ClassVar

from django.db.models import Q, QuerySet
from django.db.models.functions import Left, Right

from dashboard.links import View
from dashboard.run_page import step_queries
from dashboard.run_page.timescale import Scale, Tick
from dashboard.text import labels, values
from dashboard.text.events import sentences, timeline
from dashboard.text.events.timeline import Line
from dashboard.text.labels import Look
from dashboard.text.units import duration
from ledger.core import long_values
from ledger.core.apply import UNSTARTED
from ledger.core.enums import Effect, State
from ledger.models import Event, Group, Run, Step
from ledger.models.projections import PROBLEM, WRITE, in_state
from ledger.reads import queries
from ledger.reads.finding.text_search import containing

WINDOW = 150
LEAD_IN = 20  # Steps shown before the one that a window opens at.
MAX_MILESTONES = 100
MAX_STOPS = 30
MAX_TRY_EVENTS = 300
MIN_BAR = 1.2  # Per cent of the track.
OPEN_BAR = 10.0  # For a try whose end nobody knows.
PLANNED_BAR = 8.0

FILTERS = {
    "": Q(),
    "problems": PROBLEM,
    "writes": WRITE,
    **{state.value: in_state(state) for state in State},
}


@dataclass(frozen=True)
class Try:
    start: float
    end: float | None
    state: str
    earlier: bool = False


@dataclass(frozen=True)
class Bar:
    x: float
    width: float
    state: str
    tone: str
    earlier: bool = False


@dataclass(frozen=True)
class StepRow:
    kind: ClassVar[str] = "step"
    step: Step
    look: Look
    tags: list[Look]
    bars: list[Bar]
    took: str
    error: str
    result: str
    beyond: str  # "before" or "after", if the zoom leaves its bars out of sight.
    batch: int  # How many neighbours, itself included, were issued together. 0 if it was alone.
    leads: bool  # It is the first of them, or alone.
    ends: bool


@dataclass(frozen=True)
class GroupRow:
    kind: ClassVar[str] = "group"
    group: Group
    above: int  # The position of the step below it.


@dataclass(frozen=True)
class Window:
    steps: list[Step]
    start: int  # The rank that it opens at: 0 for the top.
    earlier: int | None  # Where the windows before and after it open.
    later: int | None
    next_seq: int | None = None  # When the first step after it started.
    latest: str = ""  # The step that started last, if it is beyond the window.


@dataclass(frozen=True)
class Waterfall:
    window: Window
    rows: list[StepRow | GroupRow | Line]
    timed: bool
    marks: list[Tick] = field(default_factory=list)
    milestones_left_out: bool = False


def draw(view: View, selected: Step | None = None) -> Waterfall:
    run = view.run
    window = _window(run, step_queries.of(run).filter(FILTERS[view.show], matching(view.find)), view.start, selected)
    tries = _tries(run, window.steps)
    intervals = [(one.start, max(one.start, one.end or one.start)) for each in tries.values() for one in each]
    # A log with no times has only the moment of its import, or one time for the whole of it.
    untimed = run.from_log and all(
        step.started_at == step.granted_at or step.started_at == step.ended_at == run.started_at
        for step in window.steps
        if step.state != State.ORPHANED or step.started_at != run.started_at
    )
    scale = Scale(intervals, view.zoom or 1, _centre(tries, selected)) if intervals and not untimed else None
    milestones = [] if view.show or view.find else _milestones(run, window)
    rows = _interleave(run, _step_rows(run, window.steps, tries, scale), milestones[-MAX_MILESTONES:])
    marks = scale.marks() if scale else []
    return Waterfall(window, list(rows), not untimed, marks, len(milestones) > MAX_MILESTONES)


def matching(words: str) -> Q:
    """Only what a row or *Look it up by* shows is searched. Payloads can be megabytes each."""
    if not words:
        return Q()
    found = Q(name=words) | Q(idempotency_key=words)
    for column in ("tool", "title", "key_text", "resource_text", "group"):
        found |= containing(column, words)
    number = words.removeprefix("#")
    if number.isdecimal() and len(number) < 12:
        return found | Q(position=int(number)) if number == words else Q(position=int(number))
    return found


def _centre(tries: dict[str, list[Try]], selected: Step | None) -> float | None:
    if selected is None:
        return None
    if own := tries.get(selected.name):
        return own[-1].start
    return None if selected.started_seq else max(one.start for each in tries.values() for one in each)


def _window(run: Run, chosen: QuerySet[Step], start: int | None, selected: Step | None) -> Window:
    def back(rank: int, by: int) -> int:
        ranks = list(chosen.filter(rank__lt=rank).reverse().values_list("rank", flat=True)[: by + 1])
        return ranks[by - 1] if len(ranks) > by else 0

    if start is None and run.steps > WINDOW:
        focus = selected
        if focus is None and (run.running or run.planned or run.live):
            focus = chosen.filter(rank__lt=UNSTARTED).last()
        start = back(focus.rank, LEAD_IN) if focus else 0
    start = start or 0
    # A row shows the first words of an error or result, and needs only the latest events to draw its tries.
    rows = chosen.filter(rank__gte=start).annotate(
        gist=Left("evidence", long_values.LONGEST), recent=Right("trail", 120)
    )
    found: list[Step] = list(rows[: WINDOW + 1])
    earlier = back(start, WINDOW) if start else None
    if len(found) <= WINDOW:
        return Window(found, start, earlier, None)
    after = found.pop()
    latest = chosen.filter(rank__gte=after.rank, rank__lt=UNSTARTED).values_list("name", flat=True).last()
    return Window(found, start, earlier, after.rank, after.started_seq or None, latest or "")


def _tries(run: Run, shown: list[Step]) -> dict[str, list[Try]]:
    """A step's row holds its latest try. Earlier ones are read back from the events."""
    retried = {step.name: step for step in shown if step.tries > 1}
    # A number that the cut shortened names some other event, which does no harm: each entry says whose it is.
    seqs = [int(seq) for step in retried.values() for seq in vars(step)["recent"].split()]
    starts: dict[tuple[str, int], float] = {}
    ends: dict[tuple[str, int], tuple[float, str]] = {}
    latest: dict[str, int] = {}
    undone: dict[tuple[str, int], bool] = {}
    events = Event.objects.filter(run=run, seq__in=seqs[-MAX_TRY_EVENTS:])
    for entry in queries.entries(events.order_by("seq"), sentences.HEAD):
        for name, change in entry.changes.get("steps", {}).items():
            latest[name] = change.get("tries", latest.get(name, 0))
            if change.get("state") in (State.COMMITTED, State.COMPENSATED):  # A repair can overrule an undo.
                undone[name, latest[name]] = change["state"] == State.COMPENSATED
        if entry.type not in ("intent", "receipt"):
            continue
        change = entry.changes.get("steps", {}).get(entry.step, {})
        which, moment = (entry.step or "", entry.facts.get("try", 0)), entry.at or entry.recorded_at
        if "tries" in change:
            starts[which[0], change["tries"]] = moment
        if entry.facts.get("outcome") in ("ok", "error"):
            told = State.FAILED if entry.facts["outcome"] == "error" else State.COMMITTED
            ends.setdefault(which, (moment, change.get("state", told)))  # An `ok` that missed its `expect` is none.
    tries = defaultdict(list)
    for (name, number), start in starts.items():
        if name in retried and 0 < number < retried[name].tries:
            end, state = ends.get((name, number), (None, State.ORPHANED))
            tries[name].append(
                Try(start, end, State.COMPENSATED if undone.get((name, number)) else state, earlier=True)
            )
    for step in shown:
        began = step.started_at if step.started_at is not None else step.ended_at
        if began is not None and step.state != State.PLANNED:
            tries[step.name].append(Try(began, step.ended_at, step.state))
    return tries


def _bars(tries: list[Try], scale: Scale | None) -> list[Bar]:
    if not tries or scale is None:
        return [Bar(100 - PLANNED_BAR, PLANNED_BAR, State.PLANNED, "quiet")]
    bars = []
    for one in tries:
        x = scale.x(one.start)
        width = OPEN_BAR if one.end is None else max(scale.x(one.end) - x, MIN_BAR)
        if one.state == State.RUNNING:
            width = 100 - x
        elif one.state == State.ORPHANED:
            width = max(width, OPEN_BAR)
        left, right = max(x, 0), min(x + width, 100)
        if left < right:
            bars.append(Bar(left, round(right - left, 2), one.state, labels.STEP[one.state].tone, one.earlier))
    return bars


def _took(step: Step) -> str:
    if step.started_at is not None and step.ended_at is not None and step.ended_at >= step.started_at:
        return duration(step.ended_at - step.started_at)
    return "?" if step.state == State.ORPHANED else ""


def _batched(shown: list[Step]) -> Iterator[tuple[Step, list[Step]]]:
    """Each step with its batch. Which of those started first is chance, so they go by number."""
    for _, together in groupby(shown, lambda step: (step.batch or step.position, step.group)):
        batch = sorted(together, key=lambda step: step.position)
        yield from ((step, batch) for step in batch)


def _step_rows(run: Run, shown: list[Step], tries: dict[str, list[Try]], scale: Scale | None) -> Iterator[StepRow]:
    for step, batch in _batched(shown):
        words = [flag for flag in step.flags if flag != "disputed"]
        if step.effect == Effect.IRREVERSIBLE:
            words.append("irreversible")
        tags = [labels.FLAG[word] for word in words]
        own = tries.get(step.name, [])
        if any(one.earlier and one.state == State.COMPENSATED for one in own):
            tags.append(Look(f"try {step.tries}, after an undo", "", "undo", "It was undone, and then called again."))
        elif step.tries > 1:
            tags.append(Look(f"try {step.tries}", "", "quiet", "It was executed more than once."))
        evidence = queries.head(vars(step)["gist"])
        error = evidence.get("error") or evidence.get("result")
        if mismatch := evidence.get("mismatch"):
            error = f"Not as expected: {mismatch}"
        bars = _bars(own, scale)
        yield StepRow(
            step,
            step_queries.look(step, run.from_log),
            tags,
            bars,
            _took(step),
            values.line(error) if error and (mismatch or step.state == State.FAILED) else "",
            values.gist(evidence.get("result")),
            "" if bars or not scale else "before" if scale.x(own[-1].start) < 0 else "after",
            len(batch) if len(batch) > 1 else 0,
            step is batch[0],
            step is batch[-1],
        )


def _milestones(run: Run, window: Window) -> list[Line]:
    events = Event.objects.filter(run=run)
    if window.start:
        if not (window.steps and window.steps[0].started_seq):
            return []
        events = events.filter(seq__gt=window.steps[0].started_seq)
    if window.next_seq:
        events = events.filter(seq__lt=window.next_seq)
    latest = events.order_by("-seq").values_list("seq", flat=True)
    stops = latest.filter(type="intent", stopped=True)
    seqs = [*latest.filter(milestone=True)[: MAX_MILESTONES + 1], *stops[:MAX_STOPS]]
    return timeline.milestones(run, queries.entries(events.filter(seq__in=seqs).order_by("seq"), sentences.HEAD))


def _interleave(run: Run, rows: Iterator[StepRow], milestones: list[Line]) -> Iterator[StepRow | GroupRow | Line]:
    listed = list(rows)
    names = {row.step.group for row in listed} - {""}
    groups = {group.name: group for group in Group.objects.filter(run=run, name__in=names)}
    waiting, open_group = milestones[::-1], ""
    for row in listed:
        # What has not started comes after everything that has happened.
        while waiting and (not row.step.started_seq or waiting[-1].seq < row.step.started_seq):
            yield waiting.pop()
        if row.step.group != open_group and row.step.group in groups:
            yield GroupRow(groups[row.step.group], row.step.position)
        open_group = row.step.group
        yield row
    yield from reversed(waiting)
