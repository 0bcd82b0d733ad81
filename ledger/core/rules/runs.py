"""The moves of a run, and those that it makes by itself once an event has been decided."""

from typing import Any

from ledger.core.draft import Draft
from ledger.core.enums import FINISHED, ActionStatus, ActionType, ApprovalState, Orphaned, Reason, State, Status
from ledger.core.protocol.answers import Stop
from ledger.core.requests import Request, values_of_run
from ledger.core.rules import steps
from ledger.core.state import Approval, Run, Step
from ledger.core.unit_of_work import UnitOfWork

PATIENCE = 3  # Attempts or holds in a row that achieve nothing, before a person is called.
_ACTIVE, _COMPENSATED = Status.ACTIVE, Status.COMPENSATED  # As in `apply`.
_RESUMABLE = (Reason.LEASE_EXPIRED, Reason.HALTED, Reason.FAILED)


def move(draft: Draft, status: str, reason: str = "", **facts: Any) -> None:
    run = draft.run
    was = run.status
    if status not in (Status.INTERRUPTED, Status.COMPENSATING):
        facts = {"pinned": False} | facts
    if was == Status.ACTIVE:
        facts = {"acted": False} | facts
    if status in (Status.ACTIVE, Status.RESUMING):
        facts = {"undo_seq": 0} | facts
    facts = {"finishing": "", "held_until": None, "parked_on": "", "undo_paused": False} | facts
    draft.set_run(status=status, reason=reason, status_at=draft.now, status_seq=draft.seq, **facts)
    if was == Status.RESUMING:
        for action in draft.work.open_actions(run.name, ActionType.RESUME):
            draft.end_action(action, ActionStatus.SUCCEEDED if status == Status.ACTIVE else ActionStatus.CANCELLED)
    if status == Status.RESUMING:
        draft.set_run(live=False, stopped_by="")
        request = resume_request(draft.work, run)
        draft.add_action(ActionType.RESUME, due_at=draft.now, request=request.id if request else "")
    elif status == Status.ACTIVE:
        renew(draft.work, run)


def resume_request(work: UnitOfWork, run: Run) -> Request | None:
    request = work.store.request("resume", run.agent)
    return request if request and not request.lacking(values_of_run(run)) else None


def renew(work: UnitOfWork, run: Run) -> None:
    run.lease_until = work.now + run.lease
    work.touch(run)


def watch(run: Run, step: Step) -> None:
    if step.deadline is not None:
        run.next_timeout = min(step.deadline, run.next_timeout or step.deadline)


def running_steps(work: UnitOfWork, run: Run) -> list[Step]:
    if not run.running:
        return []
    found = work.steps_where(run.name, "state", State.RUNNING)
    work.lock_keys(step.key for step in found)
    return found


def stop_attempt(draft: Draft, outcome: str, orphan_as: Orphaned = Orphaned.NO_RECEIPT, **facts: Any) -> None:
    for step in running_steps(draft.work, draft.run):
        if not (step.deferred and outcome == Reason.WAITING):
            # If the agent comes back, the step is deferred as before.
            steps.orphan(
                draft, step, orphan_as, paused=step.paused and step.is_write and outcome == Reason.LEASE_EXPIRED
            )
    draft.set_attempt(
        draft.work.attempt(draft.run.name, draft.run.attempt), outcome=outcome, ended_at=draft.now, **facts
    )


def fence_if_lapsed(draft: Draft) -> None:
    """Someone has acted on the belief that the agent is dead, so it may not come back."""
    if draft.run.status != Status.ACTIVE:
        draft.set_run(live=False)


def barren_attempts(work: UnitOfWork, run: Run) -> int:
    """How many attempts in a row, up to the latest, were interrupted with no write committed."""
    attempt = work.attempt(run.name, run.attempt)
    if attempt.writes or attempt.outcome in FINISHED:
        return 0
    return run.barren_attempts + (attempt.outcome in _RESUMABLE)


def finish(draft: Draft, goal: str) -> None:
    """`goal` is "completed", "idle" or "waiting". The run is incomplete until nothing is in the way of that."""
    run = draft.run
    if _is_short_of(draft, goal):
        move(draft, Status.INTERRUPTED, Reason.INCOMPLETE, finishing=goal)
    elif goal == Reason.WAITING:
        move(draft, Status.IDLE, Reason.WAITING)
    else:
        if goal == Status.COMPLETED and run.paused:  # The framework went on without them.
            for step in draft.work.steps_where(run.name, "state", State.PLANNED):
                steps.move(draft, step, State.SKIPPED)
        move(draft, goal)


def _is_short_of(draft: Draft, goal: str) -> bool:
    run = draft.run
    if goal != Reason.WAITING:
        return run.open
    # A program that waits has more to do, and may be waiting for the outcome of a step.
    return run.troubled or not all(step.deferred for step in running_steps(draft.work, run))


def park(draft: Draft, approval: Approval) -> None:
    """`conclude` ends the hold at once if the verdict has come already."""
    draft.facts["approval"] = approval.id
    move(draft, Status.HELD, held_until=approval.expires_at, parked_on=approval.id)


def awaited(work: UnitOfWork, run: Run) -> Approval | None:
    """A request that the attempt may be waiting for: with no verdict, or with one that came since it began."""
    began = work.attempt(run.name, run.attempt).started_seq
    found = work.open_approvals(run.name) if run.approval_due else ()
    return next((one for one in found if not one.decided_seq or one.decided_seq > began), None)


def _unpark(draft: Draft) -> None:
    work, run = draft.work, draft.run
    named, began = work.approval(run.name, run.parked_on), work.attempt(run.name, run.attempt).started_seq
    assert named is not None
    verdicts = (ApprovalState.APPROVED, ApprovalState.DENIED)
    if any(one.state in verdicts and one.decided_seq > began for one in (named, *work.open_approvals(run.name))):
        move(draft, *((Status.INTERRUPTED, Reason.HOLD_FAILED) if run.blocking else (Status.RESUMING, "")))
    elif named.state != ApprovalState.PENDING:
        has_expired = named.state == ApprovalState.EXPIRED
        move(draft, Status.INTERRUPTED, Reason.HOLD_EXPIRED if has_expired else Reason.HOLD_FAILED)


def conclude(draft: Draft) -> None:
    """Writes the event, with whatever follows from the state that it leaves."""
    run = draft.run
    if run.parked_on:
        _unpark(draft)
    elif run.finishing and not _is_short_of(draft, run.finishing):
        finish(draft, run.finishing)
    elif run.status == _COMPENSATED and run.standing and not run.blocking:
        move(draft, Status.INTERRUPTED, Reason.INCOMPLETE, pinned=True)
    draft.write()
    resume_if_safe(draft.work, run)
    schedule(draft.work, run)


def resume_if_safe(work: UnitOfWork, run: Run) -> None:
    if (
        run.auto_resume
        and work.settings.allow_auto_resume
        and run.status == Status.INTERRUPTED
        and run.reason in _RESUMABLE
        and not run.blocking
        and not run.acted
        and work.now >= run.quiet_until
        and barren_attempts(work, run) < PATIENCE
    ):
        notice = Draft(work, run, "auto_resume")
        notice.facts["reason"] = run.reason
        move(notice, Status.RESUMING)
        notice.write()


def schedule(work: UnitOfWork, run: Run) -> None:
    """Tells the sweep when to look at the run next."""
    if not run.running:
        run.next_timeout = None
    due_at = None
    if run.status == _ACTIVE:
        due_at = run.lease_until
    elif run.status == Status.RESUMING and not run.reason:
        due_at = run.status_at + work.settings.pickup_seconds
    elif run.quiet_until > work.now:
        due_at = run.quiet_until
    for deadline in filter(None, (run.next_timeout, run.held_until, run.approval_due)):
        if due_at is None or deadline < due_at:
            due_at = deadline
    # An early look does no harm, and leaving the indexed column alone keeps renewing a lease cheap.
    early = due_at is not None and run.due_at is not None and work.now < run.due_at <= due_at
    if due_at != run.due_at and not early:
        run.due_at = due_at
        work.touch(run)


def stopped(run: Run) -> Stop:
    return Stop(reason=run.status, detail=f"The run is {run.status}, and takes no more work.")
