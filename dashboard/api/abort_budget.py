"""The route that prices conflicts and early ends."""

from dataclasses import asdict
from datetime import UTC, datetime
from typing import Any

from django.http import HttpResponse
from ninja import Field, Query, Router, Schema

from dashboard.api import schemas
from ledger.core.enums import Status
from ledger.core.json_text import Json
from ledger.reads import abort_budget, serializers
from ledger.reads.abort_budget import Abort, By, Selection, Total
from ledger.web.access import READERS, KeyedRequest
from ledger.web.fields import Term
from ledger.web.paging import Window, page

router = Router(auth=READERS, by_alias=True)


class Filters(Schema):
    since: datetime | None = Field(None, description="Attempts that began then or later. RFC 3339, or epoch seconds.")
    until: datetime | None = Field(None, description="Attempts that began before then.")
    agent: Term | None = None
    policy: Term | None = Field(None, description="Empty selects the attempts that named none.")
    cause: Term | None = None
    run: Term | None = None


@router.get("/abort-budget", response=schemas.AbortBudget)
def get_abort_budget(
    request: KeyedRequest, window: Query[Window], filters: Query[Filters], by: By = By.POLICY
) -> HttpResponse:
    """What the attempts that had a conflict or ended early have cost. Totals come by name, attempts newest first."""
    since, until = epoch(filters.since), epoch(filters.until)
    selection = Selection(request.auth.project, since, until, filters.agent, filters.policy, filters.cause, filters.run)

    def attempts(rows: abort_budget.Attempts) -> list[Json]:
        return [of_abort(abort) for abort in abort_budget.aborts(list(abort_budget.priced(rows)))]

    def totals(rows: Any) -> list[Json]:
        return [of_total(total) for total in abort_budget.totals(selection, by, [row["name"] for row in rows])]

    if by is By.ATTEMPT:
        return page(abort_budget.covered(selection), ["-at", "-run_id", "-number"], window, attempts)
    return page(abort_budget.names(selection, by), ["name"], window, totals)


def of_total(total: Total) -> Json:
    return {
        "name": total.name or None,
        "attempts": total.attempts,
        "runs": total.runs,
        "completed": total.completed,
        "actions": total.actions,
        **asdict(total.figures),
    }


def of_abort(abort: Abort) -> Json:
    run = abort.run
    completed = int(run.status == Status.COMPLETED)
    return of_total(Total(f"{run.name}/{abort.number}", 1, 1, completed, abort.actions, abort.figures)) | {
        "run": run.name,
        "attempt": abort.number,
        "url": serializers.url(run.project, run.name),
        "title": run.title or None,
        "agent": run.agent or None,
        "policy": abort.policy or None,
        "cause": abort.cause,
        "outcome": abort.outcome or None,
        "started_at": serializers.timestamp(abort.at),
        "conflicts": [asdict(conflict) for conflict in abort.conflicts],
    }


def epoch(moment: datetime | None) -> float | None:
    return None if moment is None else moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
