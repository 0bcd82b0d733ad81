"""The moves of a step, each with what it means for its key, its probes and the steps that relied on it."""

from typing import Any

from ledger.core import long_values, payload_fields, requests
from ledger.core.draft import Draft
from ledger.core.enums import ActionStatus, ActionType, ApprovalState, Orphaned, State
from ledger.core.rules import resources
from ledger.core.rules.gates import limits
from ledger.core.rules.matching.likeness import after_pause
from ledger.core.state import Approval, Doubt, Run, Step
from ledger.core.unit_of_work import UnitOfWork

AT_ONCE = 20  # Reused steps that are disputed in the transaction in which their source falls.
_NOT_REUSED = {"reused": False, "source_run": "", "source_step": "", "withheld": False}
_UNDONE = (State.COMPENSATING, State.COMPENSATED)
_COMMITTED, _ORPHANED = State.COMMITTED, State.ORPHANED  # As in `apply`.
SEEN_STATES = (State.RUNNING, State.COMMITTED)
_FALLEN = (State.FAILED, State.COMPENSATED, State.SKIPPED)
_ASKS_NO_MORE = (State.RUNNING, State.COMMITTED, State.SKIPPED)


def idempotency_key(work: UnitOfWork, step: Step) -> str:
    """For the step's next try. Steps that share a `key` share it."""
    scope = [step.key, work.key(step.key).generation] if step.key else [step.run, step.name, step.generation]
    return "al_" + work.fingerprint("idempotency", scope)


def move(draft: Draft, step: Step, state: State, reason: str = "", **facts: Any) -> None:
    was, own = step.state, not step.reused
    if was == _ORPHANED:
        cancel_probes(draft, step)
    if step.undo_version and state == State.COMMITTED and (was in _UNDONE or step.reason == Orphaned.UNDO_UNKNOWN):
        facts |= resources.not_undone(step)
    if not own:
        facts = _NOT_REUSED | facts
    if step.seen_in > 0 and state not in SEEN_STATES:
        facts["seen_in"] = -step.seen_in
    if step.owed or step.paused or step.requested:
        facts = {"owed": False, "paused": False, "requested": False} | facts
    if step.in_pause and step.likeness and state != was:
        facts = after_pause(draft.work, draft.run, step) | facts
    draft.set_step(step, state=state, reason=reason, **facts)
    if step.hits and state != State.RUNNING:
        limits.follow(draft, step)
    approval = step.approval and state in _ASKS_NO_MORE and draft.work.approval(step.run, step.approval)
    if approval and approval.open and approval.state != ApprovalState.DENIED:
        void_approval(draft, approval)
    if not own or state not in _FALLEN or was == state:
        return
    if (step.key or step.twin) and was in (State.COMMITTED, State.COMPENSATING, State.ORPHANED):
        _dispute_reusers(draft, step)
    if step.undoes and was == State.COMMITTED:
        target = draft.work.step(step.run, step.undoes)
        if target and target.state == State.COMPENSATED:  # On the word of this step, which no longer holds.
            move(draft, target, State.COMMITTED, disputed=True)


def _dispute_reusers(draft: Draft, source: Step) -> None:
    """If there are many, those in other runs get a `Doubt`, which each run takes up before it does anything else."""
    work = draft.work
    reuses = work.reuses(source)
    now = [one for one in reuses if len(reuses) <= AT_ONCE or work.has_run(one.run)]
    work.store.need_runs({one.run for one in now})
    for one in now:
        dispute(draft, work.load_steps(one.run, [one.step])[0], source)
    for one in sorted({*reuses} - {*now}):
        name = f"{one.step} {source.run} {draft.seq}"
        work.touch(Doubt(one.run, name, one.step, source.run, source.name, source.state))


def take_up_doubts(work: UnitOfWork, run: Run) -> None:
    doubts = work.doubts(run)
    work.lock_keys(step.key for step in work.load_steps(run.name, [doubt.step for doubt in doubts]))
    for doubt in doubts:
        doubt.open = False
        work.touch(doubt)
        (step,) = work.load_steps(run.name, [doubt.step])
        if (step.source_run, step.source_step) == (doubt.source_run, doubt.source_step):
            _record_dispute(work, step, doubt.source_run, doubt.source_step, doubt.source_state)


def is_doubted(work: UnitOfWork, step: Step) -> bool:
    """Its source may have fallen while this transaction waited for the key."""
    return step.reused and any(doubt.step == step.name for doubt in work.doubts(work.run(step.run)))


def void_approval(draft: Draft, approval: Approval, state: ApprovalState = ApprovalState.VOID) -> None:
    """A denial stands, although its agent never came for it."""
    draft.set_approval(approval, open=False, state=approval.state if approval.state == ApprovalState.DENIED else state)


def withdraw_requests(draft: Draft) -> None:
    """The run will not come back for what it has asked a person for."""
    work, run = draft.work, draft.run
    for approval in work.open_approvals(run.name) if run.approval_due else ():
        void_approval(draft, approval)
    for step in work.steps_where(run.name, "state", State.PLANNED) if run.planned else ():
        if step.requested:
            move(draft, step, State.SKIPPED)


def begin(draft: Draft, step: Step, at: float | None, *, is_running: bool = False, **facts: Any) -> None:
    """Opens the step's next try."""
    run, work = draft.run, draft.work
    if step.tokens or step.cost:
        earlier = work.attempt(run.name, step.attempt)
        draft.set_attempt(
            earlier,
            discarded_tokens=earlier.discarded_tokens + step.tokens,
            discarded_cost=round(earlier.discarded_cost + step.cost, 9),
        )
    if step.tries:
        facts |= {"tokens": 0, "cost": 0.0, "evidence_seq": 0, "verdict": "", "repaired": False, "late": False}
        facts |= {"ended_at": None, "undone_at": 0.0, "earlier_ok": False, "hits": "", "ungated": False}
    facts["tries"], facts["attempt"], facts["started_seq"] = step.tries + 1, run.attempt, draft.seq
    facts["granted_at"], facts["started_at"] = draft.now, draft.now if at is None else at
    if is_running:
        move(draft, step, State.RUNNING, **facts)
    else:
        draft.set_step(step, **facts)
    if step.resource or step.resource_version:
        resources.begin(draft, step)


def orphan(draft: Draft, step: Step, reason: str, **facts: Any) -> None:
    move(draft, step, State.ORPHANED, reason, **facts)
    if reason != Orphaned.UNDO_UNKNOWN:
        ask_probe(draft, step, max(draft.now, draft.run.quiet_until))


def ask_probe(draft: Draft, step: Step, due_at: float) -> None:
    """Does nothing for a step that has no probe."""
    request = probe_request(draft.work, step)
    if step.has_probe or request:
        key = "al_" + draft.work.fingerprint("probe", [step.run, step.name, step.tries])
        about = {"tool": step.tool, "handler": handler(step, "probe"), "request": request}
        draft.add_action(ActionType.PROBE, step.name, due_at=due_at, idempotency_key=key, **about)


def probe_request(work: UnitOfWork, step: Step) -> str:
    """The id of the request that stands in for the probe that a write did not declare."""
    request = work.store.request("probe", step.tool) if step.is_write and not step.has_probe else None
    if not request:
        return ""
    values = requests.values_of_step(step.run, work.whole([step])[0], work.run(step.run).from_log)
    return "" if request.lacking(values) else request.id


def handler(step: Step, kind: str) -> str:
    """The name of the "undo" or the "probe" that the step declared."""
    return str(long_values.outlined(payload_fields.at_hand(step)).get(kind, {}).get("tool", ""))


def cancel_probes(draft: Draft, step: Step) -> None:
    """A verdict about the step as it was must not settle it as it is."""
    for action in draft.work.open_actions_of_step(step, ActionType.PROBE):
        draft.end_action(action, ActionStatus.CANCELLED)


def commit(draft: Draft, step: Step, **facts: Any) -> None:
    news = step.state != _COMMITTED or step.reused
    if not step.is_write and (step.by_model or not step.foreseen):
        facts["likeness"] = ""  # The next one is to look afresh.
    move(draft, step, _COMMITTED, **facts)
    if not news:
        return
    if step.resource and step.attempt == draft.run.attempt:
        resources.note_read(draft, step)
    attempt = draft.work.attempt(step.run, step.attempt)
    draft.set_attempt(attempt, commits=attempt.commits + 1, writes=attempt.writes + step.is_write)
    if step.undoes and (target := draft.work.step(step.run, step.undoes)):
        if target.stands or (target.state == State.ORPHANED and target.is_write):
            compensate(draft, target, by_operator=False)
        else:  # Undone twice, or undone without having happened.
            dispute(draft, target)


def contest(draft: Draft, step: Step) -> None:
    """The step has just been found to have happened. If another with its `key` did too, both are in doubt."""
    for holder in other_committed_holders(draft.work, step) if step.key else ():
        dispute(draft, step)
        dispute(draft, holder, step)


def other_committed_holders(work: UnitOfWork, step: Step) -> list[Step]:
    return [
        other
        for other in work.holders(step.key)
        if other is not step
        and (other.state in (State.COMMITTED, State.COMPENSATING) or other.reason == Orphaned.UNDO_UNKNOWN)
    ]


def compensate(draft: Draft, step: Step, *, by_operator: bool, **facts: Any) -> None:
    undone_at = draft.now if by_operator else 0.0
    facts.update(undone_at=undone_at, undo_generation=step.undo_generation + 1)
    if (approval := draft.work.approval(step.run, step.approval)) and approval.idempotency_key:
        facts["approval"] = ""  # It has had its effect, whatever a repair may say later.
    if step.state not in _UNDONE:
        resources.begin_undo(draft, step)
    move(draft, step, State.COMPENSATED, **facts)
    renew_idempotency_key(draft, step)
    if step.key:
        draft.set_key(draft.work.key(step.key), undone_at=undone_at)
    dispute_idempotent_holders(draft, step)


def dispute_idempotent_holders(draft: Draft, step: Step) -> None:
    """The step has, or may have, been undone. An idempotent step under its key is the same effect, even in flight."""
    for holder in draft.work.holders(step.key):
        if holder.idempotent and holder is not step:
            dispute(draft, holder, step)


def renew_idempotency_key(draft: Draft, step: Step) -> None:
    """So that the outside service takes the next try for a new request, and does not replay its last answer."""
    if step.key:
        key = draft.work.key(step.key)
        draft.set_key(key, generation=key.generation + 1)
    else:
        draft.set_step(step, generation=step.generation + 1)


def dispute(draft: Draft, step: Step, because: Step | None = None) -> None:
    """`because` is the step whose fate contradicts this one's, which may be in another run."""
    if because is None or step.run == draft.run.name:
        if step.state == State.ORPHANED:
            cancel_probes(draft, step)
        draft.set_step(step, disputed=True, seen_in=-abs(step.seen_in))
        draft.set_run(accepted=False)
        return
    draft.afterwards.append(lambda: _record_dispute(draft.work, step, because.run, because.name, because.state))


def _record_dispute(work: UnitOfWork, step: Step, source_run: str, source_step: str, source_state: str) -> None:
    notice = Draft(work, work.run(step.run), "dispute")
    notice.heading["step"] = step.name
    notice.facts.update(source_run=source_run, source_step=source_step, source_state=source_state)
    dispute(notice, step)
    notice.write()
