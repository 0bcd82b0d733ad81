"""The one write path: lock, load, decide, apply, write. Agents, importers, operators and tasks all use it."""

import logging
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar, cast

from django.db import transaction

from ledger.core import state
from ledger.core.enums import PROJECT_RUN, ActionStatus
from ledger.core.errors import Excessive, Invalid, Missing
from ledger.core.json_text import line
from ledger.core.protocol import validation
from ledger.core.protocol.answers import Answer, Go, Rejected, Renewal, Wait
from ledger.core.protocol.events import read_id
from ledger.core.protocol.limits import Allowance
from ledger.core.protocol.validation import Arrival
from ledger.core.rules import dispatch
from ledger.core.rules.recovery import decisions
from ledger.core.store import Store
from ledger.core.unit_of_work import Preloaded, Sender, UnitOfWork
from ledger.db.guess import commit, memory
from ledger.db.guess.memory import Kept
from ledger.db.guess.store import GuessingStore, Miss
from ledger.db.notify import wake
from ledger.db.outages import is_outage
from ledger.db.pacing import for_an_agent, others_are_writing, until_answered
from ledger.db.pipeline import Transaction
from ledger.db.prefetch import FEW, Wanted
from ledger.db.project_settings import limits, settings_of
from ledger.db.store import DatabaseStore, Unlocked
from ledger.models import Key, Project, Run
from ledger.reads import brief, serializers
from ledger.reads.brief import Started
from ledger.schema_check import expectations

logger = logging.getLogger(__name__)

T = TypeVar("T")
R = TypeVar("R")

_ANY_AGENT = Sender()
_NO_BRIEF = "`brief` is left out (AFTERLOG_MAX_BODY, AFTERLOG_MAX_SECONDS). Fetch it from /runs/{run}/brief."


def transact(
    project: Project,
    runs: Iterable[str],
    rule: Callable[[UnitOfWork], T],
    wanted: Wanted | None = None,
    keep: str = "",
) -> T:
    """Runs a rule in one transaction, with these runs locked. If it raises, nothing is stored.

    The rule may be run again from the start, with more locks, so it must have no effect outside its unit of work.
    The run that `keep` names is kept for `guess`.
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
                version = store.version(keep) if keep and id(work.run(keep)) in work.touched else ""
            if version:
                memory.slot(project.pk, keep).keep(memory.worth_keeping(store.ids[keep], work.run(keep), work), version)
            return result
        except Unlocked as needed:
            runs |= needed.runs
            keys |= needed.keys


def guess(key: Key, kept: Kept, rule: Callable[[UnitOfWork], T], then: Callable[[T], R]) -> R:
    """As `transact`, in one round trip. It raises `Miss` unless the key, and all that the rule was told, still hold.

    `then` takes the rule's result while the commit is under way, so it must have no effect and make no query.
    """
    project, slot = key.project, memory.slot(key.project_id, kept.run.name)
    try:
        # While others write, CPU time is scarcer than the time that PostgreSQL waits for its next statement.
        with Transaction(overlaps=not others_are_writing()) as pipeline:
            store = GuessingStore(key, kept, pipeline)
            work = UnitOfWork(cast(Store, store), settings_of(project), time.time())
            work.preload(Preloaded(kept.run.name, (), kept.steps, (), [], kept.attempt))
            result = rule(work)
            store.check()
            commit.send(pipeline, project.pk, kept, work)
            made, later = then(result), memory.worth_keeping(kept.id, kept.run, work, kept)
            if (version := pipeline.committed()) is None:
                raise Miss
    except Exception as error:  # A wrong guess may fail in any way. A true fault will show again under the lock.
        if getattr(error, "sqlstate", None) and not is_outage(error):
            logger.warning("A write in one round trip failed, and is tried again under the lock.", exc_info=error)
        slot.miss()
        raise Miss from error
    slot.hit()
    slot.keep(later, version)
    return made


def submit_with(
    key: Key,
    events: Sequence[object],
    confirm: Callable[[], Key],
    render: Callable[[list[Answer]], R],
    spent: list[object],
) -> R:
    """As `submit`, with a key that may be out of date. `confirm` reads it afresh, or raises.

    `render` may first be given answers that are then dropped. What was worked with goes into `spent`, for the caller
    to free when nobody waits.
    """
    run = _run_to_keep(events) if key.row_versions else ""
    if run and (kept := memory.slot(key.project_id, run).take()):
        with suppress(Miss, Excessive):
            spent.append(sent := _Request(key.project, key.actor, Sender(key.agent), events))
            if not sent.started:  # Only a start's answer takes queries.
                return for_an_agent(guess, key, kept, sent.rule, lambda decided: render(sent.answers(decided)))
    key = confirm()
    spent.append(sent := _Request(key.project, key.actor, Sender(key.agent), events))
    return render(sent.answers(sent.decide(keep=run)))


def _run_to_keep(events: Sequence[object]) -> str:
    """Of a few events for one run. Each needs an `id`, since a commit that got no answer is tried again."""
    runs = [one.get("id") and one.get("run") if isinstance(one, dict) else None for one in events[: FEW + 1]]
    is_one = 0 < len(runs) <= FEW and runs.count(runs[0]) == len(runs)
    return (_as_id(runs[0]) or "") if is_one else ""


def submit(
    project: Project, actor: str, events: Sequence[object], sender: Sender = _ANY_AGENT, *, from_log: bool = False
) -> list[Answer]:
    """Applies events in order, and answers each. An item that is an `Invalid` is rejected as such."""
    sent = _Request(project, actor, sender, events)
    if from_log:  # Not in the content, which must stay what an earlier import sent.
        for arrival in sent.arrivals:
            arrival.event.from_log = True
    return sent.answers(sent.decide())


class _Request:
    """The events of one request. A guess may have changed them, so they are read anew after it."""

    def __init__(self, project: Project, actor: str, sender: Sender, events: Sequence[object]) -> None:
        self._project, self._actor, self._sender = project, actor, sender
        self._allowance = Allowance(limits(), expectations)
        validation.count_steps(events, self._allowance.limits)
        self._read = [_read(event, self._allowance) for event in events]
        self.arrivals = [one for one in self._read if isinstance(one, Arrival)]
        self.started = {one.event.run for one in self.arrivals if one.event.type == "start"}

    def rule(self, work: UnitOfWork) -> list[Answer]:
        work.sender, self._work = self._sender, work  # It is freed with the request.
        return dispatch.submit(work, self._actor, self.arrivals)

    def decide(self, keep: str = "") -> list[Answer]:
        events = [one.event for one in self.arrivals]
        write = partial(transact, self._project, {event.run for event in events}, self.rule, Wanted.by(events), keep)
        return until_answered(partial(for_an_agent, write)) if events else []

    def answers(self, of_arrivals: list[Answer]) -> list[Answer]:
        project, decided, answers = self._project, iter(of_arrivals), []
        rows = (
            {run.name: run for run in Run.objects.filter(project=project, name__in=self.started)}
            if self.started
            else {}
        )
        for one in self._read:
            answer = next(decided) if isinstance(one, Arrival) else one
            if isinstance(one, Arrival) and one.event.type == "start" and not isinstance(answer, Rejected):
                answer.url = serializers.url(project, one.event.run)
                if isinstance(answer, Go):
                    answer = _briefed(rows[one.event.run], answer, self._allowance, alone=len(self.arrivals) == 1)
            if type(answer) is Wait and answer.approval:
                answer.url = serializers.approval_url(project, answer.approval)
            answers.append(answer)
        return answers


def _briefed(run: Run, answer: Go, allowance: Allowance, *, alone: bool) -> Go:
    if not alone and not (allowance.has_room and allowance.has_time()):
        answer.warnings = [*(answer.warnings or ()), _NO_BRIEF]
        return answer
    told = brief.brief(run)
    allowance.carry(told)
    return Started.model_validate(dict(answer, brief=told))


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
