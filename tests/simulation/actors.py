"""Agents, executors and operators. Each is a generator that yields the seconds until it next acts."""

from ledger.core.errors import Refused
from ledger.core.rules.recovery import decisions, deliveries, previews
from ledger.core.rules.recovery.deliveries import Heard, Reply

LEASE = 10
STALL = 4 * LEASE


class Agent:
    """One process. It crashes by returning, and its spooled receipt outlives it."""

    def __init__(self, sim, run):
        self.sim, self.run, self.script, self.attempt = sim, run, sim.scripts[run], None

    def send(self, kind, **fields):
        """Resends under one id until an answer gets through."""
        sim = self.sim
        event = {"type": kind, "run": self.run, "id": sim.new_id(), "attempt": self.attempt} | fields
        while True:
            if sim.fault(0.05, "doubled message"):
                sim.spawn(sim.later(sim.rng.uniform(0, STALL), event))
            if not sim.fault(0.05, "lost request"):
                answer = sim.submit(event)
                if not sim.fault(0.05, "lost answer"):
                    return answer
            yield sim.rng.choice([0.5, 1, LEASE + 1])

    def live(self):
        sim = self.sim
        budget = {"steps": sim.rng.randint(0, 2)} if sim.fault(0.1, "small budget") else None
        terms = {"agent": "a", "lease": LEASE, "resume": sim.resume[self.run], "budget": budget}
        if sim.gating and not sim.stormy:  # A denial holds for its turn.
            terms["turn"] = sim.new_id()
        started = yield from self.send("start", **terms)
        if started["decision"] != "go":
            return
        self.attempt = started["attempt"]
        yield from self.send("plan", steps=list(self.script.values()))
        for declaration in self.script.values():
            if sim.fault(0.05, "crash"):
                return
            if sim.fault(0.03, "hold"):
                yield from self.send("hold", seconds=STALL)
                yield sim.rng.uniform(0, 2 * STALL)
                yield from self.send("release")
                return
            outcome = yield from self.step(declaration)
            if outcome in ("error", "unknown") and sim.rng.random() < 0.5:
                outcome = yield from self.step(declaration)
            if outcome == "error" and declaration.get("group") and sim.rng.random() < 0.5:
                outcome = yield from self.undo_group()
            if outcome == "crash":
                return
            if outcome != "ok" and not (outcome == "unknown" and sim.rng.random() < 0.3):
                yield from self.send("finish", outcome=sim.rng.choice(["failed", "halted", "handoff"]))
                return
        yield from self.send("finish", outcome="ok")

    def undo_group(self):
        for name, declaration in reversed(self.script.items()):
            if declaration.get("group") and declaration["effect"] == "write":
                undo = {"step": f"undo {name} {self.sim.new_id()}", "tool": "undo", "undoes": name}
                if (yield from self.step(undo)) == "crash":
                    return "crash"
        return "error"

    def step(self, declaration):
        sim = self.sim
        if "args" in declaration and sim.fault(0.1, "reworded call"):
            declaration = declaration | {"args": declaration["args"] | {"memo": sim.new_id()}}
        for _ in range(3):
            answer = yield from self.send("intent", **declaration)
            if answer["decision"] != "wait" and answer.get("reason") != "limit":
                break
            yield 2 if answer["decision"] == "wait" or sim.stormy else answer["retry_after"]
        if answer.get("approval") and sim.rng.random() < 0.9:
            if not sim.fault(0.3, "crash while waiting"):
                yield from self.send("hold", approval=answer["approval"])
                yield from self.send("release")
            return "crash"
        if answer["decision"] != "go":
            return "ok" if answer["decision"] == "done" else "stop"

        # No ledger can learn of a call that lands after it was ruled out and is then never reported.
        # So a stalled call may land at any time, but reports that it did.
        stalled = "undoes" not in declaration and sim.fault(0.08, "stall")
        if stalled:
            yield sim.rng.uniform(LEASE / 2, STALL)
        elif sim.fault(0.05, "crash before the effect"):
            return "crash"
        outcome = "ok"
        if not stalled and sim.fault(0.2, "failing call"):
            outcome = sim.rng.choice(["error", "unknown"])
        if outcome == "ok" or (outcome == "unknown" and sim.rng.random() < 0.5):
            sim.execute(self.run, declaration, answer, stalled=stalled)
        if not stalled and sim.fault(0.07, "crash after the effect"):
            return "crash"
        receipt = {"step": declaration["step"], "try": answer["try"], "outcome": outcome, "result": sim.new_id()}
        if sim.fault(0.05, "spooled receipt"):
            sim.spawn(sim.later(sim.rng.uniform(0, 2 * STALL), {"type": "receipt", "run": self.run} | receipt))
            return "crash"
        yield sim.rng.uniform(0, 1)
        yield from self.send("receipt", **receipt)
        return outcome


def delivery(sim, action):
    """A worker and an executor, for one try of one action."""
    if not sim.rule(deliveries.claim, action):
        return
    action = sim.store.action(action.id)
    number, key = action.tries, action.idempotency_key
    if sim.fault(0.25, "failing executor"):
        failure = sim.rng.choice([Heard.REFUSED, Heard.UNREACHED, Heard.LOST, Heard.MUTE, Heard.OUTCOME, None])
        if failure in (Heard.LOST, Heard.MUTE, None) and sim.rng.random() < 0.5:
            carry_out(sim, action, key)
        if failure:  # Otherwise the worker died.
            said = "unknown" if action.type == "probe" else "error"
            sim.rule(deliveries.hear, action, Reply(failure, said if failure is Heard.OUTCOME else ""), number=number)
        return
    outcome = carry_out(sim, action, key)
    if sim.fault(0.1, "slow executor"):
        yield sim.rng.uniform(0, STALL)
    sim.rule(deliveries.hear, action, Reply(Heard.OUTCOME, outcome), number=number)


def carry_out(sim, action, key):
    if action.type == "resume":
        sim.spawn(Agent(sim, action.run).live())
    elif action.type == "compensate":
        sim.world.undo(sim.calls[action.run, action.step], key)
    else:
        return "applied" if sim.world.stands(sim.calls[action.run, action.step]) else "not_applied"
    return "ok"


def operator(sim):
    """Decides at random, but tells the truth about the world as it is at that moment."""
    while sim.stormy:
        yield sim.rng.uniform(1, 15)
        run = sim.store.run(sim.rng.choice(list(sim.scripts)))
        roll = sim.rng.random()
        if not run.seq or not sim.stormy:
            continue
        if roll < 0.6:
            settle(sim, run)
        try:
            if roll < 0.35 or 0.6 < roll < 0.7:
                yield from approve(sim, run, "resume")
            elif roll < 0.9:
                names = [step.name for step in sim.store.outline(run.name)] or [None]
                scopes = ["all", "all", "unsafe"] + ([{"since": sim.rng.choice(names)}] if names[0] else [])
                yield from approve(sim, run, "compensate", sim.rng.choice(scopes))
            else:
                sim.rule(decisions.pause if roll < 0.97 else decisions.close, run, "oncall", "why not")
        except Refused:
            sim.world.tally["refused decision"] += 1


def approve(sim, run, kind, scope="all"):
    digest = sim.rule(previews.review, run, kind, scope, listening=True).preview.digest
    if sim.stormy:
        yield sim.rng.uniform(0, 2)
    sim.rule(decisions.approve, run, "oncall", "looks right", kind, scope, digest, listening=True)


def settle(sim, run):
    for name in [step.name for step in sim.store.outline(run.name)]:
        step = sim.store.all_steps[run.name, name]  # The repair before may have changed it.
        if step.state not in ("running", "compensating") and (step.blocking or step.state == "orphaned"):
            sim.rule(decisions.repair, run, "oncall", "I looked", step.name, truth(sim, step))


def truth(sim, step):
    if step.undoes:
        return "applied" if (step.run, step.name) in sim.undos_made else "not_applied"
    if not step.is_write:
        return "not_applied"
    call = sim.calls[step.run, step.name]
    sim.world.remove_extra_copies(call.effect)
    if sim.world.stands(call):
        return "applied"
    # "Undone" gives the next try a new idempotency key, which the service needs if it has seen the old one.
    gone = call in sim.world.ever and not sim.world.standing[call.effect]
    return "undone" if gone else "not_applied"
