"""A whole run as one row of coloured cells: the strip in a list."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from dashboard.text import labels
from ledger.models import Run, Step
from ledger.reads.incidents import Incident

STRIP_CELLS = 30
MIN_SHARE = 0.025  # One orphan among 10,000 steps must still show.


@dataclass(frozen=True)
class Cell:
    x: float
    width: float
    tone: str
    label: str


def strips(runs: Sequence[Run]) -> dict[int, list[Cell]]:
    """By run id, in one query."""
    short = [run.pk for run in runs if run.steps <= STRIP_CELLS]
    states = defaultdict(list)
    rows = Step.objects.filter(run__in=short).order_by("rank").values_list("run_id", "state", "disputed")
    for run_id, state, disputed in rows:
        states[run_id].append(labels.DISPUTED if disputed else labels.STEP[state])
    return {
        run.pk: [
            Cell(*place(index, len(states[run.pk])), look.tone, look.word) for index, look in enumerate(states[run.pk])
        ]
        or _shares(run)
        for run in runs
    }


def place(index: int, cells: int) -> tuple[float, float]:
    return round(100 * index / cells, 3), round(100 / cells, 3)


def _shares(run: Run) -> list[Cell]:
    counts = {state: run.counts[state] for state in labels.STEP if run.counts[state]}
    shares = {state: max(number / run.steps, MIN_SHARE) for state, number in counts.items()}
    cells, x = [], 0.0
    for state, share in shares.items():
        width = 100 * share / sum(shares.values())
        cells.append(Cell(round(x, 3), round(width, 3), labels.STEP[state].tone, f"{counts[state]:,} {state}"))
        x += width
    return cells


def of_incident(incident: Incident) -> list[Cell]:
    """Its runs that no step blocks, and then those that one does."""
    if incident.blocked in (0, incident.runs):
        return [Cell(0, 100, "doubt" if incident.blocked else "good", "")]
    edge = round(100 * min(max(1 - incident.blocked / incident.runs, MIN_SHARE), 1 - MIN_SHARE), 3)
    return [Cell(0, edge, "good", ""), Cell(edge, round(100 - edge, 3), "doubt", "")]
