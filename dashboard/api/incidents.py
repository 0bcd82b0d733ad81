"""The routes that list incidents, and say who is on one."""

from typing import Literal

from django.http import HttpResponse
from ninja import Router
from pydantic import BaseModel, Field

from ledger.alerts import ownership
from ledger.core.json_text import Json
from ledger.core.protocol.answers import Document
from ledger.core.protocol.events import Id
from ledger.models import Ownership
from ledger.reads import incidents
from ledger.reads.serializers import Time
from ledger.web.access import DECIDERS, PEOPLE, KeyedRequest
from ledger.web.bodies import parse
from ledger.web.openapi import takes
from ledger.web.paging import Page
from ledger.web.responses import answer

router = Router(auth=DECIDERS, by_alias=True)
_OWNED, _OVER = "Someone else is on it.", "No such incident is open."


class Incident(Document):
    agent: str = Field(description="Empty for runs that name none, and for the cause `stopped`.")
    cause: str
    runs: int
    blocked: int = Field(description="How many of its runs have an effect that is unknown or disputed.")
    owner: str | None = Field(description="Who is on it.")
    owned_since: Time | None
    url: str


class NamedIncident(BaseModel):
    agent: Id | Literal[""] = ""
    cause: Id


class IncidentClaim(NamedIncident):
    replaces: Id | None = Field(None, description="The owner to take over from. If it is another: `owned`.")


@router.get("/incidents", auth=PEOPLE, response=Page[Incident])
def list_incidents(request: KeyedRequest) -> HttpResponse:
    """Those that are open, worst first."""
    project = request.auth.project
    owners = incidents.owners(project)
    return answer(Page(items=[_document(one, owners.get(one.key)) for one in incidents.current(project)]))


@router.put("/incidents/owner", response=Incident, openapi_extra=takes(IncidentClaim, _OWNED, _OVER))
def take_incident(request: KeyedRequest) -> HttpResponse:
    """Puts the name of the key's user on the incident, and stops its reminders."""
    body, key = parse(request, IncidentClaim), request.auth
    incident = ownership.take(key.project, key.actor, body.agent, body.cause, body.replaces or "")
    return answer(_document(incident, incidents.owner(incident)))


@router.delete("/incidents/owner", response=Incident, openapi_extra=takes(NamedIncident, _OWNED, _OVER))
def give_up_incident(request: KeyedRequest) -> HttpResponse:
    """Takes the name of the key's user off the incident."""
    body, key = parse(request, NamedIncident), request.auth
    return answer(_document(ownership.give_up(key.project, key.actor, body.agent, body.cause), None))


def _document(incident: incidents.Incident, owner: Ownership | None) -> Json:
    facts = {name: getattr(incident, name) for name in ("agent", "cause", "runs", "blocked", "url")}
    return Incident.of(facts, owner=owner and owner.name, owned_since=owner and owner.taken_at)
