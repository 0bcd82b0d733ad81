"""A run as one row of a list."""

from collections.abc import Sequence
from dataclasses import dataclass

from dashboard.addresses import run_url
from dashboard.diagnosis import Diagnosis, diagnose
from dashboard.strips import Cell, strips
from ledger.models import Project, Run


@dataclass(frozen=True)
class Entry:
    run: Run
    url: str
    diagnosis: Diagnosis
    strip: list[Cell]


def entries(project: Project, runs: Sequence[Run]) -> dict[int, Entry]:
    """By run id, in a fixed number of queries."""
    for run in runs:
        run.project = project
    diagnoses, cells = diagnose(runs), strips(runs)
    return {run.pk: Entry(run, run_url(run), diagnoses[run.pk], cells[run.pk]) for run in runs}
