"""The route that prices conflicts and early ends."""

from datetime import datetime
from typing import Any

from django.http import HttpResponse
from ninja import Field, Query, Router, Schema

from ledger.core.enums import Status
from ledger.core.json_text import Json
from ledger.core.protocol.answers import Document
from ledger.reads import serializers
from ledger.reads.figures import abort_budget, overview
from ledger.reads.figures.abort_budget import Abort, By, Selection, Total
from ledger.reads.queries import epoch
from ledger.reads.serializers import Name, Time
from ledger.web.access import READERS, KeyedRequest
from ledger.web.fields import Term, Within
from ledger.web.paging import Page, Window, page

router = Router(auth=READERS, by_alias=True)


class AbortTotal(Document):
    name: Name = Field(description="The policy, agent or cause, or `RUN/ATTEMPT`. Null where none was given.")
    attempts: int = Field(description="Those that had a conflict, ended early or needed a repair.")
    runs: int = Field(description="All of a policy's or an agent's runs, aborted or not.")
    completed: int = Field(description="Of `runs`.")
    actions: dict[str, int] = Field(description="Conflicts, by what the agent did about them.")
    reasoning_seconds: float
    discarded_cost: float
    discarded_tokens: int
    writes_preserved: int
    human_repairs: int


class AbortedAttempt(AbortTotal):
    run: str
    attempt: int = Field(validation_alias="number", description="0 in an observed run.")
    url: str
    title: Name
    agent: Name
    policy: Name
    cause: str = Field(description="Of its first conflict, or else how it ended early, or else `repair`.")
    outcome: Name
    started_at: Time = Field(validation_alias="at")
    conflicts: list[abort_budget.ReportedConflict] = Field(description="The first ten.")


class Filters(Schema):
    since: datetime | None = Field(None, description="Attempts that began then or later. RFC 3339, or epoch seconds.")
    until: datetime | None = Field(None, description="Attempts that began before then.")
    within: Within | None = Field(None, description="Attempts that began in the last hour, day and so on.")
    agent: Term | None = None
    policy: Term | None = Field(None, description="Empty selects the attempts that named none.")
    cause: Term | None = None
    run: Term | None = None


@router.get("/abort-budget", response=Page[AbortedAttempt | AbortTotal])
def get_abort_budget(
    request: KeyedRequest, window: Query[Window], filters: Query[Filters], by: By = By.POLICY
) -> HttpResponse:
    """What conflicts, early ends and repairs have cost. Totals come by name, attempts newest first."""
    since, until = overview.period(filters.within, epoch(filters.since), epoch(filters.until))
    selection = Selection(request.auth.project, since, until, filters.agent, filters.policy, filters.cause, filters.run)

    def attempts(rows: abort_budget.Attempts) -> list[Json]:
        return [of_abort(abort) for abort in abort_budget.aborts(list(abort_budget.priced(rows)))]

    def totals(rows: Any) -> list[Json]:
        return [of_total(total) for total in abort_budget.totals(selection, by, [row["name"] for row in rows])]

    if by is By.ATTEMPT:
        return page(abort_budget.covered(selection), ["-at", "-run_id", "-number"], window, attempts)
    return page(abort_budget.names(selection, by), ["name"], window, totals)


def of_total(total: Total) -> Json:
    return AbortTotal.of(vars(total) | vars(total.figures))


def of_abort(abort: Abort) -> Json:
    run = abort.run
    total = Total(f"{run.name}/{abort.number}", 1, 1, run.status == Status.COMPLETED, abort.actions, abort.figures)
    about = {"run": run.name, "url": serializers.url(run.project, run.name), "title": run.title, "agent": run.agent}
    return AbortedAttempt.of(of_total(total) | vars(abort) | about)
