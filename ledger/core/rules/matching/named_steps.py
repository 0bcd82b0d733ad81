"""Gives a likeness to the steps that their sender named, so that an ask that names no step can find them."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial

from ledger.core.apply import LAST_COMMIT, LAST_FAILURE
from ledger.core.draft import Draft
from ledger.core.enums import State
from ledger.core.json_text import Json
from ledger.core.rules.matching.likeness import ANY, Place, in_any_turn, moment, moment_of, own_turn, turn_of
from ledger.core.rules.steps import SEEN_STATES
from ledger.core.state import Run, Step
from ledger.core.unit_of_work import UnitOfWork

_ADOPTED_AT_ONCE = 1_000  # Steps.
_DECLARING = frozenset({"declared_seq", "started_seq"})


def adopt_next(work: UnitOfWork, run: Run) -> None:
    """Gives a likeness to the next steps that their sender named, once the run has an ask that could be one of them."""
    here, notice = Place.of(work, run, ()), Draft(work, run, "sighting")
    until = min(run.matched + _ADOPTED_AT_ONCE, run.steps)
    names = [
        one.name for one in work.outline(run.name, run.matched, until) if not one.scope and _could_be_asked_for(one)
    ]
    notice.set_run(has_named=run.has_named or bool(names))
    for step in work.load_steps(run.name, names):
        _adopt(notice, step, here)
    # It is recorded even if it is no news, as a replay goes through the steps after the run's own changes.
    notice.changes.setdefault("run", {})["matched"] = run.matched = until
    notice.write()


def adopt_again(draft: Draft, names: Iterable[str]) -> None:
    """Call it once the draft has changed these steps by name. Their likeness follows when it is written."""
    changed = draft.changes.get("steps", {})
    found = draft.work.load_steps(draft.run.name, filter(changed.__contains__, names))
    if steps := [one for one in found if _is_due(draft.run, one, changed[one.name])]:
        draft.afterwards.append(partial(_follow, draft, steps))


def _is_due(run: Run, step: Step, facts: Json) -> bool:
    if not step.scope and step.in_pause:
        return True  # Later, nothing would say in which turn its pause ended.
    is_taken_up = step.scope or (step.position <= run.matched and _could_be_asked_for(step))
    return bool(is_taken_up) and not _DECLARING.isdisjoint(facts)


def _follow(written: Draft, steps: list[Step]) -> None:
    work, run = written.work, written.run
    here, notice = Place.of(work, run, ()), Draft(work, run, "sighting")
    for step in steps:
        facts = written.changes["steps"][step.name]
        was_adopted = in_any_turn(step.likeness) == in_any_turn(here.likeness(step.tool, step.match, ANY))
        is_of_another_turn = step.scope != here.scope and in_any_turn(step.scope) == in_any_turn(here.scope)
        is_moved = step.is_write and "started_seq" in facts and is_of_another_turn and written.type != "repair"
        if not step.scope or was_adopted or is_moved or "tool" in facts or "match" in facts:
            notice.set_run(has_named=True)
            _adopt(notice, step, here, keeps_turn=bool(step.scope) and "started_seq" not in facts)
    if notice.changes:
        notice.write()


def _adopt(notice: Draft, step: Step, here: Place, *, keeps_turn: bool = False) -> None:
    work, run = notice.work, notice.run
    turn = turn_of(work, work.attempt(run.name, step.attempt)) if step.started_seq else ANY
    if keeps_turn and step.started_seq and own_turn(step) not in ("", ANY):  # Its pause may have ended in a later one.
        turn = own_turn(step)
    facts = replace(here, turn=turn).facts(step.tool, step.match, ANY)
    if step.in_pause:
        facts["likeness"] = in_any_turn(facts["likeness"])
    notice.set_step(step, **facts, foreseen=run.has_plan and not step.unplanned)
    is_of_this_epoch = step.started_seq >= here.epoch
    is_repaired = step.verdict and not step.result_print
    # A try that was only told of, or was granted by the first release, has no word on whether it was seen.
    is_taken_as_seen = step.seen_seq < step.started_seq and not (step.disputed or is_repaired)
    if is_of_this_epoch and is_taken_as_seen and (step.in_pause or step.state in SEEN_STATES):
        seen_in = -here.epoch if step.in_pause else max(step.seen_in, here.epoch)
        notice.set_step(step, seen_in=seen_in, seen_seq=step.started_seq)
    if step.is_write and step.state == State.COMMITTED:
        _point_if_later(notice, step, LAST_COMMIT)
    if step.is_write and _may_have_failed(step):
        _point_if_later(notice, step, LAST_FAILURE)
    if step.key:
        notice.point(step.key, step.name)


def _may_have_failed(step: Step) -> bool:
    """Unless it was never tried, or its only try is running or went straight to its commit."""
    between = any(step.started_seq < int(seq) < step.changed_seq for seq in step.trail.split())
    was_told_twice = step.no_intent and step.changed_seq > step.started_seq
    return bool(step.tries) and (step.tries > 1 or step.state not in SEEN_STATES or between or was_told_twice)


def _point_if_later(notice: Draft, step: Step, kind: str) -> None:
    (pointer,) = notice.work.pointers(notice.run.name, [step.scope + kind])
    if moment(step, kind) > moment_of(notice.work, notice.run, pointer, kind):
        notice.point(step.scope + kind, step.name)


def _could_be_asked_for(step: Step) -> bool:
    return step.is_write or bool(step.key) or step.state != State.COMMITTED
