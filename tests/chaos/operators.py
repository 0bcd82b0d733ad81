"""The scripted operators who give verdicts, place and lift stops, and roll back bad deploys."""

import math
import time
from collections import Counter
from dataclasses import dataclass

from tests.chaos.plots import PRICE, STOPPED
from tests.chaos.script import Script, body, listed


class Approver(Script):
    def __init__(self, caller, world, plots):
        super().__init__(caller, pause=0.5)
        self._world, self._plots = world, plots

    def _round(self):
        for request in list(listed(self._caller, "/approvals", state="pending")):
            verdict = "deny" if self._plots.of(request["run"]).denied else "approve"
            if verdict == "approve":
                self._world.consent(request["approval"], request["args"]["name"])
            self._decide(f"/approvals/{request['approval']}", verdict=verdict, digest=request["digest"])


@dataclass
class Standstill:
    """From the answer to a stop until the first request to lift it, by the clock that the servers share."""

    since: float
    until: float = math.inf


class Stopper(Script):
    """Places a stop after every so many steps, and lifts it once two web processes have refused a call for it."""

    def __init__(self, caller, world, witness, steps):
        super().__init__(caller)
        self._world, self._witness, self._steps = world, witness, steps
        self._due = steps // 2
        self._is_placing = False
        self.is_stopping = False
        self.standstills = []

    def _round(self):
        if not self.is_stopping and self._world.takes_orders() and len(self._witness.steps) >= self._due:
            self.is_stopping = self._is_placing = True
        if self._is_placing:
            self._witness.refusing.clear()
            self._decide("/stops", tool=STOPPED)
            self.standstills.append(Standstill(time.time()))
            self._is_placing = False
        elif self.is_stopping and (len(self._witness.refusing) > 1 or not self._world.takes_orders()):
            self._lift()

    def _lift(self):
        self.standstills[-1].until = min(self.standstills[-1].until, time.time())
        for stop in body(self._caller.get("/stops"))["items"]:
            body(self._caller.send("DELETE", f"/stops/{stop['stop']}"))
        self._due, self.is_stopping = len(self._witness.steps) + self._steps, False


class Reverter(Script):
    """Rolls back a deploy's prices as soon as two of them can be, while its other runs may be about to write."""

    def __init__(self, caller, world):
        super().__init__(caller, pause=1)
        self._world = world

    def _round(self):
        least = 2 if self._world.takes_orders() else 1
        standing = Counter(step["args"]["target"] for step in standing_prices(self._caller))
        for deploy in (deploy for deploy, count in standing.items() if count >= least):
            selection = {"label": f"deploy={deploy}", "tool": PRICE}
            preview = body(self._caller.post("/rollbacks/previews", selection))
            if {item["action"] for item in preview["items"]} == {"undo"}:
                self._decide("/rollbacks", digest=preview["digest"], **selection)


def standing_prices(caller):
    return list(listed(caller, "/steps", tool=PRICE, state="committed"))
