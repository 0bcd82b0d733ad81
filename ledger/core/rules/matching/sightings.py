"""What an attempt has seen, and the ledger's own notices that bring that up to date before an ask."""

from ledger.core.draft import Draft
from ledger.core.json_text import Json
from ledger.core.protocol.events import Intent
from ledger.core.rules.matching.likeness import Place
from ledger.core.state import Run, Step
from ledger.core.unit_of_work import UnitOfWork


def see(draft: Draft, step: Step, epoch: int) -> None:
    draft.set_step(step, **seen(draft, epoch))


def seen(draft: Draft, epoch: int) -> Json:
    return {"seen_in": epoch, "seen_seq": draft.seq}


def show(draft: Draft, step: Step, batch: str | None) -> None:
    """The model is told of the step, but has not read that when the other calls of the same message arrive."""
    attempt = draft.work.attempt(draft.run.name, draft.run.attempt)
    draft.set_attempt(attempt, shown=f"{attempt.shown}{step.name}\t{batch or ''}\n")


def forget(draft: Draft, step: Step) -> None:
    attempt = draft.work.attempt(draft.run.name, draft.run.attempt)
    others = [line for line in attempt.shown.splitlines(keepends=True) if not line.startswith(f"{step.name}\t")]
    draft.set_attempt(attempt, shown="".join(others))
    draft.set_step(step, seen_in=-abs(step.seen_in))


def note_what_was_read(work: UnitOfWork, run: Run, event: Intent) -> None:
    """An ask from a later message shows that the model has read what it was told of this tool."""
    attempt = work.attempt(run.name, run.attempt)
    if not (attempt.shown and event.by_model):
        return
    place, notice = Place.of(work, run, event.scope, by_model=True), Draft(work, run, "sighting")
    for name, _, batch in (line.partition("\t") for line in attempt.shown.splitlines()):
        (step,) = work.load_steps(run.name, [name])
        if step.family == place.family(event.tool or "") and batch != event.batch:
            forget(notice, step)
            if step.stands:
                see(notice, step, place.epoch)
    if notice.changes:
        notice.write()
