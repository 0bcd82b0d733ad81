"""A resource's version, the writes that missed a change to it, and the undos that would overwrite one."""

from ledger.core.draft import Draft
from ledger.core.enums import State
from ledger.core.json_text import Json
from ledger.core.state import VERSIONED, Run, Step
from ledger.core.unit_of_work import UnitOfWork

_LAST_READ = "?"
_MOST_PENDING = 20  # That a read remembers, oldest first. Any one that has not failed makes the next write stale.
_WITHOUT_EFFECT = (State.PLANNED, State.FAILED, State.SKIPPED)


def reference(step: Step) -> str:
    return f"{step.run}/{step.name}"


def begin(draft: Draft, step: Step) -> None:
    """The step's next try has been opened."""
    work, run = draft.work, draft.run
    target = work.step(run.name, step.undoes) if step.undoes else None
    if not step.resource or (target and target.resource == step.resource):  # That one's undo raises the version.
        draft.set_step(step, resource_version=0, pending="", overlap=0.0, missed="")
    elif step.is_write:
        had_read, other = _last_read(work, run, step.resource), missed(work, run, step)
        rivals = under_way(work, step) if work.resource(step.resource).version else []
        draft.set_step(step, overlap=min((one.place for one in rivals if one.state == State.RUNNING), default=0.0))
        draft.set_step(step, resource_version=_raise_version(draft, step), missed=reference(other) if other else "")
        if other:
            note_conflict(draft, step, other, step.resource_text, stopped=False)
        elif had_read and not (step.commutes or step.undoes):  # So that the next one need not look so far back.
            draft.point(step.resource + _LAST_READ, step.name)
    else:
        version = work.resource(step.resource).version
        others = [reference(one) for one in work.resources.unsettled(step.resource) if one.run != run.name]
        draft.set_step(step, resource_version=version, pending="\n".join(others[:_MOST_PENDING]))


def note_read(draft: Draft, step: Step) -> None:
    """The attempt has been given what this step found."""
    if step.resource and not step.is_write and step.tries:
        draft.point(step.resource + _LAST_READ, step.name)


def note_conflict(draft: Draft, write: Step, other: Step, name: str, *, stopped: bool) -> None:
    """The ledger reports a stale write as an agent reports a conflict, so that the abort budget counts both."""
    work, run = draft.work, draft.run
    read = _last_read(work, run, write.resource)
    content = {"cause": "stale write", "sources": {name: read and read.resource_version}}

    def report() -> None:
        notice, attempt = Draft(work, run, "conflict", content=content), work.attempt(run.name, run.attempt)
        notice.heading["attempt"] = attempt.number
        notice.facts.update(action="reread" if stopped else None, resource=write.resource)
        notice.facts.update(source_run=other.run, source_step=other.name)
        notice.set_attempt(attempt, conflicts=attempt.conflicts + 1, cause_seq=attempt.cause_seq or notice.seq)
        notice.write()

    draft.afterwards.append(report)


def missed(work: UnitOfWork, run: Run, write: Step) -> Step | None:
    """Another run's write that has changed the resource, or been undone, since this attempt last read it."""
    if not (write.resource and write.is_write) or write.commutes or write.undoes:
        return None
    if not (read := _last_read(work, run, write.resource)):
        return None
    row, seen = work.resource(write.resource), read.resource_version
    for line in read.pending.splitlines():
        other = work.step(*line.split("/", 1))
        if other and (other.disputed or other.state not in _WITHOUT_EFFECT):
            return other
    if row.version == seen:
        return None
    found = work.resources.first_mark(write.resource, VERSIONED + seen, lambda one: one.run != run.name, commuting=True)
    return found or (work.resources.undone_since(write.resource, seen, run.name) if row.generation > seen else None)


def undo_in_flight(work: UnitOfWork, write: Step) -> Step | None:
    if not (write.resource and write.is_write and work.resource(write.resource).generation):
        return None
    return next((one for one in under_way(work, write) if one.state == State.COMPENSATING), None)


def under_way(work: UnitOfWork, write: Step) -> list[Step]:
    """The other writes to its resource that are running or being undone, and do not commute with it."""
    work.resource(write.resource)
    return [
        one
        for one in work.resources.unsettled(write.resource)
        if one.state in (State.RUNNING, State.COMPENSATING)
        and not (one.commutes and write.commutes)
        and reference(one) != reference(write)
    ]


def later_write(work: UnitOfWork, step: Step, over: float = 0.0) -> Step | None:
    """What undoing the step would overwrite: a later write, or the later undo of an earlier one."""
    if not step.resource:
        return None
    work.resource(step.resource)
    floor = max(over, step.place)

    def is_later(one: Step) -> bool:
        has_crossed = 0 < one.crossed < step.place and VERSIONED + one.undo_version > floor
        return one is not step and (has_crossed or (one.holds_resource and one.place > floor))

    return work.resources.first_mark(step.resource, floor, is_later, commuting=not step.commutes)


def begin_undo(draft: Draft, step: Step) -> None:
    if step.resource and step.is_write and not step.reused:
        crossed = step.crossed or (step.place if later_write(draft.work, step) else 0.0)
        draft.set_step(step, crossed=crossed, undo_version=_raise_version(draft, step, undoing=True))


def not_undone(step: Step) -> Json:
    """The facts of a step whose last undo turns out not to have happened."""
    return {} if 0 < step.crossed < step.place else {"crossed": 0.0, "undo_version": 0}


def _raise_version(draft: Draft, step: Step, *, undoing: bool = False) -> int:
    row = draft.work.resource(step.resource)
    draft.set_key(row, version=row.version + 1, generation=row.version + 1 if undoing else row.generation)
    draft.facts["resource_version"] = row.version
    return row.version


def _last_read(work: UnitOfWork, run: Run, resource: str) -> Step | None:
    (pointer,) = work.pointers(run.name, [resource + _LAST_READ])
    if not pointer or pointer.seq < work.attempt(run.name, run.attempt).epoch:
        return None
    read = work.step(run.name, pointer.step)
    return read if read and read.resource == resource else None
