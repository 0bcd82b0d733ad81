"""A run's approved undos. They go one at a time, each is checked again at its turn, and a failure stops the rest."""

from collections.abc import Collection, Sequence

from ledger.core.draft import Draft
from ledger.core.enums import ActionStatus, ActionType, Orphaned, Phase, Progress, Reason, State, Status
from ledger.core.requests import Request
from ledger.core.rules import resources, runs, steps
from ledger.core.rules.recovery.planner import WHY, Write
from ledger.core.state import Action, Run, Step
from ledger.core.unit_of_work import UnitOfWork

NOT_SENT = "Not sent. "
_WAIT = "wait"
_LETS_OTHERS_GO = (Progress.UNDONE, Progress.OVERWRITTEN)


def begin(draft: Draft, writes: Sequence[Write], groups: Collection[str], rollback: str = "") -> None:
    run = draft.run
    steps.withdraw_requests(draft)
    if run.undo_halted:  # It goes on with that one.
        groups = {*groups, *run.undoing_groups.splitlines()}
    else:
        draft.set_run(earlier_status=run.status, earlier_reason=run.reason)
    runs.move(draft, Status.COMPENSATING, live=False, pausing=False, undoing_groups="\n".join(sorted(groups)))
    draft.set_run(undo_seq=draft.seq, rollback=rollback)
    if by_hand := [write.step for write in writes if write.action == "manual"]:
        draft.facts["by_hand"] = by_hand
    undos = [write for write in writes if write.action == "undo"]
    for write, step in zip(undos, draft.work.load_steps(run.name, [write.step for write in undos]), strict=True):
        # In the record, so that neither the delivery nor a replay depends on what the setting says later.
        request, tool = (write.default.id, "") if isinstance(write.default, Request) else ("", write.default)
        draft.set_step(step, default_undo=tool)
        draft.add_action(ActionType.COMPENSATE, write.step, request=request, over=write.over)
    _next(draft)


def take_turn(work: UnitOfWork, run: Run) -> None:
    """For a run of a rollback, whose next undo may no longer have to wait for other runs."""
    queued = work.open_actions(run.name, ActionType.COMPENSATE, 1)
    if queued and not queued[0].idempotency_key:
        notice = Draft(work, run, "turn")
        notice.heading["step"] = queued[0].step
        _next(notice)
        if notice.changes or notice.facts:
            runs.conclude(notice)


def pause(draft: Draft) -> None:
    """An undo that has, or may have, reached its executor is seen to its end first."""
    current = draft.work.open_actions(draft.run.name, ActionType.COMPENSATE, 1)[0]
    if current.status == ActionStatus.PENDING and not current.uncertain:
        if current.idempotency_key:
            steps.move(draft, _step(draft, current), State.COMMITTED)
        _halt(draft, "paused")
    else:
        draft.set_run(pausing=True)


def succeeded(draft: Draft, action: Action) -> None:
    _end(draft, action, ActionStatus.SUCCEEDED, Progress.UNDONE)
    steps.compensate(draft, _step(draft, action), by_operator=True)
    _next(draft)


def failed(draft: Draft, action: Action) -> None:
    step = _step(draft, action)
    _end(draft, action, ActionStatus.FAILED, Progress.FAILED)
    if action.uncertain and (step.stands or step.state == State.COMPENSATING):
        steps.orphan(draft, step, Orphaned.UNDO_UNKNOWN)
        steps.dispute_idempotent_holders(draft, step)
    elif step.state == State.COMPENSATING:
        steps.move(draft, step, State.COMMITTED, undo_generation=step.undo_generation + 1)
    _halt(draft, "after", resources.reference(step))


def _next(draft: Draft) -> None:
    work, run = draft.work, draft.run
    while queued := work.open_actions(run.name, ActionType.COMPENSATE, 1):
        action = queued[0]
        step = _step(draft, action)
        why, because = ("paused", "") if run.pausing else _held_by_other_runs(work, run, step)
        if why == _WAIT:
            return
        if why == "paused":
            _halt(draft, why)
            return
        if not why and not (step.stands or step.in_doubt):  # A repair has said that there is nothing to undo.
            _end(draft, action, ActionStatus.CANCELLED, Progress.UNDONE)
            continue
        why, because = (why, because) if why else _objection(work, action, step)
        if not why:
            _send(draft, action, step)
            return
        action.last_error = NOT_SENT + WHY[why]
        draft.facts.setdefault("not_sent", {})[step.name] = why
        if why not in ("later_write", "later_undo"):
            _end(draft, action, ActionStatus.FAILED, Progress.STOPPED, why, because)
            _halt(draft, "after", because or resources.reference(step))
            return
        _end(draft, action, ActionStatus.CANCELLED, Progress.OVERWRITTEN, why, because)
    _finish(draft)


def _held_by_other_runs(work: UnitOfWork, run: Run, step: Step) -> tuple[str, str]:
    for item in work.items(run, [step.name]):
        phase = work.store.phase(run.rollback)
        if phase in (Phase.PAUSED, Phase.ABANDONED):
            return phase, ""
        ahead = [work.item_ahead(run.rollback, *lane) for lane in item.lanes] if phase == Phase.RUNNING else [item]
        if ended := next((one for one in ahead if one and not one.open), None):
            return "after", ended.because if ended.why == "after" else f"{ended.run}/{ended.step}"
        if any(ahead):
            item.parked = True
            work.touch(item)
            return _WAIT, ""
    return "", ""


def _objection(work: UnitOfWork, action: Action, step: Step) -> tuple[str, str]:
    """Evidence, repairs and other runs' writes keep arriving after the approval."""
    if step.in_doubt:
        return "in_doubt", ""
    if max(step.undo_seq, step.declared_seq, step.evidence_seq if action.request else 0) > action.seq:
        return "changed", ""
    if later := resources.later_write(work, step, action.over):
        why = "later_write" if later.holds_resource and later.place > step.place else "later_undo"
        return why, resources.reference(later)
    for other in resources.under_way(work, step) if action.over else ():
        return "under_way", resources.reference(other)
    return "", ""


def _send(draft: Draft, action: Action, step: Step) -> None:
    work = draft.work
    resources.begin_undo(draft, step)
    steps.move(draft, step, State.COMPENSATING)
    scope = [step.run, step.name, step.tries, step.undo_generation]
    action.idempotency_key, action.due_at = "al_" + work.fingerprint("undo", scope), draft.now
    action.tool, action.handler = step.tool, steps.handler(step, "undo") if step.has_undo else step.default_undo
    work.touch(action)
    for item in work.items(draft.run, [step.name]):
        item.progress, item.parked = Progress.UNDOING, False
        work.touch(item)


def _end(
    draft: Draft, action: Action, status: ActionStatus, progress: Progress, why: str = "", because: str = ""
) -> None:
    draft.end_action(action, status)
    for item in draft.work.items(draft.run, [action.step]):
        item.progress, item.why, item.because, item.open, item.parked = progress, why, because, False, False
        draft.work.vacated += [(item.rollback, *lane) for lane in item.lanes]
        if progress in _LETS_OTHERS_GO:
            item.resource_lane = item.tool_lane = 0
        draft.work.touch(item)


def _finish(draft: Draft) -> None:
    work, run = draft.work, draft.run
    for name in run.undoing_groups.splitlines():
        if not work.group(run.name, name).engaged:
            for step in work.steps_where(run.name, "group", name):
                if step.state in (State.FAILED, State.PLANNED):
                    steps.move(draft, step, State.SKIPPED)
    if run.standing or run.unknown_writes or run.running:  # A deferred step may yet have its effect.
        runs.move(draft, run.earlier_status, run.earlier_reason)
    else:
        runs.move(draft, Status.COMPENSATED)
    draft.set_run(pausing=False, undoing_groups="")


def _halt(draft: Draft, why: str, because: str = "") -> None:
    rest = draft.work.open_actions(draft.run.name, ActionType.COMPENSATE)
    draft.work.items(draft.run, [action.step for action in rest])
    for action in rest:
        _end(draft, action, ActionStatus.CANCELLED, Progress.STOPPED, why, because)
    reason = Reason.PAUSED if why == "paused" else Reason.RECOVERY_FAILED
    runs.move(draft, Status.INTERRUPTED, reason, pausing=False, undo_paused=why == "paused")


def _step(draft: Draft, action: Action) -> Step:
    return draft.work.load_steps(action.run, [action.step])[0]
