"""What becomes of an unfinished run when the ledger is put back to an earlier state."""

from ledger.core.draft import Draft
from ledger.core.enums import ActionType, Reason, Status
from ledger.core.rules import deadlines, runs, steps
from ledger.core.rules.recovery import decisions, deliveries
from ledger.core.rules.recovery.deliveries import Heard, Reply
from ledger.core.state import Run
from ledger.core.unit_of_work import UnitOfWork

_UNHEARD = Reply(Heard.MUTE, error="The ledger was restored from a backup. This undo may have been carried out since.")


def stop(work: UnitOfWork, run: Run, actor: str, reason: str) -> None:
    """The run may have gone on in the time that was lost, so nothing more happens in it until a person decides."""
    deadlines.catch_up(work, run)
    if run.status == Status.COMPENSATING:
        # A pause would take an unsent undo for one that never happened, and would send a sent one again.
        deliveries.hear(work, work.open_actions(run.name, ActionType.COMPENSATE, 1)[0], _UNHEARD)
    if run.status in decisions.PAUSABLE:
        decisions.pause(work, run, actor, reason)
        if not run.approval_due:
            return
    draft = Draft(work, run, "note", actor, {"reason": reason})
    steps.withdraw_requests(draft)  # Each may have been denied, or used.
    # Its agent may not revive it, it may not resume by itself, and a first approval may have been overtaken.
    draft.set_run(live=False, acted=True, proposed_by="", proposed_digest="", proposed_seq=0)
    if not run.managed and run.status == Status.INTERRUPTED and run.reason != Reason.INCOMPLETE:
        draft.set_run(pinned=True)  # It has no attempt to end.
    runs.conclude(draft)
