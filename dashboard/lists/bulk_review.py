"""Many runs under one decision: which would go, which would stay and why, and what it all adds up to."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate

from django.db.models import QuerySet

from ledger.core.errors import Problem
from ledger.core.plurals import count
from ledger.core.rules.recovery.previews import Preview, serves
from ledger.decisions import bulk, single
from ledger.models import Project, Run

MOST_STEPS = 100_000  # A preview reads every step of its run.
MOST_TOOLS = 5
MOST_WARNINGS = 5
_TALLIES = {"run": "to do", "undo": "to undo", "manual": "to reverse by hand", "stays": "irreversible", "keep": "kept"}
_TALLIES["overwritten"] = "overwritten since, and left alone"


@dataclass(frozen=True)
class Plan:
    name: str
    label: str
    kind: str

    @property
    def scope(self) -> str:
        return self.name if self.kind == "compensate" else "all"


PLANS = {
    plan.name: plan
    for plan in (
        Plan("rest", "Try the undos again", "compensate"),
        Plan("resume", "Resume", "resume"),
        Plan("unsafe", "Undo to the last safe boundary", "compensate"),
        Plan("all", "Undo everything", "compensate"),
    )
}


@dataclass(frozen=True)
class Going:
    run: Run
    preview: Preview

    @property
    def tally(self) -> str:
        actions = Counter[str](item.action for item in self.preview.steps)
        return ", ".join(f"{actions[action]:,} {words}" for action, words in _TALLIES.items() if actions[action])

    @property
    def warnings(self) -> list[str]:
        return [remark.detail for remark in self.preview.warnings if remark.code != "no_executor"][:MOST_WARNINGS]


@dataclass(frozen=True)
class Staying:
    run: Run
    why: str


@dataclass(frozen=True)
class Total:
    action: str
    steps: int
    tools: list[tuple[str, int]]
    more_tools: int


@dataclass(frozen=True)
class Review:
    going: list[Going]
    staying: list[Staying]

    @property
    def digests(self) -> str:
        """In one form field: Django takes at most 1,000 of them."""
        return " ".join(f"{one.run.pk}:{one.preview.digest}" for one in self.going)

    @property
    def totals(self) -> list[Total]:
        tools: dict[str, Counter[str]] = {action: Counter() for action in _TALLIES}
        for one in self.going:
            for item in one.preview.steps:
                tools[item.action][item.tool] += 1
        return [
            Total(action, used.total(), used.most_common(MOST_TOOLS), max(len(used) - MOST_TOOLS, 0))
            for action, used in tools.items()
            if used
        ]

    @property
    def warnings(self) -> list[str]:
        remarks = (remark for one in self.going for remark in one.preview.warnings)
        shared = sorted({remark.detail for remark in remarks if remark.code == "no_executor"})[:MOST_WARNINGS]
        if warned := sum(bool(one.warnings) for one in self.going):
            shared.append(f"{count(warned, 'run has a warning', 'runs have warnings')}, first in the list below.")
        return shared


def batch(runs: QuerySet[Run]) -> list[Run]:
    """As many as one decision can cover. Blocked runs come last, so that they never keep the others out."""
    found = list(runs.order_by("blocking", "status_at", "pk")[: bulk.MOST_RUNS])
    before = accumulate((run.steps for run in found), initial=0)
    return [run for run, steps in zip(found, before, strict=False) if steps < MOST_STEPS]


def plans(runs: Sequence[Run]) -> list[Plan]:
    """Those that could do something for these runs. The first is the one to offer."""
    fitting = {
        "rest": any(single.suggested_scope(run) == "rest" for run in runs),
        "resume": True,
        "unsafe": any(run.broken_groups or run.partial_groups for run in runs),
        "all": any(run.standing and serves(run, "compensate") for run in runs),
    }
    return [plan for name, plan in PLANS.items() if fitting[name]]


def review(project: Project, runs: Sequence[Run], plan: Plan) -> Review:
    previews = bulk.preview(project, plan.kind, [bulk.Choice(run.name, plan.scope) for run in runs])
    going, staying = [], []
    for run, preview in zip(runs, previews, strict=True):
        if isinstance(preview, Problem):
            # Of a run with a step in doubt, the diagnosis says which, and that matters more than its status.
            staying.append(Staying(run, "" if run.blocking else preview.detail))
        elif preview.blockers:
            more = len(preview.blockers) - 1
            besides = f" {count(more, 'more step blocks', 'more steps block')} it." if more else ""
            staying.append(Staying(run, preview.blockers[0].detail + besides))
        elif plan.kind == "compensate" and not any(item.action == "undo" for item in preview.steps):
            why = next((item.detail for item in preview.steps if item.action == "overwritten"), None)
            staying.append(Staying(run, why or "Nothing in this scope has an undo to run."))
        else:
            going.append(Going(run, preview))
    return Review(sorted(going, key=lambda one: not one.warnings), staying)
