"""What a diagnosis needs beyond a run's own row, gathered for many runs at once."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from operator import or_

from django.db.models import Count, Exists, OuterRef, Q, Subquery, TextField, Value
from django.db.models.functions import Coalesce, Left, NullIf

from dashboard.run_page import step_queries
from dashboard.text import diffs
from ledger.core import long_values
from ledger.core.enums import ActionStatus, ActionType, ApprovalState, Effect, Reason, State, Status
from ledger.core.rules.budgets import Shortfall
from ledger.delivery import executors
from ledger.models import Action, Approval, Attempt, Run, Step
from ledger.models.projections import IN_DOUBT, PROBLEM, WRITE
from ledger.reads import owed, queries
from ledger.reads.owed import Owed

FEW = 5  # Writes that a sentence can name.
_FILE_TOOL = re.compile("file|edit|write", re.IGNORECASE)  # An HTTP call has a `path` too.
_HEAD = 1_500  # Characters of a declaration that are searched for a path.


@dataclass(frozen=True)
class Standing:
    """The few writes that stand, in order."""

    tools: tuple[str, ...] = ()
    paths: tuple[str, ...] = ()  # Only if every one of them changed a file.
    files: int = 0  # How many the run changed or meant to.
    last: str = ""  # The id of the latest.


@dataclass(frozen=True)
class DiagnosisData:
    culprit: Step | None  # The first blocking step, or else the first orphan.
    attempt: Attempt | None
    undo_tool: str  # The step whose undo was given up, and what its executor said.
    undo_error: str
    breaker: Step | None  # The first member that breaks a group.
    standing: Standing
    divergence: list[Step]  # The step that was replayed, and then those that were not asked for.
    request: str  # The id of its oldest pending approval.
    unheard: bool  # Its undo waits for an executor, and none is listening.
    resume_error: str | None  # If its resume was given up.
    owed: Owed

    @property
    def said(self) -> str:
        """The agent's own reason for stopping or holding."""
        return self.attempt.said if self.attempt else ""

    @property
    def shortfall(self) -> Shortfall | None:
        """What the budget lacked, if that is what last stopped the attempt."""
        one = self.attempt
        return Shortfall(one.short_of, one.short_needed, one.short_left) if one and one.short_of else None


def gather(runs: Sequence[Run]) -> dict[int, DiagnosisData]:
    """By run id, in seven queries at most."""
    own = Step.objects.filter(run=OuterRef("pk"))
    troubled = own.filter(IN_DOUBT, watched=True).order_by("-blocking", "rank")
    breaking = own.filter(PROBLEM, group__gt="", state__in=[State.FAILED, State.ORPHANED]).order_by("rank")
    failed = Action.objects.filter(run=OuterRef("pk"), type=ActionType.COMPENSATE, status=ActionStatus.FAILED)
    undo = failed.order_by("-seq")
    undone = Step.objects.filter(run=OuterRef("run"), name=OuterRef("step")).values("tool")
    resume = Action.objects.filter(
        run=OuterRef("pk"), seq=OuterRef("status_seq"), type=ActionType.RESUME, status=ActionStatus.FAILED
    )
    asked = Approval.objects.filter(run=OuterRef("pk"), open=True, state=ApprovalState.PENDING)
    rows = Run.objects.filter(pk__in=[run.pk for run in runs]).values_list(
        "pk",
        Subquery(troubled.values("name")[:1]),
        Subquery(breaking.values("name")[:1]),
        Subquery(undo.values_list(Subquery(undone))[:1]),
        Subquery(undo.values_list(Left("last_error", 300))[:1]),
        Subquery(asked.order_by("asked_seq").values("id")[:1]),
        Exists(executors.unheard_undos().filter(run=OuterRef("pk"))),
        Subquery(resume.values_list(Left("last_error", 300))[:1]),
    )
    diverged = {run.pk: run.divergence.splitlines() for run in runs if run.reason == Reason.DIVERGED}
    wanted = [
        Q(run=row[0], name__in=names) for row in rows if (names := [*filter(None, row[1:3]), *diverged.get(row[0], ())])
    ]
    named = step_queries.light().filter(_any(wanted))
    found = {(step.run_id, step.name): step for step in named.annotate(gist=Left("evidence", long_values.LONGEST))}
    latest = Attempt.objects.filter(_any([Q(run=run.pk, number=run.attempt) for run in runs]))
    attempts = {attempt.run_id: attempt for attempt in latest}
    few = [run for run in runs if 0 < run.standing <= FEW]
    standing = _standing([run.pk for run in few if run.status == Status.INTERRUPTED or run.partly_undone])
    left = owed.of([run for run in runs if run.partly_undone])
    return {
        pk: DiagnosisData(
            found.get((pk, culprit)),
            attempts.get(pk),
            tool or "",
            error or "",
            found.get((pk, breaker)),
            standing.get(pk, Standing()),
            [found[pk, name] for name in diverged.get(pk, ())],
            request or "",
            unheard,
            resume_error,
            left.get(pk, Owed()),
        )
        for pk, culprit, breaker, tool, error, request, unheard, resume_error in rows
    }


def _any(tests: list[Q]) -> Q:
    return reduce(or_, tests, Q(run__in=[]))


def _standing(runs: list[int]) -> dict[int, Standing]:
    writes: dict[int, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    rows = Step.objects.filter(WRITE, run__in=runs, stands=True).order_by("rank")
    for run, name, tool, declaration in rows.values_list("run", "name", "tool", Left("declaration", _HEAD)):
        writes[run]["names"].append(name)
        writes[run]["tools"].append(tool)
        writes[run]["paths"].append(
            diffs.path_of(long_values.outlined(queries.head(declaration))) if _FILE_TOOL.search(tool) else ""
        )
    edits = [Q(run=run, tool__in=found["tools"]) for run, found in writes.items() if all(found["paths"])]
    # Two edits of one file share a resource. An edit that names none counts as a file of its own.
    target = Coalesce(NullIf("resource", Value("")), "name", output_field=TextField())
    alike = Step.objects.filter(_any(edits), undoes="").exclude(effect=Effect.READ)
    files = dict(alike.values_list("run").annotate(files=Count(target, distinct=True)))
    return {
        run: Standing(
            tuple(found["tools"]),
            tuple(dict.fromkeys(found["paths"])) if run in files else (),
            files.get(run, 0),
            found["names"][-1],
        )
        for run, found in writes.items()
    }
