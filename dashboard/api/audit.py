"""The routes for whoever audits a project."""

from datetime import datetime
from typing import Literal

from django.db.models import QuerySet
from django.db.models.functions import Length
from django.http import HttpResponse, StreamingHttpResponse
from ninja import Field, Query, Router, Schema

from dashboard import downloads
from ledger.audit import keyring, seals
from ledger.core.errors import Refused
from ledger.core.json_text import Json
from ledger.core.protocol.answers import Document
from ledger.core.protocol.event_types import DECISIONS
from ledger.models import Event, Role, Seal
from ledger.reads import audit_log, queries, serializers
from ledger.reads.queries import epoch
from ledger.web.access import ADMINS, PEOPLE, READERS, KeyedRequest
from ledger.web.fields import Term
from ledger.web.openapi import problems
from ledger.web.paging import Page, Window, page
from ledger.web.responses import answer

router = Router(auth=READERS, by_alias=True)

_TYPES = (*DECISIONS, audit_log.ANY_APPROVAL)
_UNSEALABLE = problems({409: "`cannot_seal`: the server lacks the key of the last seal."})
_EXPORT = {
    200: {"description": "JSON Lines.", "content": {downloads.JSON_LINES: {"schema": {"type": "string"}}}},
    **problems({404: "The key's project has no such run."}),
}


class SignedSeal(Document):
    kind: Literal["seal"]
    number: int
    sealed_at: serializers.Time
    key: str = Field(description="The public key that signed it.")
    hash: str
    signature: str
    handover: str | None = Field(description="The earlier key's signature, where the key changed.")
    text: str = Field(description="What was signed: JSON that lists the heads of chains.")


class DecisionFilters(Schema):
    actor: Term | None = None
    type: Literal[_TYPES] | None = Field(None, description="`approval` selects those of every type.")  # type: ignore[valid-type]
    run: Term | None = None
    since: datetime | None = Field(None, description="Those recorded then or later. RFC 3339, or epoch seconds.")
    until: datetime | None = Field(None, description="Those recorded before then.")


@router.get("/decisions", response=Page[serializers.Decision])
def list_decisions(request: KeyedRequest, window: Query[Window], filters: Query[DecisionFilters]) -> HttpResponse:
    """Who decided or configured what, when and why. Newest first. An agent's key is shown no configuration."""
    since, until = epoch(filters.since), epoch(filters.until)
    events = audit_log.events(
        audit_log.Selection(request.auth.project, filters.actor, filters.type, filters.run, since, until)
    )
    if request.auth.role == Role.AGENT:
        events = events.exclude(type="config")
    return page(events, audit_log.NEWEST_FIRST, window, _decisions, audit_log.WEIGHT)


@router.get("/export", auth=ADMINS, openapi_extra={"responses": _EXPORT})
def export_record(request: KeyedRequest, run: Term | None = None) -> StreamingHttpResponse:
    """The project's record, or one run's, for `afterlog verify --file`. The export is itself recorded."""
    return downloads.of_export(request.auth.project, request.auth.actor, run)


@router.get("/seals", auth=PEOPLE, response=Page[SignedSeal])
def list_seals(request: KeyedRequest, window: Query[Window]) -> HttpResponse:
    """The project's seals, newest first."""
    made = Seal.objects.filter(project=request.auth.project)
    return page(made, ["-number"], window, lambda rows: list(map(_seal, rows)), Length("text"))


@router.post("/seals", auth=PEOPLE, response={201: SignedSeal}, openapi_extra={"responses": _UNSEALABLE})
def make_seal(request: KeyedRequest) -> HttpResponse:
    """Makes a fresh seal to keep elsewhere. `afterlog verify --seal` takes the answer as it is."""
    try:
        return answer(_seal(seals.seal(request.auth.project, whole=True)), 201)
    except keyring.CannotSeal as error:
        raise Refused("cannot_seal", str(error)) from error


def _decisions(rows: QuerySet[Event]) -> list[Json]:
    return [serializers.decision(entry) for entry in audit_log.readable(rows, queries.entries)]


def _seal(seal: Seal) -> Json:
    return SignedSeal.of(vars(seal) | seal.signed.document())
