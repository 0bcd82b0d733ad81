"""Reported usage, and the limit on what one attempt may spend."""

import operator
from dataclasses import astuple, dataclass

from ledger.core.draft import Draft
from ledger.core.json_text import Json
from ledger.core.protocol.events import Budget, Usage
from ledger.core.state import Attempt, Group, Step


@dataclass(frozen=True, slots=True)
class Amounts:
    tokens: int = 0
    cost: float = 0.0
    seconds: float = 0.0
    steps: int = 0

    @classmethod
    def of(cls, usage: Usage | None) -> "Amounts":
        if usage is None:
            return NOTHING
        return cls(round(usage.tokens or 0), round(usage.cost or 0.0, 9), round(usage.seconds or 0.0, 9))

    def __add__(self, other: "Amounts") -> "Amounts":
        return Amounts(*map(operator.add, astuple(self), astuple(other)))

    def __sub__(self, other: "Amounts") -> "Amounts":
        return Amounts(*map(operator.sub, astuple(self), astuple(other)))


NOTHING = Amounts()


@dataclass(frozen=True, slots=True)
class Shortfall:
    of: str  # "tokens", "cost", "seconds" or "steps"
    needed: float
    left: float

    def __str__(self) -> str:
        if not self.left:
            return f"its budget of {self.of} is spent"
        needed, left = (int(one) if self.of in ("tokens", "steps") else one for one in (self.needed, self.left))
        return f"it needs {needed:,} of its budget of {self.of}, and {left:,} is left"


def limits(budget: Budget | None) -> Json:
    """As facts of an attempt."""
    budget = budget or Budget()
    return {
        "max_tokens": None if budget.tokens is None else round(budget.tokens),
        "max_cost": budget.cost,
        "max_seconds": budget.seconds,
        "max_steps": budget.steps,
        "reserve": 0.1 if budget.reserve is None else budget.reserve,
    }


def remaining(attempt: Attempt, unreported: Amounts = NOTHING) -> dict[str, float]:
    """What steps may still spend of each limit that is set. The reserve is not theirs."""
    left: dict[str, float] = {}
    if attempt.max_tokens is attempt.max_cost is attempt.max_seconds is attempt.max_steps is None:
        return left
    for name, limit in (("tokens", attempt.max_tokens), ("cost", attempt.max_cost), ("seconds", attempt.max_seconds)):
        if limit is not None:
            usable = round(limit * (1 - attempt.reserve) - getattr(attempt, name) - getattr(unreported, name), 9)
            left[name] = max(0, int(usable) if name == "tokens" else usable)
    if attempt.max_steps is not None:
        left["steps"] = max(0, attempt.max_steps - attempt.steps)
    return left


def need_of_step(step: Step) -> Amounts:
    return Amounts(step.estimate_tokens, step.estimate_cost, step.estimate_seconds, 1)


def need_of_group(group: Group) -> Amounts:
    return Amounts(group.left_tokens, group.left_cost, group.left_seconds, group.left)


def shortfall(left: dict[str, float], need: Amounts) -> Shortfall | None:
    for name, amount in left.items():
        if (wanted := round(getattr(need, name), 9)) > amount or not amount:
            return Shortfall(name, wanted, amount)
    return None


def spend(draft: Draft, attempt: Attempt, usage: Usage | None, on: Step | str = "loose") -> None:
    """`on` is the step whose latest try used it, or "loose", "discarded" or "kept"."""
    if usage is None:
        return
    used, run = Amounts.of(usage), draft.run
    draft.set_run(**_plus(run, "", used), seconds=round(run.seconds + used.seconds, 9))
    draft.set_attempt(attempt, **_plus(attempt, "", used), seconds=round(attempt.seconds + used.seconds, 9))
    if isinstance(on, Step):
        draft.set_step(on, **_plus(on, "", used))
    elif on != "kept":
        draft.set_attempt(attempt, **_plus(attempt, f"{on}_", used))


def keep_loose(draft: Draft, attempt: Attempt) -> None:
    """A commit or a checkpoint has saved what the reasoning so far led to."""
    if attempt.loose_tokens or attempt.loose_cost:
        draft.set_attempt(attempt, loose_tokens=0, loose_cost=0.0)


def _plus(thing: object, prefix: str, used: Amounts) -> Json:
    tokens, cost = f"{prefix}tokens", f"{prefix}cost"
    return {tokens: getattr(thing, tokens) + used.tokens, cost: round(getattr(thing, cost) + used.cost, 9)}
