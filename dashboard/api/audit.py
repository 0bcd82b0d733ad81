"""The routes for whoever audits a project."""

from datetime import datetime
from typing import Literal

from django.http import HttpResponse
from ninja import Field, Query, Router, Schema

from dashboard.api import schemas
from dashboard.api.abort_budget import epoch
from ledger import acts, documents, queries
from ledger.core.words import DECISIONS
from ledger.models import Role
from ledger.web.access import READERS, KeyedRequest
from ledger.web.fields import Term
from ledger.web.paging import Window, page

router = Router(auth=READERS, by_alias=True)


class DecisionFilters(Schema):
    actor: Term | None = None
    type: Literal[DECISIONS] | None = None  # type: ignore[valid-type]
    run: Term | None = None
    since: datetime | None = Field(None, description="Those recorded then or later. RFC 3339, or epoch seconds.")
    until: datetime | None = Field(None, description="Those recorded before then.")


@router.get("/decisions", response=schemas.Decisions)
def list_decisions(request: KeyedRequest, window: Query[Window], filters: Query[DecisionFilters]) -> HttpResponse:
    """Who decided or configured what, when and why. Newest first. An agent's key is shown no configuration."""
    since, until = epoch(filters.since), epoch(filters.until)
    events = acts.events(acts.Selection(request.auth.project, filters.actor, filters.type, filters.run, since, until))
    if request.auth.role == Role.AGENT:
        events = events.exclude(type="config")
    return page(
        events,
        acts.NEWEST_FIRST,
        window,
        lambda rows: list(map(documents.decision, queries.entries(rows))),
        acts.WEIGHT,
    )
