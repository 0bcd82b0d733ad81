"""Checks a project's seals and chains against each other, and against seals that were kept elsewhere."""

import heapq
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime
from enum import Enum, auto
from typing import NamedTuple

from ledger.audit.proof import chains
from ledger.audit.proof.chains import KnownHead, RawEvent
from ledger.audit.proof.seal_index import Link, SealIndex
from ledger.core.errors import Invalid
from ledger.core.json_text import line
from ledger.core.plurals import count
from ledger.core.seals import Damaged, Signed

MOST_PROBLEMS = 100  # Of each kind. The rest are counted.
LATE_SECONDS = 300  # No commit takes this long, so an event that is this much older than a seal should be in it.

UNSEALED = (
    "No seal that was kept elsewhere was compared, so this cannot rule out that whoever controls the record cut off "
    "a run's end, deleted or added a run, or rewrote a whole chain with fresh hashes. "
    "Give one to `afterlog verify --seal`."
)
UNLISTED = (
    "No seal that was kept elsewhere lists this run, or chains back to one that does, so this cannot rule out that "
    "the run was cut short, rewritten or made up. Give a seal that lists it, or verify an export of the project."
)
ONE_RUN = "This is an export of one run. The project's other runs were not checked."


class Stored(NamedTuple):
    """A seal as it was found in the ledger or an export."""

    name: str  # What to call it if it is damaged.
    signed: Signed
    copies: tuple[object, ...] | None = (
        None  # Its row's `number`, `sealed_at` and `key`, and whether it has a handover.
    )


class Scope(Enum):
    LEDGER = auto()
    PROJECT_EXPORT = auto()  # It may be older than a seal in hand.
    RUN_EXPORT = auto()  # It carries only the seals that list its run.


@dataclass(slots=True)
class Verification:
    project: str
    run: str | None = None  # Set for an export of one run.
    runs: int = 0
    events: int = 0
    erased: int = 0  # Payloads that a recorded erasure accounts for.
    seals: int = 0
    newest: Link | None = None
    held: Link | None = None  # The newest seal that was kept elsewhere.
    vouching: Link | None = None  # That seal, or for one run the newest that it vouches for and that lists the run.
    unanchored: int = 0  # Events that no such seal covers.
    unanchored_since: float | None = None
    bad_runs: list[str] = field(default_factory=list)
    faults: list[str] = field(default_factory=list)  # In the seals or the file.
    unlisted: int = 0
    caveats: list[str] = field(default_factory=list)

    @property
    def problems(self) -> list[str]:
        return [*self.bad_runs, *self.faults, *([f"And {self.unlisted:,} more."] if self.unlisted else [])]

    @property
    def subject(self) -> str:
        project = line(self.project)
        return f"Project {project}" if self.run is None else f"Run {line(self.run)} of project {project}"

    @property
    def summary(self) -> str:
        counts = [count(self.events, "event"), count(self.runs, "chain"), count(self.seals, "seal")]
        said = "{} in {}, with {}.".format(*counts)
        if self.erased:
            said += f" Recorded erasures account for {count(self.erased, 'missing payload')}."
        if seal := self.vouching:
            how = "kept elsewhere" if seal.held else "which a seal kept elsewhere chains back to"
            said += f" They agree with seal {seal.number} of {_when(seal.sealed_at)}, {how}."
            said += " Events after that time could have been cut off unnoticed."
        return said + (f" The newest seal's key is {self.newest.key}." if self.newest else "")

    def fault(self, sentence: str) -> None:
        self._list(self.faults, sentence)

    def bad_run(self, run: str, seq: int, sentence: str) -> None:
        self._list(self.bad_runs, f"Run {line(run)}, seq {seq}: {sentence}")

    def _list(self, sentences: list[str], sentence: str) -> None:
        if len(sentences) < MOST_PROBLEMS:
            sentences.append(sentence)
        else:
            self.unlisted += 1


def hold(seal_index: SealIndex, signed: Signed, where: str) -> None:
    """Takes a seal that was kept elsewhere. If that is damaged, nothing can be concluded from it."""
    try:
        seal_index.add(signed, signed.open(), held=True)
    except Damaged as damage:
        raise Invalid("bad_seal", f"The seal in {where} {damage}.") from None


class Verifier:
    """Give it the project's seals, then each run, then ask for its `verdict`."""

    def __init__(self, seal_index: SealIndex, project: str, scope: Scope) -> None:
        self.found = Verification(project)
        self._witness = seal_index
        self._project = project
        self._scope = scope

    def seals(self, stored: Iterable[Stored]) -> None:
        for name, signed, copies in stored:
            try:
                said = signed.open()
            except Damaged as damage:
                self.found.fault(f"{name} {damage}.")
                continue
            if copies not in (None, (said.number, said.sealed_at, said.key, bool(said.handed_over_by))):
                self.found.fault(f"{name} has a row whose columns differ from what was signed.")
            if said.project == self._project:
                self._witness.add(signed, said, held=False)
                self.found.seals += 1
            else:
                self.found.fault(f"{name} belongs to project {line(said.project)}.")
        self._witness.anchor(self._project)
        self._follow(self._witness.links(self._project))

    def run(self, name: str, entries: Iterable[RawEvent], head: KnownHead | None = None) -> bool:
        """Whether its chain is whole."""
        found = self.found
        if not self._witness.meet(self._project, name):
            stray = next(iter(entries))
            found.bad_run(name, stray.place, "It stands apart from the rest of its run: it was inserted or moved.")
            return False
        found.runs += 1
        known_heads = self._witness.known_heads(self._project, name)
        try:
            counts = chains.check(
                self._project, name, entries, heapq.merge(known_heads, [head]) if head else known_heads
            )
        except chains.Broken as broken:
            found.bad_run(name, broken.seq, str(broken))
            return False
        found.events += counts.events
        found.erased += counts.erased
        found.unanchored += counts.unanchored
        if (since := counts.unanchored_since) is not None:
            found.unanchored_since = min(since, found.unanchored_since or since)
        return True

    def verdict(self, only_run: str | None = None, own_keys: Collection[str] = ()) -> Verification:
        """`own_keys` are the public keys of the server that the ledger belongs to, if this is that server."""
        found = self.found
        for name in self._witness.unmet(self._project):
            if only_run in (None, name):
                self._absent(name)
        if own_keys and found.newest and found.newest.key not in own_keys:
            found.fault(f"Seal {found.newest.number} was signed by {found.newest.key}, which is not this server's key.")
        found.run = only_run
        found.vouching = found.held if only_run is None else self._witness.vouching(self._project, only_run)
        if not (seal := found.vouching):
            found.caveats.insert(0, UNLISTED if found.held else UNSEALED)
        elif found.unanchored_since is not None:
            odd = found.unanchored_since < seal.sealed_at - LATE_SECONDS
            found.caveats.append(
                f"The seals kept elsewhere do not cover {count(found.unanchored, 'event')}, the first dated "
                f"{_when(found.unanchored_since)}, so this cannot rule out that those were rewritten or cut short."
                + (f" That is well before seal {seal.number}: ask why it does not cover them." if odd else "")
            )
        if only_run is not None:
            found.caveats.insert(0, ONE_RUN)
        return found

    def _absent(self, name: str) -> None:
        try:
            chains.check(self._project, name, (), self._witness.known_heads(self._project, name))
        except chains.Broken as broken:
            self.found.bad_run(name, broken.seq, str(broken))

    def _follow(self, links: Iterator[Link]) -> None:
        found, last = self.found, None
        for link in links:
            found.held = link if link.held else found.held
            found.newest = link if link.stored else found.newest
            if fault := self._flaw(last, link):
                found.fault(fault)
            elif last and link.number == last.number + 1 and link.key != last.key and not link.handed_over_by:
                found.caveats.append(
                    f"The key changed at seal {link.number} without the old key's signature, as it does after a key "
                    "was lost. Ask the operator whether the new key is theirs."
                )
                del found.caveats[MOST_PROBLEMS:]
            last = link
        if self._scope is Scope.LEDGER and found.held and not found.held.stored:
            found.fault(f"Seal {found.held.number}, which was kept elsewhere, is not in the ledger.")

    def _flaw(self, last: Link | None, link: Link) -> str:
        expected = last.number + 1 if last else 1
        if link.number < expected:
            return f"There are two different seals with the number {link.number}: one of them replaced the other."
        if link.number > expected:
            # A seal that lists every run needs no others, so it can vouch for an export that was made before it.
            alone = self._scope is Scope.PROJECT_EXPORT and link.whole and not link.stored
            if alone or self._scope is Scope.RUN_EXPORT:
                return ""
            return f"Seal {expected} is missing" + (
                f", up to seal {link.number - 1}." if link.number > expected + 1 else "."
            )
        if link.prev != (last.hash if last else ""):
            return f"Seal {link.number} does not follow the seal before it: one of the two was replaced."
        if link.handed_over_by and link.handed_over_by != (last and last.key):
            return f"Seal {link.number} was handed over by a key that did not sign the seal before it."
        return ""


def _when(seconds: float) -> str:
    try:
        return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%d %H:%M:%S} UTC"
    except (ValueError, OverflowError, OSError):
        return f"{seconds} s"
