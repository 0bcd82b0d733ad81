"""The fingerprints by which an ask finds the steps that are like it.

Each ends in the turn. A *scope* is a place in the program, a *family* is a tool there, and a *likeness* is a family
with its arguments. A step is *seen* if it was last seen in the present *epoch*, which is the `seq` at which the attempt
began, or the try of the write around it. So a new attempt or try forgets all at no cost.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from operator import attrgetter

from ledger.core.apply import LAST_COMMIT
from ledger.core.json_text import Json, fingerprint
from ledger.core.protocol.events import Ask
from ledger.core.state import Attempt, Pointer, Run, Step
from ledger.core.unit_of_work import UnitOfWork

ANY = "*"  # In place of a turn, or of `hidden`.
_POSITION = attrgetter("position")
_DIGITS = 24  # 96 bits.


def turn_of(work: UnitOfWork, attempt: Attempt) -> str:
    """Format 1 has only the text."""
    return attempt.turn_print or (attempt.turn and turn_print(work, attempt.turn))


def turn_print(work: UnitOfWork, turn: str) -> str:
    return work.fingerprint("turn", turn)[: _DIGITS // 2]


def in_any_turn(likeness: str) -> str:
    return likeness and f"{likeness.partition(':')[0]}:{ANY}"


def own_turn(step: Step) -> str:
    return step.family.partition(":")[2]


def after_pause(work: UnitOfWork, run: Run, step: Step) -> Json:
    """Its likeness and family, in the present turn. As in `Place.of`, a model's call and a nested one keep their own.

    Its scope stays, or its commit would pass for a sign that the present turn's program has gone on.
    """
    here = Place.of(work, run, ())
    is_nested = not own_turn(step) and in_any_turn(step.scope) != in_any_turn(here.scope)
    turn = own_turn(step) if step.by_model or is_nested else here.turn
    return {name: f"{getattr(step, name).partition(':')[0]}:{turn}" for name in ("likeness", "family")}


@dataclass(slots=True)
class Place:
    """Where in a run, and when, an ask is made."""

    work: UnitOfWork
    run: Run
    path: Sequence[str]
    turn: str
    epoch: int

    @classmethod
    def of(cls, work: UnitOfWork, run: Run, path: Sequence[str] | None, *, by_model: bool | None = None) -> "Place":
        attempt, around = work.attempt(run.name, run.attempt), work.load_steps(run.name, path) if path else []
        epoch = max(attempt.epoch, *(step.started_seq for step in around)) if around else attempt.epoch
        # A crash after a pause may take a model back to before it, so to a model the answer begins no new turn.
        turn = attempt.paused_turn[1:] if by_model and attempt.paused_turn else turn_of(work, attempt)
        # The write around it may go on in a later turn, and already tells one turn from another.
        return cls(work, run, path or (), "" if around else turn, epoch)

    @property
    def scope(self) -> str:
        return self._print("scope")

    def family(self, tool: str) -> str:
        return self._print("family", tool)

    def likeness(self, tool: str, match: str, hidden: str | None) -> str:
        return self._print("likeness", tool, match, hidden)

    def facts(self, tool: str, match: str, hidden: str | None) -> Json:
        return {"likeness": self.likeness(tool, match, hidden), "family": self.family(tool), "scope": self.scope}

    def likenesses(self, ask: Ask, match: str) -> list[str]:
        """The ask's own, and then those of the steps that it is alike to on looser terms."""
        found = [self.likeness(ask.tool or "", match, ask.hidden)]
        if self.run.paused:
            found.append(in_any_turn(found[0]))
        return found if self.path else found + self.named_likenesses(ask, match)

    def named_likenesses(self, ask: Ask, match: str) -> list[str]:
        """Nothing is known of the scope or the redacted arguments of a step that its sender named."""
        if not self.run.has_named:
            return []
        turn = turn_of(self.work, self.work.attempt(self.run.name, self.run.attempt))
        named = replace(self, path=(), turn=turn).likeness(ask.tool or "", match, ANY)
        return [named, in_any_turn(named)]

    def unseen(self, likenesses: Sequence[str], most: int) -> list[Step]:
        found: list[Step] = []
        for one in likenesses:
            found += self.work.alike.unseen("likeness", one, self.epoch, most)
        return sorted(found, key=_POSITION)[:most]

    def seen(self, likenesses: Sequence[str], most: int) -> list[Step]:
        """The latest is last."""
        found: list[Step] = []
        for one in likenesses:
            found += self.work.alike.last_seen("likeness", one, most)
        return found and sorted((step for step in found if step.seen_in >= self.epoch), key=_POSITION)[-most:]

    def _print(self, purpose: str, *parts: str | None) -> str:
        return f"{_print(self.work.settings.secret, purpose, self.run.name, tuple(self.path), parts)}:{self.turn}"


@lru_cache(maxsize=4096)
def _print(secret: bytes, purpose: str, run: str, path: tuple[str, ...], parts: tuple[str | None, ...]) -> str:
    """One ask needs each several times, and a run's next ask the same scope and family."""
    return fingerprint(secret, purpose, [run, path, *parts])[:_DIGITS]


def origin_print(work: UnitOfWork, origin: str | None) -> str:
    """The name of the pointer to the step that has an `origin` or a `mention`."""
    return work.fingerprint("origin", origin)[:_DIGITS] if origin else ""


def pointed_to(work: UnitOfWork, run: Run, name: str) -> Step | None:
    (pointer,) = work.pointers(run.name, [name])
    return work.step(run.name, pointer.step) if pointer else None


def moment(step: Step, kind: str) -> int:
    """The `seq` of its `LAST_COMMIT` or `LAST_FAILURE`. It errs towards taking a repeat for a retry."""
    return max(step.started_seq, step.seen_seq) if kind == LAST_COMMIT else step.changed_seq


def moment_of(work: UnitOfWork, run: Run, pointer: Pointer | None, kind: str) -> int:
    """Of a scope's last commit or failure. A pointer to a named step may have been set long after that."""
    if pointer and run.has_named and (step := work.step(run.name, pointer.step)):
        return min(pointer.seq, moment(step, kind))
    return pointer.seq if pointer else 0


def name_for(work: UnitOfWork, *parts: object) -> str:
    """A step's idempotency key comes from its name. So the same history gives the same names, as after a restore."""
    return work.fingerprint("step", parts)[:20]


def step_of_key(work: UnitOfWork, run: Run, key: str) -> Step:
    """The run's step with this `key`, which may be new."""
    if run.has_named:
        named = pointed_to(work, run, printed := work.fingerprint("key", key))
        if named and named.key == printed:  # Its sender may have given it another since.
            return named
    name = name_for(work, "key", key)
    return work.step(run.name, name) or Step(run.name, name)
