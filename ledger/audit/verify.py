"""Verifies the ledger where it is stored, while others go on writing to it."""

from collections.abc import Callable

from ledger.audit import keyring, reading
from ledger.audit.proof.chains import KnownHead
from ledger.audit.proof.seal_index import SealIndex
from ledger.audit.proof.verifier import Scope, Stored, Verification, Verifier
from ledger.core.json_text import line
from ledger.core.seals import public
from ledger.models import Project, Seal


def verify(name: str, seal_index: SealIndex, after_each_run: Callable[[], object] = lambda: None) -> Verification:
    """The project need not exist: a seal in `seal_index` may say that it did."""
    verifier = Verifier(seal_index, name, Scope.LEDGER)
    keys = keyring.read()
    verifier.seals(map(_stored, reading.seals(Seal.objects.filter(project__slug=name))))
    keys += keyring.read()  # Across a rotation, the newest seal that was read is by a key from before or from after.
    if project := Project.objects.filter(slug=name).first():
        for run_id, run, seq, head in reading.runs(project.pk):
            known = KnownHead(max(seq, 1), head, "The run's own row") if isinstance(seq, int) else None
            verifier.run(run, reading.events(project.pk, run_id), known)
            if not known:
                verifier.found.fault(f"The row of run {line(run)} has a seq that is not a whole number.")
            after_each_run()
    return verifier.verdict(own_keys=[public(key) for key in keys])


def _stored(seal: Seal) -> Stored:
    copies = seal.number, seal.sealed_at, seal.key, bool(seal.handover)
    return Stored(f"Seal {line(str(seal.number))}", seal.signed, copies)
