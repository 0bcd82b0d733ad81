"""Maps times to places on the waterfall, folding long silences so that the work stays visible."""

import math
from dataclasses import dataclass
from itertools import pairwise

from dashboard.text.units import age, duration

Interval = tuple[float, float]

IDLE_SECONDS = 5.0  # A shorter pause is a model thinking.
IDLE_SHARE = 0.3  # A pause is folded when it would take more than this share of the width.
MAX_FOLDS = 3
FOLD_WIDTH = 12.0  # Places and widths are in per cent of the track.
WIDTH = 90.0  # The rest is for bars that have no end: planned, running and orphaned steps.
LETTER_WIDTH = 3.0  # Of a label, on the narrowest track that is drawn.
MAX_ZOOM = 64


@dataclass(frozen=True)
class Tick:
    x: float
    label: str
    width: float = 0.0  # Only a fold has one.

    @property
    def middle(self) -> float:
        return round(self.x + self.width / 2, 2)


class Scale:
    def __init__(self, intervals: list[Interval], zoom: int = 1, centre: float | None = None) -> None:
        """Zoomed in, the track shows the part around the moment `centre`, and other places lie outside 0 to 100."""
        self.start = min(start for start, _ in intervals)
        self.end = max(end for _, end in intervals)
        self.folds = _folds(intervals, self.end - self.start)
        self.drawn = self.end - self.start - sum(end - start for start, end in self.folds)
        self.zoom, self.left = zoom, 0.0
        self.rate = (WIDTH * zoom - FOLD_WIDTH * len(self.folds)) / self.drawn if self.drawn > 1e-3 else 0.0
        if centre is not None:
            self.left = max(0, min(self.x(centre) - WIDTH / 3, WIDTH * (zoom - 1)))

    def x(self, moment: float) -> float:
        passed = [(start, end) for start, end in self.folds if end <= moment]
        seconds = moment - self.start - sum(end - start for start, end in passed)
        return round(seconds * self.rate + FOLD_WIDTH * len(passed) - self.left, 2)

    def marks(self) -> list[Tick]:
        """The folds, both ends, and round times since the start of each stretch. Crowded labels are left blank."""
        wanted = [Tick(self.x(start), f"{age(end - start)} idle", FOLD_WIDTH) for start, end in self.folds]
        wanted.append(Tick(self.x(self.start), "0 s"))
        if self.rate:
            pace = _round_up(self.drawn / self.zoom / 5)
            edges = [self.start, *(edge for fold in self.folds for edge in fold), self.end]
            wanted.append(self._tick(edges[-2], self.end - edges[-2]))
            for start, end in zip(edges[::2], edges[1::2], strict=True):
                wanted += [self._tick(start, nth * pace) for nth in range(1, int((end - start) / pace) + 1)]
        marks: list[Tick] = []
        for mark in wanted:
            if 0 <= mark.x <= 100 - mark.width:
                fresh = mark.width or all(mark.label != other.label for other in marks[-1:])
                marks.append(mark if fresh and _has_room(mark, marks) else Tick(mark.x, "", mark.width))
        return marks

    def _tick(self, since: float, seconds: float) -> Tick:
        return Tick(self.x(since + seconds), ("" if since == self.start else "+") + duration(seconds))


def _has_room(mark: Tick, others: list[Tick]) -> bool:
    """Labels are centred, and a letter's width must be left between two."""
    return all(
        abs(mark.middle - other.middle) >= LETTER_WIDTH * ((len(mark.label) + len(other.label)) / 2 + 1)
        for other in others
        if other.label
    )


def _folds(intervals: list[Interval], total: float) -> list[Interval]:
    gaps, reach = [], -math.inf
    for (_, end), (start, _) in pairwise(sorted(intervals)):
        reach = max(reach, end)
        if start - reach >= IDLE_SECONDS:
            gaps.append((reach, start))
    folds = []
    for start, end in sorted(gaps, key=lambda gap: gap[0] - gap[1])[:MAX_FOLDS]:
        if end - start > total * IDLE_SHARE:
            folds.append((start, end))
            total -= end - start
    return sorted(folds)


def _round_up(seconds: float) -> float:
    """The next of 1, 2, 5, 10, 20… milliseconds, seconds, minutes, hours or days."""
    unit = next((unit for unit in (86400, 3600, 60, 1) if seconds > unit / 2), 0.001)
    size = 10.0 ** max(0, math.floor(math.log10(seconds / unit)))
    return next(unit * size * factor for factor in (1, 2, 5, 10) if unit * size * factor >= seconds * 0.999)
