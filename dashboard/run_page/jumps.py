"""The steps that one key press leads to from the selected one."""

from dataclasses import dataclass

from django.db.models import Q, QuerySet

from dashboard.run_page import step_queries
from ledger.models import Run, Step
from ledger.models.projections import IN_DOUBT, PROBLEM


@dataclass(frozen=True)
class Jumps:
    """Step ids, or "" where the run has none."""

    previous: str
    next: str
    doubt: str  # The next orphaned or disputed step, past any number of plain failures.


def jumps(run: Run, selected: Step | None) -> Jumps:
    problems = step_queries.of(run).filter(PROBLEM)
    doubts = step_queries.of(run).filter(IN_DOUBT, watched=True)
    rank = selected.rank if selected else 0
    return Jumps(
        _first(problems.reverse(), Q(rank__lt=rank)),
        _first(problems, Q(rank__gt=rank)),
        _first(doubts, Q(rank__gt=rank)),
    )


def _first(found: QuerySet[Step], beyond: Q) -> str:
    """Past the last one, it starts over."""
    names = found.values_list("name", flat=True)
    return names.filter(beyond).first() or names.first() or ""
