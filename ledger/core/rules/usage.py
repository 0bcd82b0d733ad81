"""The events that only account for an attempt's work: `usage`, `checkpoint`, `budget` and `conflict`."""

from ledger.core.draft import Draft
from ledger.core.errors import Invalid
from ledger.core.protocol.answers import Noted
from ledger.core.protocol.events import BudgetChange, Checkpoint, Conflict, Event
from ledger.core.rules import budgets
from ledger.core.state import Attempt


def report(draft: Draft, event: Event) -> Noted:
    attempt = _attempt(draft, event)
    step = draft.work.step(draft.run.name, event.step) if event.step and event.usage else None
    own = step and step.tries and step.attempt == attempt.number
    budgets.spend(draft, attempt, event.usage, step if step and own else "loose")
    return Noted()


def checkpoint(draft: Draft, event: Checkpoint) -> Noted:
    answer = report(draft, event)
    draft.set_run(checkpoint_seq=draft.seq)
    budgets.keep_loose(draft, _attempt(draft, event))
    return answer


def change_budget(draft: Draft, event: BudgetChange) -> Noted:
    answer = report(draft, event)
    draft.set_attempt(_attempt(draft, event), **budgets.limits(event.budget))
    return answer


def conflict(draft: Draft, event: Conflict) -> Noted:
    attempt = _attempt(draft, event)
    budgets.spend(draft, attempt, event.usage, "kept" if event.action == "no_write" else "discarded")
    draft.set_attempt(attempt, conflicts=attempt.conflicts + 1, cause_seq=attempt.cause_seq or draft.seq)
    draft.facts["action"] = event.action
    draft.heading["attempt"] = attempt.number
    return Noted()


def _attempt(draft: Draft, event: Event) -> Attempt:
    run = draft.run
    number = event.attempt if run.managed and event.attempt is not None else run.attempt
    if number > run.attempt:
        raise Invalid("invalid_event", f"`attempt` is {number}, but the run has had only {run.attempt}.")
    return draft.work.attempt(run.name, number)
