"""The route by which an admin erases runs."""

from django.http import HttpResponse
from ninja import Router
from pydantic import Field, StrictBool

from dashboard.api.schemas import Reasoned
from ledger.audit import erase, sqlite_scrub
from ledger.core.errors import Invalid
from ledger.core.protocol.answers import Document
from ledger.core.protocol.events import Id, Text
from ledger.web.access import ADMINS, KeyedRequest, find_run
from ledger.web.bodies import parse
from ledger.web.openapi import takes
from ledger.web.responses import answer

router = Router(auth=ADMINS)


# A misspelt `dry_run` must not erase anything.
class Erasure(Reasoned, extra="forbid"):
    run: Id | None = Field(None, description="Give this or `label`.")
    label: Text | None = Field(None, description="NAME=VALUE: every run that was ever given this label.")
    dry_run: StrictBool = Field(False, description="List what would be erased, and change nothing.")


class Erased(Document):
    items: list[erase.ErasedRun]
    dry_run: bool
    pending: str | None = Field(description="Why the values may still be in SQLite's files, and what clears them.")


@router.post("/erasures", response=Erased, openapi_extra=takes(Erasure, "One of the runs is being undone."))
def erase_runs(request: KeyedRequest) -> HttpResponse:
    """Destroys the values in a run, or in every run with a label, for good. `reason` is kept."""
    body, key = parse(request, Erasure), request.auth
    if body.run is not None and body.label is None:
        erased = [erase.erase_run(find_run(request, body.run), key.actor, body.reason, dry_run=body.dry_run)]
    elif body.label is not None and body.run is None:
        erased = erase.erase_label(key.project, body.label, key.actor, body.reason, dry_run=body.dry_run)
    else:
        raise Invalid("invalid_request", "Give either `run` or `label`.")
    pending = None if body.dry_run else sqlite_scrub.clear_if_brief() or None
    return answer(Erased(items=erased, dry_run=body.dry_run, pending=pending))
