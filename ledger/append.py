"""The one write path: lock, load, decide, apply, write. Agents, importers, operators and tasks all use it."""

import time
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any, TypeVar

from django.db import transaction

from ledger.core import state, validation
from ledger.core.answers import Answer, Go, Rejected, Renewal, Wait
from ledger.core.enums import PROJECT_RUN, ActionStatus
from ledger.core.errors import Excessive, Invalid, Missing
from ledger.core.events import Start, read_id
from ledger.core.json_text import line
from ledger.core.limits import Allowance
from ledger.core.rules import decisions, dispatch
from ledger.core.unit_of_work import Sender, UnitOfWork
from ledger.core.validation import Arrival
from ledger.db.notify import wake
from ledger.db.pacing import agent_writing
from ledger.db.prefetch import Wanted
from ledger.db.project_settings import settings_of
from ledger.db.store import DatabaseStore, Unlocked
from ledger.models import Project, Run
from ledger.reads import brief, serializers
from ledger.reads.brief import Started
from ledger.schema_check import expectations

T = TypeVar("T")

_ANY_AGENT = Sender()
_NO_BRIEF = "`brief` is left out (AFTERLOG_MAX_BODY, AFTERLOG_MAX_SECONDS). Fetch it from /runs/{run}/brief."


def transact(project: Project, runs: Iterable[str], rule: Callable[[UnitOfWork], T], wanted: Wanted | None = None) -> T:
    """Runs a rule in one transaction, with these runs locked. If it raises, nothing is stored.

    The rule may be run again from the start, with more locks, so it must have no effect outside its unit of work.
    """
    runs, keys = set(runs), set[str]()
    while True:
        try:
            with transaction.atomic():
                store = DatabaseStore(project.pk, runs, keys, wanted)
                work = UnitOfWork(store, settings_of(project), time.time())  # The time is read once the locks are held.
                if store.preloaded:
                    work.preload(store.preloaded)
                result = rule(work)
                store.save(work)
                if due := _due_actions(work):
                    transaction.on_commit(partial(wake, due))
                return result
        except Unlocked as needed:
            runs |= needed.runs
            keys |= needed.keys


def submit(
    project: Project, actor: str, events: Sequence[object], sender: Sender = _ANY_AGENT, *, from_log: bool = False
) -> list[Answer]:
    """Applies events in order, and answers each. An item that is an `Invalid` is rejected as such."""
    allowance = Allowance(settings_of(project).limits, expectations)
    validation.count_steps(events, allowance.limits)
    read = [_read(event, allowance) for event in events]
    arrivals = [one for one in read if isinstance(one, Arrival)]
    for arrival in arrivals if from_log else ():  # Not in its content, which must stay what an earlier import sent.
        arrival.event.from_log = True
    with agent_writing():
        decided = iter(_decide(project, actor, sender, arrivals) if arrivals else ())
    answers = []
    for one in read:
        answer = next(decided) if isinstance(one, Arrival) else one
        if isinstance(one, Arrival) and isinstance(one.event, Start) and not isinstance(answer, Rejected):
            answer.url = serializers.url(project, one.event.run)
            if isinstance(answer, Go):
                answer = _briefed(project, answer, allowance, alone=len(arrivals) == 1)
        if isinstance(answer, Wait) and answer.approval:
            answer.url = serializers.approval_url(project, answer.approval)
        answers.append(answer)
    return answers


def _briefed(project: Project, answer: Go, allowance: Allowance, *, alone: bool) -> Go:
    if not alone and not (allowance.has_room and allowance.has_time()):
        answer.warnings = [*(answer.warnings or ()), _NO_BRIEF]
        return answer
    told = brief.brief(Run.objects.get(project=project, name=answer.run))
    allowance.carry(told)
    return Started.model_validate(dict(answer, brief=told))


def _decide(project: Project, actor: str, sender: Sender, arrivals: list[Arrival]) -> list[Answer]:
    def rule(work: UnitOfWork) -> list[Answer]:
        work.sender = sender
        return dispatch.submit(work, actor, arrivals)

    events = [one.event for one in arrivals]
    return transact(project, (event.run for event in events), rule, Wanted.by(events))


def heartbeat(project: Project, run_name: str, attempt: int | None, bound: str = "") -> Renewal:
    missing = Missing("not_found", f"The project has no run {line(run_name)}.")
    if _as_id(run_name) is None or run_name == PROJECT_RUN:
        raise missing

    def rule(work: UnitOfWork) -> Renewal:
        run = work.run(run_name)
        if not run.seq:
            raise missing
        dispatch.check_owner(run, bound)
        return dispatch.heartbeat(work, run, attempt)

    return transact(project, [run_name], rule)


def lapse(project: Project, run_name: str) -> None:
    """Ends the lease now, for a run that was read from a file and has no agent to renew it."""
    transact(project, [run_name], lambda work: dispatch.fall_silent(work, work.run(run_name)))


def configure(project: Project, actor: str, change: str, **details: Any) -> None:
    """Records a change to the project's configuration in its own chain."""
    transact(project, [PROJECT_RUN], partial(decisions.configure, actor=actor, change=change, details=details))


def _read(event: object, allowance: Allowance) -> Arrival | Answer:
    if isinstance(event, Invalid):
        return dispatch.rejected(event, None)
    try:
        return validation.read(event, allowance)
    except Excessive:
        raise
    except Invalid as problem:
        sent = event if isinstance(event, dict) else {}
        return dispatch.rejected(problem, _as_id(sent.get("run")), _as_id(sent.get("id")))


def _as_id(value: object) -> str | None:
    try:
        return read_id(value)
    except ValueError:
        return None


def _due_actions(work: UnitOfWork) -> list[str]:
    soon = time.time()
    return [
        action.id
        for action in work.touched.values()
        if isinstance(action, state.Action)
        and action.status == ActionStatus.PENDING
        and action.due_at is not None
        and action.due_at <= soon
    ]
