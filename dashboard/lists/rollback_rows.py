"""The writes of a rollback, planned or under way, as its pages list them and sum them up."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import reduce
from operator import or_

from django.db.models import Q

from dashboard.run_page import step_queries
from dashboard.text import labels, values
from dashboard.text.labels import Look
from ledger.core.enums import Progress
from ledger.core.protocol.answers import StepRef
from ledger.core.rules.recovery import planner, previews
from ledger.core.rules.recovery.planner import Write
from ledger.models import Item, Project, Run, Step
from ledger.reads import rollbacks
from ledger.reads.serializers import reference

MOST_TOOLS = 12


@dataclass(frozen=True)
class Row:
    step: Step
    look: Look
    detail: str
    because: StepRef | None
    call: str = ""
    error: str = ""
    overlaps: bool = False


@dataclass(frozen=True)
class Sums:
    by_tool: list[tuple[str, list[tuple[Look, int]]]]
    more_tools: int


def planned(project: Project, writes: Sequence[Write]) -> list[Row]:
    steps = _steps(project, [(write.run, write.step) for write in writes])
    return [
        Row(
            steps[write.run, write.step],
            labels.PREVIEW[write.action],
            "It overwrites a later change, as you chose." if write.over else previews.explain(write) or "",
            reference(write.because),
            values.call(write.call) if write.action == "undo" else "",
            overlaps=write.why == "overlap" or write.over == write.place,
        )
        for write in writes
    ]


def under_way(project: Project, items: Sequence[Item]) -> list[Row]:
    """Of items that were loaded with their runs."""
    steps = _steps(project, [(item.run.name, item.step) for item in items])
    errors = rollbacks.errors(Item.objects.filter(_any([Q(run=item.run_id, name=item.name) for item in items])))
    return [
        Row(
            steps[item.run.name, item.step],
            look(item.action, item.progress),
            planner.WHY.get(item.why, ""),
            reference(item.because) if item.why else None,
            error=errors.get((item.run_id, item.step), ""),
        )
        for item in items
    ]


def look(action: str, progress: str = Progress.LEFT) -> Look:
    return labels.PREVIEW[action] if progress == Progress.LEFT else labels.PROGRESS[progress]


def sums(counted: Iterable[tuple[str, Look, int]]) -> Sums:
    tools: dict[str, Counter[Look]] = {}
    for tool, one, times in counted:
        tools.setdefault(tool, Counter())[one] += times
    commonest = sorted(tools, key=lambda tool: (-tools[tool].total(), tool))[:MOST_TOOLS]
    return Sums([(tool, tools[tool].most_common()) for tool in commonest], len(tools) - len(commonest))


def _steps(project: Project, names: Sequence[tuple[str, str]]) -> dict[tuple[str, str], Step]:
    runs = {run.name: run for run in Run.objects.filter(project=project, name__in={run for run, _ in names})}
    by_id = {run.pk: run for run in runs.values()}
    found = Step.objects.filter(_any([Q(run=runs[run], name=step) for run, step in names]))
    steps = {}
    for step in found.defer(*set(step_queries.TEXTS) - {"resource_text"}):
        step.run = by_id[step.run_id]
        step.run.project = project
        steps[step.run.name, step.name] = step
    return steps


def _any(tests: list[Q]) -> Q:
    return reduce(or_, tests, Q(run__in=[]))
