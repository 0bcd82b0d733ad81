"""How an agent's turn at a run begins and ends."""

from ledger.core.draft import Draft
from ledger.core.enums import FINISHED, ApprovalState, Reason, Status
from ledger.core.errors import Invalid
from ledger.core.protocol.answers import Done, Go, Noted, Stop, Wait
from ledger.core.protocol.events import Finish, Hold, Release, Start
from ledger.core.rules import budgets, runs, steps
from ledger.core.rules.matching import divergence
from ledger.core.rules.matching.likeness import turn_of, turn_print
from ledger.core.state import MANAGED_LEASE

HOLD_SECONDS = 1800.0
RETRY_AFTER = 1  # What a `start` waits for is a person or a lease, and neither is quick.
_WAITS = {
    Status.ACTIVE: "Another process is working on this run.",
    Status.HELD: "The run is held, and goes on when it is released.",
    Status.COMPENSATING: "The run's writes are being undone.",
}


def refusal(draft: Draft) -> Done | Wait | Stop | None:
    """The answer to a `start` that cannot have the next attempt."""
    run = draft.run
    if run.status in (Status.RESUMING, Status.IDLE) or (run.status == Status.ACTIVE and not run.managed):
        return None
    if run.status == Status.COMPLETED:
        finish = draft.work.content(run.name, run.result_seq) or {}
        return Done(result=finish.get("result"), result_missing=bool(not finish or finish.get("result_missing")))
    if run.status in (Status.COMPENSATED, Status.CLOSED):
        return runs.stopped(run)
    if run.status == Status.INTERRUPTED:
        reason, detail = "needs_approval", f"The run was interrupted ({run.reason}). A person must approve its resume."
    else:
        reason, detail = run.status, _WAITS[Status(run.status)]
    if run.parked_on:
        detail = "The run is parked, and goes on when a person has decided its request."
    return Wait(reason=reason, detail=detail, retry_after=RETRY_AFTER, approval=run.parked_on)


def start(draft: Draft, event: Start) -> Go:
    work, run = draft.work, draft.run
    if run.owed:
        for step in work.steps_where(run.name, "watched", True):
            draft.set_step(step, owed=False)  # The new attempt learns of it from its brief.
    if not run.managed:
        draft.set_run(managed=True, auto_resume=event.resume == "auto", lease=MANAGED_LEASE)
    earlier = work.attempt(run.name, run.attempt)
    is_resume, was_waiting = run.status == Status.RESUMING, run.reason == Reason.WAITING
    draft.set_run(
        barren_attempts=runs.barren_attempts(work, run),
        barren_holds=run.barren_holds if earlier.outcome == "held" else 0,
        attempt=run.attempt + 1,
        lease=event.lease or run.lease,
    )
    runs.move(draft, Status.ACTIVE, live=True, acted=False, accepted=False, stopped_by="")
    run.quiet_until = 0.0
    attempt = work.attempt(run.name, run.attempt)
    draft.set_attempt(attempt, started_at=draft.now, started_seq=draft.seq, **budgets.limits(event.budget))
    turn = turn_print(work, event.turn) if event.turn else turn_of(work, earlier)
    on_exit = event.on_exit or (earlier.on_exit if is_resume or was_waiting else "")
    draft.set_attempt(attempt, turn_print=turn, on_exit=on_exit)
    if event.continues and event.continues == earlier.number:
        draft.set_attempt(attempt, seen_since=earlier.epoch, shown=earlier.shown)
    if was_waiting:
        draft.set_attempt(attempt, paused_seq=earlier.paused_seq or earlier.started_seq)
    if turn == turn_of(work, earlier):
        draft.set_attempt(attempt, paused_turn=earlier.paused_turn)
    elif was_waiting:
        draft.set_attempt(attempt, paused_turn=earlier.paused_turn or f":{turn_of(work, earlier)}")
    if on_exit == "idle" and turn == turn_of(work, earlier):
        draft.set_attempt(attempt, turn_writes=earlier.turn_writes + earlier.writes)
    budgets.spend(draft, attempt, event.usage)
    draft.heading["attempt"] = run.attempt
    return granted(draft)


def granted(draft: Draft) -> Go:
    run = draft.run
    on_exit, gated = draft.work.attempt(run.name, run.attempt).on_exit, draft.work.controls.tools_named(run.owner)
    return Go(attempt=run.attempt, lease=run.lease, on_exit=on_exit, gated=gated or None)


def finish(draft: Draft, event: Finish) -> Noted | Stop:
    run, outcome = draft.run, event.outcome
    if run.status != Status.ACTIVE:
        return runs.stopped(run)
    _end(draft, event, outcome)
    draft.facts["outcome"] = outcome
    attempt = draft.work.attempt(run.name, run.attempt)
    if run.stopped_by:
        runs.move(draft, Status.INTERRUPTED, Reason.STOPPED)
    elif outcome in FINISHED:
        draft.set_run(result_seq=draft.seq)
        if outcome != "waiting":
            steps.withdraw_requests(draft)
        if outcome != "waiting" and divergence.check(draft):
            runs.move(draft, Status.INTERRUPTED, Reason.DIVERGED)
        else:
            runs.finish(draft, Status.COMPLETED if outcome == "ok" else outcome)
    elif outcome == "failed" and attempt.on_exit == "idle" and not (run.open or attempt.writes or attempt.turn_writes):
        runs.move(draft, Status.IDLE)  # The turn left nothing to settle, and its user will ask again.
    elif outcome == "handoff" and not run.blocking:
        runs.move(draft, Status.RESUMING)
    else:
        runs.move(draft, Status.INTERRUPTED, Reason.FAILED if outcome == "failed" else Reason.HALTED)
    return Noted()


def hold(draft: Draft, event: Hold) -> Noted | Stop:
    run = draft.run
    if run.status != Status.ACTIVE:
        return runs.stopped(run)
    approval = draft.work.approval(run.name, event.approval or "")
    if event.approval and approval is None:
        raise Invalid("invalid_event", f"`approval`: run {run.name} has made no request {event.approval}.")
    _end(draft, event, "held")
    if run.stopped_by:
        runs.move(draft, Status.INTERRUPTED, Reason.STOPPED)
    elif approval:
        is_replaced = approval.state == ApprovalState.VOID  # As by an alike call that was made beside it.
        runs.park(draft, (is_replaced and runs.awaited(draft.work, run)) or approval)
    else:
        barren = 0 if draft.work.attempt(run.name, run.attempt).commits else run.barren_holds + 1
        until = round(draft.now + (event.seconds or HOLD_SECONDS), 6)
        runs.move(draft, Status.HELD, held_until=until, barren_holds=barren)
    return Noted()


def release(draft: Draft, event: Release) -> Noted:
    run = draft.run
    budgets.spend(draft, draft.work.attempt(run.name, run.attempt), event.usage)
    draft.facts["ready"] = event.ready is not False
    if run.status != Status.HELD:  # It joins the release that came first.
        return Noted()
    if run.parked_on:
        return Noted(warnings=["The run is parked, and only a verdict on its request releases it."])
    if event.ready is False or run.blocking or run.barren_holds >= runs.PATIENCE:
        runs.move(draft, Status.INTERRUPTED, Reason.HOLD_FAILED)
    else:
        runs.move(draft, Status.RESUMING)
    return Noted()


def _end(draft: Draft, event: Finish | Hold, outcome: str) -> None:
    budgets.spend(draft, draft.work.attempt(draft.run.name, draft.run.attempt), event.usage)
    runs.stop_attempt(draft, outcome, said_seq=draft.seq)
    draft.set_run(live=False)
