"""Maps times to places on the waterfall, folding long silences so that the work stays visible."""

import math
from dataclasses import dataclass
from itertools import pairwise

from dashboard.spans import age, duration

Span = tuple[float, float]

IDLE_SECONDS = 5.0  # A shorter pause is a model thinking.
IDLE_SHARE = 0.3  # A pause is folded when it would take more than this share of the width.
MAX_FOLDS = 3
FOLD_WIDTH = 12.0  # Places and widths are in per cent of the track.
WIDTH = 90.0  # The rest is for bars that have no end: planned, running and orphaned steps.
LABEL_ROOM = 15.0


@dataclass(frozen=True)
class Mark:
    x: float
    label: str
    width: float = 0.0  # Only a fold has one.

    @property
    def middle(self) -> float:
        return round(self.x + self.width / 2, 2)


class Scale:
    def __init__(self, spans: list[Span]) -> None:
        self.start = min(start for start, _ in spans)
        self.end = max(end for _, end in spans)
        self.folds = _folds(spans, self.end - self.start)
        self.drawn = self.end - self.start - sum(end - start for start, end in self.folds)
        self.rate = (WIDTH - FOLD_WIDTH * len(self.folds)) / self.drawn if self.drawn > 1e-3 else 0.0

    def x(self, moment: float) -> float:
        passed = [(start, end) for start, end in self.folds if end <= moment]
        seconds = moment - self.start - sum(end - start for start, end in passed)
        return round(seconds * self.rate + FOLD_WIDTH * len(passed), 2)

    def marks(self) -> list[Mark]:
        """The folds, and round times since the start of each stretch between them. Crowded labels are left blank."""
        marks: list[Mark] = []
        for start, end in self.folds:
            fold = Mark(self.x(start), f"{age(end - start)} idle", FOLD_WIDTH)
            marks.append(fold if _has_room(fold, marks) else Mark(fold.x, "", FOLD_WIDTH))
        if _has_room(origin := Mark(0, "0 s"), marks):
            marks.append(origin)
        if not self.rate:
            return marks
        pace = _round_up(self.drawn / 5)
        edges = [self.start, *(edge for fold in self.folds for edge in fold), self.end]
        for start, end in zip(edges[::2], edges[1::2], strict=True):
            for nth in range(1, int((end - start) / pace) + 1):
                label = ("" if start == self.start else "+") + duration(nth * pace)
                tick = Mark(self.x(start + nth * pace), label)
                marks.append(tick if _has_room(tick, marks) else Mark(tick.x, ""))
        return marks


def _has_room(mark: Mark, others: list[Mark]) -> bool:
    return all(abs(mark.middle - other.middle) >= LABEL_ROOM for other in others if other.label)


def _folds(spans: list[Span], total: float) -> list[Span]:
    gaps, reach = [], -math.inf
    for (_, end), (start, _) in pairwise(sorted(spans)):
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
