"""Takes the events of one request through what they all share: deadlines, fencing and resending."""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import assert_never

from ledger.core import payload_fields
from ledger.core.draft import Draft
from ledger.core.enums import State, Status
from ledger.core.errors import Forbidden, Invalid
from ledger.core.json_text import Json, line
from ledger.core.protocol import events
from ledger.core.protocol.answers import Answer, Done, Go, Noted, Rejected, Renewal, StepDone, Stop, Wait
from ledger.core.protocol.events import AgentEvent, Event, Intent, Plan, Recall, Receipt, Release, Start
from ledger.core.protocol.limits import Allowance
from ledger.core.protocol.validation import Arrival
from ledger.core.rules import (
    attempts,
    budgets,
    context,
    deadlines,
    declarations,
    intents,
    plans,
    precedents,
    receipts,
    runs,
    usage,
)
from ledger.core.rules.matching import asks, named_steps, recalls, sightings
from ledger.core.state import Run
from ledger.core.unit_of_work import UnitOfWork

_ANSWERED = (("decision", "decision"), ("reason", "reason"), ("try_", "try"))  # An answer's fields, as facts.
_DESCRIBING = frozenset({"title", "run_title", "labels"})


class _NotYet(Exception):
    """The transaction has done its share of what must come before the event."""


def submit(work: UnitOfWork, actor: str, arrivals: Sequence[Arrival]) -> list[Answer]:
    """One answer for each event, in order. An event that is rejected costs no other.

    An event that comes alone may need more work than one transaction should do. Then there is no answer yet: store what
    was done, and call again. A batch is stored whole or not at all, so it is never divided.
    """
    _load_ahead(work, arrivals)
    allowance = Allowance(work.settings.limits, work.settings.checker)
    answers: list[Answer] = []
    decide = partial(_answer, work, actor, len(arrivals) == 1)
    made = precedents.answers(work, arrivals, decide) if len(arrivals) >= precedents.FEWEST else map(decide, arrivals)
    with suppress(_NotYet):
        for answer in made:
            answers.append(answer)
            if len(answers) < len(arrivals):
                if type(answer) in (Done, StepDone):
                    allowance.carry(answer.fields())
                allowance.check()
    for run in map(work.run, {arrival.event.run for arrival in arrivals}):
        if run.seq:
            runs.schedule(work, run)
    return answers


def check_owner(run: Run, bound: str, named: str | None = None) -> None:
    """For a key that is bound to an agent."""
    if bound and named not in (None, bound):
        raise Forbidden("forbidden", f"This key is bound to the agent {bound}, and cannot act as {named}.")
    if bound and run.seq and run.owner != bound:
        raise Forbidden("forbidden", f"This key is bound to the agent {bound}, and run {run.name} is another's.")


def rejected(problem: Invalid, run: str | None, request: str | None = None) -> Rejected:
    return Rejected(status="rejected", id=request, run=run, code=problem.code, detail=problem.detail)


def heartbeat(work: UnitOfWork, run: Run, attempt: int | None) -> Renewal:
    if run.managed and attempt is None:
        raise _attempt_required()
    deadlines.catch_up(work, run)
    if run.managed:
        stop = None if deadlines.hear(work, run, attempt) else _fenced()
    else:
        deadlines.hear_observed(work, run, "heartbeat")
        stop = None if run.status == Status.ACTIVE else runs.stopped(run)
    runs.schedule(work, run)
    if stop:
        return Renewal(decision="stop", reason=stop.reason, detail=stop.detail, run_status=Status(run.status))
    return Renewal(decision="go", run_status=Status(run.status))


def fall_silent(work: UnitOfWork, run: Run) -> None:
    if run.status == Status.ACTIVE:
        run.lease_until = work.now
        deadlines.lapse(work, run)
        deadlines.catch_up(work, run)
        runs.schedule(work, run)


def _load_ahead(work: UnitOfWork, arrivals: Sequence[Arrival]) -> None:
    """A few queries for the whole request, in place of a few for each event."""
    by_run: dict[str, list[AgentEvent]] = {}
    for arrival in arrivals:
        by_run.setdefault(arrival.event.run, []).append(arrival.event)
    keys: list[str] = []
    resources: list[str] = []
    for name, sent in by_run.items():
        work.run(name)
        work.load_records(name, [event.id for event in sent if event.id])
        context.load_ahead(work, name, sent)
        named, told_of = [], []
        for event in sent:
            if event.type == "context":
                told_of.append(event.step)
            elif event.type == "receipt" or event.type == "intent":
                named.append(event.step or "")
                if event.key or event.resource:
                    keys.append(declarations.key_of(work, event))
                    resources.append(declarations.resource_of(work, event))
        work.load_steps(name, told_of)
        for step in work.load_steps(name, filter(None, named)):
            keys.append(step.key)
            if step.resource and step.state != State.RUNNING:
                resources.append(step.resource)
    if any(keys) or any(resources):
        work.lock_keys(keys, resources)
    for name in by_run:
        deadlines.catch_up(work, work.run(name))


def _answer(work: UnitOfWork, actor: str, alone: bool, arrival: Arrival) -> Answer:
    run = work.run(arrival.event.run)
    try:
        return _submit(work, run, actor, arrival, alone=alone)
    except Invalid as problem:
        return rejected(problem, run.name, arrival.event.id)


def _submit(work: UnitOfWork, run: Run, actor: str, arrival: Arrival, *, alone: bool) -> Answer:
    event = arrival.event
    if bound := work.sender.agent:
        check_owner(run, bound, event.agent)
        event.agent = event.agent if run.seq else bound
    request = work.fingerprint("request", arrival.request) if event.id else ""
    first = work.record(run.name, event.id) if event.id else None
    if first and first["request"] != request:
        raise Invalid(
            "id_reused", f"`id` {event.id} was used for another event of this run. Make it random per request."
        )
    if event.type == "intent":
        asks.check(run, event)
    fenced = _hear(work, run, event, resent=first is not None)
    if run.managed and not fenced and not first and event.type != "receipt":
        _before_matching(work, run, event, alone=alone)

    draft = Draft(work, run, event.type, actor, arrival.content)
    heading = draft.heading
    for name, value in (("step", event.step), ("attempt", event.attempt), ("at", event.at)):
        if value is not None:
            heading[name] = value
    if first:
        answer = _again(draft, event, first, fenced=fenced)
        answer.status, answer.seq = "duplicate", first["seq"]
    else:
        answer = _fenced() if fenced else _decide(draft, event)
        if type(answer) is Wait:
            answer.status = "deferred"
            if draft.type == "request":
                _write(draft, event, answer)
        elif answer.status == "recorded":
            if event.id:
                heading["id"], heading["request"] = event.id, request
            _write(draft, event, answer)
            vars(answer)["seq"] = draft.seq

    said = vars(answer)  # Pydantic's own way to set a field is slow.
    said["id"], said["run"] = event.id, run.name
    if event.type == "intent":
        said["step"] = heading.get("step")
    said["warnings"] = arrival.warnings + (said["warnings"] or [])
    if event.moves_run:
        said["run_status"] = Status(run.status)
    else:
        said["remaining"] = budgets.remaining(work.attempt(run.name, run.attempt))
    return answer


def _hear(work: UnitOfWork, run: Run, event: Event, *, resent: bool) -> bool:
    """Renews the lease, or says that the event is fenced. A `start` is no sign of life: it may be another process's."""
    if event.type in ("start", "context") or not run.seq:  # Nor is a `context`, which tells of the past.
        return False
    if not run.managed:
        if not resent:
            deadlines.hear_observed(work, run, event.type)
        return False
    if event.attempt is None:
        if not isinstance(event, Receipt | Release):
            if resent:  # It was sent while the run was still observed.
                return not (isinstance(event, Intent) and event.record)
            raise _attempt_required()
        if run.status == Status.ACTIVE and not resent:
            runs.renew(work, run)
        return False
    if deadlines.hear(work, run, event.attempt):
        return False
    return event.is_fenced and not (isinstance(event, Intent) and event.record)


def _before_matching(work: UnitOfWork, run: Run, event: Event, *, alone: bool) -> None:
    while run.matched < run.steps and _needs_matching(event):
        named_steps.adopt_next(work, run)
        if alone and run.matched < run.steps:
            raise _NotYet
    if isinstance(event, Intent):
        sightings.note_what_was_read(work, run, event)


def _needs_matching(event: Event) -> bool:
    sent = event.steps if isinstance(event, Plan) else [event] if isinstance(event, Intent) else ()
    return isinstance(event, Recall) or any(ask.step is None or ask.undoes_key for ask in sent)


def _decide(draft: Draft, event: AgentEvent) -> Answer:
    """The rule of each type of event."""
    match event:
        case events.Receipt():
            return receipts.receive(draft, event)
        case events.Intent():
            return intents.tell(draft, event) if event.record else asks.answer(draft, event)
        case events.Recall():
            return recalls.recall(draft, event)
        case events.Start():
            return attempts.refusal(draft) or attempts.start(draft, event)
        case events.Plan():
            return plans.record(draft, event)
        case events.Finish():
            return attempts.finish(draft, event)
        case events.Hold():
            return attempts.hold(draft, event)
        case events.Release():
            return attempts.release(draft, event)
        case events.UsageReport():
            return usage.report(draft, event)
        case events.LateContext():
            return context.add_late(draft, event)
        case events.Checkpoint():
            return usage.checkpoint(draft, event)
        case events.BudgetChange():
            return usage.change_budget(draft, event)
        case events.Conflict():
            return usage.conflict(draft, event)
    assert_never(event)


def _write(draft: Draft, event: Event, answer: Answer) -> None:
    run = draft.run
    said = vars(answer)
    for field, fact in _ANSWERED:
        if value := said.get(field):
            draft.facts[fact] = value
    if not run.seq and not run.managed:
        draft.set_run(status_at=draft.now, status_seq=draft.seq)
        runs.renew(draft.work, run)
    if not run.seq and event.at and draft.work.sender.imports:
        draft.set_run(started_at=min(event.at, draft.now))
    if type(answer) in (Go, Noted) or not run.seq:
        _describe(draft, event, answer)
    if event.context and draft.content:  # It has none if it repeats an event that was erased.
        context.keep(draft, event, event.context, answer)
    if event.step and run.managed:
        named_steps.adopt_again(draft, [event.step])
    runs.conclude(draft)


def _describe(draft: Draft, event: Event, answer: Answer) -> None:
    run = draft.run
    # A log names only a kind of agent. A hook that goes on with its run is on the machine that its undos must reach.
    goes_on = run.from_log and not run.managed and event.from_log and isinstance(event, Intent) and event.undo
    if event.agent and event.agent != run.agent and (not run.agent or isinstance(event, Start) or goes_on):
        draft.set_run(agent=event.agent, first_agent=run.owner)
    if event.from_log:
        draft.set_run(from_log=True)
    elif not run.seq:  # Recorded, so that a replay can tell it from a run whose records do not say.
        draft.changes.setdefault("run", {})["from_log"] = False
    if event.parent:
        draft.set_run(parent=event.parent)
    if _DESCRIBING.isdisjoint(draft.content):
        return
    if refused := payload_fields.surplus_labels(run, draft.content):  # The event stands: it may be evidence.
        draft.findings["refused_labels"] = refused
        limit = f"A run takes {payload_fields.MOST_LABELS} labels, so it was not given {line(', '.join(refused))}."
        answer.warnings = [*(answer.warnings or ()), f"{limit} The event is stored whole. Use fewer label names."]
    if payload_fields.of_run(run, event.type, draft.content, draft.findings) != (run.title, run.labels):
        draft.set_run(described_seq=draft.seq)


def _again(draft: Draft, event: Event, first: Json, *, fenced: bool) -> Answer:
    """The answer to a request that is sent again. No second `go` is ever a new one."""
    work, run, facts = draft.work, draft.run, first["facts"]
    if isinstance(event, Start):
        if facts["decision"] != "go":
            return attempts.refusal(draft) or _fenced()
        return attempts.granted(draft) if deadlines.hear(work, run, first["attempt"]) else _fenced()
    if not isinstance(event, Intent) or event.record:
        if facts.get("reason") == "repeated":
            return Stop(reason="repeated", detail="A call of this plan was already made, with the same arguments.")
        if facts.get("decision") == "stop":
            return _fenced() if facts["reason"] == "fenced" else runs.stopped(run)
        return Noted(**facts.get("named", {}))
    if fenced or "step" not in first:
        return _fenced()
    answer = asks.answer_again(draft, event, first)
    if draft.changes:  # It is now answered from another step's key, and must be disputed if that one falls.
        _write(draft, event, answer)
    else:
        for consequence in draft.afterwards:
            consequence()
    return answer


def _fenced() -> Stop:
    detail = "This attempt has ended, and another process or a person may have taken over. Do nothing more."
    return Stop(reason="fenced", detail=detail)


def _attempt_required() -> Invalid:
    return Invalid(
        "attempt_required", "`attempt` is required in a run that was opened by `start`. Send the one it gave."
    )
