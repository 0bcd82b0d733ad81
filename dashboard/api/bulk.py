"""The routes that preview and approve many runs at once."""

from django.http import HttpResponse
from ninja import Router

from dashboard.api import schemas
from ledger.core.errors import Problem
from ledger.core.json_text import Json
from ledger.decisions import bulk
from ledger.reads import serializers
from ledger.web.access import DECIDERS, KeyedRequest
from ledger.web.answers import answer
from ledger.web.bodies import parse
from ledger.web.openapi import takes

router = Router(auth=DECIDERS)


@router.post("/previews", response=schemas.BulkPreviews, openapi_extra=takes(schemas.BulkRecovery))
def preview_recoveries(request: KeyedRequest) -> HttpResponse:
    """A preview of each run, in the order given. It changes nothing."""
    body = parse(request, schemas.BulkRecovery)
    previews = bulk.preview(request.auth.project, body.kind, [bulk.Choice(run, body.scope) for run in body.runs])
    items = [
        {"run": run, "status": "rejected", "digest": None, **_why(one)}
        if isinstance(one, Problem)
        else {"run": run, "status": "blocked" if one.blockers else "ready", **serializers.preview(one)}
        for run, one in zip(body.runs, previews, strict=True)
    ]
    return answer({"items": items, "next": None})


@router.post("/recoveries", response={202: schemas.BulkOutcomes}, openapi_extra=takes(schemas.BulkApproval))
def approve_recoveries(request: KeyedRequest) -> HttpResponse:
    """Approves each run's own preview. One that is stale or blocked stops only itself, so read every item."""
    body = parse(request, schemas.BulkApproval)
    choices = [bulk.Choice(one.run, body.scope, one.digest or "") for one in body.runs]
    outcomes = bulk.approve(request.auth.project, request.auth.actor, body.reason, body.kind, choices)
    items = [
        {"run": one.run, "status": one.verdict, **(_why(one.problem) if one.problem else {"seq": one.seq})}
        for one in outcomes
    ]
    return answer({"items": items, "next": None}, 202)


def _why(problem: Problem) -> Json:
    return {"code": problem.code, "detail": problem.detail}
