"""Carries out actions. The table is the queue: a Celery message only says which row to look at."""

import logging
import time
from collections.abc import Callable
from dataclasses import asdict
from functools import partial, reduce
from operator import or_
from time import monotonic
from typing import Any, TypeVar
from urllib.parse import urlsplit

from django.db import DatabaseError
from django.db.models import Exists, F, OuterRef, Q, QuerySet, Window
from django.db.models.functions import RowNumber
from pydantic import BaseModel, Field, SkipValidation, StrictBool

from ledger.append import transact
from ledger.core import state
from ledger.core.enums import ActionStatus, ActionType
from ledger.core.errors import Forbidden, Invalid, Missing, Refused
from ledger.core.json_text import Json, line
from ledger.core.protocol.answers import Document
from ledger.core.protocol.events import Call, Id
from ledger.core.rules import deadlines
from ledger.core.rules.dispatch import check_owner
from ledger.core.rules.recovery import deliveries
from ledger.core.rules.recovery.deliveries import Heard, Reply
from ledger.core.unit_of_work import UnitOfWork
from ledger.db import liveness, payloads, sql
from ledger.db.notify import wake
from ledger.delivery import doubts, executors, requests, turns, webhooks
from ledger.delivery.shares import Party
from ledger.models import Action, Executor, HttpRequest, Project, Run, Step
from ledger.models.projections import owned_by
from ledger.reads import brief, serializers

T = TypeVar("T")
logger = logging.getLogger(__name__)

SWEEP_BATCH = 500  # Of each kind of work in one sweep, so that a backlog of one does not starve the others.
REQUEUE_SECONDS = 5.0  # A message that has led to no claim by then is taken for lost.
_CLAIM_CANDIDATES = 10  # Executors that poll together see the same oldest action, and one of them wins it.
_FRONT = 50  # Of one backlog, how many the sweep sends for. One that does not move then costs no more as it grows.
_KINDS_TO_PULL = f"""
    SELECT a.type, a.tool, a.handler FROM ledger_action a CROSS JOIN ledger_run r
    WHERE a.due_at <= %s AND r.id = a.run_id
    AND a.status = '{ActionStatus.PENDING}' AND a.request = '' AND r.project_id = %s {{}}
    AND NOT EXISTS (
        SELECT 1 FROM ledger_executor e
        WHERE e.project_id = r.project_id AND e.agent IN (a.agent, '{executors.ANY_AGENT}') AND e.url <> ''
    )
    GROUP BY a.type, a.tool, a.handler ORDER BY min(a.due_at)
"""


class Order(Document):
    action: str = Field(validation_alias="id")
    run: str
    agent: str
    tries: int = Field(serialization_alias="try", description="Which delivery of the action this is.")


class ResumeOrder(Order):
    brief: SkipValidation[brief.Brief]


class StepOrder(Order):
    """An undo or a probe."""

    step: SkipValidation[serializers.Step]
    call: SkipValidation[Call | None]
    idempotency_key: str


class Delivery(Document):
    type: ActionType
    timestamp: serializers.Time
    data: SkipValidation[ResumeOrder | StepOrder]


class Abilities(BaseModel):
    """What an executor can carry out."""

    handlers: dict[Id, list[Id]] = Field({}, description="By a step's tool, the names of its undo and its probe.")
    tools: list[Id] = Field([], description="Those that it calls when any step names one as its undo or probe.")
    resume: StrictBool = False

    def covers(self, kind: str, tool: str, handler: str) -> bool:
        if kind == ActionType.RESUME:
            return self.resume
        # An action from format 1 does not name its handler.
        return not handler or handler in self.tools or handler in self.handlers.get(tool, ())


def claim(project: Project, agent: str, can: Abilities | None = None, actor: str = "", bound: str = "") -> Json | None:
    """Leases the agent's oldest due action to a pulling executor. The agent "*" takes any agent's."""
    if bound and agent != bound:
        raise Forbidden("forbidden", f"This key is bound to the agent {bound}, and cannot claim for {agent}.")
    executors.seen(project, agent)
    now = time.time()
    kinds = [kind for kind in _kinds_to_pull(project, agent, now) if not can or can.covers(*kind)]
    if not kinds:
        return None
    fitting = (Q(type=kind, tool=tool, handler=handler) for kind, tool, handler in kinds[:_CLAIM_CANDIDATES])
    due = _due(now).filter(
        reduce(or_, fitting), ~_pushed(), owned_by(bound, "run__"), run__project=project, status=ActionStatus.PENDING
    )
    if agent != executors.ANY_AGENT:
        due = due.filter(agent=agent)
    for action in due[:_CLAIM_CANDIDATES]:
        if (leased := _lease(action, actor)) and (message := _message(action.run, leased)):
            return message
    return None


def report(
    project: Project, actor: str, action_id: str, outcome: str, result: Any = None, error: str = "", *, bound: str = ""
) -> Json:
    """An executor's word on an action that it claimed, or that it accepted with a 202."""
    found = Action.objects.select_related("run__project").filter(run__project=project)
    action = found.filter(id=action_id).first() if action_id.isprintable() else None
    if action is None:
        raise Missing("not_found", f"The project has no action {line(action_id)}.")
    check_owner(action.run, bound)
    if not bound and action.claimed_by and actor not in action.claimed_by.splitlines():
        raise Forbidden("forbidden", "Another key has claimed this action, and only that one can report it.")
    if outcome not in (outcomes := deliveries.OUTCOMES[action.type]):
        raise Invalid("invalid_request", f"`outcome` of a {action.type} action must be one of {', '.join(outcomes)}.")
    if not action.tries or action.request:
        raise Refused("not_delivered", "This action has not been handed to an executor. Claim it first.")
    _with(action, partial(deliveries.hear, reply=Reply(Heard.OUTCOME, outcome, result, error), actor=actor))
    return serializers.action(found.get(id=action_id))


def party_of(action_id: str) -> Party | None:
    """The executor, or the host of the request, that a pending action goes to. None if it is to be pulled."""
    action = Action.objects.select_related("run__project").filter(id=action_id, status=ActionStatus.PENDING).first()
    if action is None:
        return None
    if action.request:
        return Party(action.run.project_id, urlsplit(HttpRequest.objects.get(id=action.request).definition.url).netloc)
    executor = executors.find(action.run.project, action.agent)
    return Party(action.run.project_id, executor.pk) if executor else None


def deliver(action_id: str) -> None:
    """Sends an action's request, or pushes it to its executor. Safe to call at any time, and any number of times."""
    action = Action.objects.select_related("run__project").filter(id=action_id, status=ActionStatus.PENDING).first()
    executor = executors.find(action.run.project, action.agent) if action and not action.request else None
    if not action or not (executor or action.request) or not (leased := _lease(action)):
        return
    began = monotonic()
    if not executor:
        reply = requests.send(action.run, leased)
    elif message := _message(action.run, leased):
        reply = webhooks.push(executor, leased, message)
    else:
        return
    about = {"project": action.run.project.slug, "run": action.run.name, "action": action.id}
    took = {"duration_ms": round((monotonic() - began) * 1000, 2)}
    heard = reply.outcome or reply.heard.name.lower()
    logger.info("Try %d of a %s: %s.", leased.tries, action.type, heard, extra=about | took)
    _with(action, partial(deliveries.hear, reply=reply, number=leased.tries))
    if executor and reply.heard in (Heard.OUTCOME, Heard.ACCEPTED, Heard.MUTE):
        Executor.objects.filter(pk=executor.pk).update(seen_at=time.time())


def sweep() -> None:
    """Finds whatever time has made due, or a lost message has left. Safe to run twice at once."""
    now = time.time()
    liveness.beat(now)
    # While no web server answers, nobody's silence means anything. It is judged when one is back, with the grace.
    deaf = liveness.web_is_down(now)
    if deaf and int(now) % 60 == 0:  # About once a minute.
        logger.warning("No web server is alive, or its clock is behind. No run lapses until one is back.")
    silent = Run.objects.none() if deaf else Run.objects.filter(due_at__lte=now)
    for run in silent.select_related("project").order_by("due_at")[:SWEEP_BATCH]:
        _alone(partial(transact, run.project, [run.name], partial(_catch_up, name=run.name)))

    pending = Q(status=ActionStatus.PENDING)
    unclaimed = Q(~_pushed(), due_at__lte=now - F("run__project__pickup_seconds")) & ~Q(type=ActionType.RESUME)
    lost = Q(_pushed(), status=ActionStatus.LEASED) if deaf else ~pending | unclaimed
    for action in _due(now).filter(lost)[:SWEEP_BATCH]:
        expire = partial(deliveries.expire, pulled=action.status == ActionStatus.PENDING, deaf=deaf)
        _alone(partial(_with, action, expire))

    for rollback in turns.under_way(now):
        _alone(partial(turns.of, rollback))

    if ids := _unsent(time.time()):
        for action_id in ids:  # One row at a time: a write that holds a run's lock may be updating several.
            Action.objects.filter(id=action_id).update(queued_at=time.time())
        wake(ids)

    for job in doubts.due():
        _alone(job)


def _unsent(now: float) -> list[str]:
    """Those that need a message, from the front of each executor's backlog, and each request's."""
    place = Window(RowNumber(), partition_by=["run__project", "agent", "request"], order_by=["due_at", "id"])
    due = Action.objects.filter(_pushed(), status=ActionStatus.PENDING, due_at__lte=now).annotate(place=place)
    front = due.filter(place__lte=_FRONT).order_by("place")
    rows = front.values_list("id", "queued_at", "due_at", "tries", "type", "place")
    # By id, whether it may have had a message. Only the sweep sends for a retry, or for a probe that had to wait.
    was_sent = {
        row: (queued_at or 0) >= (due_at or 0) or not (tries or kind == ActionType.PROBE)
        for row, queued_at, due_at, tries, kind, _ in rows
        if (queued_at or 0) < max(due_at or 0, now - REQUEUE_SECONDS)
    }
    may_be_queued = any(was_sent.values()) and wake.could_double("celery")
    return [row for row, sent in was_sent.items() if not (sent and may_be_queued)][:SWEEP_BATCH]


def _kinds_to_pull(project: Project, agent: str, now: float) -> list[sql.Row]:
    """The type, tool and handler of what is due, oldest first. Idle executors ask all day, so this skips the ORM."""
    own = [] if agent == executors.ANY_AGENT else [agent]
    return sql.prepared(_KINDS_TO_PULL.format("AND a.agent = %s" * len(own)), [now, project.pk, *own])


def _due(now: float) -> QuerySet[Action]:
    return Action.objects.filter(due_at__lte=now).select_related("run__project").order_by("due_at")


def _pushed() -> Q:
    addresses = Executor.objects.filter(
        Q(agent=OuterRef("agent")) | Q(agent=executors.ANY_AGENT), project=OuterRef("run__project")
    ).exclude(url="")
    return Q(Exists(addresses)) | Q(request__gt="")


def _with(action: Action, rule: Callable[[UnitOfWork, state.Action], T]) -> T:
    def locked(work: UnitOfWork) -> tuple[T, list[turns.Lane]]:
        found = work.action(action.id)
        if found is None:
            raise Missing("not_found", f"The project has no action {action.id}.")
        return rule(work, found), work.vacated

    result, vacated = transact(action.run.project, [action.run.name], locked)
    turns.after(action.run.project, vacated)
    return result


def _lease(action: Action, actor: str = "") -> state.Action | None:
    return _with(action, lambda work, found: found if deliveries.claim(work, found, actor) else None)


def _catch_up(work: UnitOfWork, name: str) -> None:
    deadlines.catch_up(work, work.run(name))


def _alone(job: Callable[[], object]) -> None:
    try:
        job()
    except DatabaseError:
        raise
    except Exception:
        logger.exception("The sweep failed on one run, and goes on with the others.")


def _message(run: Run, action: state.Action) -> Json | None:
    """None for a probe that an erasure has cancelled since it was leased, and for an undo whose payload is gone."""
    if action.type == ActionType.RESUME:
        run.refresh_from_db()
        data = ResumeOrder.of(asdict(action), brief=brief.brief(run))
    else:
        row = Step.objects.get(run=run, name=action.step)
        payloads.fill([row])
        if action.type == ActionType.PROBE and not row.has_probe:
            return None
        (step,) = serializers.steps([row])
        call = row.undo_call(row.default_undo) if action.type == ActionType.COMPENSATE else step.get("probe")
        if call is None and action.type == ActionType.COMPENSATE:
            logger.error(
                "An undo was not sent, since its call is missing. Run `afterlog verify`.", extra={"run": run.name}
            )
            return None
        data = StepOrder.of(asdict(action), step=step, call=call)
    return Delivery.of({}, type=action.type, timestamp=action.created_at, data=data)
