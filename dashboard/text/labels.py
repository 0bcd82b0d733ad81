"""How each of the protocol's words looks, and what it means to someone who has never read the protocol."""

from dataclasses import dataclass

from ledger.core.apply import AT_REST
from ledger.core.enums import Orphaned
from ledger.core.state import Run


@dataclass(frozen=True)
class Look:
    """Colour alone never carries a state: it also has a word and a shape."""

    word: str
    shape: str
    tone: str
    meaning: str


def _looks(*rows: tuple[str, str, str, str]) -> dict[str, Look]:
    return {word: Look(word.replace("_", " "), shape, tone, meaning) for word, shape, tone, meaning in rows}


STEP = _looks(
    ("committed", "✓", "good", "It happened, and it stands."),
    ("compensated", "↺", "undo", "It happened, and was then undone."),
    ("compensating", "↺", "undo", "Its undo is approved, and has not been answered yet."),
    ("failed", "✕", "bad", "It is known not to have happened."),
    ("orphaned", "?", "doubt", "It may or may not have happened."),
    ("running", "▶", "busy", "It was allowed to start, and has not reported back yet."),
    ("skipped", "⊘", "quiet", "It was dropped on purpose."),
    ("planned", "○", "quiet", "It was announced, and has not started."),
)
DISPUTED = Look("disputed", "!", "doubt", "The evidence about it conflicts, so a person has to settle it.")
LOGGED_FAILURE = Look("failed", "✕", "bad", "The log reports an error. That does not prove that nothing changed.")

FLAG = _looks(
    ("repaired", "", "quiet", "A person settled what happened."),
    ("late", "", "quiet", "Its receipt came after it had been given up."),
    ("no_intent", "", "quiet", "It was reported without asking first."),
    ("unplanned", "", "doubt", "This write is not in the run's plan."),
    ("changed", "", "doubt", "Its arguments differ from the plan."),
    ("reused", "", "quiet", "Another step had done it already, so it was not executed."),
    ("repeat", "", "quiet", "An earlier step made the same call. This one was taken to mean it again."),
    ("paused", "", "quiet", "Its framework stopped to ask a person, or to wait for its outcome."),
    ("ungated", "", "doubt", "It was made without asking, so a gate or a stop that it met could not hold it."),
    ("stale", "", "doubt", "Another run changed its resource after this one had read it, so that change may be lost."),
    ("irreversible", "", "quiet", "It cannot be undone."),
)

RUN = _looks(
    ("active", "▶", "busy", "The agent is at work."),
    ("held", "‖", "quiet", "The agent is waiting for something, up to a deadline."),
    ("interrupted", "!", "doubt", "It stopped with work open."),
    ("resuming", "▷", "busy", "It may go on, once an agent starts it."),
    ("compensating", "↺", "undo", "Its writes are being undone."),
    ("completed", "✓", "good", "The agent finished, with nothing left open."),
    ("compensated", "↺", "undo", "All of its writes were undone."),
    ("closed", "■", "quiet", "A person accepted it as it is."),
    ("idle", "○", "quiet", "Nothing is open, and more may follow."),
)

PARTLY_UNDONE = Look("partly undone", "◐", "undo", "An undo has left some of its writes standing.")
NOT_UNDONE = Look("not undone", "◐", "doubt", "An undo was approved, and has left all of its writes standing.")

UNDO = {
    "committed": Look("succeeded", "↺", "undo", "The write no longer stands."),
    "running": Look("under way", "▶", "busy", "The undo has yet to be answered."),
    "orphaned": Look("unknown", "?", "doubt", "Nobody knows whether the undo went through."),
}

ROLLBACK = _looks(
    ("proposed", "○", "doubt", "It waits for a second person."),
    ("running", "▶", "busy", "Its undos are being sent."),
    ("paused", "‖", "quiet", "A person stopped it."),
    ("done", "✓", "good", "Every undo in its plan succeeded."),
    ("incomplete", "!", "doubt", "Some of its writes were blocked, or their undos did not succeed."),
)

PROGRESS = _looks(
    ("waiting", "○", "quiet", "It waits for its turn."),
    ("undoing", "▶", "busy", "Its undo is under way."),
    ("undone", "↺", "undo", "It no longer stands."),
    ("failed", "✕", "bad", "Its undo was given up."),
    ("overwritten", "≠", "doubt", "Its resource changed after the approval, so its undo was not sent."),
    ("stopped", "⊘", "doubt", "Its undo was not sent."),
)

GROUP = _looks(
    ("whole", "✓", "good", "Every member is committed."),
    ("broken", "!", "doubt", "A member failed or is orphaned."),
    ("partial", "◐", "busy", "It has begun, and is not whole yet."),
    ("clear", "○", "quiet", "None of its writes stands."),
)

ACTION = _looks(
    ("pending", "○", "quiet", "It waits for its turn, or for an executor."),
    ("leased", "▶", "busy", "An executor has it."),
    ("delivered", "▷", "busy", "An executor took it, and the outcome is still to come."),
    ("succeeded", "✓", "good", "It was carried out."),
    ("failed", "✕", "bad", "It was given up."),
    ("cancelled", "⊘", "quiet", "It was dropped before it was carried out."),
)

PREVIEW = _looks(
    ("undo", "↺", "undo", "Its undo will be called."),
    ("manual", "!", "doubt", "It has no undo, so a person has to reverse it."),
    ("stays", "■", "quiet", "It cannot be undone."),
    ("overwritten", "≠", "doubt", "Its resource has changed since, so it is left alone."),
    ("blocked", "!", "doubt", "It cannot be undone now."),
    ("stands", "✓", "good", "It is outside what you chose."),
    ("keep", "✓", "good", "It is done, and only a read may be repeated."),
    ("run", "▶", "busy", "The agent may execute it."),
)


def of_run(run: Run) -> Look:
    if run.partly_undone and run.status in AT_REST:
        return PARTLY_UNDONE if run.compensated else NOT_UNDONE
    return RUN[run.status]


WHY_ORPHANED: dict[str, str] = {
    Orphaned.LEASE_EXPIRED: "the agent went silent before its receipt",
    Orphaned.TIMEOUT: "no receipt came within its timeout",
    Orphaned.NO_RECEIPT: "the agent stopped without a receipt for it",
    Orphaned.UNKNOWN_OUTCOME: "the agent could not tell how the call ended",
    Orphaned.UNVERIFIED: "its result is not what was expected",
    Orphaned.UNDO_UNKNOWN: "nobody knows whether its undo went through",
}


WHY_STOPPED = {
    "fenced": "its attempt had ended",
    "disputed": "the evidence about it conflicts",
    "args_changed": "it was already asked for with other arguments",
    "repeated": "the same call had just been made, and nothing said that it should happen twice",
    "similar": "the model had made a call like it before an interruption, and was shown that one",
    "orphaned": "an earlier call like it may or may not have happened",
    "deferred": "an earlier call like it had been handed over, and had no outcome yet",
    "undone": "a person had undone it",
    "group_failed": "a group was broken",
    "order": "a step that it depends on was not committed",
    "stale": "another run had changed its resource since this one read it",
    "budget": "the budget could not cover it",
    "denied": "a person had denied it",
    "stopped": "a stop was in force",
    "try_ended": "that request had been answered before",
}

WHY_ANSWERED = {
    "key": "it has the same key",
    "origin": "its framework replayed it",
    "likeness": "it was made before, and the agent did not have its result",
    "reuse": "its tool reuses results",
}

CHOICES = {
    "retry": "to try again",
    "reread": "to read again",
    "abandon": "to give up",
    "no_write": "not to write",
    "escalate": "to escalate",
}
