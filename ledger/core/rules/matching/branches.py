"""A graph runs in stages, each of which has branches that run side by side. Its checkpoints lie between the stages."""

from collections.abc import Callable, Sequence

from ledger.core.draft import Draft
from ledger.core.enums import State
from ledger.core.protocol.events import Ask
from ledger.core.rules.matching.likeness import Place
from ledger.core.state import Step
from ledger.core.unit_of_work import UnitOfWork


def of(work: UnitOfWork, ask: Ask) -> str:
    return " ".join(_print(work, name) for pair in ask.branches for name in pair) if ask.branches else ""


def unseen(place: Place, ask: Ask, likenesses: Sequence[str], most: int) -> tuple[list[Step], list[Step]]:
    """The first alike steps that could be this ask, and those that are not, since a branch beside it made them."""
    ours, page = of(place.work, ask).split(), most
    while True:
        if not (found := place.unseen(likenesses, page)):
            return [], []
        others = [step for step in found if not _is_beside(ours, step.branches.split())]
        if len(others) >= most or len(found) < page:
            return others[:most], [step for step in found if _is_beside(ours, step.branches.split())]
        page *= 4


def see_passed(draft: Draft, stages: Sequence[str]) -> None:
    passed = {_print(draft.work, stage) for stage in stages}
    _see_again(draft, lambda step: bool(passed.intersection(step.branches.split()[::2])))


def see_before_pause(draft: Draft) -> None:
    """The writes around a graph, by the attempts that have just ended in pauses. A graph's own may be replayed."""
    if since := draft.work.attempt(draft.run.name, draft.run.attempt).paused_seq:
        _see_again(draft, lambda step: not step.branches and step.seen_in >= since)


def _see_again(draft: Draft, is_behind: Callable[[Step], bool]) -> None:
    """A model's calls are left to its conversation, which may hold an error where the ledger has a result."""
    work, run = draft.work, draft.run
    epoch = Place.of(work, run, ()).epoch
    names = [
        step.name
        for step in work.outline(run.name)
        if step.state == State.COMMITTED and 0 < step.seen_in < epoch and not step.by_model and is_behind(step)
    ]
    for step in work.load_steps(run.name, names):
        draft.set_step(step, seen_in=epoch)  # `seen_seq` stays, as it tells whether the program has gone on since.


def _is_beside(ours: list[str], theirs: list[str]) -> bool:
    """Whether they part at a branch and not at a stage, or one is in a task or a subgraph of the other."""
    parted = (index % 2 == 1 for index, one in enumerate(ours[: len(theirs)]) if one != theirs[index])
    return next(parted, bool(ours and theirs) and ours != theirs)


def _print(work: UnitOfWork, name: str) -> str:
    return work.fingerprint("branch", name)[:12]
