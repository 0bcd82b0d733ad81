"""A whole run as one row of coloured cells: the strip in a list, and the minimap above a timeline."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from django.db.models import Count, F, Min

from dashboard import wording
from ledger.core.words import State
from ledger.models import Run, Step

STRIP_CELLS = 30
MINIMAP_CELLS = 120
SCANNED_STEPS = 20_000  # Past this, a minimap is drawn from the run's counts, and reads no steps.
MIN_SHARE = 0.025  # One orphan among 10,000 steps must still show.
# A cell that covers many steps shows the first of these that it holds.
_WORST_FIRST = ("disputed", "orphaned", "failed", "running", "compensating", "compensated", "committed", "planned")
_LOOKS = {**wording.STEP, "disputed": wording.DISPUTED}


@dataclass(frozen=True)
class Cell:
    x: float
    width: float
    tone: str
    label: str
    step: str = ""  # The step that it leads to, if it stands for just one.
    rank: int | None = None  # Else where the timeline should open.


def strips(runs: Sequence[Run]) -> dict[int, list[Cell]]:
    """By run id, in one query."""
    short = [run.pk for run in runs if run.steps <= STRIP_CELLS]
    states = defaultdict(list)
    rows = Step.objects.filter(run__in=short).order_by("rank").values_list("run_id", "state", "disputed")
    for run_id, state, disputed in rows:
        states[run_id].append(wording.DISPUTED if disputed else wording.STEP[state])
    return {
        run.pk: [
            Cell(*_place(index, len(states[run.pk])), look.tone, look.word) for index, look in enumerate(states[run.pk])
        ]
        or _shares(run)
        for run in runs
    }


def minimap(run: Run) -> list[Cell]:
    if run.steps > SCANNED_STEPS:
        return _shares(run)
    if run.steps > MINIMAP_CELLS:
        return _buckets(run)
    rows = Step.objects.filter(run=run).order_by("rank").values_list("name", "tool", "state", "disputed", "rank")
    cells = []
    for index, (name, tool, state, disputed, rank) in enumerate(rows):
        look = wording.DISPUTED if disputed else wording.STEP[state]
        cells.append(Cell(*_place(index, len(rows)), look.tone, f"{tool}: {look.word}", name, rank))
    return cells


def _place(index: int, cells: int) -> tuple[float, float]:
    return round(100 * index / cells, 3), round(100 / cells, 3)


def _buckets(run: Run) -> list[Cell]:
    size = -(-run.steps // MINIMAP_CELLS)
    rows = (
        Step.objects.filter(run=run)
        .values_list(F("position") / size, "state", "disputed")
        .annotate(steps=Count("name"), first=Min("rank"))
    )
    buckets: dict[int, dict[str, tuple[int, int]]] = defaultdict(dict)
    for bucket, state, disputed, steps, first in rows:
        buckets[bucket]["disputed" if disputed else state] = (steps, first)
    cells = []
    for index, (_, found) in enumerate(sorted(buckets.items())):
        worst = next((word for word in _WORST_FIRST if word in found), State.SKIPPED)
        label = ", ".join(f"{steps} {word}" for word, (steps, _) in found.items())
        cells.append(Cell(*_place(index, len(buckets)), _LOOKS[worst].tone, label, rank=found[worst][1]))
    return cells


def _shares(run: Run) -> list[Cell]:
    counts = {state: run.counts[state] for state in wording.STEP if run.counts[state]}
    shares = {state: max(number / run.steps, MIN_SHARE) for state, number in counts.items()}
    cells, x = [], 0.0
    for state, share in shares.items():
        width = 100 * share / sum(shares.values())
        cells.append(Cell(round(x, 3), round(width, 3), wording.STEP[state].tone, f"{counts[state]:,} {state}"))
        x += width
    return cells
