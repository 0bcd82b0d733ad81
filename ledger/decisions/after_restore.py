"""Makes a database that was put back from a backup safe to run on."""

from functools import partial

from django.contrib.sessions.models import Session
from django.db.models import F, Q

from ledger.append import configure, transact
from ledger.core.enums import Phase
from ledger.core.gates.definitions import Reach
from ledger.core.rules.recovery import decisions, restoring
from ledger.core.unit_of_work import UnitOfWork
from ledger.gates import changes
from ledger.models import Invitation, Project, Rollback, Run, SignInLink

_UNFINISHED = Q(status__in=decisions.PAUSABLE) | Q(needs_attention=True) | Q(proposed_seq__gt=F("status_seq"))
_UNFINISHED |= Q(approval_due__gt=0)


def settle(actor: str, backup_at: str | None) -> int:
    """Stops every project and unfinished run, and says how many runs there were. No server may use the database."""
    source = f"the backup of {backup_at}" if backup_at else "a backup"
    reason = f"The ledger was restored from {source}. This run may have gone on since: check before you decide."
    # Any of these may have been used, ended or withdrawn in the time that was lost.
    for model in (Session, SignInLink, Invitation):
        model.objects.all().delete()
    Rollback.objects.filter(phase__in=[Phase.PROPOSED, Phase.STARTING]).update(phase=Phase.ABANDONED)
    why = f"The ledger was restored from {source}, and does not know what was done since."
    every_write = Reach.model_validate({"reason": why})
    stopped = 0
    for project in Project.objects.order_by("pk"):
        changes.stop(project, actor, every_write, for_admin=True)  # Or a key from the lost time would answer `go`.
        names = list(Run.objects.of(project).filter(_UNFINISHED).values_list("name", flat=True))
        for name in names:
            transact(project, [name], partial(_stop, name=name, actor=actor, reason=reason))
        configure(project, actor, "restored", backup_at=backup_at, stopped=len(names))
        stopped += len(names)
    return stopped


def _stop(work: UnitOfWork, name: str, actor: str, reason: str) -> None:
    restoring.stop(work, work.run(name), actor, reason)
