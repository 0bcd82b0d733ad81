"""A request for approval, with what a person needs to decide it."""

from collections.abc import Sequence
from dataclasses import dataclass

from dashboard.run_page import step_queries
from dashboard.text import values
from dashboard.text.labels import Look
from ledger.core.enums import ApprovalState
from ledger.core.json_text import Json
from ledger.core.rules.gates.verdicts import why_closed
from ledger.models import Approval, Step
from ledger.reads import approvals

STEPS_BEFORE = 4


@dataclass(frozen=True)
class RequestRow:
    approval: Approval
    args: values.Shown | None  # None if they were erased.
    gates: list[Json]  # As they were when it was made.
    before: list[tuple[Step, Look]]
    closed: str  # Why it takes no verdict, if it does not.


def of(listed: Sequence[Approval]) -> list[RequestRow]:
    return [
        RequestRow(
            one,
            values.show(payload["content"].get("args") or {}) if payload["content"] else None,
            payload["findings"].get("gates") or [{"gate": name} for name in one.gates.split()],
            _before(one),
            "" if one.state == ApprovalState.PENDING else why_closed(one),
        )
        for one, payload in zip(listed, approvals.payloads(listed), strict=True)
    ]


def _before(approval: Approval) -> list[tuple[Step, Look]]:
    earlier = step_queries.of(approval.run).filter(rank__lt=approval.asked_seq).order_by("-rank")[:STEPS_BEFORE]
    return [(step, step_queries.look(step, False)) for step in reversed(earlier)]
