"""People's decisions. Each is an event that names who made it, and why."""

import json
from typing import Any

from ledger.core.draft import Draft
from ledger.core.enums import PROJECT_RUN, Orphaned, Reason, State, Status, Verdict
from ledger.core.errors import Invalid, Missing, Refused
from ledger.core.json_text import Json, line
from ledger.core.protocol import validation
from ledger.core.rules import deadlines, resources, runs, steps
from ledger.core.rules.matching import named_steps
from ledger.core.rules.recovery import compensation, previews
from ledger.core.rules.recovery.planner import Defaults
from ledger.core.rules.recovery.previews import Preview, not_allowed
from ledger.core.secret_names import MASK
from ledger.core.state import Run, Step
from ledger.core.unit_of_work import UnitOfWork

PAUSABLE = (Status.ACTIVE, Status.HELD, Status.RESUMING, Status.COMPENSATING)
CLOSABLE = (Status.INTERRUPTED, Status.IDLE, Status.COMPLETED, Status.COMPENSATED, Status.CLOSED)
LONGEST_REASON = 10_000


def pause(work: UnitOfWork, run: Run, actor: str, reason: str) -> int:
    draft = begin(work, run, "pause", actor, reason)
    if run.status not in PAUSABLE or run.pausing:
        raise not_allowed(
            run, f"The run is {'already pausing' if run.pausing else run.status}: there is nothing to pause."
        )
    if run.status == Status.COMPENSATING:
        compensation.pause(draft)
    else:
        if run.status == Status.ACTIVE:
            runs.stop_attempt(draft, Reason.PAUSED)
        runs.move(draft, Status.INTERRUPTED, Reason.PAUSED, live=False)
    return decided(draft)


def close(work: UnitOfWork, run: Run, actor: str, reason: str) -> int:
    draft = begin(work, run, "close", actor, reason)
    if run.status not in CLOSABLE:
        raise not_allowed(run, f"The run is {run.status}. Pause it before you close it.")
    if run.status == Status.CLOSED and not run.needs_attention:
        raise not_allowed(run, "The run is closed already.")
    steps.withdraw_requests(draft)
    for step in runs.running_steps(work, run):
        if step.deferred:
            steps.orphan(draft, step, Orphaned.NO_RECEIPT)
    runs.move(draft, Status.CLOSED, live=False, accepted=True)
    return decided(draft)


def note(work: UnitOfWork, run: Run, actor: str, reason: str, for_agent: bool = False) -> int:
    draft = begin(work, run, "note", actor, reason)
    if for_agent:
        draft.facts["for_agent"] = True
    runs.conclude(draft)
    return draft.seq


def probe(work: UnitOfWork, run: Run, actor: str, reason: str, name: str) -> int:
    draft = begin(work, run, "probe", actor, reason)
    step = _step(draft, name)
    if step.state != State.ORPHANED or step.reason == Orphaned.UNDO_UNKNOWN:
        raise not_allowed(run, f"Step {name} is {step.reason or step.state}, which a probe cannot settle.")
    if not (step.has_probe or steps.probe_request(work, step)):
        raise not_allowed(run, f"Step {name} declared no probe. Find out what happened, and mark a repair.")
    steps.cancel_probes(draft, step)
    steps.ask_probe(draft, step, draft.now)
    return decided(draft)


def repair(
    work: UnitOfWork,
    run: Run,
    actor: str,
    reason: str,
    name: str,
    verdict: str,
    result: Any = None,
    seen: int | None = None,
) -> int:
    """`seen` is the step's `changed_seq` as the person saw it."""
    if verdict not in tuple(Verdict):
        raise Invalid("invalid_request", f"`verdict` must be one of {', '.join(Verdict)}.")
    if MASK in json.dumps(result, ensure_ascii=False):  # It would be replayed to the agent, and sent in an undo.
        raise Invalid("invalid_request", f"`result` holds {MASK}, which stands for a secret. Give the real value.")
    draft = begin(work, run, "repair", actor, reason, {} if result is None else {"result": result})
    step = _step(draft, name)
    if step.state in (State.RUNNING, State.COMPENSATING) and not step.deferred:
        raise not_allowed(run, f"Step {name} is {step.state}. Wait for its outcome, or pause the run.")
    if seen is not None and seen != step.changed_seq:
        raise not_allowed(run, f"Step {name} has changed since you looked: it is now {step.state}.", "stale_step")
    if seen is None and (step.verdict or step.late) and not step.blocking and step.state != State.ORPHANED:
        detail = f"Step {name} has been settled as {step.state}. To overrule that, send its `version` as `seen`."
        raise not_allowed(run, detail, "stale_step")
    if verdict == Verdict.NOT_APPLIED and step.reason == Orphaned.UNDO_UNKNOWN and not step.disputed:
        detail = f"Step {name} happened, and it is its undo that is in doubt."
        raise Refused("not_allowed", f"{detail} Say `undone` if the undo went through, and `applied` if it did not.")

    relied_on = step.is_write and step.state in (State.COMMITTED, State.ORPHANED)
    if not step.started_seq:
        draft.set_step(step, attempt=run.attempt, started_seq=draft.seq, granted_at=draft.now)
        if step.resource and verdict != Verdict.NOT_APPLIED:
            resources.begin(draft, step)
    _settle(draft, step, Verdict(verdict), has_result=result is not None)
    draft.facts["verdict"] = verdict
    attempt = work.attempt(run.name, step.attempt)
    draft.set_attempt(attempt, repairs=attempt.repairs + 1)
    named_steps.adopt_again(draft, [name])
    runs.fence_if_lapsed(draft)
    taken = run.status == Status.COMPLETED and relied_on and verdict != Verdict.APPLIED and not run.undo_seq
    if taken or (run.status == Status.COMPENSATED and run.standing):
        runs.move(draft, Status.INTERRUPTED, Reason.INCOMPLETE, pinned=True)
    elif run.undo_seq and run.status != Status.COMPENSATING and not (run.standing or run.unsettled):
        runs.move(draft, Status.COMPENSATED)  # What a compensation had left is now done by hand.
    elif verdict == Verdict.UNDONE:
        draft.set_run(finishing="")  # As after a compensation: the agent's word that it finished no longer holds.
    return decided(draft)


def approve(
    work: UnitOfWork,
    run: Run,
    actor: str,
    reason: str,
    kind: str,
    scope: Any,
    digest: str,
    *,
    listening: bool,
    defaults: Defaults = previews.NO_DEFAULTS,
    among_others: Preview | None = None,
) -> int:
    """With `among_others`, which is what the approver saw, an undo is only given the first of two approvals."""
    draft = begin(work, run, "recovery", actor, reason)
    preview, writes, _ = previews.review(work, run, kind, scope, listening=listening, defaults=defaults)
    check(run, preview, digest, actor)
    draft.content["preview"] = preview.fields()
    draft.facts.update(kind=kind, digest=digest)
    if kind == "resume":
        runs.move(draft, Status.RESUMING, resumed_at=draft.now, accepted=False)
        return decided(draft, kind)
    if preview.second_person:
        if among_others:
            draft.content["preview"] = among_others.fields()
            return _propose(draft, digest + (previews.LEAVING if any(write.over for write in writes) else ""))
        if not preview.proposed_by:
            return _propose(draft, digest)
        draft.facts["confirms"] = run.proposed_seq
    compensation.begin(draft, writes, preview.groups)
    return decided(draft, kind)


def check(run: Run, preview: Preview, digest: str, actor: str) -> None:
    """Raises unless this person may approve this preview now."""
    if digest != preview.digest:
        raise not_allowed(run, "The run has changed since that preview. Look at a new one.", "stale_preview")
    if preview.blockers:
        names = line(", ".join(blocker.step for blocker in preview.blockers), 400)
        raise not_allowed(run, f"These steps must be settled first: {names}.", "blocked")
    if preview.proposed_by == actor:
        raise same_person(actor)


def same_person(actor: str) -> Refused:
    return Refused("same_person", f"You ({actor}) have approved this undo already. Someone else must confirm it.")


def _propose(draft: Draft, digest: str) -> int:
    """The first of two approvals. It takes the place of any earlier one, and touches nothing that the digest covers."""
    draft.type = "proposal"
    draft.set_run(proposed_by=draft.heading["actor"], proposed_digest=digest, proposed_seq=draft.seq)
    runs.conclude(draft)
    return draft.seq


def decline(work: UnitOfWork, run: Run, actor: str, reason: str, seen: int | None = None) -> int:
    """Ends the wait for a second person. `seen` is the `proposed_seq` that this person saw."""
    draft = begin(work, run, "decline", actor, reason)
    if run.proposed_seq <= run.status_seq:
        raise not_allowed(run, "No undo of this run waits for a second person.")
    if seen not in (None, run.proposed_seq):
        raise Refused("stale_preview", f"{run.proposed_by} has since approved another undo. Look at that one.")
    draft.facts["declines"] = run.proposed_seq
    draft.set_run(proposed_by="", proposed_digest="", proposed_seq=0)
    runs.conclude(draft)
    return draft.seq


def configure(work: UnitOfWork, actor: str, change: str, details: Json) -> int:
    draft = Draft(work, work.run(PROJECT_RUN), "config", actor, details)
    draft.facts["change"] = change
    draft.set_run(status=Status.IDLE)
    draft.write()
    return draft.seq


def check_reason(reason: str) -> None:
    if not reason.strip():
        raise Invalid("invalid_request", "`reason` is required. Say why, for whoever reads the record later.")
    if len(reason) > LONGEST_REASON:
        raise Invalid("too_large", f"`reason` is over the limit of {LONGEST_REASON:,} characters.")


def _settle(draft: Draft, step: Step, verdict: Verdict, *, has_result: bool) -> None:
    settled: Json = {"verdict": verdict, "repaired": True, "disputed": False, "repeats": ""}
    if step.disputed and step.reason == Orphaned.UNDO_UNKNOWN:
        # The undo may have taken one of two effects. Under its old key, the next would be answered and not done.
        settled["undo_generation"] = step.undo_generation + 1
    source = draft.work.step(step.source_run, step.source_step) if step.reused and draft.work.key(step.key) else None
    if verdict == Verdict.NOT_APPLIED:
        steps.move(draft, step, State.FAILED, owed=step.is_write, **settled)
    elif verdict == Verdict.UNDONE:
        steps.compensate(draft, step, by_operator=True, **settled)
        if source and source.stands:
            steps.dispute(draft, source, step)
    elif step.reused and (
        holders := [one for one in steps.other_committed_holders(draft.work, step) if one.state == State.COMMITTED]
    ):
        draft.set_step(step, source_run=holders[0].run, source_step=holders[0].name, **settled)
    else:
        steps.commit(draft, step, undone_at=0.0, **settled, **({"evidence_seq": draft.seq} if has_result else {}))


def begin(work: UnitOfWork, run: Run, kind: str, actor: str, reason: str, more: Json | None = None) -> Draft:
    check_reason(reason)
    deadlines.catch_up(work, run)
    return Draft(work, run, kind, actor, validation.storable({"reason": reason} | (more or {}), work.settings.limits))


def _step(draft: Draft, name: str) -> Step:
    step = draft.work.step(draft.run.name, name) if name.isprintable() else None
    if step is None:
        raise Missing("not_found", f"`step`: run {draft.run.name} has no step {line(name)}.")
    draft.heading["step"] = name
    return step


def decided(draft: Draft, what: str = "") -> int:
    draft.set_run(acted=True, decided_by=draft.heading["actor"], decided=what or draft.type, decided_at=draft.now)
    draft.set_run(proposed_by="", proposed_digest="", proposed_seq=0)
    runs.conclude(draft)
    return draft.seq
