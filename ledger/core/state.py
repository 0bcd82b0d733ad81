"""What the ledger knows about a run, a step, an attempt, a group, a pointer, a key, an action and the like.

Rules read these freely, and change them only through a `Draft`. Each class has three kinds of field:

- facts, which a record sets by name, so that their names are part of the stored format;
- derived values and texts, which `apply` works out from the facts and the payload;
- operational values, which no record holds and no rebuild touches.

Times are epoch seconds. Each field is also a column, so a new one needs a migration.
"""

from dataclasses import dataclass, fields
from operator import attrgetter

from ledger.core.enums import (
    ActionStatus,
    ApprovalState,
    Effect,
    GroupState,
    HitKind,
    Orphaned,
    Progress,
    Reason,
    State,
    Status,
)

MANAGED_LEASE = 60.0
OBSERVED_LEASE = 900.0  # Also an observed step's default timeout: nothing heartbeats for it.
VERSIONED = 1e12  # Past every time. Writes in format 1 have no version, and come first, in order of time.


@dataclass(slots=True)
class Run:
    name: str
    agent: str = ""
    parent: str = ""
    managed: bool = False
    auto_resume: bool = False
    lease: float = OBSERVED_LEASE
    status: str = Status.ACTIVE
    reason: str = ""
    status_at: float = 0.0
    status_seq: int = 0
    attempt: int = 0  # An observed run's usage goes to attempt 0.
    live: bool = False  # The attempt has not ended, although its lease may have lapsed.
    lapse_seq: int = 0
    has_plan: bool = False
    finishing: str = ""  # The status that an incomplete run takes once nothing is open.
    pinned: bool = False  # Only an operator moves it on.
    acted: bool = False  # An operator has acted since the run was last active.
    accepted: bool = False  # Closed with its blocking steps as they stand.
    barren_attempts: int = 0  # Interrupted in a row with no write committed, before the current one.
    barren_holds: int = 0
    held_until: float | None = None
    resumed_at: float = 0.0  # When a resume was last approved.
    earlier_status: str = ""  # Where a compensation that leaves something standing returns to.
    earlier_reason: str = ""
    undoing_groups: str = ""  # The groups that the compensation undoes, one to a line.
    pausing: bool = False  # The compensation stops after the undo in flight.
    undo_seq: int = 0  # When a compensation was last approved, unless the agent has worked since.
    undo_paused: bool = False
    rollback: str = ""  # The one that this compensation is a part of.
    decided_by: str = ""
    decided: str = ""
    decided_at: float | None = None
    proposed_by: str = ""  # Who gave the first of the two approvals that a compensation may need.
    proposed_digest: str = ""
    proposed_seq: int = 0  # It waits for the second only while this is past `status_seq`.
    tokens: int = 0
    cost: float = 0.0
    seconds: float = 0.0
    described_seq: int = 0
    checkpoint_seq: int = 0
    result_seq: int = 0
    erased_seq: int = 0  # The latest erasure. No payload before it is left.
    erased_at: float | None = None
    erased_by: str = ""
    from_log: bool = False  # It comes from a log, a trace or a hook, whose errors do not prove that nothing changed.
    has_named: bool = False  # Some of its steps have the looser likeness of those that their sender named.
    replayed_from: int = 0  # The lowest position that has been replayed since the run last finished.
    finished_seq: int = 0  # Of the last finish that looked for a divergence.
    divergence: str = ""  # The step that was replayed, and then some of those that were not asked for. One to a line.
    first_agent: str = ""  # Only once a `start` has named another.
    stopped_by: str = ""  # The stop that has refused this attempt a call.
    parked_on: str = ""  # The approval that its hold waits for.
    approval_due: float = 0.0  # When the first of its open approvals expires, or 0.
    trace_id: str = ""  # Of its latest `start` that had one, or else of its first event that did.
    span_id: str = ""
    started_at: float = 0.0  # By the log's own clock, if it was imported with one. Otherwise it is `created_at`.
    # Derived
    matched: int = 0  # Every step up to this position has been given its likeness.
    seq: int = 0
    head: str = ""
    created_at: float = 0.0
    updated_at: float = 0.0
    needs_attention: bool = False
    retained_since: float | None = None  # Its last event, while it is at rest and has something to erase.
    steps: int = 0
    planned: int = 0
    running: int = 0
    committed: int = 0
    failed: int = 0
    orphaned: int = 0
    compensating: int = 0
    compensated: int = 0
    skipped: int = 0
    writes: int = 0
    standing: int = 0
    blocking: int = 0
    unknown_writes: int = 0
    owed: int = 0
    paused: int = 0
    reused: int = 0
    broken_groups: int = 0
    partial_groups: int = 0
    # Texts
    title: str = ""
    labels: str = "{}"
    # Operational
    lease_until: float = 0.0
    next_timeout: float | None = None  # No running step's deadline is earlier.
    quiet_until: float = 0.0  # After an outage of the ledger, probes and automatic resumes wait until then.
    due_at: float | None = None  # The sweep has nothing to do for this run before then.
    unsealed: bool = False  # No seal lists its head yet.

    @property
    def owner(self) -> str:
        """The agent that keys, gates and stops go by."""
        return self.first_agent or self.agent

    @property
    def undo_halted(self) -> bool:
        """A compensation failed or was paused, and nothing has moved the run since."""
        return self.reason == Reason.RECOVERY_FAILED or self.undo_paused

    @property
    def partly_undone(self) -> bool:
        """A compensation has ended, and left writes standing."""
        return bool(self.undo_seq and self.standing) and self.status != Status.COMPENSATING

    @property
    def open(self) -> bool:
        return bool(self.planned > self.paused or self.unsettled or self.broken_groups or self.partial_groups)

    @property
    def unsettled(self) -> bool:
        return bool(self.running) or self.troubled

    @property
    def troubled(self) -> bool:
        return bool(self.blocking or self.unknown_writes or self.owed)


@dataclass(slots=True)
class Step:
    run: str
    name: str
    # The declaration. `key`, `resource` and `match` are fingerprints.
    tool: str = ""
    effect: str = Effect.WRITE
    idempotent: bool = False
    key: str = ""
    resource: str = ""
    commutes: bool = False
    match: str = ""
    args_print: str = ""  # The fingerprint of all the arguments, only where `match` leaves some out.
    group: str = ""
    batch: str = ""
    after: str = ""  # Step ids, one to a line.
    undoes: str = ""
    has_undo: bool = False
    has_probe: bool = False
    has_expect: bool = False  # It outlives an erasure, so that a write is never committed unchecked.
    timeout: float | None = None
    estimate_tokens: int = 0
    estimate_cost: float = 0.0
    estimate_seconds: float = 0.0
    # How an ask finds it: see `rules.matching.likeness`. The first five are fingerprints.
    likeness: str = ""
    twin: str = ""
    family: str = ""
    scope: str = ""
    branches: str = ""  # Of its last ask: a stage, its branch, and so on inwards, separated by spaces.
    by_model: bool = False
    foreseen: bool = False  # A plan made it.
    seen_in: int = 0  # The epoch in which it was last seen, negated if that no longer holds.
    seen_seq: int = 0
    replayed_seq: int = 0  # The start of the last attempt that may have diverged at this step.
    # What became of it
    state: str = State.PLANNED
    reason: str = ""
    repaired: bool = False
    disputed: bool = False
    late: bool = False
    no_intent: bool = False
    unplanned: bool = False
    changed: bool = False
    reused: bool = False
    repeat: bool = False
    paused: bool = False
    ungated: bool = False
    requested: bool = False  # Only a request for approval has planned it.
    approval: str = ""  # Its latest.
    withheld: bool = False  # It is reused from another agent, whose result its key may not read.
    source_run: str = ""  # Whose result a reused step got.
    source_step: str = ""
    verdict: str = ""
    owed: bool = False  # Found not applied since the attempt began: the agent may believe that it happened.
    undone_at: float = 0.0  # When an operator undid it.
    generation: int = 0  # Of the idempotency key, for a step with no `key`.
    undo_generation: int = 0
    default_undo: str = ""  # The tool that was last approved to undo it, where it declared no undo.
    result_print: str = ""  # The fingerprint of the last `ok` result, and the try that gave it.
    result_try: int = 0
    # The latest try
    tries: int = 0
    attempt: int = 0
    idempotency_key: str = ""
    repeats: str = ""  # The reason of the orphan that this try repeats.
    earlier_ok: bool = False  # An earlier try reported success after this one began.
    hits: str = ""  # What it took from limits, separated by spaces.
    granted_at: float | None = None
    deadline: float | None = None
    started_at: float | None = None  # These two follow the agent's clock, and only draw the timeline.
    ended_at: float | None = None
    tokens: int = 0
    cost: float = 0.0
    started_seq: int = 0
    declared_seq: int = 0
    evidence_seq: int = 0
    undo_seq: int = 0
    # Its resource. Another run's step is written "run/step".
    resource_version: int = 0  # The one that this try made, or found if it is a read.
    undo_version: int = 0  # The one that its last undo made.
    crossed: float = 0.0  # Its `place`, if it was undone while a later write stood.
    pending: str = ""  # Of a read: the writes that were running or in doubt as it began, one to a line.
    overlap: float = 0.0  # Of a write: the `place` of the first other one that was running as it began.
    missed: str = ""  # Of a stale write: the one that it missed.
    # What led to it: see `rules.context`.
    user_message_seq: int = 0
    model_message_seq: int = 0
    trace_id: str = ""
    span_id: str = ""
    # Derived
    mark: float = 0.0  # The last `place` at which it changed its resource in a way that no earlier undo may ignore.
    position: int = 0  # In order of first mention.
    rank: int = 0  # In order of latest start, with the unstarted last.
    changed_seq: int = 0  # When its state, reason or try last changed.
    changed_at: float = 0.0
    blocking: bool = False
    stands: bool = False
    watched: bool = False  # Running, orphaned, compensating, disputed or owed: what rules search a run for.
    unanswered: bool = False  # It has a `twin`, and its caller may lack its result or got it from another step.
    trail: str = ""  # The `seq` of the events about it, separated by spaces.
    # Texts
    title: str = ""  # Its own, or else a line made of its arguments.
    key_text: str = ""
    resource_text: str = ""
    declaration: str = "{}"  # These two leave long values in their payloads: see `long_values`.
    evidence: str = "{}"  # `result`, `error`, `observed`, `mismatch` and `result_missing`.

    def copy(self, changes: dict[str, object]) -> "Step":
        """As `dataclasses.replace`, in a tenth of the time."""
        copy = Step(*_step_values(self))
        for name, value in changes.items():
            setattr(copy, name, value)
        return copy

    def is_orphan_of(self, tool: str, resource: str | None) -> bool:
        """And a blocking one. With None, whatever its resource."""
        return (
            self.blocking and self.state == State.ORPHANED and self.tool == tool and resource in (None, self.resource)
        )

    @property
    def is_write(self) -> bool:
        return self.effect != "read"

    @property
    def repeatable(self) -> bool:
        return (self.idempotent or not self.is_write) and self.reason != Orphaned.UNDO_UNKNOWN

    @property
    def stale(self) -> bool:
        return bool(self.missed)

    @property
    def in_pause(self) -> bool:
        """Its framework stopped before the effect, to ask a person."""
        return self.paused and self.state == State.PLANNED

    @property
    def deferred(self) -> bool:
        """It was handed to something outside the agent, and runs on while its run waits for the outcome."""
        return self.paused and self.state == State.RUNNING

    @property
    def in_doubt(self) -> bool:
        return self.disputed or self.state in (State.RUNNING, State.ORPHANED)

    @property
    def place(self) -> float:
        """Among the writes to its resource."""
        return VERSIONED + self.resource_version if self.resource_version else self.granted_at or 0.0

    @property
    def holds_resource(self) -> bool:
        """Whether it has, or may have, changed its resource. An agent's own undo counts through its target."""
        return bool(self.resource and self.is_write and (self.resource_version or not self.undoes)) and self.holds_key

    @property
    def holds_key(self) -> bool:
        """Whether the effect that its `key` names has, or may have, happened through this very step."""
        return not self.reused and (self.disputed or self.state in _HOLDING)


_step_values = attrgetter(*(field.name for field in fields(Step)))
_HOLDING = (State.RUNNING, State.COMMITTED, State.ORPHANED, State.COMPENSATING)


@dataclass(slots=True)
class Attempt:
    run: str
    number: int
    started_at: float = 0.0
    started_seq: int = 0
    ended_at: float | None = None
    outcome: str = ""  # A finish's outcome, or "held", "lease_expired" or "paused".
    max_tokens: int | None = None
    max_cost: float | None = None
    max_seconds: float | None = None
    max_steps: int | None = None
    reserve: float = 0.1
    tokens: int = 0
    cost: float = 0.0
    seconds: float = 0.0
    steps: int = 0
    commits: int = 0
    writes: int = 0
    repairs: int = 0
    conflicts: int = 0
    loose_tokens: int = 0  # Tied to no step, since the last commit or checkpoint.
    loose_cost: float = 0.0
    discarded_tokens: int = 0  # On conflicts, and on tries that a later try replaced.
    discarded_cost: float = 0.0
    cause_seq: int = 0
    said_seq: int = 0
    short_of: str = ""  # The limit that stopped an intent, if none has been granted since.
    short_needed: float = 0.0
    short_left: float = 0.0
    on_exit: str = ""
    turn_print: str = ""
    paused_turn: str = ""  # If the turn answers a pause: the turn that this goes on with, after a colon.
    paused_seq: int = 0  # If it follows attempts that ended in pauses: when the first of those began.
    seen_since: int = 0  # If it `continues` others: when the first of those began.
    turn_writes: int = 0  # Those that earlier attempts committed in the same turn.
    shown: str = ""  # Steps that a model was told of and has yet to read: a step, a tab and the `batch`, to a line.
    # Texts
    policy: str = ""
    turn: str = ""
    cause: str = ""  # Of its first conflict.
    said: str = ""  # The agent's own reason for finishing or holding.

    @property
    def epoch(self) -> int:
        """It has seen what was done since this `seq`."""
        return self.seen_since or self.started_seq


@dataclass(slots=True)
class Group:
    """Wholly derived from its members."""

    run: str
    name: str
    state: str = GroupState.CLEAR
    members: int = 0
    committed: int = 0
    troubled: int = 0
    engaged: int = 0
    left: int = 0  # Members that have yet to run, and what they are estimated to need.
    left_tokens: int = 0
    left_cost: float = 0.0
    left_seconds: float = 0.0


@dataclass(slots=True)
class Pointer:
    """Leads from a fingerprint to the last step that had it, such as an ask's origin, or to a denied approval.

    That of a message has no step, and leads to the event that holds the message.
    """

    run: str
    name: str
    step: str
    seq: int


@dataclass(slots=True)
class Approval:
    """A request for a person's leave to make one call, and what became of it."""

    run: str
    id: str
    step: str = ""
    tool: str = ""
    gates: str = ""  # Their names, separated by spaces.
    digest: str = ""  # The fingerprint of the whole call.
    likeness: str = ""  # That of its matched arguments and its turn.
    state: str = ApprovalState.PENDING
    open: bool = True  # It waits for a person, or for its agent to come for the verdict.
    asked_seq: int = 0  # That event's payload has the arguments.
    asked_at: float = 0.0
    seconds: float = 0.0
    expires_at: float = 0.0
    decided_seq: int = 0
    decided_by: str = ""
    decided_at: float = 0.0
    idempotency_key: str = ""  # Under which it was last used.


@dataclass(slots=True)
class Hit:
    """A gate caught a call. `gate` and `bucket` are fingerprints: of its name, and of one of its limits."""

    run: str
    name: str
    gate: str = ""
    kind: str = HitKind.COUNTED
    at: float = 0.0
    until: float = 0.0  # When a call that a limit refused would fit.
    bucket: str = ""
    number: int = 0  # Its place in the bucket.
    amount: float = 0.0
    # The bucket had no more than `ceiling` in the `per` seconds up to this hit, so most calls need no adding up.
    ceiling: float = 0.0
    per: float = 0.0


@dataclass(slots=True)
class EffectKey:
    """What outlives the steps that have a `key`. Its row is also the lock on all of them.

    A resource has such a row too. Its `generation` is the `version` that its last undo made.
    """

    fingerprint: str
    version: int = 0
    generation: int = 0
    undone_at: float = 0.0


@dataclass(slots=True)
class Action:
    """Wholly operational. Records say when one is made and how it ends."""

    run: str
    id: str
    type: str
    agent: str
    seq: int  # The event that made it.
    position: int = 0
    created_at: float = 0.0
    step: str = ""
    tool: str = ""  # The step's, and the name of its undo or probe. An executor claims by these.
    handler: str = ""
    request: str = ""  # The HTTP request that carries it out, in place of an executor.
    over: float = 0.0  # An undo may overwrite what happened to its resource up to this `place`.
    idempotency_key: str = ""
    status: str = ActionStatus.PENDING
    open: bool = True
    due_at: float | None = None  # Of its next delivery, or of the end of its lease. None while it waits its turn.
    tries: int = 0
    claimed_by: str = ""  # Each actor that has pulled it, one to a line.
    sent_at: float | None = None  # Of its first delivery.
    uncertain: bool = False  # A delivery had an unknown outcome.
    outcome: str = ""
    last_error: str = ""


@dataclass(slots=True)
class Doubt:
    """A reused step whose source has fallen, until its own run records the dispute. Wholly operational."""

    run: str
    name: str  # The step, the source's run and the `seq` at which it fell, separated by spaces.
    step: str
    source_run: str
    source_step: str
    source_state: str
    open: bool = True


@dataclass(slots=True)
class Item:
    """One write of a rollback. Wholly operational: its run's chain has the approval, and what came of it."""

    run: str
    name: str  # The rollback, a space and the step.
    rollback: str
    position: int
    step: str
    tool: str
    action: str  # As it was approved.
    approved_seq: int = 0
    progress: str = Progress.WAITING
    why: str = ""  # It is not undone: a key of `planner.WHY`.
    because: str = ""  # The "run/step" that stands in its way.
    open: bool = True
    parked: bool = False  # It is its run's next, and waits for other runs.
    # It waits for the items of each lane that have a lower stage. One that holds up no other leaves its lanes.
    resource_lane: int = 0
    resource_stage: int = 0
    tool_lane: int = 0
    tool_stage: int = 0

    @property
    def lanes(self) -> list[tuple[str, int, int]]:
        both = ("resource", self.resource_lane, self.resource_stage), ("tool", self.tool_lane, self.tool_stage)
        return [one for one in both if one[1]]
