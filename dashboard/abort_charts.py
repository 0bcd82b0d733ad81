"""The abort budget's figures as bars. Each figure has a scale of its own, since they share no unit."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

from ledger.core.plurals import count
from ledger.reads.figures.abort_budget import Figures

COLOURS = 5  # As many as stay easy to tell apart. Further names share grey.
FEWEST_PERIODS, MOST_PERIODS = 12, 36
_PERIODS = {
    10: "10 seconds",
    60: "minute",
    300: "5 minutes",
    1800: "half hour",
    3600: "hour",
    6 * 3600: "6 hours",
    86400: "day",
    7 * 86400: "week",
    30 * 86400: "30 days",
    365 * 86400: "year",
}


@dataclass(frozen=True)
class Measure:
    label: str
    meaning: str
    amount: Callable[[Figures], float]
    text: Callable[[Figures], str]
    aside: Callable[[Figures], str] = lambda figures: ""


@dataclass(frozen=True)
class Reading:
    """One figure. `share` is its percentage of the largest that it is compared with."""

    label: str
    text: str
    aside: str
    is_zero: bool
    share: str


@dataclass(frozen=True)
class Bar:
    """In percent of the chart."""

    x: str
    y: str
    width: str
    height: str
    colour: str
    tip: str


@dataclass(frozen=True)
class Chart:
    reading: Reading
    meaning: str
    bars: list[Bar]
    peak: str  # What the top of the chart stands for.


@dataclass(frozen=True)
class Axis:
    start: int
    end: int
    seconds: int

    @classmethod
    def spanning(cls, first: float, last: float) -> "Axis":
        seconds = next((one for one in _PERIODS if last - first <= one * (MOST_PERIODS - 1)), max(_PERIODS))
        end = (int(last // seconds) + 1) * seconds
        return cls(min(int(first // seconds) * seconds, end - FEWEST_PERIODS * seconds), end, seconds)

    @property
    def period(self) -> str:
        return _PERIODS[self.seconds]


def _seconds(figures: Figures) -> str:
    seconds = figures.reasoning_seconds
    return f"{seconds:,.1f} s" if seconds < 600 else f"{seconds / 60:,.0f} min"


def _cost(figures: Figures) -> str:
    """With no currency, since agents report a bare number."""
    cost = figures.discarded_cost
    if cost < 0.001:
        return "<$0.001" if cost else "0"
    return f"${cost:,.2f}" if cost >= 1 else f"${cost:.3f}"


MEASURES = (
    Measure("Reasoning time", "All that these attempts spent thinking.", lambda one: one.reasoning_seconds, _seconds),
    Measure(
        "Discarded cost",
        "Paid for, and then thrown away.",
        lambda one: one.discarded_cost,
        _cost,
        lambda one: count(one.discarded_tokens, "token") if one.discarded_tokens else "",
    ),
    Measure(
        "Writes preserved",
        "Their writes that still stand.",
        lambda one: one.writes_preserved,
        lambda one: f"{one.writes_preserved:,}",
    ),
    Measure(
        "Human repairs",
        "Steps that a person had to settle.",
        lambda one: one.human_repairs,
        lambda one: f"{one.human_repairs:,}",
    ),
)


def measures(overall: Figures) -> Sequence[Measure]:
    """Where agents report tokens and no cost, the tokens are what is drawn."""
    if overall.discarded_cost or not overall.discarded_tokens:
        return MEASURES
    seconds, cost, *rest = MEASURES
    tokens = Measure(
        "Discarded tokens", cost.meaning, lambda one: one.discarded_tokens, lambda one: f"{one.discarded_tokens:,}"
    )
    return (seconds, tokens, *rest)


def colour(place: int) -> str:
    return f"series-{place + 1}" if place < COLOURS else "series-rest"


def readings(shown: Sequence[Measure], rows: Sequence[Figures]) -> list[list[Reading]]:
    """For each row, its four figures."""
    largest = [max(map(measure.amount, rows), default=0) for measure in shown]
    return [[_reading(measure, row, most) for measure, most in zip(shown, largest, strict=True)] for row in rows]


def charts(
    overall: Figures, axis: Axis, names: Sequence[str], periods: Mapping[tuple[int, str | None], Figures]
) -> list[Chart]:
    """Each figure over time, stacked in the order of `names`."""
    stacks: dict[int, Figures] = {}
    for (start, _), figures in periods.items():
        stacks[start] = stacks.get(start, Figures()) + figures
    drawn = []
    for measure in measures(overall):
        peak = max(stacks.values(), key=measure.amount, default=Figures())
        bars = _bars(measure, axis, names, periods)
        drawn.append(Chart(_reading(measure, overall, 0), measure.meaning, bars, measure.text(peak) if bars else ""))
    return drawn


def _reading(measure: Measure, figures: Figures, largest: float) -> Reading:
    amount = measure.amount(figures)
    share = max(1, 100 * amount / largest) if amount and largest else 0
    return Reading(measure.label, measure.text(figures), measure.aside(figures), not amount, f"{share:.1f}")


def _bars(
    measure: Measure, axis: Axis, names: Sequence[str], periods: Mapping[tuple[int, str | None], Figures]
) -> list[Bar]:
    stacks: dict[int, float] = {}
    pieces = []
    for place, name in enumerate([*names, None]):
        for (start, series), figures in periods.items():
            if series == name and (amount := measure.amount(figures)):
                stacks[start] = stacks.get(start, 0) + amount
                who = "others" if name is None else name or "none"
                tip = f"{who}: {measure.text(figures)}, from {datetime.fromtimestamp(start, UTC):%Y-%m-%d %H:%M:%S} UTC"
                pieces.append((start, stacks[start], amount, colour(COLOURS if name is None else place), tip))
    across, up = 100 / (axis.end - axis.start), 100 / max(stacks.values(), default=1)
    slot = axis.seconds * across
    return [
        Bar(
            f"{(start - axis.start) * across + slot * 0.1:.2f}",
            f"{100 - top * up:.2f}",
            f"{slot * 0.8:.2f}",
            f"{amount * up:.2f}",
            series,
            tip,
        )
        for start, top, amount, series, tip in pieces
    ]
