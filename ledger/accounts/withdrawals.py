"""A first approval counts only while its author may decide."""

import time
from functools import partial

from ledger.append import configure, transact
from ledger.core.enums import Phase
from ledger.core.rules.recovery import decisions
from ledger.core.unit_of_work import UnitOfWork
from ledger.models import Project
from ledger.reads import proposals


def withdraw_proposals(project: Project, author: str, actor: str) -> None:
    reason = f"Its author, {author}, may no longer decide in this project."

    def decline(work: UnitOfWork, name: str) -> None:
        run = work.run(name)
        if run.proposed_by == author and run.proposed_seq > run.status_seq:
            decisions.decline(work, run, actor, reason)

    for name in list(
        proposals.of_runs(project).filter(proposed_by=author).order_by("name").values_list("name", flat=True)
    ):
        transact(project, [name], partial(decline, name=name))
    waiting = proposals.of_rollbacks(project).filter(proposed_by=author)
    for rollback in list(waiting.values_list("id", flat=True)):
        if waiting.filter(id=rollback).update(phase=Phase.PAUSED, paused_by=actor, moved_at=time.time()):
            configure(project, actor, "rollback_declined", rollback=rollback, reason=reason)
