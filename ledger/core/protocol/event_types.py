"""Every type of event that a record can have. Agents' types come from their models in `events`."""

from ledger.core.protocol.events import EVENTS

# People make these, through a rule in `rules.decisions`, `rules.erasure` or `rules.gates`.
DECISIONS = (
    *("pause", "repair", "probe", "proposal", "decline", "recovery"),
    *("close", "note", "config", "erasure", "verdict"),
)
# The ledger makes these itself.
RUN_NOTICES = ("lapse", "revival", "expiry", "auto_resume", "raised", "request")
STEP_NOTICES = ("timeout", "action", "dispute", "sighting", "turn")

EVENT_TYPES = frozenset({*EVENTS, *DECISIONS, *RUN_NOTICES, *STEP_NOTICES})
# These concern the whole run, and so stand between the steps of a timeline.
MILESTONES = frozenset({*(name for name, model in EVENTS.items() if model.is_milestone), *DECISIONS, *RUN_NOTICES})
