"""Counts over time as bars, each of which leads to its runs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from dashboard.text.markup import moment
from ledger.core.plurals import count
from ledger.models.overview import DAY, HOUR, MINUTE
from ledger.reads.figures.overview import Axis

LOWEST = 4.0  # Percent. One orphan beside ten thousand must still show.


@dataclass(frozen=True)
class Bar:
    """In percent of the chart."""

    x: str
    width: str
    y: str
    tip: str
    url: str


@dataclass(frozen=True)
class Chart:
    axis: Axis
    bars: list[Bar]  # An empty one is left out.
    peak: int

    @property
    def per(self) -> str:
        seconds = self.axis.seconds
        length, unit = next(one for one in ((DAY, "day"), (HOUR, "hour"), (MINUTE, "minute")) if one[0] <= seconds)
        return unit if seconds == length else count(seconds // length, unit)


def draw(axis: Axis, counts: Sequence[int], noun: str, url: Callable[[int, int], str]) -> Chart:
    """`url` gives the address of the runs between two times."""
    peak, width = max(counts), 100 / len(counts)
    bars = [
        Bar(
            f"{place * width:.3f}",
            f"{width:.3f}",
            f"{100 - max(100 * number / peak, LOWEST):.1f}",
            f"{count(number, noun)} from {moment(start):%Y-%m-%d %H:%M} UTC",
            url(start, start + axis.seconds),
        )
        for place, (start, number) in enumerate(zip(axis.starts, counts, strict=True))
        if number
    ]
    return Chart(axis, bars, peak)
