"""All that a channel is told of: incidents, requests for approval, proposed undos, and limits that refuse calls."""

from dataclasses import dataclass

from ledger.models import Approval, Project
from ledger.reads import approvals, incidents, proposals
from ledger.reads.figures import gate_use
from ledger.reads.figures.gate_use import Reached
from ledger.reads.incidents import Incident
from ledger.reads.proposals import Proposal


@dataclass(frozen=True, slots=True)
class Proposed:
    """What one person proposed within one minute. An undo of an incident is a proposal for each run, and one alert."""

    proposals: list[Proposal]


Topic = Incident | Approval | Proposed | Reached

REQUEST, PROPOSAL, LIMIT = "approval:", "proposal:", "limit:"
# With an alert at one time, so that a runaway agent cannot flood a channel. The rest follow in turn.
MOST_REQUESTS = 20


def current(project: Project) -> dict[str, Incident | None]:
    """Their keys, each with its incident if it is one."""
    others = [
        *(REQUEST + name for name in approvals.pending(project).values_list("id", flat=True)[:MOST_REQUESTS]),
        *_proposed(project),
        *(LIMIT + one.gate.name for one in gate_use.reached(project)),
    ]
    return dict.fromkeys(others) | {incident.key: incident for incident in incidents.current(project)}


def find(project: Project, key: str) -> Topic | None:
    kind, _, name = key.partition(":")
    if key.startswith(REQUEST):
        return approvals.pending(project).filter(id=name).first()
    if key.startswith(PROPOSAL):
        return _proposed(project).get(key)
    if key.startswith(LIMIT):
        return next((one for one in gate_use.reached(project) if one.gate.name == name), None)
    return incidents.find(project, name, kind)


def _proposed(project: Project) -> dict[str, Proposed]:
    found: dict[str, Proposed] = {}
    for one in proposals.waiting(project):
        found.setdefault(f"{PROPOSAL}{one.at // 60:.0f}:{one.by}", Proposed([])).proposals.append(one)
    return found
