"""Verifies the ledger where it is stored, while others go on writing to it."""

from collections.abc import Callable

from ledger.audit import keyring, reading
from ledger.core.proof.chains import Mark
from ledger.core.proof.seals import public
from ledger.core.proof.verifier import Scope, Verdict, Verifier
from ledger.core.proof.witness import Witness
from ledger.models import Project, Seal


def verify(name: str, witness: Witness, after_each_run: Callable[[], object] = lambda: None) -> Verdict:
    """The project need not exist: a seal in `witness` may say that it did."""
    verifier = Verifier(witness, name, Scope.LEDGER)
    stored = reading.seals(Seal.objects.filter(project__slug=name))
    verifier.seals((f"Seal {seal.number}", seal.signed) for seal in stored)
    if project := Project.objects.filter(slug=name).first():
        for run_id, run, seq, head in reading.runs(project.pk):
            verifier.run(run, reading.events(project.pk, run_id), Mark(max(seq, 1), head, "The run's own row"))
            after_each_run()
    return verifier.verdict(own_keys=[public(key) for key in keyring.read()])
