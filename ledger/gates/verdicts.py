"""Deciding a request for approval."""

from ledger.append import transact
from ledger.core.rules.gates import verdicts
from ledger.models import Approval, Project
from ledger.reads import approvals


def give(project: Project, actor: str, reason: str, name: str, digest: str, *, approved: bool) -> Approval:
    run = approvals.named(project, name).run.name
    transact(
        project, [run], lambda work: verdicts.give(work, work.run(run), actor, reason, name, digest, approved=approved)
    )
    return approvals.named(project, name)
