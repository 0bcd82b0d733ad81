"""A graph runs in stages, each of which has branches that run side by side. Its checkpoints lie between the stages."""

from collections.abc import Sequence

from ledger.core.draft import Draft
from ledger.core.enums import State
from ledger.core.events import Ask
from ledger.core.rules.matching.likeness import Place
from ledger.core.state import Step
from ledger.core.unit_of_work import UnitOfWork


def of(work: UnitOfWork, ask: Ask) -> str:
    return " ".join(_print(work, name) for pair in ask.branches or () for name in pair)


def unseen(place: Place, ask: Ask, likenesses: Sequence[str], most: int) -> tuple[list[Step], list[Step]]:
    """The first alike steps that could be this ask, and those that are not, since a branch beside it made them."""
    ours, page = of(place.work, ask).split(), most
    while True:
        found = place.unseen(likenesses, page)
        others = [step for step in found if not _is_beside(ours, step.branches.split())]
        if len(others) >= most or len(found) < page:
            return others[:most], [step for step in found if _is_beside(ours, step.branches.split())]
        page *= 4


def see_passed(draft: Draft, stages: Sequence[str]) -> None:
    """A model's calls are left to its conversation, which may hold an error where the ledger has a result."""
    work, run = draft.work, draft.run
    passed, epoch = {_print(work, stage) for stage in stages}, Place.of(work, run, ()).epoch
    names = [
        step.name
        for step in work.outline(run.name)
        if step.state == State.COMMITTED and 0 < step.seen_in < epoch and not step.by_model
        if passed.intersection(step.branches.split()[::2])
    ]
    for step in work.load_steps(run.name, names):
        draft.set_step(step, seen_in=epoch)  # `seen_seq` stays, as it tells whether the program has gone on since.


def _is_beside(ours: list[str], theirs: list[str]) -> bool:
    """Whether they part at a branch, and not at a stage."""
    return next((index % 2 == 1 for index, one in enumerate(ours[: len(theirs)]) if one != theirs[index]), False)


def _print(work: UnitOfWork, name: str) -> str:
    return work.fingerprint("branch", name)[:12]
