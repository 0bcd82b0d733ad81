"""What a receipt proves. It is evidence, so it is stored whatever it finds."""

from ledger.core import payload_fields
from ledger.core.draft import Draft
from ledger.core.enums import Orphaned, State, Verdict
from ledger.core.errors import Invalid
from ledger.core.json_text import Json
from ledger.core.protocol.answers import Noted
from ledger.core.protocol.events import Receipt
from ledger.core.rules import budgets, declarations, steps
from ledger.core.rules.gates import admission
from ledger.core.rules.matching.likeness import in_any_turn
from ledger.core.state import Step

UNKNOWN_TOOL = "unknown"
_COMMITTED, _ORPHANED, _UNDO_UNKNOWN = State.COMMITTED, State.ORPHANED, Orphaned.UNDO_UNKNOWN  # As in `apply`.
_UNDONE = (State.COMPENSATING, State.COMPENSATED)


def receive(draft: Draft, event: Receipt) -> Noted:
    """Leaves the draft empty, and answers `duplicate`, if the ledger has this receipt already."""
    work, run = draft.work, draft.run
    step = work.step(run.name, event.step) or Step(run.name, event.step)
    if run.managed and event.try_ is None and step.tries > 1:
        detail = f"`try` is required, as step {step.name} has had {step.tries} tries. Send the one that its `go` gave."
        raise Invalid("try_required", detail)
    latest = max(step.tries, 1)
    number = min(event.try_ or latest, latest)
    result_print = work.fingerprint("result", event.result) if event.outcome == "ok" else ""
    if result_print and _known(step, number, result_print, latest):
        return Noted(status="duplicate", state=State(step.state))

    warnings = None
    draft.facts.update({"outcome": event.outcome, "try": number})
    if not step.tries and not step.reused:
        if not step.position and event.tool is None:
            warnings = [f"Step {step.name} is new and has no `tool`, so it is shown as {UNKNOWN_TOOL}."]
        _declare(draft, step, event)

    if number < latest:
        attempt = work.attempt(run.name, min(event.attempt or step.attempt, run.attempt))
        budgets.spend(draft, attempt, event.usage, "discarded")
        if result_print:  # It may have happened twice.
            draft.set_step(step, late=True, earlier_ok=True)
            steps.dispute(draft, step)
    else:
        if event.usage:
            attempt = work.attempt(run.name, step.attempt if step.tries else run.attempt)
            budgets.spend(draft, attempt, event.usage, step if step.tries else "loose")
        _weigh(draft, step, event, result_print)
    if run.accepted and "steps" in draft.changes:
        draft.set_run(accepted=False)
    return Noted(state=step.state, mismatch=draft.findings.get("mismatch"), warnings=warnings)  # type: ignore[arg-type]


def _known(step: Step, number: int, result_print: str, latest: int) -> bool:
    if (step.result_try, step.result_print) != (number, result_print) or step.reused:
        return False
    return number < latest or step.state in (State.COMMITTED, *_UNDONE) or step.reason == Orphaned.UNDO_UNKNOWN


def _declare(draft: Draft, step: Step, event: Receipt) -> None:
    declared: Json = {"tool": step.tool or UNKNOWN_TOOL} | declarations.inherited(draft, step, event)
    if event.outcome == "skipped":
        draft.set_step(step, **declared)
    else:
        steps.begin(draft, step, event.at, **declared, no_intent=True)
        admission.note_unasked(draft, event, step)


def _weigh(draft: Draft, step: Step, event: Receipt, result_print: str) -> None:
    """The protocol's table, for a receipt about the latest try."""
    outcome = event.outcome
    if step.state in _UNDONE or step.reason == _UNDO_UNKNOWN:
        if outcome == "ok":
            draft.set_step(step, late=True, result_print=result_print, result_try=step.tries)
            steps.dispute(draft, step)
    elif step.state == _COMMITTED and not (step.reused and outcome == "ok"):
        if outcome == "ok" and step.verdict == Verdict.APPLIED:
            draft.set_step(step, verdict="", **_reported(draft, step, event, result_print) | _seen(draft, step, event))
            # The verdict may have rested on another try's effect, and then this is a second one.
            if step.earlier_ok:
                steps.dispute(draft, step)
            if not step.reused:
                steps.contest(draft, step)
        elif outcome in ("ok", "error"):
            steps.dispute(draft, step)
    elif outcome == "ok":
        _succeed(draft, step, event, result_print)
    elif outcome == "error" or (outcome == "paused" and step.repeats):
        _fail(draft, step, event)
    elif outcome in ("paused", "deferred"):
        _pause(draft, step, event)
    elif outcome == "unknown":
        steps.orphan(draft, step, Orphaned.UNKNOWN_OUTCOME, **_reported(draft, step, event))
    elif step.state not in (State.RUNNING, State.ORPHANED) and not (step.approval and draft.run.parked_on):
        steps.move(draft, step, State.SKIPPED)


def _pause(draft: Draft, step: Step, event: Receipt) -> None:
    if event.outcome == "paused":
        if step.state in (State.RUNNING, State.ORPHANED, State.PLANNED):
            steps.move(draft, step, State.PLANNED, paused=True, likeness=in_any_turn(step.likeness))
    elif step.state == State.RUNNING:
        draft.set_step(step, paused=True)
    elif step.state != State.ORPHANED:  # It was deferred with no `go` behind it.
        steps.orphan(draft, step, Orphaned.UNKNOWN_OUTCOME, **_reported(draft, step, event))


def _succeed(draft: Draft, step: Step, event: Receipt, result_print: str) -> None:
    if not step.tries:  # It was answered `done`, and was executed all the same.
        steps.begin(draft, step, event.at, no_intent=True)
        admission.note_unasked(draft, event, step)
    if (expect := payload_fields.expectation(step)) is not None:
        settings = draft.work.settings
        seen = event.result if event.observed is None else event.observed
        if mismatch := settings.checker.mismatch(expect, seen, settings.limits.expect_seconds):
            draft.findings["mismatch"] = mismatch
    elif step.has_expect and step.is_write:
        draft.findings["mismatch"] = "What was expected has been erased, so the result could not be checked."
    reported = _reported(draft, step, event, result_print)
    contradicts = step.verdict and step.verdict == Verdict.NOT_APPLIED
    if "mismatch" not in draft.findings:
        steps.commit(draft, step, verdict="", **reported, **_seen(draft, step, event))
        budgets.keep_loose(draft, draft.work.attempt(step.run, step.attempt))
    elif step.is_write:
        steps.orphan(draft, step, Orphaned.UNVERIFIED, **reported)
    else:
        steps.move(draft, step, State.FAILED, **reported)
        return
    if contradicts:
        steps.dispute(draft, step)
    steps.contest(draft, step)


def _fail(draft: Draft, step: Step, event: Receipt) -> None:
    reported = _reported(draft, step, event)
    if step.state == State.FAILED:
        draft.set_step(step, **reported)
    elif step.repeats:  # An error speaks only for its own try, and the one before is still unknown.
        steps.orphan(draft, step, step.repeats, **reported)
    else:
        steps.move(draft, step, State.FAILED, **reported)
        if not draft.work.holders(step.key):  # Otherwise another step's try is still out there under that key.
            steps.renew_idempotency_key(draft, step)


def _seen(draft: Draft, step: Step, event: Receipt) -> Json:
    """A step that the ledger had given up is seen again, if its caller was waiting all along."""
    if event.seen is False:
        return {"seen_in": -abs(step.seen_in), "seen_seq": max(step.seen_seq, step.started_seq)}
    if event.seen and step.in_pause and event.attempt == draft.run.attempt:
        epoch = draft.work.attempt(step.run, draft.run.attempt).epoch  # Its pause may have begun in an earlier one.
        return {"seen_in": max(-step.seen_in, epoch), "seen_seq": draft.seq}
    return {"seen_in": -step.seen_in, "seen_seq": draft.seq} if event.seen and step.seen_in < 0 else {}


def _reported(draft: Draft, step: Step, event: Receipt, result_print: str = "") -> Json:
    facts: Json = {"evidence_seq": draft.seq, "ended_at": draft.now if event.at is None else event.at}
    if step.state == _ORPHANED or step.verdict:
        facts["late"] = True
    if result_print:
        facts["result_print"], facts["result_try"] = result_print, step.tries
    if event.undo:
        facts.update(has_undo=True, undo_seq=draft.seq)
    return facts
