"""The agents' tools and their handlers, on the real client."""

import time

from afterlog_client import Afterlog, Refused, current_step
from tests.chaos.plots import GATED, LIMITED, PRICE

TRAP_AFTER_EFFECT, TRAP_AFTER_UNDO = "die-after-effect", "die-after-undo"
CALL_SECONDS = 0.002  # So that a kill at a random moment sometimes finds a call in flight.


class Toolkit:
    def __init__(self, agent, world):
        self.log = log = Afterlog(agent)

        def act(name, mishap="", target=""):
            step = current_step()
            mishap = mishap if step.try_number == 1 else ""
            if mishap == "refused":
                raise Refused("The service declined.")
            if mishap != "before":
                world.apply(name, step.run, step.id)
                time.sleep(CALL_SECONDS)
                world.spring(TRAP_AFTER_EFFECT)
            if mishap:
                raise TimeoutError("The service did not answer.")
            return {"name": name}

        def take_back(step):
            world.undo(step.args["name"], step.run, step.id, step.idempotency_key)
            world.spring(TRAP_AFTER_UNDO)

        def find(step):
            return {"name": step.args["name"]} if world.verdict(step.run, step.id) == "applied" else None

        def look(name, mishap="", target=""):
            return {"name": name}

        self.tools = {
            "charge": log.tool(name="charge", key="{name}")(act),
            "reserve": log.tool(name="reserve", key="{name}")(act),
            "post": log.tool(name="post")(act),
            "mail": log.tool(name="mail", effect="irreversible")(act),
            "look": log.tool(effect="read")(look),
            "quote": log.tool(name="quote", effect="read", resource="{target}")(look),
            GATED: log.tool(name=GATED)(act),
            LIMITED: log.tool(name=LIMITED, key="{name}")(act),
            PRICE: log.tool(name=PRICE, key="{name}", resource="{target}", on_stale="stop")(act),
        }
        for name in ("charge", "reserve", "post", GATED, LIMITED, PRICE):
            self.tools[name].undo(take_back)
        for name in ("charge", "post", GATED, LIMITED, PRICE):  # The others' orphans need the operator.
            self.tools[name].probe(find)
