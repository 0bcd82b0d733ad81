"""The second scenario: runs write to a few shared resources, while people roll them back."""

from ledger.core.state import Action
from tests.simulation.rollbacks import actors, operators
from tests.simulation.rollbacks.world import World, Write
from tests.simulation.simulation import Simulation
from tests.simulation.world import Violation

# By resource, how it is written. `None` is for the writes that name none.
KINDS = {
    "x": ["set", "set", "update"],
    "y": ["update"],
    "n": ["add"] * 5 + ["set", "update"],
    None: ["set", "set", "add"],
}
MIXES = (["x"], ["x", "x", "y"], ["x", "n"], ["n"], ["y", "n"], ["x", None], ["x", "n", None], ["x", "y", "n", None])


class RollbackSimulation(Simulation):
    def _set_up(self, seed, gated):
        rng = self.rng
        self.world, self.gating = World(), None
        self.rollbacks, self.approvals, self.undos, self.readings = {}, {}, {}, {}
        self.roughness, self.ends_with_rollback = rng.choice([0, 0.15, 0.3, 0.8]), rng.random() < 0.15
        resources = rng.choice(MIXES)
        self.scripts = {run: self._script(run, resources) for run in "ABCD"[: rng.choice([2, 3, 3, 4])]}
        self.resume = {run: rng.choice(["auto", "approval", "approval"]) for run in self.scripts}
        self._latecomers = list(self.scripts)[2:][-1:] if rng.random() < 0.7 else []

    def _script(self, run, resources):
        rng, script = self.rng, {}
        for name in ("s0", "s1", "s2")[: rng.choice([1, 1, 2, 2, 3])]:
            resource = rng.choice(resources)
            kind, way = rng.choice(KINDS[resource]), rng.choice(["undo"] * 14 + ["manual", "irreversible"])
            amount = 1 << len(self.world.writes)
            self.world.writes[run, name] = Write(run, name, kind, kind, resource, amount, way == "undo")
            fields = {
                "effect": "irreversible" if way == "irreversible" else "write",
                "resource": resource,
                "commutes": kind == "add",
                "on_stale": kind == "update" and "stop",
                "undo": way == "undo" and {"tool": "u"},
                "probe": rng.random() < 0.4 and {"tool": "p"},
            }
            script[name] = {"step": name, "tool": kind} | {field: value for field, value in fields.items() if value}
        return script

    # What actors use

    def fault(self, chance, name):
        """Of an agent. Most seeds have few, or little would stand to be undone."""
        return super().fault(chance * self.roughness, name)

    def mishap(self, chance, name):
        return super().fault(chance, name)

    def agent(self, run):
        return actors.Agent(self, run).live()

    def delivery(self, action):
        return actors.delivery(self, action)

    def settle(self, run):
        operators.settle(self, run)

    def start_latecomer(self):
        if self._latecomers:
            self.spawn(self.agent(self._latecomers.pop()))

    def submit(self, event):
        answer = super().submit(event)
        write = self.world.writes.get((event["run"], event.get("step")))
        if write and answer.get("decision") == "go" and answer["try"] > len(write.calls):
            self.world.grant(write)
            self.world.tally["write during a rollback"] += any(one.is_open for one in self.rollbacks.values())
        elif write and event["type"] == "receipt" and event["outcome"] != "unknown" and answer["status"] == "recorded":
            call = write.calls[event["try"] - 1]
            call.open, call.untold, call.reported = False, False, True
        return answer

    def execute(self, run, declaration, grant, *, stalled):
        if write := self.world.writes.get((run, declaration["step"])):
            self.world.do(write.calls[grant["try"] - 1], declaration.get("args", {}).get("reading"))
        else:
            self.readings[run, declaration["step"], grant["try"]] = self.world.read(declaration["resource"])

    def _note(self, work):
        """Tells the world of each undo that this transaction ended, held back or let go."""
        actions = [one for one in work.touched.values() if isinstance(one, Action) and one.type == "compensate"]
        held = {step: why for one in work.written for step, why in one.record["facts"].get("not_sent", {}).items()}
        self.world.tally.update(f"not sent: {why}" for why in held.values())
        for action in sorted(actions, key=lambda action: action.open):
            write, approval = self.world.writes[action.run, action.step], self.approvals[action.run, action.seq]
            if action.id in self.undos:
                self.undos[action.id].open = action.open
            elif action.idempotency_key:
                self.undos[action.id] = self.world.send(write, approval)
            elif held.get(action.step) in ("later_write", "later_undo"):
                self.world.leave(write, approval)
        for name in dict.fromkeys(rollback for rollback, *_ in work.vacated):
            if not self.mishap(0.2, "missed turn"):
                self.spawn(self._turns(self.rollbacks[name]))

    def _turns(self, rollback):
        yield self.rng.uniform(0, 0.5)
        rollback.give_turns()

    # The history

    def _begin(self):
        for run in self.scripts:
            if run not in self._latecomers:
                self.spawn(self.agent(run), self.rng.uniform(0, 12))
        for _ in range(2):
            self.spawn(operators.operator(self))

    def _is_over(self):
        """Rollbacks must end with nobody's help. Then the runs are brought to an end, and some seeds undo them all."""
        going = [run.name for run in self.store.runs.values() if run.status == "compensating"]
        if going := going + [one.id for one in self.rollbacks.values() if one.is_open]:
            raise Violation(f"no end to the undos of {going}")
        self._latecomers.clear()
        if self.ends_with_rollback and super()._is_over():
            if not any(write.undoable and write.copies for write in self.world.writes.values()):
                self.world.tally["everything undone"] += 1
                return True
            self.spawn(operators.Rollback(self, operators.Selection(list(self.scripts)), naming=1).live())
            return False
        return super()._is_over()

    def _check_world(self):
        for place, write in self.world.writes.items():
            step = self.store.all_steps.get(place)
            if len(write.copies) != bool(step and step.stands):
                raise Violation(f"{write} stands {len(write.copies)} times, and the ledger says otherwise")
        self.world.check_values()
        for item in self.store.all_items.values():
            outcome = item.action if item.progress == "left" else item.progress
            self.world.tally[f"item: {outcome} {item.why}".strip()] += 1
