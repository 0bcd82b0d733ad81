"""The life of an action, from its claim to its outcome. Delivery is at least once, under a stable key."""

from dataclasses import dataclass
from enum import Enum, auto
from typing import Any

from ledger.core.draft import Draft
from ledger.core.enums import LEDGER, ActionStatus, ActionType, Reason, State, Verdict
from ledger.core.json_text import Json, line
from ledger.core.protocol import validation
from ledger.core.rules import deadlines, runs, steps
from ledger.core.rules.recovery import compensation
from ledger.core.state import Action, Run, Step
from ledger.core.unit_of_work import UnitOfWork

MOST_TRIES = 8
LONGEST_WAIT = 3600.0  # However long `Retry-After` asks for: a person is waiting for this.
OUTCOMES: dict[str, tuple[str, ...]] = {
    ActionType.COMPENSATE: ("ok", "error", "unknown"),
    ActionType.PROBE: ("applied", "not_applied", "unknown"),
    ActionType.RESUME: ("ok", "error", "unknown"),
}


class Heard(Enum):
    """What came of one delivery."""

    OUTCOME = auto()
    ACCEPTED = auto()  # The outcome will follow.
    MUTE = auto()  # Success, but no outcome: final, and it proves nothing.
    REFUSED = auto()  # Final, and nothing happened.
    UNREACHED = auto()  # Worth another try, and nothing happened.
    LOST = auto()  # Worth another try, but it may have happened.


@dataclass(frozen=True, slots=True)
class Reply:
    heard: Heard
    outcome: str = ""
    result: Any = None
    error: str = ""
    retry_after: float = 0.0


def claim(work: UnitOfWork, action: Action, actor: str = "") -> bool:
    """Takes the action for one delivery, if it is due. Of two messages or two executors, one gets it."""
    deadlines.catch_up(work, work.run(action.run))
    if action.status != ActionStatus.PENDING or action.due_at is None or action.due_at > work.now:
        return False
    action.status, action.tries, action.due_at = (
        ActionStatus.LEASED,
        action.tries + 1,
        work.now + work.settings.action_lease,
    )
    action.sent_at = action.sent_at or work.now
    action.claimed_by += actor and f"{actor}\n"
    work.touch(action)
    return True


def expire(work: UnitOfWork, action: Action, *, pulled: bool, deaf: bool = False) -> None:
    """Deals with a delivery that nobody answered, or an action that no executor came for.

    With `deaf`, no web server is alive. That may last, and is no excuse for a push, whose answer goes to a worker.
    """
    if action.due_at is None or action.due_at > work.now:
        return
    if action.status != ActionStatus.PENDING:
        lease = work.settings.action_lease
        if deaf or (until := deadlines.excused(work, lease, action.due_at)) is None:
            hear(work, action, Reply(Heard.LOST, error=f"No result came within {lease:g} s."))
        elif until != action.due_at:
            action.due_at = until
            work.touch(action)
    elif pulled and action.type != ActionType.RESUME and work.now >= action.due_at + work.settings.pickup_seconds:
        error = f"No executor claimed it within {work.settings.pickup_seconds:g} s."
        hear(work, action, Reply(Heard.REFUSED, error=error))


def hear(work: UnitOfWork, action: Action, reply: Reply, actor: str = LEDGER, number: int | None = None) -> None:
    """`number` is the try that the reply belongs to, where that is known."""
    run = work.run(action.run)
    deadlines.catch_up(work, run)
    undone = action.type == ActionType.COMPENSATE and reply.outcome == "ok"
    if not action.open:
        if undone and action.outcome != "ok":  # It happened after all, and people have acted on the contrary.
            draft = _draft(work, run, action, reply, actor)
            (step,) = work.load_steps(run.name, [action.step])
            steps.dispute(draft, step)
            steps.dispute_idempotent_holders(draft, step)
            runs.conclude(draft)
        return
    if number is not None and (number != action.tries or action.status != ActionStatus.LEASED) and not undone:
        return  # Its lease ran out, and was counted as an unknown outcome then.

    heard = Heard.LOST if reply.outcome == "unknown" and action.type != ActionType.PROBE else reply.heard
    if heard is Heard.LOST and action.status == ActionStatus.PENDING:
        return
    work.touch(action)
    action.uncertain = action.uncertain or heard in (Heard.LOST, Heard.MUTE)
    if heard is Heard.ACCEPTED:
        action.status, action.due_at = ActionStatus.DELIVERED, work.now + work.settings.action_lease
    elif action.type == ActionType.RESUME and (heard is Heard.MUTE or reply.outcome == "ok"):
        action.status, action.due_at = ActionStatus.DELIVERED, None  # Only the agent's `start` proves it.
    elif heard in (Heard.LOST, Heard.UNREACHED) and action.tries < MOST_TRIES:
        wait = max(work.settings.action_backoff * 2 ** (action.tries - 1), min(reply.retry_after, LONGEST_WAIT))
        action.status, action.due_at, action.last_error = ActionStatus.PENDING, work.now + wait, line(reply.error, 500)
    else:
        _end(_draft(work, run, action, reply, actor), action, reply)


def _draft(work: UnitOfWork, run: Run, action: Action, reply: Reply, actor: str) -> Draft:
    content: Json = {
        name: value for name, value in (("result", reply.result), ("error", reply.error or None)) if value is not None
    }
    draft = Draft(work, run, "action", actor, validation.storable(content, work.settings.limits))
    if action.step:
        draft.heading["step"] = action.step
    action.outcome = reply.outcome or ("unknown" if action.uncertain else "error")
    action.last_error = line(reply.error, 500) or action.last_error
    work.touch(action)
    draft.facts.update(action=action.id, kind=action.type, outcome=action.outcome, tries=action.tries)
    return draft


def _end(draft: Draft, action: Action, reply: Reply) -> None:
    if action.type == ActionType.COMPENSATE:
        (compensation.succeeded if reply.outcome == "ok" else compensation.failed)(draft, action)
    elif action.type == ActionType.PROBE and reply.outcome:
        draft.end_action(action, ActionStatus.SUCCEEDED)
        _weigh_verdict(draft, draft.work.load_steps(action.run, [action.step])[0], action, reply)
    else:
        draft.end_action(action, ActionStatus.FAILED)
        if action.type == ActionType.RESUME:
            draft.set_run(reason=Reason.NOT_PICKED_UP)
    runs.conclude(draft)


def _weigh_verdict(draft: Draft, step: Step, action: Action, reply: Reply) -> None:
    """The step is still the orphan that was asked about: any move of it would have cancelled the probe."""
    if reply.outcome == Verdict.APPLIED:
        evidence = {} if reply.result is None else {"evidence_seq": draft.seq}
        steps.commit(draft, step, verdict=Verdict.APPLIED, repeats="", **evidence)
        steps.contest(draft, step)
        runs.fence_if_lapsed(draft)
    elif reply.outcome == Verdict.NOT_APPLIED:
        # Until then the call may still be in flight. The first delivery counts, as the answer may be to that one.
        safe_from = (step.granted_at or 0) + step.timeout if step.timeout else step.changed_at + draft.run.lease
        if (action.sent_at or 0) < safe_from:
            draft.facts["too_early"] = True
            steps.ask_probe(draft, step, max(safe_from, draft.now))
        else:
            steps.move(draft, step, State.FAILED, verdict=Verdict.NOT_APPLIED, repeats="", owed=step.is_write)
            runs.fence_if_lapsed(draft)
