"""Agents that share resources, and the executors of their undos."""

from ledger.core.rules.recovery import deliveries
from ledger.core.rules.recovery.deliveries import Heard, Reply
from tests.simulation import actors
from tests.simulation.actors import LEASE, STALL

_FAILURES = (Heard.REFUSED, Heard.UNREACHED, Heard.LOST, Heard.MUTE, Heard.OUTCOME, None)


class Agent(actors.Agent):
    def live(self):
        sim = self.sim
        started = yield from self.send("start", agent="a", lease=LEASE, resume=sim.resume[self.run])
        if started["decision"] != "go":
            return
        self.attempt = started["attempt"]
        for declaration in self.script.values():
            yield sim.rng.uniform(0, 3)
            write = self.update if "on_stale" in declaration else self.step
            outcome = yield from write(declaration)
            if outcome == "error" and sim.rng.random() < 0.5:
                outcome = yield from write(declaration)
            if outcome == "crash":
                return
            if outcome == "stop" or (outcome != "ok" and sim.rng.random() < 0.5):
                yield from self.send("finish", outcome="failed")
                return
        yield from self.send("finish", outcome="ok")

    def update(self, declaration):
        """Reads, and writes what follows from that. A later attempt is given the first read again."""
        sim, name = self.sim, f"read {declaration['step']}"
        for _ in range(3):
            read = {"step": name, "tool": "get", "effect": "read", "resource": declaration["resource"]}
            if (outcome := (yield from self.step(read))) != "ok":
                return "crash" if outcome == "crash" else "stop"
            reading = sim.readings.get((self.run, name, sim.store.all_steps[self.run, name].tries))
            yield sim.rng.uniform(0, 3)
            outcome = yield from self.step(declaration | {"args": {"reading": reading}, "match": []})
            if outcome != "stop" or self.answer.get("reason") != "stale":
                break
            name = f"read {sim.new_id()}"
        return outcome

    def send(self, kind, **fields):
        self.answer = yield from super().send(kind, **fields)
        return self.answer


def delivery(sim, action):
    """A worker and an executor, for one try of one action. One that is slow to act does report that it did."""
    if not sim.rule(deliveries.claim, action):
        return
    action = sim.store.action(action.id)
    number = action.tries
    if sim.mishap(0.15, "failing executor"):
        failure = sim.rng.choice(_FAILURES)
        if failure in (Heard.LOST, Heard.MUTE, None) and sim.rng.random() < 0.5:
            _carry_out(sim, action)
        if failure:  # Otherwise the worker died.
            said = "unknown" if action.type == "probe" else "error"
            sim.rule(deliveries.hear, action, Reply(failure, said if failure is Heard.OUTCOME else ""), number=number)
        return
    is_slow = sim.mishap(0.08, "slow delivery")
    yield sim.rng.uniform(0, 2 * STALL if is_slow else 2)
    reply = Reply(Heard.OUTCOME, _carry_out(sim, action))
    if not is_slow and sim.mishap(0.05, "slow answer"):
        yield sim.rng.uniform(0, STALL)
    sim.rule(deliveries.hear, action, reply, number=number)
    if action.type == "compensate" and sim.mishap(0.05, "doubled delivery"):
        yield sim.rng.uniform(0, STALL)
        sim.rule(deliveries.hear, action, Reply(Heard.OUTCOME, _carry_out(sim, action)), number=number)


def _carry_out(sim, action):
    if action.type == "probe":
        return "applied" if sim.world.look(sim.world.writes[action.run, action.step]) else "not_applied"
    if action.type == "resume":
        sim.spawn(sim.agent(action.run))
    else:
        sim.world.undo(sim.undos[action.id], action.idempotency_key)
    return "ok"
