"""Runs the real rules against failing agents, networks, executors and operators. One seed gives one history.

A storm of faults is followed by a calm, in which every run must be brought to an end without closing it.
"""

import heapq
import itertools
import json
import random
from contextlib import suppress

from ledger.core import apply
from ledger.core.errors import Refused
from ledger.core.memory_store import MemoryStore
from ledger.core.protocol import validation
from ledger.core.protocol.limits import Allowance
from ledger.core.rules import deadlines, dispatch
from ledger.core.rules.recovery import deliveries
from ledger.core.state import Action
from ledger.core.unit_of_work import UnitOfWork
from tests.simulation import actors
from tests.simulation.gating import Gating
from tests.simulation.ledgers import SETTINGS, InMemory
from tests.simulation.world import Call, Violation, World

BEGINNING = 1000.0
STORM = 120
ENDED = ("completed", "compensated", "closed")


class Simulation:
    def __init__(self, seed, ledger=None, *, gated=True):
        self.rng = random.Random(seed)
        self.now, self.stormy = BEGINNING, True
        self.ledger = ledger or InMemory()
        self.store = self.ledger.seen
        self._queue, self._counter = [], itertools.count()
        self._set_up(seed, gated)

    def _set_up(self, seed, gated):
        self.world = World()
        self.calls, self.undos_made, self.flagged = {}, set(), set()
        idempotent_keys = {key: self.rng.random() < 0.4 for key in ("k1", "k2")}
        self.scripts = {run: self._script(run, idempotent_keys) for run in "ABC"[: self.rng.randint(1, 3)]}
        self.resume = {run: self.rng.choice(["auto", "approval"]) for run in self.scripts}
        self.gating = Gating(self, seed) if gated else None

    def _script(self, run, idempotent_keys):
        rng, script, keys = self.rng, {}, list(idempotent_keys)
        grouped = rng.random() < 0.4
        for index in range(rng.randint(1, 3)):
            name, effect = f"s{index}", rng.choice(["write"] * 4 + ["read", "irreversible"])
            key = keys.pop(rng.randrange(len(keys))) if effect == "write" and keys and rng.random() < 0.5 else None
            idempotent = idempotent_keys[key] if key else rng.random() < 0.3
            script[name] = {"step": name, "tool": key or name, "effect": effect, "key": key, "idempotent": idempotent}
            script[name] |= {"group": "g"} if grouped and index < 2 else {}
            script[name] |= {"after": [f"s{index - 1}"]} if index and rng.random() < 0.5 else {}
            if effect != "read":
                self.calls[run, name] = Call(run, name, key, idempotent)
                for field, value in (("undo", {"tool": "u"}), ("probe", {"tool": "p"}), ("timeout", 5)):
                    script[name] |= {field: value} if rng.random() < (0.9 if field == "undo" else 0.4) else {}
        return script

    # What actors use

    def fault(self, chance, name):
        happens = self.stormy and self.rng.random() < chance
        self.world.tally[name] += happens
        return happens

    def new_id(self):
        return str(next(self._counter))

    def spawn(self, actor, delay=0):
        heapq.heappush(self._queue, (self.now + delay, next(self._counter), actor))

    def agent(self, run):
        return actors.Agent(self, run).live()

    def delivery(self, action):
        return actors.delivery(self, action)

    def settle(self, run):
        actors.settle(self, run)

    def later(self, delay, event):
        yield delay
        self.submit(event)

    def submit(self, event):
        arrival = validation.read(event, Allowance(SETTINGS.limits, SETTINGS.checker))
        (answer,) = self.transact(event["run"], lambda work: dispatch.submit(work, "agent", [arrival]), [arrival.event])
        result = answer.fields()
        if result["status"] == "rejected":
            raise Violation(f"a good event was rejected: {event} {result}")
        self.world.tally[" ".join(filter(None, (result.get("decision"), result.get("reason")))) or "recorded"] += 1
        if self.gating:
            self.gating.watch(event, result)
        return result

    def execute(self, run, declaration, grant, *, stalled):
        effects, key = self.world.tally["effects"], grant["idempotency_key"]
        if "undoes" in declaration:
            self.undos_made.add((run, declaration["step"]))
            self.world.undo(self.calls[run, declaration["undoes"]], key)
        elif declaration["effect"] != "read":
            self.world.do(self.calls[run, declaration["step"]], key)
        # A stalled call may land after it was ruled out, which no gate can prevent. It is flagged instead.
        if self.gating and self.world.tally["effects"] > effects and not stalled:
            self.gating.note_effect(run, declaration["step"], grant["try"])

    def rule(self, rule, subject, *args, **options):
        """Runs a rule on a run or an action, as the ledger has that now."""
        if isinstance(subject, Action):
            return self.transact(subject.run, lambda work: rule(work, work.action(subject.id), *args, **options))
        return self.transact(subject.name, lambda work: rule(work, work.run(subject.name), *args, **options))

    def transact(self, run, rule, events=()):
        self.now += 0.001
        result = refusal = None

        def attempt(work):
            nonlocal result, refusal
            try:
                result, refusal = rule(work), None
            except Refused as refused:  # It comes before any change of its own, but after the deadlines'.
                refusal = refused

        self._note(self.ledger.transact(self.now, run, attempt, events))
        if refusal:
            raise refusal
        return result

    def _note(self, work):
        for written in work.written:
            if written.record["facts"].get("approval"):
                self.world.tally[f"approval: {written.record['type']}"] += 1
            for name, facts in written.record["changes"].get("steps", {}).items():
                if facts.get("disputed") and (call := self.calls.get((written.record["run"], name))):
                    self.flagged.add(call.effect)

    # The history

    def run(self):
        self._begin()
        self._advance(BEGINNING + STORM)
        self.stormy = False
        if self.gating:
            self.gating.calm()
        for _ in range(12):
            self._advance(self.now + 600)
            if self._is_over():
                break
            self._clear_up()
        else:
            raise Violation(f"no end: {[(run.name, run.status, run.reason) for run in self.store.runs.values()]}")
        self._check_world()
        self._check_replay()
        if self.gating:
            self.gating.check()
        self.world.tally.update(run.status for run in self.store.runs.values())
        return self.world.tally

    def _begin(self):
        for run in self.scripts:
            for _ in range(self.rng.choice([1, 1, 2])):  # Sometimes a second process too.
                self.spawn(self.agent(run), self.rng.uniform(0, 30))
        self.spawn(actors.operator(self))

    def _advance(self, until):
        while True:
            due = [(one.due_at, one) for one in (*self.store.runs.values(), *self.store.actions.values()) if one.due_at]
            doubted = sorted({one.run for one in self.store.all_doubts.values() if one.open})
            due += [(self.now // 30 * 30 + 29.999, self.store.runs[name]) for name in doubted]  # A slow sweep.
            swept_at, swept = min(due, key=lambda pair: pair[0], default=(until, None))
            acts_at = self._queue[0][0] if self._queue else until
            if min(swept_at, acts_at) >= until:
                self.now = max(self.now, until)
                return
            self.now = max(self.now, min(swept_at, acts_at))
            if acts_at <= swept_at:
                self._act(heapq.heappop(self._queue)[2])
            elif not hasattr(swept, "type"):
                self.rule(deadlines.catch_up, swept)
            elif swept.status == "pending":
                self._act(self.delivery(swept))
            else:
                self.rule(deliveries.expire, swept, pulled=False)

    def _act(self, actor):
        with suppress(StopIteration):
            self.spawn(actor, next(actor))

    def _is_over(self):
        runs = map(self.store.run, self.scripts)
        if any(doubt.open for doubt in self.store.all_doubts.values()):
            return False
        return all(run.status in ENDED and not run.blocking and not run.unknown_writes for run in runs)

    def _clear_up(self):
        for name in self.scripts:
            self.settle(self.store.run(name))
        for name in self.scripts:
            run = self.store.run(name)
            if run.status == "interrupted":
                with suppress(Refused):
                    list(actors.approve(self, run, "resume"))
            elif run.status == "resuming" or not run.seq:
                self.spawn(self.agent(name))

    def _check_world(self):
        if unflagged := self.world.repeated - self.flagged:
            raise Violation(f"repeated, and not flagged: {sorted(unflagged)}")
        self.world.tally["repeated and flagged"] += len(self.world.repeated)
        for effect in {call.effect for call in self.calls.values()}:
            steps = [self.store.all_steps.get(place) for place, call in self.calls.items() if call.effect == effect]
            believed = any(step and step.stands for step in steps)
            if believed != bool(self.world.standing[effect]):
                raise Violation(f"the ledger says that {effect} {'stands' if believed else 'does not stand'}: wrong")

    def _check_replay(self):
        copy = MemoryStore()
        work = UnitOfWork(copy, SETTINGS, self.now)
        for run in self.rng.sample(sorted(self.store.events), len(self.store.events)):
            for written in self.store.events[run]:
                apply.replay(work, json.loads(written.text), written.hash, json.loads(written.payload or "{}"))
        copy.save(work)
        for name in ("all_steps", "attempts", "groups", "approvals", "hits"):
            if getattr(copy, name) != getattr(self.store, name):
                raise Violation(f"replay gives other {name}")
        if any(key.version and copy.effect_keys.get(name) != key for name, key in self.store.effect_keys.items()):
            raise Violation("replay gives other keys")

    def story(self):
        """Every event in order, for reading a seed that failed."""
        records = sorted(
            (json.loads(written.text) for events in self.store.events.values() for written in events),
            key=lambda record: record["recorded_at"],
        )
        for record in records:
            moves = {
                name: {fact: facts[fact] for fact in ("state", "reason", "disputed", "reused") if fact in facts}
                for name, facts in record["changes"].get("steps", {}).items()
            }
            facts = {
                name: value for name, value in record["facts"].items() if name not in ("actions", "digest", "action")
            }
            status = record["changes"].get("run", {}).get("status", "")
            time = record["recorded_at"] - BEGINNING
            yield f"{time:7.1f} {record['run']} {record['type']} {record.get('step', '')} {facts} {moves} {status}"
