"""The routes for gates, approvals and stops."""

import json
from typing import Literal

from django.http import HttpResponse
from ninja import Query, Router
from pydantic import BaseModel, Field

from dashboard.api.schemas import Reasoned
from ledger import models
from ledger.core.enums import ApprovalState
from ledger.core.errors import Invalid
from ledger.core.gates import definitions
from ledger.core.json_text import Json
from ledger.core.protocol.answers import Document
from ledger.core.protocol.events import Id, Text
from ledger.gates import changes, verdicts
from ledger.reads import approvals
from ledger.reads.figures import gate_use
from ledger.reads.serializers import Time
from ledger.web.access import ADMINS, DECIDERS, PEOPLE, KeyedRequest
from ledger.web.bodies import parse
from ledger.web.fields import Term
from ledger.web.openapi import takes
from ledger.web.paging import Page, Window, page
from ledger.web.responses import answer

router = Router(auth=PEOPLE)

_DECIDED = "`already_decided`: `detail` says by whom. `not_pending`: it is expired or void. Or `stale_approval`."


class Gate(Document):
    name: str
    agent: str
    tool: str
    when: str | None = None
    then: Literal["deny", "approve", "limit"]
    expires: float | None = None
    max: float | None = None
    per: float | None = None
    sum: str | None = None
    by: str | None = None
    reason: str
    used: float | None = Field(description="Of a limit, now. With `by`, for the value that has used most.")
    changed_by: str
    changed_at: Time


class NamedTerms(definitions.Terms, frozen=True):
    name: str | None = Field(None, description="If it is given, it must be the name in the address.")


class StopInForce(Document):
    stop: str = Field(validation_alias="id")
    agent: str
    tool: str
    reason: str
    actor: str
    for_admin: bool = Field(description="A restore placed it, and only an admin can lift it.")
    created_at: Time


class NewStop(StopInForce):
    warnings: list[str] = Field(description="Signs that it may miss what it was meant for.")


class RequestVerdict(Reasoned):
    verdict: Literal["approve", "deny"]
    digest: Id = Field(description="Of the request that was reviewed.")


class Removal(BaseModel):
    reason: Text = Field("", description="Why. It may be in the query instead. A gate's removal needs one.")


@router.get("/gates", response=Page[Gate])
def list_gates(request: KeyedRequest) -> HttpResponse:
    return answer(Page(items=[_gate(row) for row in request.auth.project.gates.order_by("name")]))


@router.put("/gates/{name}", auth=ADMINS, response=Gate, openapi_extra=takes(NamedTerms))
def set_gate(request: KeyedRequest, name: Term) -> HttpResponse:
    """Makes the gate, or replaces it whole. It applies from the next call on."""
    given = parse(request, NamedTerms)
    if given.name not in (None, name):
        raise Invalid("invalid_request", "`name` is not the one in the address. Leave it out.")
    gate = changes.checked(definitions.Gate, given.model_dump() | {"name": name})
    return answer(_gate(changes.set_gate(request.auth.project, request.auth.actor, gate)))


@router.delete("/gates/{name}", auth=ADMINS, response=Gate, openapi_extra=takes(Removal))
def remove_gate(request: KeyedRequest, name: Term, reason: str = "") -> HttpResponse:
    reason = parse(request, Removal).reason or reason
    return answer(_gate(changes.remove_gate(request.auth.project, request.auth.actor, name, reason)))


@router.get("/approvals", response=Page[approvals.ApprovalRequest])
def list_approvals(
    request: KeyedRequest, window: Query[Window], state: ApprovalState | None = None, run: Term | None = None
) -> HttpResponse:
    """Requests for approval, oldest first."""
    project = request.auth.project
    found = approvals.pending(project) if state == ApprovalState.PENDING else approvals.of(project)
    found = found.filter(**{name: one for name, one in (("state", state), ("run__name", run)) if one is not None})
    return page(found, ["asked_at", "id"], window, lambda rows: approvals.documents(list(rows)), approvals.WEIGHT)


@router.post(
    "/approvals/{approval}",
    auth=DECIDERS,
    response=approvals.ApprovalRequest,
    openapi_extra=takes(RequestVerdict, _DECIDED),
)
def decide_approval(request: KeyedRequest, approval: Term) -> HttpResponse:
    """Approves or denies one call. The first verdict stands, and the agent is told `reason` if it is a denial."""
    body, key = parse(request, RequestVerdict), request.auth
    decided = verdicts.give(
        key.project, key.actor, body.reason, approval, body.digest, approved=body.verdict == "approve"
    )
    return answer(approvals.documents([decided])[0])


@router.get("/stops", response=Page[StopInForce])
def list_stops(request: KeyedRequest) -> HttpResponse:
    """Those that are in force."""
    return answer(Page(items=[_stop(row) for row in request.auth.project.stops.order_by("created_at")]))


@router.post("/stops", auth=DECIDERS, response=NewStop, openapi_extra=takes(definitions.Reach))
def make_stop(request: KeyedRequest) -> HttpResponse:
    """Once this has answered, no matching call is granted."""
    project, reach = request.auth.project, parse(request, definitions.Reach)
    made = _stop(changes.stop(project, request.auth.actor, reach))
    return answer(made | {"warnings": gate_use.warnings(project, reach)})


@router.delete("/stops/{stop}", auth=DECIDERS, response=StopInForce, openapi_extra=takes(Removal))
def lift_stop(request: KeyedRequest, stop: Term, reason: str = "") -> HttpResponse:
    """The runs that it stopped stay interrupted until someone resumes them."""
    reason = parse(request, Removal).reason or reason
    key = request.auth
    return answer(_stop(changes.lift(key.project, key.actor, stop, reason, is_admin=key.role == models.Role.ADMIN)))


def _gate(row: models.Gate) -> Json:
    terms = json.loads(row.terms)
    return Gate.of(vars(row) | terms, used=gate_use.used(row) if terms["then"] == "limit" else None)


def _stop(row: models.Stop) -> Json:
    return StopInForce.of(vars(row) | json.loads(row.terms))
