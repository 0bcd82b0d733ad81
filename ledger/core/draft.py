"""An event being decided: the only way for a rule to change anything."""

from collections.abc import Callable
from typing import Any

from ledger.core import apply, records
from ledger.core.enums import LEDGER, ActionStatus
from ledger.core.json_text import Json
from ledger.core.protocol.event_types import EVENT_TYPES
from ledger.core.state import Action, Approval, Attempt, EffectKey, Hit, Run, Step
from ledger.core.unit_of_work import UnitOfWork

_TICK = 1e-6


class Draft(apply.EventContext):
    """Notes each change in the event's record and applies it at once, so that the next rule sees it.

    Nothing takes a change back: a rule that refuses an event does so before it changes anything.
    """

    __slots__ = ("afterwards", "changes", "facts", "heading")

    def __init__(self, work: UnitOfWork, run: Run, kind: str, actor: str = LEDGER, content: Json | None = None) -> None:
        # Time rises strictly within a run, whatever the clocks of several servers do, so rules may compare it.
        # It also rises within a transaction, which orders the writes that one request makes in several runs.
        latest = work.written[-1].record["recorded_at"] if work.written else 0.0
        now = moment_after(work, max(run.updated_at, latest))
        apply.EventContext.__init__(self, work, run, run.seq + 1, now, kind, content or {}, {})
        self.heading: Json = {"actor": actor}  # Also `id`, `request`, `step`, `attempt` and `at`.
        self.facts: Json = {}  # What was answered or found, for whoever reads the record. Ids, enums and numbers only.
        self.changes: Json = {}
        self.afterwards: list[Callable[[], None]] = []  # What this event causes in other runs.

    def set_run(self, **facts: Any) -> None:
        if facts := _differing(self.run, facts):
            self.changes.setdefault("run", {}).update(facts)
            apply.to_run(self, facts)

    def set_attempt(self, attempt: Attempt, **facts: Any) -> None:
        if facts := _differing(attempt, facts):
            self._note("attempts", str(attempt.number), facts)
            apply.to_attempt(self, attempt, facts)

    def set_step(self, step: Step, **facts: Any) -> None:
        """Adds the step to the run if it is new."""
        facts = _differing(step, facts)
        if (step.key or "key" in facts) and ("state" in facts or "disputed" in facts or "reused" in facts):
            # Other runs decide by this step while they hold its key's lock, but not its run's.
            self.work.lock_keys([step.key, facts.get("key", "")])
        may_gain_mark = (step.resource or "resource" in facts) and not step.mark and step.tries and step.is_write
        if may_gain_mark and ("state" in facts or "disputed" in facts):
            self.work.lock_keys((), [facts.get("resource", step.resource)])  # The same goes for its resource.
        if facts or not step.position:
            self._note("steps", step.name, facts)
            apply.to_step(self, step, facts)

    def point(self, name: str, to: str) -> None:
        self.changes.setdefault("pointers", {})[name] = to
        apply.to_pointer(self, name, to)

    def set_approval(self, approval: Approval, **facts: Any) -> None:
        if facts := _differing(approval, facts):
            self._note("approvals", approval.id, facts)
            apply.to_gate_work(self, approval, facts)
            due = (one.expires_at for one in self.work.open_approvals(self.run.name))
            self.set_run(approval_due=min(due, default=0.0))

    def add_hit(self, gate: str, **facts: Any) -> Hit:
        hit = Hit(self.run.name, f"{self.seq}.{len(self.changes.get('hits', ()))}")
        self.set_hit(hit, **{"gate": self.work.fingerprint("gate", gate), "at": self.now} | facts)
        return hit

    def set_hit(self, hit: Hit, **facts: Any) -> None:
        if facts := _differing(hit, facts):
            self._note("hits", hit.name, facts)
            apply.to_gate_work(self, hit, facts)

    def set_key(self, key: EffectKey, **facts: Any) -> None:
        if _differing(key, facts):
            whole = {"version": key.version + 1, "generation": key.generation, "undone_at": key.undone_at} | facts
            self._note("keys", key.fingerprint, whole)
            apply.to_key(self, key, whole)

    def add_action(self, kind: str, step: str = "", **fields: Any) -> Action:
        made = self.facts.setdefault("actions", {})
        action_id = "act_" + self.work.fingerprint("action", [self.run.name, self.seq, len(made)])
        action = Action(self.run.name, action_id, kind, self.run.agent, self.seq, len(made), self.now, step, **fields)
        made[action_id] = {"type": kind, "step": step, "status": action.status}
        self.work.add_action(action)
        return action

    def end_action(self, action: Action, status: ActionStatus) -> None:
        action.status, action.open, action.due_at = status, False, None
        self.work.touch(action)
        self.facts.setdefault("actions", {})[action.id] = {"type": action.type, "step": action.step, "status": status}

    def write(self) -> None:
        assert self.type in EVENT_TYPES, f"{self.type} is not in ledger/core/protocol/event_types.py"
        record = {
            "v": records.VERSION,
            "project": self.work.settings.project,
            "run": self.run.name,
            "seq": self.seq,
            "prev": self.run.head,
            "type": self.type,
            "recorded_at": self.now,
            **self.heading,
            "facts": self.facts,
            "changes": self.changes,
        }
        written = records.write(record, self.content, self.findings, self.work.salt())
        apply.to_head(self, record, written.hash)
        self.work.add_written(written)
        for consequence in self.afterwards:
            consequence()

    def _note(self, kind: str, name: str, facts: Json) -> None:
        if (noted := self.changes.get(kind)) is None:
            self.changes[kind] = {name: facts}
        else:
            noted[name] = noted[name] | facts if name in noted else facts


def moment_after(work: UnitOfWork, latest: float) -> float:
    return round(max(work.now, latest + _TICK) * 1e6) / 1e6


def _differing(thing: object, facts: Json) -> Json:
    differing = {}
    for name, value in facts.items():
        if getattr(thing, name) != value:
            differing[name] = value  # noqa: PERF403  A comprehension is a call of its own before Python 3.12.
    return differing
