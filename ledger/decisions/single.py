"""Deciding about one run. The rules are in `rules.recovery.decisions`, and each returns its event's `seq`."""

import time
from collections.abc import Callable
from typing import Any, Concatenate, ParamSpec, TypeVar

from ledger.append import transact
from ledger.core import state
from ledger.core.enums import ActionStatus, ActionType
from ledger.core.json_text import Json
from ledger.core.rules import deadlines
from ledger.core.rules.recovery import decisions, previews
from ledger.core.rules.recovery.previews import Preview, Reviewed
from ledger.core.unit_of_work import UnitOfWork
from ledger.db.project_settings import settings_of
from ledger.db.snapshot import snapshot
from ledger.db.store import ReadOnlyStore
from ledger.delivery import default_undos, executors, turns
from ledger.models import Action, Doubt, Run
from ledger.reads import queries

P = ParamSpec("P")
T = TypeVar("T")


def decide(run: Run, rule: Callable[Concatenate[UnitOfWork, state.Run, P], T], *args: P.args, **options: P.kwargs) -> T:
    """As in `decide(run, decisions.pause, actor, reason)`."""

    def locked(work: UnitOfWork) -> tuple[T, list[turns.Lane]]:
        return rule(work, work.run(run.name), *args, **options), work.vacated

    result, vacated = transact(run.project, [run.name], locked)
    turns.after(run.project, vacated)
    return result


def preview(run: Run, kind: str, scope: Any = "all") -> Preview:
    return review(run, kind, scope).preview


def review(run: Run, kind: str, scope: Any = "all") -> Reviewed:
    """Only reads, unless a deadline has passed or a source has fallen, and the sweep has yet to record that."""
    is_due = run.due_at is not None and run.due_at <= time.time()
    if is_due or (run.reused and Doubt.objects.filter(run=run, open=True).exists()):
        decide(run, deadlines.catch_up)
        run.refresh_from_db()
    with snapshot():
        work = UnitOfWork(ReadOnlyStore(run.project_id, [run.name], ()), settings_of(run.project), time.time())
        return previews.review(work, work.run(run.name), kind, _resolved(run, scope), **_surroundings(run))


def approve(
    run: Run, actor: str, reason: str, kind: str, scope: Any, digest: str, among_others: Preview | None = None
) -> int:
    options: Json = _surroundings(run) | {"among_others": among_others}
    return decide(run, decisions.approve, actor, reason, kind, _resolved(run, scope), digest, **options)


def proposal(run: Run) -> Json:
    """The `reason` and `preview` of the approval that waits for a second person, if there is one."""
    return (queries.content(run, run.proposed_seq) or {}) if run.awaits_second else {}


def suggested_scope(run: Run) -> str:
    """Trying again must not widen what was chosen the first time, and an unfinished group is undone before the rest."""
    if run.undo_halted:
        return previews.REST
    return "unsafe" if run.broken_groups or run.partial_groups else "all"


def _resolved(run: Run, scope: Any) -> Any:
    """The record names the steps that "rest" stood for: those that a failed or paused undo did not get through."""
    if scope != previews.REST:
        return scope
    undos = Action.objects.filter(run=run, type=ActionType.COMPENSATE)
    last = undos.filter(seq__in=undos.order_by("-seq").values("seq")[:1]).exclude(status=ActionStatus.SUCCEEDED)
    return list(last.values_list("step", flat=True)) if run.undo_halted else []


def _surroundings(run: Run) -> dict[str, Any]:
    return {"listening": executors.listening(run.project, run.agent), "defaults": default_undos.of(run.project)}
