"""Registers and counters, and the world's own log of what was granted, done and undone. It imports no rule.

A call that lands after someone has looked for it, or an undo after it was given up, is `late`. No ledger can allow
for one until it is told.
"""

import itertools
from collections import Counter, defaultdict
from dataclasses import dataclass, field

from tests.simulation.world import Violation


@dataclass(eq=False)
class Write:
    """One write in an agent's script."""

    run: str
    step: str
    tool: str
    kind: str  # It may "set" its resource to its amount, "add" that, or "update": read, add and set.
    resource: str | None
    amount: int
    undoable: bool
    granted: int = 0  # The moment of its latest grant.
    undone: int = 0
    found_undone: int = 0  # A ledger cannot tell that from an undo by hand at that moment.
    raced: bool = False  # It was granted while another had sent no receipt.
    calls: list = field(default_factory=list)

    def __repr__(self):
        return f"{self.run}/{self.step}"

    @property
    def copies(self):
        return [call for call in self.calls if call.stands]

    @property
    def may_stand(self):
        """As far as a ledger can know."""
        return any(call.open or (call.stands and not call.untold) for call in self.calls)

    def commutes_with(self, other):
        return self.kind == other.kind == "add"

    def conflicts_with(self, other):
        return other is not self and self.resource and self.resource == other.resource and not self.commutes_with(other)


@dataclass(eq=False)
class Call:
    """One granted try of a write."""

    write: Write
    granted: int
    last_change: int  # Of its resource by another run, as it was granted. One that is under way counts as now.
    open: bool = True  # It has not landed, failed or been looked for.
    untold: bool = False  # It landed late, and the ledger has yet to hear of it.
    reported: bool = False
    stands: bool = False
    before: int = 0


@dataclass(eq=False)
class Undo:
    call: Call
    sent: int
    over: list  # The later writes that it went over, each with the moment of its grant.
    open: bool = True  # The ledger is still delivering it.
    landed: bool = False


@dataclass
class Approval:
    """What a person chose, and what they were told."""

    at: int
    chosen: dict  # Each write that may have stood, with the moment of its grant.
    named: set
    left: set = field(default_factory=set)  # Those that the ledger said were overwritten.
    running: bool = True


class World:
    def __init__(self):
        self.writes, self.undos, self.reads = {}, [], []
        self.values = Counter()
        self.landed = defaultdict(list)  # resource: its calls, in the order of their effects
        self.changes = defaultdict(dict)  # resource: {run: the moment of its last effect or undo that was not late}
        self.muddled = set()  # The resources whose value the standing writes no longer determine.
        self.answered = set()  # The idempotency keys of undos.
        self.tally = Counter()
        self._moments = itertools.count(1)

    def moment(self):
        return next(self._moments)

    # Writes

    def grant(self, write):
        if undo := next((one for one in self.undos if one.open and one.call.write.conflicts_with(write)), None):
            raise Violation(f"{write} was granted while the undo of {undo.call.write} was in flight")
        write.granted = self.moment()
        write.raced = any(not call.reported for one in self._rivals(write) for call in one.calls)
        others = [one for one in self._rivals(write) if one.run != write.run]
        changes = [moment for run, moment in self.changes[write.resource].items() if run != write.run]
        changes += [write.granted for one in others for call in one.calls if call.open]
        write.calls.append(Call(write, write.granted, max(changes, default=0)))

    def read(self, resource):
        """Gives the number of this reading."""
        self.reads.append((self.moment(), self.values[resource]))
        return len(self.reads) - 1

    def do(self, call, reading):
        write, resource = call.write, call.write.resource
        landed, value = self.landed[resource], self.values[resource]
        is_overtaken = any(one.granted > call.granted and one.write.conflicts_with(write) for one in landed)
        if not call.open or is_overtaken:
            self.muddled.add(resource)
        call.before = value
        if write.kind == "update":
            read_at, value = self.reads[reading]
            if call.last_change > read_at:
                raise Violation(f"{write} was granted on a stale read, so an update is lost")
            if self.changes[resource].get(write.run, 0) > read_at:  # A replayed read, older than its run's own change.
                self.muddled.add(resource)
        self.values[resource] = write.amount + (0 if write.kind == "set" else value)
        if call.open:
            self.changes[resource][write.run] = self.moment()
        self.tally[f"effect: {write.kind}" if call.open else "late effect"] += 1
        call.stands, call.untold, call.open = True, not call.open, False
        landed.append(call)

    def look(self, write):
        """Whether it stands. Whoever asks will take that for the whole truth."""
        for call in write.calls:
            call.open = False
        return bool(write.copies)

    def inspect(self, write):
        """A person's verdict. They remove a second copy by hand."""
        if not self.look(write):
            write.found_undone = self.moment() if write.undone > write.granted else 0
            return "undone" if write.undone > write.granted else "not_applied"
        for call in write.copies:
            call.untold = False
        for call in write.copies[:-1]:
            call.stands = False
        return "applied"

    # Undos

    def approval(self, is_chosen, named):
        chosen = {write: write.granted for write in self.writes.values() if write.may_stand and is_chosen(write)}
        return Approval(self.moment(), chosen, named)

    def leave(self, write, approval):
        """The ledger says that it is overwritten, which takes a later grant or undo, or a race."""
        moments = [max(one.granted, one.undone, one.found_undone) for one in self._rivals(write)]
        moments += [undo.sent for undo in self.undos if undo.call.write.conflicts_with(write)]
        if not (any(moment > write.granted for moment in moments) or write.raced or write.resource in self.muddled):
            raise Violation(f"{write} was left as overwritten, but nothing came after it")
        approval.left.add(write)

    def send(self, write, approval):
        """Judges an undo as the ledger lets it go."""
        if not approval.running:
            raise Violation(f"the undo of {write} was sent while its rollback was not running")
        if not (write.undoable and write.copies) or approval.chosen.get(write, write.granted) != write.granted:
            raise Violation(f"the undo of {write} was sent, but that is not a write that stands and was approved")
        self._check_order(write, approval)
        named_until = approval.at if write in approval.named else 0
        undo = self._undo_of(write)
        for later, granted in undo.over:
            if granted > named_until:
                raise Violation(f"the undo of {write} was sent over {later}, and nobody named that")
        for other in self.undos:
            if (write, write.granted) in other.over and (other.open or (other.landed and other.sent > named_until)):
                raise Violation(f"the undo of {write} was sent over that of {other.call.write}, and nobody named that")
            if other.open and (other.call.write, other.call.granted) in undo.over:
                raise Violation(f"the undo of {write} was sent while that of {other.call.write} was in flight")
        self.tally["undo over a named write"] += bool(undo.over)
        self.tally["undos side by side"] += any(other.open for other in self.undos)
        self.undos.append(undo)
        return undo

    def _check_order(self, write, approval):
        for newer, granted in approval.chosen.items():
            is_ordered = newer.run == write.run or newer.conflicts_with(write)
            if newer.tool == write.tool and not (newer.resource and write.resource):
                is_ordered = is_ordered or not newer.commutes_with(write)
            if granted > write.granted and is_ordered and newer.undoable and newer not in approval.left:
                if newer.undone < approval.at and newer.granted == granted and newer.may_stand:
                    raise Violation(f"the undo of {write} was sent before that of {newer}")
                self.tally["undo after another run's"] += newer.run != write.run

    def undo(self, undo, key):
        call, write = undo.call, undo.call.write
        if key in self.answered:
            self.tally["repeated undo"] += 1
            return
        self.answered.add(key)
        if not call.stands:
            return
        if undo.over or not undo.open:
            self.muddled.add(write.resource)
        self.values[write.resource] = self.values[write.resource] - write.amount if write.kind == "add" else call.before
        call.stands, undo.landed, write.undone = False, undo.open, self.moment()
        if undo.open:
            self.changes[write.resource][write.run] = write.undone
        self.tally[f"undo: {write.kind}" if undo.open else "late undo"] += 1

    def undo_by_hand(self, write):
        self.undos.append(undo := self._undo_of(write))
        self.undo(undo, undo.sent)
        undo.open = False

    def _undo_of(self, write):
        later = [(one, one.granted) for one in self._rivals(write) if one.granted > write.granted and one.may_stand]
        return Undo(min(reversed(write.copies), key=lambda call: call.untold), self.moment(), later)

    def _rivals(self, write):
        return [one for one in self.writes.values() if one.conflicts_with(write)]

    def check_values(self):
        """Each is what it would be if only the writes that stand had ever been made."""
        for resource in sorted(self.landed.keys() - self.muddled - {None}):
            expected = 0
            for write in (call.write for call in self.landed[resource] if call.stands):
                expected = write.amount + (0 if write.kind == "set" else expected)
            if self.values[resource] != expected:
                raise Violation(f"{resource} holds {self.values[resource]}, and not {expected}")
            self.tally["value checked"] += 1
            self.tally["value checked after an undo"] += not all(call.stands for call in self.landed[resource])
