"""The whole run above its timeline, as cells that lead to their steps. Its cost does not grow with the run."""

from collections import defaultdict
from dataclasses import dataclass
from math import ceil

from dashboard.lists.strips import Cell, place
from dashboard.run_page import step_queries
from dashboard.run_page.waterfall import Window
from dashboard.text import labels
from ledger.core.apply import UNSTARTED
from ledger.core.enums import State
from ledger.db.sql import query
from ledger.models import Run, Step

CELLS = 100
MAX_DISPUTES = 500
# A cell that covers many steps shows the first of these that it holds.
_WORST_FIRST = (
    *("disputed", State.ORPHANED, State.FAILED, State.RUNNING, State.COMPENSATING, State.COMPENSATED),
    *(State.COMMITTED, State.PLANNED, State.SKIPPED),
)
_LOOKS = {**labels.STEP, "disputed": labels.DISPUTED}
_NEXT_CELL = """CASE
    WHEN hit.rank < 0 THEN 0
    WHEN hit.rank < {unstarted:d} THEN (hit.rank / {early:d} + 1) * {early:d}
    ELSE (hit.rank / {late:d} + 1) * {late:d}
END"""
# The first step of each state in each cell, by one index look-up each: from a hit, it leaps to the next cell.
# No index has the committed steps alone, so it looks among the next 20, and else leaps from the first of those.
# Comparing columns as a pair leaves the planner no index but the one in that order, whatever its statistics say.
_LEAPS = """
    WITH RECURSIVE hit (state, rank) AS (
        SELECT CAST(column1 AS TEXT), CAST(-1 AS BIGINT) FROM (VALUES {states}) AS wanted
        UNION ALL
        SELECT hit.state, CASE WHEN hit.state = 'committed' THEN (
            SELECT COALESCE(MIN(CASE WHEN s.state = hit.state THEN s.rank END), MIN(s.rank)) FROM (
                SELECT run_id, state, rank FROM ledger_step WHERE (run_id, rank) >= ((SELECT {run:d}), {next_cell})
                ORDER BY run_id, rank LIMIT 20
            ) s WHERE s.run_id = {run:d}
        ) ELSE (
            SELECT CASE WHEN s.state = hit.state THEN s.rank END FROM ledger_step s
            WHERE s.run_id = {run:d} AND NOT s.state = 'committed' AND (s.state, s.rank) >= (hit.state, {next_cell})
            ORDER BY s.state, s.rank LIMIT 1
        ) END FROM hit WHERE hit.rank IS NOT NULL
    )
    SELECT state, rank FROM hit WHERE rank >= 0
"""


@dataclass(frozen=True)
class StepCell(Cell):
    step: str  # The worst step in it.
    selected: bool
    in_window: bool


@dataclass(frozen=True)
class Grid:
    """How many ranks a cell covers. Started steps rank by event, and the others by step, far beyond those."""

    early: int = 1
    late: int = 1

    def cell(self, rank: int) -> int:
        return rank - rank % (self.early if rank < UNSTARTED else self.late)


def draw(run: Run, window: Window, selected: Step | None) -> list[StepCell]:
    own = step_queries.of(run)
    if run.steps <= CELLS:
        grid = Grid()
        rows = own.values_list("state", "disputed", "rank")
        hits = [("disputed" if disputed else state, rank) for state, disputed, rank in rows]
    else:
        grid = _grid(run)
        hits = _leap(run, grid)
        disputes = own.filter(watched=True, disputed=True).values_list("rank", flat=True)
        hits += [("disputed", rank) for rank in disputes[:MAX_DISPUTES]]
    found: dict[int, dict[str, int]] = defaultdict(dict)
    for word, rank in hits:
        found[grid.cell(rank)].setdefault(word, rank)
    worst = {cell: min(words, key=_WORST_FIRST.index) for cell, words in sorted(found.items())}
    leads = own.filter(rank__in=[found[cell][word] for cell, word in worst.items()])
    named = {row[0]: row[1:] for row in leads.values_list("rank", "name", "position", "tool")}
    shown = {grid.cell(step.rank) for step in window.steps}
    cells = []
    for index, (cell, word) in enumerate(worst.items()):
        if lead := named.get(found[cell][word]):  # Else it started again between the two queries.
            name, position, tool = lead
            label = f"{'Step' if run.steps <= CELLS else 'Around step'} {position:,}, {tool}: {word}"
            chosen = selected is not None and grid.cell(selected.rank) == cell
            cells.append(StepCell(*place(index, len(worst)), _LOOKS[word].tone, label, name, chosen, cell in shown))
    return cells


def _grid(run: Run) -> Grid:
    ranks, unstarted = step_queries.of(run).values_list("rank", flat=True), run.planned + run.skipped
    last = ranks.filter(rank__lt=UNSTARTED).last() or 1
    cells_of_unstarted = ceil(CELLS * unstarted / run.steps)
    early = ceil(last / max(1, CELLS - cells_of_unstarted))
    if not unstarted:
        return Grid(early, ceil(run.steps / CELLS))
    late = ranks.filter(rank__gte=UNSTARTED)  # They may lie together, or be scattered through the run.
    return Grid(early, ceil(((late.last() or 0) - (late.first() or 0) + 1) / cells_of_unstarted))


def _leap(run: Run, grid: Grid) -> list[tuple[str, int]]:
    states = [state for state, number in run.counts.items() if number]
    next_cell = _NEXT_CELL.format(unstarted=UNSTARTED, early=grid.early, late=grid.late)
    hits = query(_LEAPS.format(states=", ".join(["(%s)"] * len(states)), run=run.pk, next_cell=next_cell), states)
    uncommitted = {rank for state, rank in hits if state != State.COMMITTED}
    return [(state, rank) for state, rank in hits if state != State.COMMITTED or rank not in uncommitted]
