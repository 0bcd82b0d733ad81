"""An agent's word on which results it has, which corrects what the ledger takes it to have seen."""

from collections import Counter
from collections.abc import Sequence
from functools import cache

from ledger.core.draft import Draft
from ledger.core.enums import State
from ledger.core.errors import Invalid
from ledger.core.protocol.answers import Noted
from ledger.core.protocol.events import Ask, Recall
from ledger.core.rules import budgets, declarations
from ledger.core.rules.matching import branches, sightings
from ledger.core.rules.matching.likeness import Place, origin_print, pointed_to, step_of_key
from ledger.core.state import Step


def recall(draft: Draft, event: Recall) -> Noted:
    """Stores nothing, and answers `duplicate`, if it changes nothing."""
    work, run = draft.work, draft.run
    if not run.managed:
        raise Invalid("invalid_event", "A `recall` is for a run that `start` has opened.")
    seen, lost, find = event.seen or [], event.lost or [], event.find or []
    every = [*seen, *lost, *find]
    pointers = work.pointers(
        run.name, [origin_print(work, name) for ask in every for name in (ask.origin, ask.mention)]
    )
    work.load_steps(run.name, [*(one.step for one in pointers if one), *(ask.step for ask in every if ask.step)])

    for ask in lost:
        place, known = Place.of(work, run, ask.scope, by_model=True), _known(draft, ask)
        for step in [known] if known else place.seen(_likenesses(place, ask), 1):
            sightings.forget(draft, step)
    _see(draft, seen)
    if event.passed:
        branches.see_passed(draft, event.passed)
    if event.continued:
        branches.see_before_pause(draft)
    budgets.spend(draft, work.attempt(run.name, run.attempt), event.usage)
    found = [_found(draft, ask) for ask in find]
    given = {one.name for ask in seen if found and (one := _known(draft, ask)) and _is_its_result(draft, ask, one)}
    taken = [name for name in found if name and name in given]
    if found:  # For when it is sent again.
        draft.facts["named"] = {"steps": found, "taken": taken}
    return Noted(status="recorded" if draft.changes else "duplicate", steps=found, taken=taken or None)


def _see(draft: Draft, asks: Sequence[Ask]) -> None:
    place_of = cache(lambda path, by_model=True: Place.of(draft.work, draft.run, path, by_model=by_model))
    unknown = Counter[tuple[tuple[str, ...], tuple[str, ...]]]()
    known = Counter[str]()
    for ask in asks:
        path = tuple(ask.scope or ())
        step = _known(draft, ask)
        place = place_of(path, step is None or step.by_model)
        if step is None:
            unknown[path, _likenesses(place, ask)] += 1
        elif step.state == State.COMMITTED and step.scope == place.scope and _is_its_result(draft, ask, step):
            known[step.likeness] += 1
            if step.seen_in < place.epoch:
                sightings.see(draft, step, place.epoch)

    draft.work.alike.load({one for _, likenesses in unknown for one in likenesses})
    for (path, likenesses), count in unknown.items():
        # The nth alike call is the nth alike step, so recalling a history twice sees no more than once.
        place, total = place_of(path), count + sum(known[one] for one in likenesses)
        standing = [step for step in place.unseen(likenesses, total) if step.stands]
        for step in standing[: total - len(place.seen(likenesses, total))]:
            sightings.see(draft, step, place.epoch)


def _known(draft: Draft, ask: Ask) -> Step | None:
    work, run = draft.work, draft.run
    if ask.step:
        return work.step(run.name, ask.step)
    if ask.key and (step := step_of_key(work, run, ask.key)).position:
        return step
    return pointed_to(work, run, origin_print(work, ask.origin)) or pointed_to(
        work, run, origin_print(work, ask.mention)
    )


def _is_its_result(draft: Draft, ask: Ask, step: Step) -> bool:
    """A sender may not know a failure from a result. An answer that came before the commit was a failure."""
    if ask.step or ask.key:
        return True
    names = draft.work.pointers(step.run, [origin_print(draft.work, name) for name in (ask.origin, ask.mention)])
    settled_since = (step.verdict or step.late) and step.seen_seq < step.changed_seq
    return next(filter(None, names)).seq >= step.started_seq and not settled_since


def _likenesses(place: Place, ask: Ask) -> tuple[str, ...]:
    if ask.tool is None or ask.key:
        return ()
    return tuple(place.likenesses(ask, declarations.fingerprints(place.work, ask.args, ask.match)["match"]))


def _found(draft: Draft, ask: Ask) -> str | None:
    place = Place.of(draft.work, draft.run, ask.scope, by_model=ask.by_model)
    step = _known(draft, ask) or next(iter(place.unseen(_likenesses(place, ask), 1)), None)
    return step.name if step else None
