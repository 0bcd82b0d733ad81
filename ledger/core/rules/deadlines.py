"""What the passing of time does to a run, and how a sign of life takes it back."""

from ledger.core.draft import Draft
from ledger.core.enums import ApprovalState, Orphaned, Reason, State, Status
from ledger.core.rules import runs, steps
from ledger.core.state import Run
from ledger.core.unit_of_work import UnitOfWork

# Of a lease. A client can lose two heartbeats, and were every stall an excuse, a long lease might never lapse.
_EXCUSING_SHARE = 1 / 3
_ACTIVE = Status.ACTIVE  # As in `apply`.


def catch_up(work: UnitOfWork, run: Run) -> None:
    """Runs before every write and in the sweep, so no decision rests on a deadline or a source that has passed."""
    if not run.seq:
        return
    if run.reused:
        steps.take_up_doubts(work, run)
    if run.status == Status.ACTIVE and work.now >= run.lease_until:
        if (until := excused(work, run.lease, run.lease_until)) is None:
            lapse(work, run)
        elif until != run.lease_until:
            run.lease_until = until
            work.touch(run)
    if run.next_timeout is not None and work.now >= run.next_timeout:
        _time_out(work, run)
    if run.approval_due and work.now >= run.approval_due:
        _expire_approvals(work, run)
    if run.held_until is not None and work.now >= run.held_until:
        notice = Draft(work, run, "expiry")
        notice.facts["reason"] = Reason.HOLD_EXPIRED
        runs.move(notice, Status.INTERRUPTED, Reason.HOLD_EXPIRED)
        runs.conclude(notice)
    if run.status == Status.RESUMING and not run.reason and work.now >= run.status_at + work.settings.pickup_seconds:
        notice = Draft(work, run, "expiry")
        notice.facts["reason"] = Reason.NOT_PICKED_UP
        notice.set_run(reason=Reason.NOT_PICKED_UP)
        runs.conclude(notice)
    runs.resume_if_safe(work, run)
    runs.schedule(work, run)


def hear(work: UnitOfWork, run: Run, attempt: int | None) -> bool:
    """A sign of life from an attempt of a managed run. Says whether that attempt may go on."""
    if not run.live or attempt != run.attempt:
        return False
    if run.status != Status.ACTIVE:
        revive(work, run)
        catch_up(work, run)  # A step that runs again may have passed its own timeout meanwhile.
    runs.renew(work, run)
    return True


def hear_observed(work: UnitOfWork, run: Run, kind: str) -> None:
    """A sign of life in a run that has no attempts."""
    if run.status == _ACTIVE:
        revives = False
    elif run.status == Status.INTERRUPTED:
        # A receipt speaks of the past, so it does not take back the agent's own word that it had finished.
        revives = run.reason == Reason.LEASE_EXPIRED or kind not in ("receipt", "release")
        revives = (
            revives and not run.pinned and run.reason not in (Reason.PAUSED, Reason.RECOVERY_FAILED, Reason.STOPPED)
        )
    else:
        revives = run.status == Status.IDLE or (
            run.status == Status.RESUMING and kind in ("intent", "plan", "finish", "hold")
        )
    if revives:
        revive(work, run)
    if run.status == _ACTIVE:
        runs.renew(work, run)


def revive(work: UnitOfWork, run: Run) -> None:
    notice = Draft(work, run, "revival")
    notice.heading["attempt"] = run.attempt
    if run.managed and run.orphaned:
        lapsed = [
            step
            for step in work.steps_where(run.name, "watched", True)
            if step.reason == Orphaned.LEASE_EXPIRED and step.changed_seq == run.lapse_seq
        ]
        work.lock_keys(step.key for step in lapsed)
        for step in lapsed:
            steps.move(notice, step, State.RUNNING, paused=step.paused)
            runs.watch(run, step)
    notice.set_attempt(work.attempt(run.name, run.attempt), outcome="", ended_at=None)
    runs.move(notice, Status.ACTIVE, stopped_by=run.stopped_by if run.managed else "")
    runs.conclude(notice)


def excused(work: UnitOfWork, lease: float, until: float) -> float | None:
    """The new end of a lease that has run out, if a stall of the ledger's own can explain the silence."""
    ended = work.store.stalled_until(work.now, lease * _EXCUSING_SHARE, until)
    if ended + lease <= work.now:
        return None
    # One that lasts moves no lease. It may be only a web server's clock that is behind, which must not excuse for ever.
    return until if ended == work.now else ended + lease


def lapse(work: UnitOfWork, run: Run) -> None:
    if (back_at := work.store.up_since(work.now)) > run.lease_until - run.lease:
        # A part of the ledger was down since it last heard from the agent, which may well be alive.
        run.quiet_until = back_at + run.lease
    notice = Draft(work, run, "lapse")
    notice.heading["attempt"] = run.attempt
    if run.managed or run.open or run.stopped_by:
        runs.stop_attempt(notice, Reason.LEASE_EXPIRED, Orphaned.LEASE_EXPIRED)
        reason = Reason.STOPPED if run.stopped_by else Reason.LEASE_EXPIRED
        runs.move(notice, Status.INTERRUPTED, reason, lapse_seq=notice.seq)
        if run.managed and not (run.blocking or run.stopped_by) and (approval := runs.awaited(work, run)):
            notice.set_attempt(work.attempt(run.name, run.attempt), outcome="held")
            runs.park(notice, approval)
    else:
        runs.stop_attempt(notice, "idle")
        runs.move(notice, Status.IDLE)
    runs.conclude(notice)


def _expire_approvals(work: UnitOfWork, run: Run) -> None:
    for approval in work.open_approvals(run.name):
        if work.now >= approval.expires_at:
            notice = Draft(work, run, "expiry")
            notice.heading["step"] = approval.step
            notice.facts.update(reason="approval", approval=approval.id, was=approval.state)
            steps.void_approval(notice, approval, ApprovalState.EXPIRED)
            runs.conclude(notice)


def _time_out(work: UnitOfWork, run: Run) -> None:
    notice = Draft(work, run, "timeout")
    run.next_timeout = None
    work.touch(run)
    for step in runs.running_steps(work, run):
        if step.deadline is not None and work.now >= step.deadline:
            steps.orphan(notice, step, Orphaned.TIMEOUT)
            notice.set_run(accepted=False)
        else:
            runs.watch(run, step)
    if notice.changes:
        runs.conclude(notice)
