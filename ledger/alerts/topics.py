"""All that a channel is told of: incidents, requests for approval, and limits that are refusing calls."""

from ledger.models import Approval, Project
from ledger.reads import approvals, gate_use, incidents
from ledger.reads.gate_use import Reached
from ledger.reads.incidents import Incident

Topic = Incident | Approval | Reached

REQUEST, LIMIT = "approval:", "limit:"
MOST_REQUESTS = (
    20  # With an alert at one time, so that a runaway agent cannot flood a channel. The rest follow in turn.
)


def current(project: Project) -> set[str]:
    """Their keys."""
    return {
        *(incident.key for incident in incidents.current(project)),
        *(REQUEST + name for name in approvals.pending(project).values_list("id", flat=True)[:MOST_REQUESTS]),
        *(LIMIT + one.gate.name for one in gate_use.reached(project)),
    }


def find(project: Project, key: str) -> Topic | None:
    kind, _, name = key.partition(":")
    if key.startswith(REQUEST):
        return approvals.pending(project).filter(id=name).first()
    if key.startswith(LIMIT):
        return next((one for one in gate_use.reached(project) if one.gate.name == name), None)
    return incidents.find(project, name, kind)
