"""What each run sets out to do. It follows from the seed and the run's number, so every attempt does the same."""

import random
from dataclasses import dataclass

PUSHED, PULLED = "pushed", "pulled"
WRITES = ("charge", "reserve", "post", "mail")
GATED, LIMITED, STOPPED = "pay", "text", "charge"
MOST_TEXTS = 2  # To one number, from the four neighbours that each want to send one.
PRICE = "price"  # Four runs in a row are a bad deploy. Each overwrites its one price, and all are rolled back.
# A tool's first try may go wrong: with a timeout after or before its effect, or with a plain refusal.
MISHAPS = (("charge", "after"), ("mail", "after"), ("reserve", "before"), ("post", "before"), ("charge", "refused"))
NEIGHBOURS = 4  # Runs that start at about the same time, and want the same two keys.


def number_of(run):
    return int(run.removeprefix("run-"))


@dataclass(frozen=True)
class Call:
    tool: str
    name: str  # of the effect
    mishap: str = ""
    target: str = ""  # The number of a text, or the resource of a price.


@dataclass(frozen=True)
class Stage:
    calls: tuple[Call, ...]
    group: str = ""
    parallel: bool = False


@dataclass(frozen=True)
class Plot:
    number: int
    agent: str
    resume: str
    gives_up: bool  # It fails at its end, and all of it is to be undone.
    stages: tuple[Stage, ...]
    denied: bool  # The operator will deny its payment.
    parks: bool  # It does not wait for a verdict, but is woken by one.

    @property
    def run(self):
        return f"run-{self.number}"

    @property
    def calls(self):
        return [call for stage in self.stages for call in stage.calls]

    @property
    def effects(self):
        """Those that must stand once it has completed."""
        return [call.name for call in self.calls if call.tool in WRITES or (call.tool == GATED and not self.denied)]

    @property
    def labels(self):
        return next(({"deploy": call.target} for call in self.calls if call.tool == PRICE), None)


@dataclass(frozen=True)
class Plots:
    seed: int
    length: int  # The single calls in an ordinary run, on average.

    def of(self, run):
        return self.numbered(number_of(run))

    def numbered(self, number):
        """Kinds of run take turns, so that even a short trial has each."""
        chance = random.Random(f"{self.seed} {number}")
        kind = ("mishap", "gives_up", "auto", "plain")[number // 2 % 4]
        tools = ("charge", "reserve", "post") if kind == "gives_up" else (*WRITES, "look")
        singles = 2 if kind == "gives_up" else chance.randint(self.length // 2, self.length * 3 // 2)
        stages = [Stage((Call(chance.choice(tools), f"{number}.{place}"),)) for place in range(singles)]
        stages += [Stage((Call("charge", f"shared-{number // NEIGHBOURS}.{place}"),)) for place in range(2)]
        last = ("reserve", "")
        if kind == "mishap":
            last = MISHAPS[(number // 8 * 2 + number % 2 - 1) % len(MISHAPS)]
        # The operator undoes this group if it breaks, and its payment then needs a second approval.
        first = GATED if kind == "mishap" and number % 3 == 0 else "post"
        members = (Call(first, f"{number}.first"), Call(last[0], f"{number}.last", last[1]))
        stages.append(Stage(members, "unit", parallel=kind != "mishap" and chance.random() < 0.5))
        if number // NEIGHBOURS % 2:
            stages.append(Stage((Call(PRICE, f"{number}.price", target=f"sku-{number // NEIGHBOURS}"),)))
        else:
            stages.append(Stage((Call(LIMITED, f"{number}.text", target=f"phone-{number // NEIGHBOURS}"),)))
        if pays := number % 5 == 0 and first != GATED:
            stages.append(Stage((Call(GATED, f"{number}.pay"),)))
        chance.shuffle(stages)
        resume = "auto" if kind == "auto" else "approval"
        agent, denied, parks = (PUSHED, PULLED)[number % 2], pays and number % 3 == 1, number % 4 > 1
        return Plot(number, agent, resume, kind == "gives_up", tuple(stages), denied, parks)
