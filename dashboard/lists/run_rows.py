"""A run as one row of a list."""

from collections.abc import Sequence
from dataclasses import dataclass

from django.db.models import QuerySet

from dashboard.links import run_url
from dashboard.lists.diagnosis import Diagnosis, diagnose
from dashboard.lists.strips import Cell, strips
from ledger.models import Project, Run

MOST_COUNTED = 5_000


@dataclass(frozen=True)
class RunRow:
    run: Run
    url: str
    diagnosis: Diagnosis
    strip: list[Cell]


def entries(project: Project, runs: Sequence[Run]) -> dict[int, RunRow]:
    """By run id, in a fixed number of queries."""
    for run in runs:
        run.project = project
    diagnoses, cells = diagnose(runs), strips(runs)
    return {run.pk: RunRow(run, run_url(run), diagnoses[run.pk], cells[run.pk]) for run in runs}


def tally(runs: QuerySet[Run], besides: int = 0) -> str:
    """How many there are, or nearly: counting costs as much as there is to count."""
    found = runs.values("project")[: MOST_COUNTED + 1].count() + besides
    return f"{MOST_COUNTED:,}+" if found > MOST_COUNTED else f"{found:,}"
