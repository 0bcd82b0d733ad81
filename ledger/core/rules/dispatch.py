"""Takes the events of one request through what they all share: the clock, fencing and resending."""

from collections.abc import Sequence

from ledger.core import payload_fields
from ledger.core.draft import Draft
from ledger.core.enums import State, Status
from ledger.core.errors import Invalid
from ledger.core.events import (
    BudgetChange,
    Checkpoint,
    Conflict,
    Event,
    Finish,
    Hold,
    Intent,
    Plan,
    Receipt,
    Release,
    Start,
)
from ledger.core.json_text import Json
from ledger.core.limits import Allowance
from ledger.core.rules import attempts, budgets, deadlines, declarations, intents, plans, receipts, runs
from ledger.core.state import Run
from ledger.core.unit_of_work import UnitOfWork
from ledger.core.validation import Arrival

_FENCED = {
    "decision": "stop",
    "reason": "fenced",
    "detail": "This attempt has ended, and another process or a person may have taken over. Do nothing more.",
}
_FENCEABLE = (Intent, Plan, Finish, Hold, Checkpoint, BudgetChange)
_ENDINGS = ("finish", "hold", "release")
_OVER = (Status.COMPENSATING, Status.COMPLETED, Status.COMPENSATED, Status.CLOSED)


def submit(work: UnitOfWork, actor: str, arrivals: Sequence[Arrival]) -> list[Json]:
    """One result for each event, in order. An event that is rejected costs no other."""
    _load_ahead(work, arrivals)
    allowance = Allowance(work.settings.limits)
    results: list[Json] = []
    for arrival in arrivals:
        if results:
            allowance.check()
        run = work.run(arrival.event.run)
        try:
            result = _submit(work, run, actor, arrival)
        except Invalid as problem:
            result = rejected(problem, run.name)
        if result.get("decision") == "done" and len(arrivals) > 1:
            allowance.carry(result)
        results.append(result)
    for run in map(work.run, {arrival.event.run for arrival in arrivals}):
        if run.seq:
            runs.schedule(work, run)
    return results


def rejected(problem: Invalid, run: str | None) -> Json:
    return {"status": "rejected", "run": run, "seq": None, "code": problem.code, "detail": problem.detail}


def heartbeat(work: UnitOfWork, run: Run, attempt: int | None) -> Json:
    if run.managed and attempt is None:
        raise _attempt_required()
    deadlines.catch_up(work, run)
    if run.managed:
        answer = {"decision": "go"} if deadlines.hear(work, run, attempt) else _FENCED
    else:
        deadlines.hear_observed(work, run, "heartbeat")
        answer = {"decision": "go"} if run.status == Status.ACTIVE else attempts.stopped(run)
    runs.schedule(work, run)
    return answer | {"run_status": run.status}


def fall_silent(work: UnitOfWork, run: Run) -> None:
    if run.status == Status.ACTIVE:
        run.lease_until = work.now
        deadlines.catch_up(work, run)
        runs.schedule(work, run)


def _load_ahead(work: UnitOfWork, arrivals: Sequence[Arrival]) -> None:
    """A few queries for the whole request, in place of a few for each event."""
    by_run: dict[str, list[Event]] = {}
    for arrival in arrivals:
        by_run.setdefault(arrival.event.run, []).append(arrival.event)
    keys: list[str] = []
    for name, events in by_run.items():
        work.run(name)
        work.load_records(name, [event.id for event in events if event.id])
        about_steps = [event for event in events if isinstance(event, (Receipt, Intent))]
        keys += (step.key for step in work.load_steps(name, [event.step for event in about_steps]))
        keys += (declarations.key_of(work, event) for event in about_steps if event.key)
    work.lock_keys(keys)
    for name in by_run:
        deadlines.catch_up(work, work.run(name))


def _submit(work: UnitOfWork, run: Run, actor: str, arrival: Arrival) -> Json:
    event = arrival.event
    request = work.fingerprint("request", arrival.content) if event.id else ""
    first = work.record(run.name, event.id) if event.id else None
    if first and first["request"] != request:
        raise Invalid(
            "id_reused", f"`id` {event.id} was used for another event of this run. Make it random per request."
        )
    fenced = _hear(work, run, event, resent=first is not None)

    draft = Draft(work, run, event.type, actor, arrival.content)
    for name, value in (("step", event.step), ("attempt", event.attempt), ("at", event.at)):
        if value is not None:
            draft.heading[name] = value
    if first:
        answer = {"status": "duplicate", "seq": first["seq"]} | _again(draft, event, first, fenced=fenced)
    else:
        answer = dict(_FENCED) if fenced else _decide(draft, event)
        if answer.get("decision") == "wait":
            answer["status"] = "deferred"
        elif "status" not in answer:
            if event.id:
                draft.heading.update(id=event.id, request=request)
            _write(draft, event, answer)
            answer.update(status="recorded", seq=draft.seq)

    result: Json = {"status": "", "run": run.name, "seq": None} | answer
    if warnings := arrival.warnings + result.pop("warnings", []):
        result["warnings"] = warnings
    if event.type in _ENDINGS:
        result["run_status"] = run.status
    elif left := budgets.remaining(work.attempt(run.name, run.attempt)):
        result["remaining"] = left
    return result


def _hear(work: UnitOfWork, run: Run, event: Event, *, resent: bool) -> bool:
    """Renews the lease, or says that the event is fenced. A `start` is no sign of life: it may be a rival's."""
    if event.type == "start" or not run.seq:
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
    return isinstance(event, _FENCEABLE) and not (isinstance(event, Intent) and event.record)


def _decide(draft: Draft, event: Event) -> Json:
    run = draft.run
    match event:
        case Receipt():
            return receipts.receive(draft, event)
        case Intent():
            return intents.tell(draft, event) if event.record else intents.ask(draft, event)
        case Start():
            return attempts.refusal(draft) or attempts.start(draft, event)
        case Plan():
            return attempts.stopped(run) if run.status in _OVER else plans.record(draft, event)
        case Finish() | Hold() if run.status != Status.ACTIVE:
            return attempts.stopped(run)
        case Finish():
            return attempts.finish(draft, event)
        case Hold():
            return attempts.hold(draft, event)
        case Release():
            return attempts.release(draft, event)
        case _:
            _account(draft, event)
            return {}


def _account(draft: Draft, event: Event) -> None:
    """A `checkpoint`, `usage`, `budget` or `conflict`."""
    run = draft.run
    number = event.attempt if run.managed and event.attempt is not None else run.attempt
    if number > run.attempt:
        raise Invalid("invalid_event", f"`attempt` is {number}, but the run has had only {run.attempt}.")
    attempt = draft.work.attempt(run.name, number)
    if isinstance(event, Conflict):
        budgets.spend(draft, attempt, event.usage, "kept" if event.action == "no_write" else "discarded")
        draft.set_attempt(attempt, conflicts=attempt.conflicts + 1, cause_seq=attempt.cause_seq or draft.seq)
        draft.facts["action"] = event.action
        draft.heading["attempt"] = number
        return
    step = draft.work.step(run.name, event.step) if event.step and event.usage else None
    budgets.spend(draft, attempt, event.usage, step if step and step.tries and step.attempt == number else "loose")
    if isinstance(event, Checkpoint):
        draft.set_run(checkpoint_seq=draft.seq)
        budgets.keep_loose(draft, attempt)
    elif isinstance(event, BudgetChange):
        draft.set_attempt(attempt, **budgets.limits(event.budget))


def _write(draft: Draft, event: Event, answer: Json) -> None:
    run = draft.run
    for name in ("decision", "reason", "try"):
        if name in answer:
            draft.facts[name] = answer[name]
    if not run.seq and not run.managed:
        draft.set_run(status_at=draft.now, status_seq=draft.seq)
        runs.renew(draft.work, run)
    if answer.get("decision") in (None, "go") or not run.seq:
        _describe(draft, event)
    runs.conclude(draft)


def _describe(draft: Draft, event: Event) -> None:
    run = draft.run
    if event.agent and (not run.agent or isinstance(event, Start)):
        draft.set_run(agent=event.agent)
    if event.parent:
        draft.set_run(parent=event.parent)
    if payload_fields.of_run(run, event.type, draft.content) != (run.title, run.labels):
        draft.set_run(described_seq=draft.seq)


def _again(draft: Draft, event: Event, first: Json, *, fenced: bool) -> Json:
    """The answer to a request that is sent again. No second `go` is ever a new one."""
    work, run, facts = draft.work, draft.run, first["facts"]
    if isinstance(event, Start):
        if facts["decision"] != "go":
            return attempts.refusal(draft) or _FENCED
        if deadlines.hear(work, run, first["attempt"]):
            return {"decision": "go", "attempt": run.attempt, "lease": run.lease}
        return _FENCED
    if not isinstance(event, Intent) or event.record:
        if facts.get("decision") == "stop":
            return _FENCED if facts["reason"] == "fenced" else attempts.stopped(run)
        return {}
    if fenced:
        return _FENCED
    step = work.step(run.name, event.step)
    if step and step.state == State.RUNNING and step.tries == facts.get("try") and not step.disputed:
        return intents.granted(step)
    if first["seq"] < run.erased_seq:  # A repeat must not bring back what was erased.
        draft.content, event = {}, event.model_copy(update={"undo": None, "probe": None})
    answer = intents.ask(draft, event, resent=True)
    if draft.changes:  # It is now answered from another step's key, and must be disputed if that one falls.
        _write(draft, event, answer)
    else:
        for consequence in draft.afterwards:
            consequence()
    return answer


def _attempt_required() -> Invalid:
    return Invalid(
        "attempt_required", "`attempt` is required in a run that was opened by `start`. Send the one it gave."
    )
