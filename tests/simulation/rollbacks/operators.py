"""People who undo, pause and repair, and what `ledger.decisions.rollbacks` and the sweep do for them."""

from contextlib import suppress
from functools import partial
from typing import NamedTuple

from ledger.core.enums import Phase
from ledger.core.errors import Refused
from ledger.core.rules.recovery import compensation, decisions, previews, rollbacks
from ledger.core.rules.recovery.rollbacks import Part
from tests.simulation import actors

WHO = "oncall", "a bad deploy"


class Selection(NamedTuple):
    runs: list
    tool: str | None = None
    since: int = 0  # One of the world's moments.

    def has(self, write):
        return write.run in self.runs and self.tool in (None, write.tool) and write.granted >= self.since


def operator(sim):
    rng = sim.rng
    yield rng.uniform(5, 25)
    for _ in range(rng.randint(1, 3)):
        yield rng.uniform(0, 8)
        started = [name for name in sim.scripts if sim.store.run(name).seq]
        if not (started and sim.stormy):
            continue
        run, roll = sim.store.run(rng.choice(started)), rng.random()
        if rng.random() < 0.3:
            settle(sim, run)
        with suppress(Refused):
            if roll < 0.6:
                sim.spawn(Rollback(sim, _selection(sim, started), by_previews=roll < 0.1).live())
            elif roll < 0.8:
                yield from _undo_alone(sim, run)
            elif roll < 0.87:
                sim.rule(decisions.pause, run, *WHO)
            elif roll < 0.94:
                _undo_by_hand(sim, run)
            else:
                yield from actors.approve(sim, run, "resume")


def _selection(sim, started):
    rng, write = sim.rng, sim.rng.choice(list(sim.world.writes.values()))
    some = [name for name in started if rng.random() < 0.6]
    narrow = [Selection(started, tool=write.tool), Selection(started, since=write.granted)]
    return rng.choice([Selection(started), Selection(some), rng.choice(narrow)])


def settle(sim, run):
    for name in [step.name for step in sim.store.outline(run.name)]:
        step = sim.store.all_steps[run.name, name]
        if step.state not in ("running", "compensating") and (step.blocking or step.state == "orphaned"):
            verdict = sim.world.inspect(sim.world.writes[run.name, name]) if step.is_write else "not_applied"
            sim.rule(decisions.repair, run, *WHO, name, verdict)
            sim.world.tally[f"repair: {verdict}"] += 1


def _undo_by_hand(sim, run):
    standing = [step for step in sim.store.outline(run.name) if step.stands and not step.disputed]
    if standing and run.status != "active":
        step = sim.rng.choice(standing)
        sim.rule(decisions.repair, run, *WHO, step.name, "undone", seen=step.changed_seq)
        sim.world.undo_by_hand(sim.world.writes[run.name, step.name])
        sim.world.tally["undo by hand"] += 1


def _undo_alone(sim, run):
    preview = sim.rule(previews.review, run, "compensate", "all", listening=True).preview
    warned = {sim.world.writes[run.name, one.step] for one in preview.warnings if one.code == "later_write"}
    approval = sim.world.approval(Selection([run.name]).has, warned)
    yield sim.rng.uniform(0, 2)

    def approve(work, run):
        seq = decisions.approve(work, run, *WHO, "compensate", "all", preview.digest, listening=True)
        sim.approvals[run.name, seq] = approval

    sim.rule(approve, run)
    sim.world.tally["single run beside a rollback"] += any(one.is_open for one in sim.rollbacks.values())


class Rollback:
    """With `by_previews` it is made of its runs' own previews, as `ledger.decisions.bulk` makes one."""

    def __init__(self, sim, selection, *, by_previews=False, naming=0.4):
        self.sim, self.selection, self.by_previews, self.naming = sim, selection, by_previews, naming
        self.id, self.phase, self.approval = f"rb_{sim.new_id()}", None, None

    @property
    def items(self):
        return [item for item in self.sim.store.all_items.values() if item.rollback == self.id]

    @property
    def is_open(self):
        return self.phase == Phase.STARTING or any(item.open for item in self.items)

    def live(self):
        sim, rng = self.sim, self.sim.rng
        if not (plan := self._review()):
            return
        sim.world.tally["two rollbacks at once"] += any(one.is_open for one in sim.rollbacks.values())
        sim.rollbacks[self.id] = self
        self._move(Phase.STARTING)
        sim.start_latecomer()
        if sim.mishap(0.15, "pause"):
            sim.spawn(self._pause(), rng.uniform(0, 6))
        yield from self._join(plan)
        for _ in range(200):  # The sweep.
            self.give_turns()
            if not self.is_open:
                break
            yield 5
        if any(item.progress in ("failed", "stopped") for item in self.items) and sim.mishap(0.6, "approving again"):
            for name in self.selection.runs:
                settle(sim, sim.store.run(name))
            sim.spawn(Rollback(sim, self.selection).live(), rng.uniform(0, 3))

    def give_turns(self):
        while self.phase != Phase.STARTING and (due := self.sim.ledger.due_turns(self.id)):
            self.sim.rule(compensation.take_turn, self.sim.store.run(due[0]))
            if self.sim.ledger.due_turns(self.id) == due:
                return

    def _review(self):
        sim, world, named = self.sim, self.sim.world, set()
        if not self.selection.runs:
            return None
        plan = sim.transact(self.selection.runs[0], partial(self._plan, named=named))
        if not self.by_previews:
            overwritten = (one.reference for one in plan.writes if one.action == "overwritten")
            named.update(one for one in overwritten if sim.rng.random() < self.naming)
        if named:
            plan = sim.transact(self.selection.runs[0], partial(self._plan, named=named))
        chosen = Selection([part.run for part in plan.parts]) if self.by_previews else self.selection
        self.approval = world.approval(chosen.has, {one for one in world.writes.values() if repr(one) in named})
        for write in plan.writes:
            if write.action == "overwritten":
                world.leave(world.writes[write.run, write.step], self.approval)
        return plan if plan.writes else None

    def _plan(self, work, named):
        parts = map(partial(self._own_part, work) if self.by_previews else self._part, self.selection.runs)
        return rollbacks.plan(work.store, [part for part in parts if part], named)

    def _part(self, name):
        run, world = self.sim.store.run(name), self.sim.world
        steps = [step for step in self.sim.store.outline(name) if step.is_write]
        steps = [step for step in steps if self.selection.has(world.writes[name, step.name])]
        writes = rollbacks.writes_of(steps, {name: run.status}, (), {})
        return writes and Part(name, run.status_seq, run.erased_seq, writes)

    def _own_part(self, work, name):
        with suppress(Refused):
            reviewed = previews.review(work, work.run(name), "compensate", "all", listening=True)
            return None if reviewed.preview.blockers else rollbacks.part_of(reviewed)

    def _join(self, plan):
        sim, parts = self.sim, list(plan.parts)

        def join(work, piece):
            for part in piece:
                seq = rollbacks.join(work, self.id, part, *WHO, {"digest": plan.digest})
                sim.approvals[part.run, seq] = self.approval

        while parts and self.phase == Phase.STARTING:
            piece, parts = parts[: (size := sim.rng.randint(1, 3))], parts[size:]
            sim.transact(piece[0].run, partial(join, piece=piece))
            is_lost = sim.mishap(0.03, "approval that broke off")
            yield 60 if is_lost else sim.rng.uniform(0, 2)
            if self.phase == Phase.STARTING and (is_lost or not parts):
                self._move(Phase.ABANDONED if is_lost else Phase.RUNNING)

    def _pause(self):
        sim = self.sim
        if self.phase == Phase.ABANDONED or not self.is_open:
            return
        self._move(Phase.PAUSED)
        for name in self.selection.runs:
            yield sim.rng.uniform(0, 0.5)
            if sim.mishap(0.1, "pause that broke off"):
                return
            run = sim.store.run(name)
            if run.status == "compensating" and run.rollback == self.id and not run.pausing:
                sim.rule(decisions.pause, run, *WHO)

    def _move(self, phase):
        self.phase, self.approval.running = phase, phase == Phase.RUNNING
        self.sim.ledger.set_phase(self.id, phase)
