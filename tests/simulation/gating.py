"""Gates, stops and the people behind them. It judges each grant by its own account, and never by the ledger's."""

import random
from collections import Counter
from contextlib import suppress
from fnmatch import fnmatchcase
from typing import NamedTuple

from ledger.core.errors import Refused
from ledger.core.gates.definitions import Gate, Reach, Stop
from ledger.core.rules.gates import verdicts
from tests.simulation.world import Violation


class Leave(NamedTuple):
    approval: str
    args: dict
    at: float


class Grant(NamedTuple):
    at: float
    approval: str | None
    takes: float


class Gating:
    """It has dice of its own, so that a seed without it tells the story that it always did."""

    def __init__(self, sim, seed):
        self.sim, self.rng = sim, random.Random(f"gates {seed}")
        self.gates, self.stops = self._gates(), []
        self.asked, self.leaves, self.grants, self.landed = set(), {}, {}, []
        amounts = {}  # Calls that share a key are the same call.
        for run, script in sim.scripts.items():
            for name, declaration in script.items():
                amount = amounts.setdefault(declaration["key"] or (run, name), self.rng.choice([50, 150, 200]))
                declaration |= {"args": {"amount": amount, "memo": ""}, "match": ["amount"]}
        self._announce()
        sim.spawn(self._stopper())

    def _gates(self):
        choose = self.rng.choice
        drafts = [
            (0.7, {"then": "approve", "when": "args.amount > 100", "expires": choose([8, 40, 500])}),
            (
                0.6,
                {"then": "limit", "per": choose([15, 60])} | choose([{"max": 1}, {"max": 250, "sum": "args.amount"}]),
            ),
            (0.1, {"then": "deny", "when": "args.amount == 200"}),
        ]
        return {
            terms["then"]: Gate(name=terms["then"], tool=choose(["[sk]*", "[sk]*", "s*", "?1"]), reason="Why", **terms)
            for chance, terms in drafts
            if self.rng.random() < chance
        }

    def _announce(self):
        self.sim.ledger.set_controls(list(self.gates.values()), list(self.stops))

    def _stopper(self):
        while self.rng.random() < 0.4:
            yield self.rng.uniform(0, 40)
            if self.sim.stormy:
                reach = Reach(tool=self.rng.choice(["*", "s*"]), reason="Why")
                self.stops = [Stop(f"stop_{self.sim.new_id()}", "oncall", reach)]
                self._announce()
            yield self.rng.uniform(0, 30)
            self.stops = []
            self._announce()

    def calm(self):
        """What forbids a call for good is taken away. Approvals and limits stay."""
        self.gates.pop("deny", None)
        self.stops = []
        self._announce()

    def _person(self, run, step, name, args):
        sim = self.sim
        yield self.rng.choice([1, 5, 20, 60]) if sim.stormy else 1
        approved = not sim.fault(0.25, "denial")
        with suppress(Refused):
            digest = sim.store.approvals[name].digest
            sim.rule(verdicts.give, sim.store.run(run), "oncall", "Why", name, digest, approved=approved)
            if any(leave.approval == name for leave in self.leaves.values() if leave):
                raise Violation(f"{name} took a second verdict")
            self.leaves[run, step] = Leave(name, args, sim.now) if approved else None

    def watch(self, event, answer):
        if event["type"] != "intent":
            return
        run, step, args = event["run"], event["step"], event.get("args")
        if (name := answer.get("approval")) and name not in self.asked:
            self.asked.add(name)
            for _ in range(self.rng.choice([0, 1, 1, 1, 2]) if self.sim.stormy else 1):
                self.sim.spawn(self._person(run, step, name, args))
        if answer["decision"] == "go" and (run, step, answer["try"]) not in self.grants:
            self.grants[run, step, answer["try"]] = self._judge(event)

    def _judge(self, event):
        now, tool, args, what = self.sim.now, event["tool"], event.get("args"), f"{event['run']} {event['step']}"
        for stop in self.stops:
            if fnmatchcase(tool, stop.reach.tool) and (stop.reach.tool != "*" or event.get("effect") != "read"):
                raise Violation(f"{what} was granted after a stop")
        met = {kind: gate for kind, gate in self.gates.items() if fnmatchcase(tool, gate.tool)}
        if "deny" in met and args["amount"] == 200:
            raise Violation(f"{what} was granted, though a gate denies it")
        leave = None
        if "approve" in met and args["amount"] > 100:
            leave = self.leaves.get((event["run"], event["step"]))
            if not leave or leave.args != args or now > leave.at + met["approve"].expires + 0.001:
                raise Violation(f"{what} was granted without its approval")
        takes = 0 if "limit" not in met else args["amount"] if met["limit"].sum else 1
        return Grant(now, leave and leave.approval, takes)

    def note_effect(self, run, step, number):
        self.landed.append(self.grants[run, step, number])

    def check(self):
        used = Counter(grant.approval for grant in self.landed if grant.approval)
        self.sim.world.tally["approved effect"] += used.total()
        if twice := [name for name, times in used.items() if times > 1]:
            raise Violation(f"two effects happened on the approval {twice[0]}")
        limit = self.gates.get("limit")
        for last in self.landed if limit else ():
            if sum(one.takes for one in self.landed if last.at - limit.per + 0.001 < one.at <= last.at) > limit.max:
                raise Violation(f"the limit was passed at {last.at}")
