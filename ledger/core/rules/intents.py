"""The answer to an intent: may this step be executed now?"""

import json
from collections.abc import Iterator
from typing import NamedTuple

from ledger.core import payload_fields
from ledger.core.draft import Draft
from ledger.core.enums import GroupState, State, Status
from ledger.core.errors import Invalid
from ledger.core.json_text import Json, line
from ledger.core.protocol.answers import Go, Noted, StepDone, StepRef, Stop, Wait
from ledger.core.protocol.events import Intent
from ledger.core.rules import budgets, declarations, resources, runs, steps
from ledger.core.rules.budgets import Amounts, Shortfall
from ledger.core.rules.gates import admission, limits
from ledger.core.rules.matching import twins, wording
from ledger.core.state import OBSERVED_LEASE, Run, Step
from ledger.core.unit_of_work import UnitOfWork

RETRY_AFTER = 0.25  # Most tool calls are brief, and asking again stores nothing.
_BOUND = (State.COMMITTED, State.RUNNING, State.ORPHANED)
_FREE = (State.PLANNED, State.FAILED, State.SKIPPED)


class Ruling(NamedTuple):
    answer: Go | StepDone | Wait | Stop
    by: Step | None = None  # The step whose state gave this answer.
    short: Shortfall | None = None
    missed: Step | None = None


_GO = Ruling(Go())  # It is never sent: `granted` makes the answer.


def ask(draft: Draft, event: Intent, step: Step, *, resent: bool = False) -> Go | StepDone | Wait | Stop:
    """Leaves the draft empty if the answer is `wait`, unless it has become a request for approval."""
    work, run = draft.work, draft.run
    declared = declarations.inherited(draft, step, event) | twins.declared(draft, event)
    unreported = budgets.NOTHING if resent else Amounts.of(event.usage)
    asked = step.copy(declared)
    answer, holder, short, missed = next(_rulings(work, run, step, asked, unreported, event.on_stale))
    if resent and isinstance(answer, Go):
        detail = "This request was answered before. To try again, send it with a new `id`."
        return Stop(reason="try_ended", detail=detail)
    shares = admission.admit(draft, event, step, asked, declared) if isinstance(answer, Go) else []
    if not isinstance(shares, list):
        answer, shares = shares, []
    if isinstance(answer, Wait):
        return answer

    attempt = work.attempt(run.name, run.attempt)
    if isinstance(answer, Go):
        _run(draft, step, event, declared | {"idempotency_key": steps.idempotency_key(work, asked)})
        if shares:
            limits.take(draft, step, shares)
        draft.set_attempt(attempt, steps=attempt.steps + 1)
        if attempt.short_of and not step.undoes:  # An undo is granted whatever is left.
            draft.set_attempt(attempt, short_of="", short_needed=0.0, short_left=0.0)
        if step.key:
            draft.set_key(work.key(step.key), undone_at=0.0)
        return granted(step)

    if not resent:
        budgets.spend(draft, attempt, event.usage)
        if short:
            draft.set_attempt(attempt, short_of=short.of, short_needed=short.needed, short_left=short.left)
        if missed:
            name = line(event.resource or step.resource_text, 500)
            resources.note_conflict(draft, asked, missed, name, stopped=True)
        if holder is step and isinstance(answer, StepDone):
            resources.note_read(draft, step)
    return _because_of(draft, event, step, holder, declared, answer) if holder and holder is not step else answer


def _because_of(
    draft: Draft, event: Intent, step: Step, holder: Step, declared: Json, answer: StepDone | Stop
) -> StepDone | Stop:
    """Another step's state gave the answer."""
    if isinstance(answer, StepDone):
        withheld = _is_withheld(draft.work, holder)
        _reuse(draft, step, holder, event, declared | {"withheld": withheld})
        if step.twin:
            draft.afterwards.append(lambda: twins.hand_over(draft.work, step, holder))
            answer.detail = wording.made_earlier(holder, event)
        if withheld:
            return StepDone(args=event.args, result=None, result_missing=True)
    elif answer.reason == "similar":
        draft.afterwards.append(lambda: twins.hand_over(draft.work, step.copy(declared), holder))
    elif holder.blocking and holder.run != draft.run.name:
        draft.afterwards.append(lambda: _raise(draft.work, holder, step))
    return answer


def granted(step: Step) -> Go:
    return Go(try_=step.tries, idempotency_key=step.idempotency_key, group=step.group)


def tell(draft: Draft, event: Intent) -> Noted:
    """An intent with `record`: the call is made whatever the ledger thinks."""
    step = step_named(draft, event, event.step or "")
    if step.state in _FREE:
        _run(draft, step, event, declarations.inherited(draft, step, event))
        admission.note_unasked(draft, event, step)
        return Noted(try_=step.tries)
    if step.no_intent and step.tries == 1:  # Its receipt overtook it.
        # The key stays: claiming one now would skip the check that a receipt gets.
        declared = declarations.inherited(draft, step, event) | {"key": step.key}
        has_moved = declared.get("resource", step.resource) != step.resource
        draft.set_step(step, no_intent=False, started_at=event.at or step.started_at, **declared)
        if has_moved:
            resources.begin(draft, step)
    budgets.spend(draft, draft.work.attempt(step.run, draft.run.attempt), event.usage)
    return Noted()


def step_named(draft: Draft, event: Intent, name: str) -> Step:
    step = draft.work.step(draft.run.name, name)
    if step is None and event.tool is None:
        raise Invalid("invalid_event", f"`tool` is required, as step {name} has not been declared before.")
    return step or Step(draft.run.name, name)


def _stop(reason: str, detail: str, by: Step | None = None, short: Shortfall | None = None) -> Ruling:
    return Ruling(Stop(reason=reason, detail=detail), by, short)


def _wait(reason: str, detail: str) -> Ruling:
    return Ruling(Wait(reason=reason, detail=detail, retry_after=RETRY_AFTER))


def _disputed(work: UnitOfWork, step: Step, run: Run) -> Ruling:
    return _stop("disputed", f"Evidence about {_named(work, step, run)} conflicts. A person must settle it.", step)


def _done(work: UnitOfWork, by: Step) -> Ruling:
    (whole,) = work.whole([by])
    evidence, args = json.loads(whole.evidence), payload_fields.declared(whole).get("args")
    source, missing = StepRef(run=by.run, step=by.name), bool(evidence.get("result_missing"))
    result, form = evidence.get("result"), evidence.get("result_form")
    return Ruling(StepDone(args=args, result=result, result_form=form, result_missing=missing, source=source), by)


def _rulings(
    work: UnitOfWork, run: Run, step: Step, asked: Step, unreported: Amounts, on_stale: str | None
) -> Iterator[Ruling]:
    """The protocol's table, from its second row on. The first ruling decides.

    `step` is as the ledger has it, and `asked` is as this intent declares it.
    """
    holders = twins.holders(work, asked) if asked.twin else [one for one in work.holders(asked.key) if one is not step]
    if steps.is_doubted(work, step):
        yield _disputed(work, step, run)
    # A reused step only repeats what the key's holder says.
    subjects = holders if step.reused and holders and not step.disputed else [step, *holders]

    for one in subjects:
        if one.disputed:
            yield _disputed(work, one, run)
    for one in subjects:
        if one.state in _BOUND and not declarations.same_call(one, asked):
            told = f"{_named(work, one, run)} is already {one.state}"
            detail = f"{told}, with other arguments. If it must differ, tell a person."
            yield _stop("args_changed", detail, one)
    for one in subjects:
        if one.state == State.COMMITTED:
            is_outdated = one is not step and not step.reused and twins.is_outdated(work, one)
            yield _stop("similar", wording.outdated(one), one) if is_outdated else _done(work, one)
    if run.status not in (Status.ACTIVE, Status.IDLE):
        yield _stop(run.status, f"The run is {run.status}, so no step may be executed in it. Stop here.")
    yield from _under_way(work, run, subjects, asked)
    for one in _orphans_in_the_way(work, run, subjects, asked):
        detail = f"{_named(work, one, run)} may or may not have happened. Do not repeat it: it must be settled first."
        yield _stop("orphaned", detail, one)
    if max(step.undone_at, work.key(asked.key).undone_at if asked.key else 0) > run.resumed_at:
        yield _stop("undone", f"An operator undid this {asked.tool}. Doing it again needs an approved resume.")
    if run.broken_groups and step.state == State.PLANNED and asked.is_write and not _mends(work, asked):
        detail = "A step of an all-or-nothing group failed. Retry it first. If it cannot succeed, tell a person."
        yield _stop("group_failed", detail)
    if asked.after or asked.undoes:
        yield from sorted(_out_of_order(work, run, asked), key=lambda ruling: isinstance(ruling.answer, Wait))
    yield from _of_its_resource(work, run, asked, on_stale)
    if short := _shortfall(work, run, step, asked, unreported):
        detail = f"The attempt cannot go on: {short}. Save a checkpoint and finish as `halted`."
        yield _stop("budget", detail, short=short)
    yield _GO


def _under_way(work: UnitOfWork, run: Run, subjects: list[Step], asked: Step) -> Iterator[Ruling]:
    # Its outcome comes through the run's own agent, which would wait here for ever.
    deferred = [one for one in subjects if one.deferred and one.run == run.name]
    if asked.is_write and run.running and run.paused:
        for one in work.steps_where(run.name, "state", State.RUNNING):
            is_unseen = one.attempt < run.attempt or one.seen_in < 0  # So this may be it, in other words.
            if one.deferred and is_unseen and _may_be_alike(one, asked):
                deferred.append(one)
    for one in deferred:
        detail = f"{_named(work, one, run)} was handed over, and has no outcome yet. Do not repeat it."
        yield _stop("deferred", detail, one)
    for one in subjects:
        if one.state in (State.RUNNING, State.COMPENSATING):
            yield _wait(one.state, f"{_named(work, one, run)} is {one.state}. Ask again shortly.")


def _may_be_alike(one: Step, asked: Step) -> bool:
    return one.tool == asked.tool and (one.resource == asked.resource or not one.resource or not asked.resource)


def _of_its_resource(work: UnitOfWork, run: Run, asked: Step, on_stale: str | None) -> Iterator[Ruling]:
    if resources.undo_in_flight(work, asked):
        yield _wait("compensating", "An earlier write to this resource is being undone. Ask again shortly.")
    if on_stale == "stop" and (missed := resources.missed(work, run, asked)):
        yield Ruling(Stop(reason="stale", detail=_stale(work, missed)), missed=missed)


def _stale(work: UnitOfWork, missed: Step) -> str:
    who = "Another agent" if _is_withheld(work, missed) else f"`{missed.tool}` of run {missed.run}"
    if missed.in_doubt and missed.state != State.RUNNING:
        return f"{who} may or may not have changed this resource. Once that is settled, read it again and start over."
    return f"{who} has changed this resource since you read it. Read it again, and work from what it holds now."


def _orphans_in_the_way(work: UnitOfWork, run: Run, subjects: list[Step], asked: Step) -> Iterator[Step]:
    for one in subjects:
        if one.state == State.ORPHANED and (one.blocking or (one.is_write and not asked.idempotent)):
            yield one
    if asked.is_write and run.blocking:
        alike = (asked.resource, "") if asked.resource else (None,)  # As `_may_be_alike`.
        firsts = (work.first_orphan(run.name, asked.tool, resource) for resource in alike)
        yield from sorted(filter(None, firsts), key=lambda one: one.position)


def _mends(work: UnitOfWork, asked: Step) -> bool:
    target = work.step(asked.run, asked.undoes) if asked.undoes else None
    groups = (asked.group, target.group if target else "")
    return any(name and work.group(asked.run, name).state == GroupState.BROKEN for name in groups)


def _out_of_order(work: UnitOfWork, run: Run, asked: Step) -> Iterator[Ruling]:
    def blocked_by(one: Step | None, detail: str) -> Ruling:
        return _wait("order", detail) if one and one.state == State.RUNNING else _stop("order", detail)

    names = asked.after.splitlines()
    work.load_steps(run.name, names)
    for name in names:
        one = work.step(run.name, name)
        if one is None or one.state != State.COMMITTED:
            yield blocked_by(
                one, f"This step comes after {_told(work, one, name, run)}. That one must be committed first."
            )
    if asked.undoes:
        target = work.step(run.name, asked.undoes)
        if target is None or not target.stands or target.disputed:
            told = _told(work, target, asked.undoes, run)
            detail = f"This step undoes {told}. Only an undisputed write that stands can be."
            yield blocked_by(target, detail)
        # Two undos of one write would repeat an effect just as two tries of it would.
        for one in work.steps_where(run.name, "undoes", asked.undoes):
            if one.name != asked.name and one.state in (State.RUNNING, State.ORPHANED):
                yield blocked_by(one, f"{_named(work, one, run)} undoes the same step, and is {one.state}.")


def _shortfall(work: UnitOfWork, run: Run, step: Step, asked: Step, unreported: Amounts) -> Shortfall | None:
    left = budgets.remaining(work.attempt(run.name, run.attempt), unreported)
    if not left or asked.undoes:
        return None
    need = budgets.need_of_step(asked)
    if asked.group:
        group = work.group(run.name, asked.group)
        if group.state in (GroupState.PARTIAL, GroupState.BROKEN):  # The halt comes at a boundary.
            return None
        need += budgets.need_of_group(group)
        if step.group == asked.group and step.state != State.SKIPPED:  # The group's need counts it already.
            need -= budgets.need_of_step(step)
    return budgets.shortfall(left, need)


def _run(draft: Draft, step: Step, event: Intent, declared: Json) -> None:
    run = draft.run
    repeats = next((one.reason for one in [step, *draft.work.holders(declared.get("key", step.key))] if one.reason), "")
    timeout = declared.get("timeout", step.timeout)
    if timeout is None and not (run.managed and run.status == Status.ACTIVE):  # No lease will lapse for it.
        timeout = run.lease if run.managed else OBSERVED_LEASE
    if step.undo_seq and step.state != State.ORPHANED:  # That receipt's undo names what an earlier try created.
        declared = declared | {"undo_seq": 0, "has_undo": event.undo is not None}
    deadline = timeout and round(draft.now + timeout, 6)
    steps.begin(draft, step, event.at, is_running=True, **declared, repeats=repeats, deadline=deadline)
    runs.watch(run, step)
    budgets.spend(draft, draft.work.attempt(run.name, run.attempt), event.usage, step)


def _reuse(draft: Draft, step: Step, holder: Step, event: Intent, declared: Json) -> None:
    """The result stays with its holder, so that erasing one run leaves no copy in another."""
    if step.reused or step.state in (State.RUNNING, State.COMMITTED, State.COMPENSATING) or step.blocking:
        return  # What this step did itself is still to be told.
    at = draft.now if event.at is None else event.at
    link: Json = {"reused": True, "source_run": holder.run, "source_step": holder.name}
    steps.move(draft, step, State.COMMITTED, **declared, **link)
    if not step.tries:
        draft.set_step(step, attempt=draft.run.attempt, started_seq=draft.seq, started_at=at, ended_at=at)


def _raise(work: UnitOfWork, holder: Step, stopped: Step) -> None:
    """An unsettled step that an operator accepted is now in another run's way."""
    run = work.run(holder.run)
    if run.accepted:
        notice = Draft(work, run, "raised")
        notice.heading["step"] = holder.name
        notice.facts.update(source_run=stopped.run, source_step=stopped.name)
        notice.set_run(accepted=False)
        notice.write()


def _is_withheld(work: UnitOfWork, step: Step) -> bool:
    """From a key that is bound to another agent."""
    return bool(work.sender.agent) and work.store.owner(step.run) != work.sender.agent


def _named(work: UnitOfWork, step: Step, run: Run) -> str:
    if step.run != run.name and _is_withheld(work, step):
        return "another agent's call with this key"
    return f"`{step.tool}` (step {step.name}{'' if step.run == run.name else f' of run {step.run}'})"


def _told(work: UnitOfWork, step: Step | None, name: str, run: Run) -> str:
    return f"{_named(work, step, run)}, which is {step.state}" if step else f"step {name}, which this run does not have"
