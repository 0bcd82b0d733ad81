"""Erasing a run: one more event in its chain, after which no earlier payload of the run is left."""

from enum import StrEnum

from ledger.core.draft import Draft
from ledger.core.enums import PROJECT_RUN, ActionStatus, ActionType, Status
from ledger.core.errors import Refused
from ledger.core.json_text import Json
from ledger.core.rules import deadlines, runs, steps
from ledger.core.rules.recovery.decisions import check_reason
from ledger.core.state import Run
from ledger.core.unit_of_work import UnitOfWork


class By(StrEnum):
    """How the run was chosen."""

    RUN = "run"
    LABEL = "label"
    RETENTION = "retention"


def check(name: str, status: str) -> None:
    if name == PROJECT_RUN:
        raise Refused("not_allowed", "The project's own chain cannot be erased.")
    if status == Status.COMPENSATING:  # An undo that has left must be sent again, whole, until its outcome is known.
        raise Refused(
            "not_allowed",
            f"Run {name} is being undone, and its undos need their arguments. Wait for them to end, or pause the run.",
        )


def erase(work: UnitOfWork, run: Run, actor: str, content: Json, facts: Json) -> bool:
    """False if nothing has happened in the run since it was last erased. `content` holds the `reason`.

    The run keeps its status, and a live agent its attempt, unless it was parked on a request.
    """
    check_reason(content["reason"])
    check(run.name, run.status)
    if run.erased_seq == run.seq:
        return False
    deadlines.catch_up(work, run)
    draft = Draft(work, run, "erasure", actor, content)
    draft.facts.update(facts)
    for action in work.open_actions(run.name, ActionType.PROBE):
        draft.end_action(action, ActionStatus.CANCELLED)
    steps.withdraw_requests(draft)  # Nobody could see what they were approving.
    draft.set_run(proposed_by="", proposed_digest="", proposed_seq=0)  # Its preview goes, so nobody can confirm it.
    draft.set_run(erased_seq=draft.seq, erased_at=draft.now, erased_by=actor)
    runs.conclude(draft)
    return True
