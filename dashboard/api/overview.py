"""The route that gives the Overview's figures."""

from datetime import datetime

from django.http import HttpResponse
from ninja import Field, Query, Router, Schema

from ledger.core.protocol.answers import Document
from ledger.reads.figures import overview
from ledger.reads.figures.overview import Ranked, Waits
from ledger.reads.queries import epoch
from ledger.reads.serializers import Time
from ledger.web.access import READERS, KeyedRequest
from ledger.web.fields import Within
from ledger.web.responses import answer

router = Router(auth=READERS, by_alias=True)


class OverviewFigures(Document):
    since: Time = Field(description="The period that was asked for, grown to whole bars.")
    until: Time
    seconds: int = Field(description="The length of a bar.")
    counted_until: Time | None = Field(description="Null until the whole ledger has been read once.")
    behind: bool = Field(description="The worker has fallen behind, so the figures may be too low.")
    totals: dict[str, int] = Field(description="Of `writes`, `failures`, `orphans`, `undos` and `approvals`.")
    series: dict[str, list[int]] = Field(description="The same, for each bar.")
    tools: list[Ranked] = Field(description="Those with the most failures and orphans.")
    agents: list[Ranked]
    runs: Waits = Field(description="From when a run came to need a person, to the first decision.")
    calls: Waits = Field(description="From when a call asked for approval, to the verdict.")


class Period(Schema):
    since: datetime | None = Field(None, description="RFC 3339, or epoch seconds. By default, a day before `until`.")
    until: datetime | None = Field(None, description="By default, now.")
    within: Within | None = None


@router.get("/overview", response=OverviewFigures)
def get_overview(request: KeyedRequest, period: Query[Period]) -> HttpResponse:
    """What happened in a period, by the events. `GET /runs?had=` lists the runs behind a figure."""
    since, until = overview.period(period.within, epoch(period.since), epoch(period.until))
    found = overview.overview(request.auth.project, since, until)
    totals = {figure.value: sum(counts) for figure, counts in found.series.items()}
    return answer(OverviewFigures.of(vars(found) | vars(found.axis) | {"totals": totals}))
