"""The protocol's vocabulary. Every value here is stored and served, so none may change."""

from enum import StrEnum


class State(StrEnum):
    """Of a step."""

    PLANNED = "planned"
    RUNNING = "running"
    COMMITTED = "committed"
    FAILED = "failed"
    ORPHANED = "orphaned"
    COMPENSATING = "compensating"
    COMPENSATED = "compensated"
    SKIPPED = "skipped"


class Orphaned(StrEnum):
    """Why nobody knows whether a step happened."""

    LEASE_EXPIRED = "lease_expired"
    TIMEOUT = "timeout"
    NO_RECEIPT = "no_receipt"
    UNKNOWN_OUTCOME = "unknown_outcome"
    UNVERIFIED = "unverified"
    UNDO_UNKNOWN = "undo_unknown"


class Effect(StrEnum):
    READ = "read"
    WRITE = "write"
    IRREVERSIBLE = "irreversible"


class Status(StrEnum):
    """Of a run."""

    ACTIVE = "active"
    HELD = "held"
    INTERRUPTED = "interrupted"
    RESUMING = "resuming"
    COMPENSATING = "compensating"
    COMPLETED = "completed"
    COMPENSATED = "compensated"
    CLOSED = "closed"
    IDLE = "idle"


class Reason(StrEnum):
    """Why a run is interrupted or, for the last two, still resuming or idle."""

    LEASE_EXPIRED = "lease_expired"
    FAILED = "failed"
    HALTED = "halted"
    INCOMPLETE = "incomplete"
    PAUSED = "paused"
    HOLD_EXPIRED = "hold_expired"
    HOLD_FAILED = "hold_failed"
    RECOVERY_FAILED = "recovery_failed"
    DIVERGED = "diverged"
    STOPPED = "stopped"
    NOT_PICKED_UP = "not_picked_up"
    WAITING = "waiting"


class GroupState(StrEnum):
    WHOLE = "whole"
    BROKEN = "broken"
    PARTIAL = "partial"
    CLEAR = "clear"


class Verdict(StrEnum):
    """What a person or a probe found."""

    APPLIED = "applied"
    NOT_APPLIED = "not_applied"
    UNDONE = "undone"


class ActionType(StrEnum):
    COMPENSATE = "compensate"
    PROBE = "probe"
    RESUME = "resume"


class ActionStatus(StrEnum):
    PENDING = "pending"
    LEASED = "leased"
    DELIVERED = "delivered"
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    CANCELLED = "cancelled"


class ApprovalState(StrEnum):
    PENDING = "pending"
    APPROVED = "approved"
    DENIED = "denied"
    EXPIRED = "expired"
    VOID = "void"


class Phase(StrEnum):
    """Of a rollback."""

    PROPOSED = "proposed"
    STARTING = "starting"  # Its runs are still being given the approval, and nothing is sent.
    RUNNING = "running"
    PAUSED = "paused"
    ABANDONED = "abandoned"  # The approval broke off.


class Progress(StrEnum):
    """Of one write in a rollback."""

    WAITING = "waiting"
    UNDOING = "undoing"
    UNDONE = "undone"
    FAILED = "failed"
    OVERWRITTEN = "overwritten"  # Since the approval.
    STOPPED = "stopped"
    LEFT = "left"  # As the plan said.


class HitKind(StrEnum):
    """What a gate did about a call."""

    COUNTED = "counted"
    RETURNED = "returned"  # It was counted, and then certainly failed.
    REFUSED = "refused"
    DENIED = "denied"
    ASKED = "asked"


FLAGS: tuple[str, ...]
FLAGS = ("repaired", "disputed", "late", "no_intent", "unplanned", "changed", "reused", "repeat", "paused", "ungated")
FLAGS += ("stale",)
FINISHED = ("ok", "idle", "waiting")  # The outcomes of an attempt that nothing cut short.

LEDGER = "afterlog"  # The actor of a notice.
PROJECT_RUN = "/project"  # Holds a project's configuration. No agent can name it, as a run id has no "/".

IN_DOUBT = "in_doubt"  # The cause of a run that has no `reason`: only a blocking step makes it need a person.
