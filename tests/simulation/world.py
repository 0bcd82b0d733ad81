"""The outside world. It counts effects, and knows the truth that the ledger can only be told."""

from collections import Counter, defaultdict
from dataclasses import dataclass


class Violation(AssertionError):
    pass


@dataclass(frozen=True)
class Call:
    """One write in an agent's script. Calls that share a `key` mean the same effect."""

    run: str
    step: str
    key: str | None
    idempotent: bool

    @property
    def effect(self):
        return self.key or f"{self.run}/{self.step}"


class World:
    def __init__(self):
        self.standing = defaultdict(list)  # effect: the calls whose copies of it stand
        self.ever = set()  # calls that took effect, or were told that they had
        self.answered = set()  # idempotency keys
        self.repeated = set()  # effects that stood twice, or were undone twice
        self.tally = Counter()

    def do(self, call, idempotency_key):
        self.ever.add(call)
        if call.idempotent and idempotency_key in self.answered:
            return
        self.answered.add(idempotency_key)
        self.standing[call.effect].append(call)
        self.tally["effects"] += 1
        if len(self.standing[call.effect]) > 1:
            self.repeated.add(call.effect)

    def undo(self, call, idempotency_key):
        if idempotency_key in self.answered:
            return
        self.answered.add(idempotency_key)
        self.tally["undos"] += 1
        copies = self.standing[call.effect]
        if not any(one == call or (call.idempotent and one.effect == call.effect) for one in self.ever):
            raise Violation(f"{call.effect} was undone, but never happened")
        if copies:
            copies.remove(call if call in copies else copies[0])
        else:
            self.repeated.add(call.effect)

    def stands(self, call):
        copies = self.standing[call.effect]
        return bool(copies) if call.idempotent else call in copies

    def remove_extra_copies(self, effect):
        """What a person does by hand about a double charge."""
        del self.standing[effect][1:]
