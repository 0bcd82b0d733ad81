"""Folds a record's changes into the state. It decides nothing, so replaying it gives the same state for ever."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from ledger.core import long_values, payload_fields
from ledger.core.enums import PROJECT_RUN, Effect, GroupState, Reason, State, Status
from ledger.core.json_text import Json
from ledger.core.state import VERSIONED, Approval, Attempt, EffectKey, Group, Hit, Run, Step
from ledger.core.unit_of_work import UnitOfWork

UNSTARTED = 1 << 40  # Ranks a step after every `seq`.
_TRAIL_HEAD, _TRAIL_TAIL = 20, 180  # An agent that asks for ever must not make its step's row grow for ever.
# Named here, as every event passes this way, and reaching into an enum is slow before Python 3.12.
_COMMITTED, _ORPHANED, _READ = State.COMMITTED, State.ORPHANED, Effect.READ
_INTERRUPTED, _NOT_PICKED_UP = Status.INTERRUPTED, Reason.NOT_PICKED_UP
_WATCHED = (State.RUNNING, State.ORPHANED, State.COMPENSATING)
# Facts that are often set by themselves, and that no count depends on.
_UNCOUNTED = frozenset(
    {"likeness", "family", "scope", "branches", "by_model", "repeat", "seen_in", "seen_seq", "idempotency_key"}
    | {"resource_version", "overlap", "missed", "user_message_seq", "model_message_seq", "trace_id", "span_id"}
)
LAST_COMMIT, LAST_FAILURE = "+", "-"
AT_REST = (Status.COMPLETED, Status.COMPENSATED, Status.CLOSED, Status.IDLE)


@dataclass(slots=True)
class EventContext:
    """The event that is being applied."""

    work: UnitOfWork
    run: Run
    seq: int
    now: float
    type: str
    content: Json  # Empty once erased.
    findings: Json = field(default_factory=dict)
    _planned: dict[str, Json] | None = None

    def declaration_of(self, step: str) -> Json:
        if self.type != "plan":
            return self.content
        if self._planned is None:
            entries = self.content.get("steps", ())
            self._planned = dict(
                zip(self.findings.get("steps") or [str(one["step"]) for one in entries], entries, strict=True)
            )
        return self._planned.get(step, {})


def replaying(work: UnitOfWork, record: Json, payload: Json) -> EventContext:
    content, findings = payload.get("content", {}), payload.get("findings", {}) | {"replayed": True}
    run = work.run(record["run"])
    return EventContext(work, run, record["seq"], record["recorded_at"], record["type"], content, findings)


def replay(work: UnitOfWork, record: Json, record_hash: str, payload: Json) -> None:
    """Applies a stored record, through the same functions that a `Draft` used as it was written."""
    context = replaying(work, record, payload)
    run, changes = context.run, record["changes"]
    to_run(context, changes.get("run", {}))
    for number, facts in changes.get("attempts", {}).items():
        to_attempt(context, work.attempt(run.name, int(number)), facts)
    for name, facts in changes.get("steps", {}).items():
        to_step(context, work.step(run.name, name) or Step(run.name, name), facts)
    for name, step in changes.get("pointers", {}).items():
        to_pointer(context, name, step)
    for name, facts in changes.get("approvals", {}).items():
        to_gate_work(context, work.approval(run.name, name) or Approval(run.name, name), facts)
    for name, facts in changes.get("hits", {}).items():
        to_gate_work(context, work.hit(run.name, name) or Hit(run.name, name), facts)
    for fingerprint, facts in changes.get("keys", {}).items():
        to_key(context, work.key(fingerprint), facts)
    to_head(context, record, record_hash)


def to_head(context: EventContext, record: Json, record_hash: str) -> None:
    run = context.run
    run.seq, run.head, run.updated_at = context.seq, record_hash, context.now
    run.created_at, run.unsealed = run.created_at or context.now, True
    run.started_at = run.started_at or run.created_at
    run.needs_attention = needs_attention(run)
    at_rest = run.status in AT_REST and not run.needs_attention and not run.running and run.name != PROJECT_RUN
    run.retained_since = context.now if at_rest and run.erased_seq != run.seq else None
    context.work.touch(run)
    changed = record["changes"].get("steps", ())
    for about in (record.get("step"), *record["facts"].get("not_sent", ())):
        if about and about not in changed and (step := context.work.step(run.name, about)):
            _mention(context, step)


def needs_attention(run: Run) -> bool:
    return run.status == _INTERRUPTED or run.reason == _NOT_PICKED_UP or bool(run.blocking and not run.accepted)


def is_blocking(step: Step) -> bool:
    return step.disputed or (step.state == _ORPHANED and not step.repeatable)


def to_run(context: EventContext, facts: Json) -> None:
    _set(context.run, facts)
    if "described_seq" in facts:
        described = payload_fields.of_run(context.run, context.type, context.content, context.findings)
        context.run.title, context.run.labels = described
    if "erased_seq" in facts:
        _set(context.run, payload_fields.ERASED_RUN)
        erase_values(context.work.loaded(context.run.name))


def erase_values(things: Iterable[Step | Attempt]) -> None:
    """Takes away what came from payloads. The store does the same to the rows that were never loaded."""
    for thing in things:
        if isinstance(thing, Step):
            _set(thing, payload_fields.ERASED_STEP)
            thing.evidence = long_values.NO_EVIDENCE if thing.evidence_seq else "{}"
        else:
            _set(thing, payload_fields.ERASED_ATTEMPT)


def to_attempt(context: EventContext, attempt: Attempt, facts: Json) -> None:
    _set(attempt, facts)
    earlier = context.work.attempt(attempt.run, attempt.number - 1) if "started_seq" in facts else None
    payload_fields.of_attempt(attempt, earlier, facts, context.content)
    context.work.touch(attempt)


def to_pointer(context: EventContext, name: str, step: str) -> None:
    context.work.point(context.run.name, name, step, context.seq)


def to_gate_work(context: EventContext, thing: Approval | Hit, facts: Json) -> None:
    _set(thing, facts)
    context.work.keep(thing)


def to_key(context: EventContext, key: EffectKey, facts: Json) -> None:
    """Several runs change one key, and runs replay in any order: each change is whole, and the latest wins."""
    if facts["version"] > key.version:
        _set(key, facts)
        context.work.touch(key)


def to_step(context: EventContext, step: Step, facts: Json) -> None:
    run = context.run
    is_recounted = not (step.position and _UNCOUNTED.issuperset(facts))
    if not step.position:
        run.steps += 1
        step.position, step.changed_seq, step.changed_at = run.steps, context.seq, context.now
        context.work.add_step(step)
    elif is_recounted:
        _count(context, step, -1)
    _set(step, facts)
    if "state" in facts or "reason" in facts or "tries" in facts or "disputed" in facts:
        step.changed_seq, step.changed_at = context.seq, context.now
    if "key" in facts or "likeness" in facts or "twin" in facts:
        context.work.index(step)
    if step.scope:
        _place(context, step, facts)
    step.rank = step.started_seq or UNSTARTED + step.position
    step.blocking = is_blocking(step)
    if step.blocking:
        context.work.index_orphan(step)
    step.stands = step.state == _COMMITTED and step.effect != _READ and not step.undoes and not step.reused
    step.watched = step.disputed or step.owed or step.state in _WATCHED
    step.unanswered = bool(step.twin) and (step.watched or step.reused or (step.stands and step.seen_in < 0))
    if step.resource or step.mark:
        crossing = VERSIONED + step.undo_version if step.crossed else 0.0
        step.mark = max(step.place if step.holds_resource else 0.0, crossing)
        context.work.resources.index(step)
    if is_recounted:
        _count(context, step, +1)

    if "declared_seq" in facts or "undo_seq" in facts or "evidence_seq" in facts:
        to_texts(context, step, facts)
        if long_values.has_any(step):
            context.work.unsaved[run.name, context.seq] = {"content": context.content, "findings": context.findings}
    _mention(context, step)


def to_texts(context: EventContext, step: Step, facts: Json) -> None:
    if "declared_seq" in facts:
        payload_fields.declare(
            step,
            context.declaration_of(step.name),
            context.findings,
            context.seq,
            afresh=context.type == "plan",
            changed="changed" in facts,
        )
    if "undo_seq" in facts:
        payload_fields.replace_undo(step, context.content, context.seq)
    if "evidence_seq" in facts:
        step.evidence = long_values.evidence(context.content, context.findings) if step.evidence_seq else "{}"


def _place(context: EventContext, step: Step, facts: Json) -> None:
    """Keeps track of the last commit and the last failure in each scope, which tell a retry loop from a repeat."""
    context.run.matched += "scope" in facts and step.position == context.run.matched + 1
    if step.effect == _READ:
        return
    if step.state == _COMMITTED and ("state" in facts or facts.get("seen_seq") == context.seq):
        to_pointer(context, step.scope + LAST_COMMIT, step.name)
    elif facts.get("state") in (State.FAILED, _ORPHANED):
        to_pointer(context, step.scope + LAST_FAILURE, step.name)


def _set(thing: object, facts: Json) -> None:
    for name, value in facts.items():
        setattr(thing, name, value)


def is_cut(trail: str) -> bool:
    """Whether a step's trail may have lost its middle."""
    return len(trail.split()) >= _TRAIL_HEAD + _TRAIL_TAIL


def _mention(context: EventContext, step: Step) -> None:
    seq = str(context.seq)
    if not step.trail:
        step.trail = seq
    elif not step.trail.endswith(seq):  # An earlier `seq` is lower, so it cannot end in these digits.
        trail = [*step.trail.split(), seq]
        del trail[_TRAIL_HEAD:-_TRAIL_TAIL]
        step.trail = " ".join(trail)
    context.work.touched[id(step)] = step


def _count(context: EventContext, step: Step, sign: int) -> None:
    """Adds the step to the counts of its run and group, or takes it out of them."""
    run = context.run
    setattr(run, step.state, getattr(run, step.state) + sign)
    if step.effect != _READ:
        run.writes += sign
        if step.stands:
            run.standing += sign
        elif step.state == _ORPHANED:
            run.unknown_writes += sign
    if step.blocking or step.owed or step.paused or step.reused:
        run.blocking += sign * step.blocking
        run.owed += sign * step.owed
        run.paused += sign * step.paused
        run.reused += sign * step.reused
    if step.group:
        group = context.work.group(run.name, step.group)
        was = group.state
        _count_member(group, step, sign)
        run.broken_groups += (group.state == GroupState.BROKEN) - (was == GroupState.BROKEN)
        run.partial_groups += (group.state == GroupState.PARTIAL) - (was == GroupState.PARTIAL)
        context.work.touch(group)


def _count_member(group: Group, step: Step, sign: int) -> None:
    group.members += sign
    group.committed += sign * (step.state == State.COMMITTED)
    group.troubled += sign * (step.state in (State.FAILED, State.ORPHANED))
    group.engaged += sign * (step.stands or step.state in (State.RUNNING, State.COMPENSATING))
    if step.state not in (State.COMMITTED, State.SKIPPED):
        group.left += sign
        group.left_tokens += sign * step.estimate_tokens
        # Rounded, so that adding and taking away leaves nothing behind.
        group.left_cost = round(group.left_cost + sign * step.estimate_cost, 6)
        group.left_seconds = round(group.left_seconds + sign * step.estimate_seconds, 6)
    if group.members and group.committed == group.members:
        group.state = GroupState.WHOLE
    elif group.troubled:
        group.state = GroupState.BROKEN
    else:
        group.state = GroupState.PARTIAL if group.engaged else GroupState.CLEAR
