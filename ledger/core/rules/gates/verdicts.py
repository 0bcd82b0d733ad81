"""A person's verdict on a request."""

from datetime import UTC, datetime

from ledger.core.enums import ApprovalState, State
from ledger.core.errors import Missing, Refused
from ledger.core.rules import runs, steps
from ledger.core.rules.recovery import decisions
from ledger.core.state import Approval, Run
from ledger.core.unit_of_work import UnitOfWork


def give(work: UnitOfWork, run: Run, actor: str, reason: str, name: str, digest: str, *, approved: bool) -> int:
    draft = decisions.begin(work, run, "verdict", actor, reason)
    if (approval := work.approval(run.name, name)) is None:
        raise Missing("not_found", f"Run {run.name} has no approval {name}.")
    if approval.state != ApprovalState.PENDING:
        raise Refused("already_decided" if approval.decided_by else "not_pending", why_closed(approval))
    if digest != approval.digest:
        raise Refused("stale_approval", "`digest` is not that of this request. Look at the request again.")
    state = ApprovalState.APPROVED if approved else ApprovalState.DENIED
    decided = {"decided_by": actor, "decided_at": draft.now, "decided_seq": draft.seq}
    draft.set_approval(approval, state=state, expires_at=round(draft.now + approval.seconds, 6), **decided)
    draft.heading["step"] = approval.step
    draft.facts.update(approval=approval.id, approved=approved)
    if not approved:
        draft.point(approval.likeness, approval.id)
        (step,) = work.load_steps(run.name, [approval.step])
        if step.state in (State.PLANNED, State.FAILED):
            steps.move(draft, step, State.SKIPPED)
    runs.conclude(draft)
    return draft.seq


def why_closed(approval: Approval) -> str:
    if approval.decided_by:
        did = "denied" if approval.state == ApprovalState.DENIED else "approved"
        when = f"{datetime.fromtimestamp(approval.decided_at, UTC):%Y-%m-%d %H:%M:%S} UTC"
        return f"{approval.decided_by} {did} this request at {when}, and the first verdict stands."
    if approval.state == ApprovalState.EXPIRED:
        return "This request has expired. If its run is resumed, the agent asks again."
    return "This request is void: the call has changed or was dropped, or its run has ended."
