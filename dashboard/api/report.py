"""The route that writes a report."""

from datetime import datetime

from django.http import HttpResponse
from ninja import Field, Query, Router, Schema

from dashboard.report import formats, writing
from dashboard.report.formats import Format
from dashboard.report.subject import Request
from ledger.reads.incidents import CAUSES
from ledger.web.access import READERS, KeyedRequest
from ledger.web.fields import Term
from ledger.web.openapi import problems

router = Router(auth=READERS)

_FILE = {"schema": {"type": "string"}}
_ANSWERS = {
    200: {"description": "The report.", "content": {"text/markdown": _FILE, "text/html": _FILE}},
    **problems({404: "The key's project has no such run or incident."}),
}


class ReportQuery(Schema):
    run: list[Term] = Field([], description="Once for each run. Or else name an incident.")
    agent: Term = Field("", description="The incident's agent. Empty selects the runs that name none.")
    cause: Term = Field("", description=f"The incident's cause: {', '.join(CAUSES)}.")
    since: datetime | None = Field(None, description="RFC 3339, or epoch seconds. Without it, the latest incident.")
    until: datetime | None = None
    format: Format = Format.MARKDOWN


@router.get("/report", openapi_extra={"responses": _ANSWERS})
def get_report(request: KeyedRequest, query: Query[ReportQuery]) -> HttpResponse:
    """The report of some runs, or of an incident, also one that is over."""
    asked = Request(query.run, query.agent, query.cause, query.since, query.until)
    return formats.response(writing.write(request.auth.project, asked), query.format)
