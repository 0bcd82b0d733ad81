"""The tables that choose an ask's step. They only read."""

from enum import Enum, auto
from typing import NamedTuple

from ledger.core import payload_fields
from ledger.core.apply import LAST_COMMIT, LAST_FAILURE
from ledger.core.enums import State
from ledger.core.json_text import Json, canonical
from ledger.core.protocol.events import Ask
from ledger.core.rules import declarations
from ledger.core.rules.matching import branches
from ledger.core.rules.matching.likeness import (
    Place,
    in_any_turn,
    moment_of,
    name_for,
    origin_print,
    pointed_to,
    step_of_key,
)
from ledger.core.state import Step
from ledger.core.unit_of_work import UnitOfWork

_FEW = 8  # Unseen alike steps among which one that stands is looked for.
_COMPARED = 100  # Of the earliest and of the latest unseen writes of a family, once its arguments have changed.


class By(Enum):
    """What chose the step."""

    KEY = auto()
    ORIGIN = auto()
    LIKENESS = auto()
    REUSE = auto()
    NEW = auto()
    REPEAT = auto()


class Choice(NamedTuple):
    step: Step
    by: By


class Refusal(NamedTuple):
    reason: str
    because_of: Step


def choose(place: Place, ask: Ask, match: str) -> Choice | Refusal:
    work, run = place.work, place.run
    if ask.key:
        step = step_of_key(work, run, ask.key)
        # The sender that named a step may have spelled its key differently.
        return (not step.position and _named_alike(place, ask, match)) or Choice(step, By.KEY)
    likenesses, is_write = place.likenesses(ask, match), ask.effect != "read"
    if ask.origin and (replayed := pointed_to(work, run, origin_print(work, ask.origin))):
        # Only the likeness shows that the redacted arguments differ.
        is_other = replayed.match == match and in_any_turn(replayed.likeness) not in map(in_any_turn, likenesses)
        return Refusal("args_changed", replayed) if is_other and replayed.holds_key else Choice(replayed, By.ORIGIN)

    seen = place.seen(likenesses, 1)  # First: if it reads all the alike steps, the next needs no query.
    unseen, beside = branches.unseen(place, ask, likenesses, _FEW if ask.by_model else 1)
    seen = seen or [step for step in beside if step.stands]
    may_be_reworded = ask.by_model and is_write and not any(step.stands or _is_awaited(place, step) for step in unseen)
    if may_be_reworded and (other := _similar(place, ask)):
        return Refusal("similar", other)
    if unseen:
        return Choice(unseen[0], By.LIKENESS)
    if seen and is_write:
        return again(place, ask, seen[-1]) or Choice(new_step(place, likenesses[0], seen[-1].name), By.REPEAT)
    if is_write and (changed := (place.path and _named_alike(place, ask, match)) or _reshaped(place, ask)):
        return changed
    return Choice(new_step(place, likenesses[0], "") if is_write else _new_read(place, ask), By.NEW)


def again(place: Place, ask: Ask, seen: Step) -> Choice | Refusal | None:
    """For a write that is alike to one that was seen. None if it is a new step."""
    if ask.repeat:
        return Choice(seen, By.REUSE) if ask.repeat == "reuse" else None
    if ask.effect == "irreversible":
        return Refusal("repeated", seen)
    if ask.by_model:
        return None
    work, run = place.work, place.run
    commit, failure = work.pointers(run.name, [place.scope + LAST_COMMIT, place.scope + LAST_FAILURE])
    went_on = commit and commit.step != seen.name and moment_of(work, run, commit, LAST_COMMIT) > seen.seen_seq
    is_meant = went_on and moment_of(work, run, failure, LAST_FAILURE) <= seen.seen_seq
    return None if is_meant else Refusal("repeated", seen)


def new_step(place: Place, likeness: str, after: str) -> Step:
    """`after` is the name of the alike step before it."""
    name = name_for(place.work, likeness, after)
    if place.work.step(place.run.name, name):
        name = name_for(place.work, likeness, after, place.run.seq)
    return Step(place.run.name, name)


def _new_read(place: Place, ask: Ask) -> Step:
    """Under its intent's id, so that the sender can report a read that it made without hearing the answer."""
    name = getattr(ask, "id", None)
    if not name or place.work.step(place.run.name, name):
        name = name_for(place.work, "read", place.run.seq)
    return Step(place.run.name, name)


def _is_awaited(place: Place, step: Step) -> bool:
    """It was put to a person, and no later attempt can have made it in other words."""
    work, run = place.work, place.run
    approval = work.approval(run.name, step.approval)
    if not (approval and approval.open and step.state == State.PLANNED):
        return False
    tried = (one for one in work.alike.last_seen("family", step.family, _COMPARED, place.epoch) if one.tries)
    return all(work.attempt(run.name, one.attempt).epoch < approval.asked_seq for one in tried)


def _similar(place: Place, ask: Ask) -> Step | None:
    """An unseen write of the family: if there is one, one that the model has not been shown in this message."""
    work, run = place.work, place.run
    shown = {line.partition("\t")[0] for line in work.attempt(run.name, run.attempt).shown.splitlines()}
    # A message that retries a group asks for its standing members too.
    beside = min(work.group(run.name, ask.group).members, _COMPARED) if ask.group and ask.batch else 0
    unseen = work.alike.unseen("family", place.family(ask.tool or ""), place.epoch, len(shown) + beside + 1)
    others = (step for step in unseen if not (beside and step.batch == ask.batch))
    return min(others, key=lambda step: step.name in shown, default=None)


def _named_alike(place: Place, ask: Ask, match: str) -> Refusal | None:
    alike = (step for step in place.unseen(place.named_likenesses(ask, match), _FEW) if step.stands)
    return next((Refusal("args_changed", step) for step in alike), None)


def _reshaped(place: Place, ask: Ask) -> Refusal | None:
    """Finds an unseen write that differs only by arguments that were added or removed."""
    work, tool = place.work, ask.tool or ""
    family, args = place.family(tool), declarations.matched(ask.args, ask.match)
    if not isinstance(args, dict) or not (ends := work.alike.unseen("family", family, place.epoch, 1)):
        return None
    ends += work.alike.last_seen("family", family, 1, place.epoch)
    if all(theirs.keys() == args.keys() for _, theirs in _arguments(work, ends)):
        return None
    others = work.alike.unseen("family", family, place.epoch, _COMPARED) + work.alike.last_seen(
        "family", family, _COMPARED, place.epoch
    )
    compared, more = _arguments(work, others), []
    for names in {tuple(sorted(theirs)) for _, theirs in compared}:
        if set(names) < args.keys():  # Then any step with those arguments can be looked up.
            match = declarations.fingerprints(work, args, list(names))["match"]
            more += place.unseen(place.likenesses(ask, match), _FEW)
    for step, theirs in compared + _arguments(work, more):
        if step.stands and _differ_by_names(theirs, args):
            return Refusal("args_changed", step)
    return None


def _differ_by_names(one: Json, other: Json) -> bool:
    shared = one.keys() & other.keys()
    return one.keys() != other.keys() and all(canonical(one[name]) == canonical(other[name]) for name in shared)


def _arguments(work: UnitOfWork, steps: list[Step]) -> list[tuple[Step, Json]]:
    """Of those whose matched arguments are known, and have names."""
    found = []
    for step, whole in zip(steps, work.whole(steps, with_evidence=False), strict=True):
        declared = payload_fields.declared(whole)
        if declared and isinstance(args := declarations.matched(declared.get("args"), declared.get("match")), dict):
            found.append((step, args))
    return found
