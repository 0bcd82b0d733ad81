"""The routes that preview and approve many runs at once."""

from dataclasses import asdict
from typing import Literal

from django.http import HttpResponse
from ninja import Router
from pydantic import Field

from dashboard.api import schemas
from ledger.core.errors import Problem
from ledger.core.protocol.answers import Document, optional
from ledger.core.rules.recovery.previews import Preview
from ledger.decisions import bulk
from ledger.web.access import DECIDERS, KeyedRequest
from ledger.web.bodies import parse
from ledger.web.openapi import takes
from ledger.web.paging import Page
from ledger.web.responses import answer

router = Router(auth=DECIDERS)


class RunPreview(Preview):
    run: str
    status: Literal["ready", "blocked"]


class RunRejected(Document):
    run: str
    status: Literal["rejected"] = "rejected"
    code: str = Field(description="As the route for one run would have answered.")
    detail: str


class NoPreview(RunRejected):
    digest: None = None


class RunApproved(Document):
    run: str
    status: Literal["approved", "proposed"] = Field(description="`proposed` waits for a second person.")
    seq: int
    rollback: str | None = optional("The one that its undos are a part of.")


@router.post("/previews", response=Page[RunPreview | NoPreview], openapi_extra=takes(schemas.BulkRecovery))
def preview_recoveries(request: KeyedRequest) -> HttpResponse:
    """A preview of each run, in the order given. It changes nothing."""
    body = parse(request, schemas.BulkRecovery)
    previews = bulk.preview(request.auth.project, body.kind, [bulk.Choice(run, body.scope) for run in body.runs])
    items = [
        NoPreview.of(vars(one), run=run)
        if isinstance(one, Problem)
        else RunPreview.of(dict(one), run=run, status="blocked" if one.blockers else "ready")
        for run, one in zip(body.runs, previews, strict=True)
    ]
    return answer(Page(items=items))


@router.post("/recoveries", response={202: Page[RunApproved | RunRejected]}, openapi_extra=takes(schemas.BulkApproval))
def approve_recoveries(request: KeyedRequest) -> HttpResponse:
    """Approves each run's own preview. One that is stale or blocked stops only itself, so read every item."""
    body = parse(request, schemas.BulkApproval)
    choices = [bulk.Choice(one.run, body.scope, one.digest or "") for one in body.runs]
    outcomes = bulk.approve(request.auth.project, request.auth.actor, body.reason, body.kind, choices)
    items = [
        RunRejected.of(vars(one.problem), run=one.run)
        if one.problem
        else RunApproved.of(asdict(one), status=one.verdict.value)
        for one in outcomes
    ]
    return answer(Page(items=items), 202)
