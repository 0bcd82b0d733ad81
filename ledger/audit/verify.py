"""Verifies the ledger where it is stored, while others go on writing to it: the record, and the rows made from it."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from itertools import chain, islice

from ledger.audit import keyring, reading, stored_undos
from ledger.audit.proof.chains import KnownHead
from ledger.audit.proof.seal_index import SealIndex
from ledger.audit.proof.verifier import Scope, Stored, Verification, Verifier
from ledger.audit.replay import Difference, Replay
from ledger.core.errors import UNREADABLE
from ledger.core.json_text import line
from ledger.core.seals import public
from ledger.db.snapshot import snapshot
from ledger.models import Project, Run, Seal

MOST_NAMED = 5  # Of a run's differences.


def verify(name: str, seal_index: SealIndex, after_each_run: Callable[[], object] = lambda: None) -> Verification:
    """The project need not exist: a seal in `seal_index` may say that it did."""
    verifier = Verifier(seal_index, name, Scope.LEDGER)
    keys = keyring.read()
    verifier.seals(map(_stored, reading.seals(Seal.objects.filter(project__slug=name))))
    keys += keyring.read()  # Across a rotation, the newest seal that was read is by a key from before or from after.
    if project := Project.objects.filter(slug=name).first():
        with closing(Replay(project)) as replay:
            for run in reading.runs(project.pk):
                _check_run(verifier, replay, project, *run)
                after_each_run()
            if not verifier.found.bad_runs:  # A broken chain says nothing about what the runs share.
                _check_shared(verifier.found, replay, project)
    return verifier.verdict(own_keys=[public(key) for key in keys])


def problems_of(project: Project, runs: Iterable[Run]) -> list[str]:
    """In these runs' own chains and rows. No seal is compared."""
    with closing(SealIndex()) as no_seals, closing(Replay(project)) as replay:
        verifier = Verifier(no_seals, project.slug, Scope.LEDGER)
        for run in runs:
            _check_run(verifier, replay, project, run.pk, run.name, run.seq, run.head)
        return verifier.found.problems


def _check_run(
    verifier: Verifier, replay: Replay, project: Project, run_id: int, name: str, seq: int | str, head: str
) -> None:
    known = KnownHead(max(seq, 1), head, "The run's own row") if isinstance(seq, int) else None
    is_whole = verifier.run(name, reading.events(project.pk, run_id), known)
    if not known:
        verifier.found.fault(f"The row of run {line(name)} has a seq that is not a whole number.")
    if is_whole:
        with snapshot():  # One for each run, so that none holds up the database for long.
            differences = _told(chain(replay.of_run(run_id, name), replay.of_actions(run_id)))
        if differences:
            verifier.found.fault(f"Run {line(name)} has rows that differ from its events: {differences}.")


def _check_shared(found: Verification, replay: Replay, project: Project) -> None:
    with snapshot():
        if differences := _told(replay.of_keys()):
            found.fault(f"The rows of keys and resources differ from the events: {differences}.")
        for fault in stored_undos.faults(project):
            found.fault(fault)


def _told(differences: Iterator[Difference]) -> str:
    """Without the values: the result is stored, and no erasure reaches it."""
    try:
        told = [
            f"{one.row} {one.fault}" if one.fault else f"the {one.field} of {one.row or 'the run'}"
            for one in islice(differences, MOST_NAMED)
        ]
        more = sum(1 for _ in differences)
    except UNREADABLE:
        return "they cannot be worked out from what is stored"
    return "; ".join(told) + (f"; and {more:,} more" if more else "")


def _stored(seal: Seal) -> Stored:
    copies = seal.number, seal.sealed_at, seal.key, bool(seal.handover)
    return Stored(f"Seal {line(str(seal.number))}", seal.signed, copies)
