"""An approved compensation: its undos run one at a time, and the first failure stops the rest."""

from ledger.core.draft import Draft
from ledger.core.enums import ActionStatus, ActionType, Orphaned, Reason, State, Status
from ledger.core.rules import runs, steps
from ledger.core.rules.previews import Preview
from ledger.core.state import Action, Step


def begin(draft: Draft, preview: Preview) -> None:
    run = draft.run
    steps.withdraw_requests(draft)
    groups = set(preview.groups)
    if run.reason == Reason.RECOVERY_FAILED:  # It goes on with the one that failed.
        groups.update(run.undoing_groups.splitlines())
    else:
        draft.set_run(earlier_status=run.status, earlier_reason=run.reason)
    runs.move(draft, Status.COMPENSATING, live=False, pausing=False, undoing_groups="\n".join(sorted(groups)))
    # In the record, so that neither the delivery nor a replay depends on what the setting says later.
    for step in draft.work.load_steps(run.name, preview.default_undos):
        draft.set_step(step, default_undo=preview.default_undos[step.name])
    for item in preview.steps:
        if item.action == "undo":
            draft.add_action(ActionType.COMPENSATE, item.step)
    _next(draft)


def pause(draft: Draft) -> None:
    """An undo that has, or may have, reached its executor is seen to its end first."""
    current = draft.work.open_actions(draft.run.name, ActionType.COMPENSATE, 1)[0]
    if current.status == ActionStatus.PENDING and not current.uncertain:
        steps.move(draft, _step(draft, current), State.COMMITTED)
        _halt(draft, Reason.PAUSED)
    else:
        draft.set_run(pausing=True)


def succeeded(draft: Draft, action: Action) -> None:
    draft.end_action(action, ActionStatus.SUCCEEDED)
    steps.compensate(draft, _step(draft, action), by_operator=True)
    _next(draft)


def failed(draft: Draft, action: Action) -> None:
    step = _step(draft, action)
    draft.end_action(action, ActionStatus.FAILED)
    if action.uncertain:
        steps.orphan(draft, step, Orphaned.UNDO_UNKNOWN)
        steps.dispute_idempotent_holders(draft, step)
    else:
        steps.move(draft, step, State.COMMITTED, undo_generation=step.undo_generation + 1)
    _halt(draft, Reason.RECOVERY_FAILED)


def _next(draft: Draft) -> None:
    work, run = draft.work, draft.run
    while queued := work.open_actions(run.name, ActionType.COMPENSATE, 1):
        action = queued[0]
        step = _step(draft, action)
        if run.pausing:
            _halt(draft, Reason.PAUSED)
            return
        # Evidence and repairs keep arriving after the approval.
        if step.disputed or step.state in (State.ORPHANED, State.RUNNING):
            action.last_error = "Not sent: new evidence put the step in doubt."
            draft.end_action(action, ActionStatus.FAILED)
            _halt(draft, Reason.RECOVERY_FAILED)
            return
        if step.stands:
            steps.move(draft, step, State.COMPENSATING)
            scope = [step.run, step.name, step.tries, step.undo_generation]
            action.idempotency_key, action.due_at = "al_" + work.fingerprint("undo", scope), draft.now
            action.tool, action.handler = step.tool, steps.handler(step, "undo") if step.has_undo else step.default_undo
            work.touch(action)
            return
        draft.end_action(action, ActionStatus.CANCELLED)
    _finish(draft)


def _finish(draft: Draft) -> None:
    work, run = draft.work, draft.run
    for name in run.undoing_groups.splitlines():
        if not work.group(run.name, name).engaged:
            for step in work.steps_where(run.name, "group", name):
                if step.state in (State.FAILED, State.PLANNED):
                    steps.move(draft, step, State.SKIPPED)
    if run.standing or run.unknown_writes:
        runs.move(draft, run.earlier_status, run.earlier_reason)
    else:
        runs.move(draft, Status.COMPENSATED)
    draft.set_run(pausing=False, undoing_groups="")


def _halt(draft: Draft, reason: Reason) -> None:
    for action in draft.work.open_actions(draft.run.name, ActionType.COMPENSATE):
        draft.end_action(action, ActionStatus.CANCELLED)
    runs.move(draft, Status.INTERRUPTED, reason, pausing=False)


def _step(draft: Draft, action: Action) -> Step:
    return draft.work.load_steps(action.run, [action.step])[0]
