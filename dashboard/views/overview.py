"""What happened in a period, and which tools and agents gave most trouble."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from django.http import HttpResponse
from django.shortcuts import render

from dashboard.auth.access import MemberRequest, project_page
from dashboard.forms import PeriodQuery
from dashboard.lists import run_filters, time_charts
from dashboard.text import figures, units
from ledger.core.counting import AGENT, TOOL, WAIT, Figure
from ledger.core.errors import Invalid
from ledger.models import Project
from ledger.reads.figures import overview
from ledger.reads.figures.overview import Axis, Ranked, Waits
from ledger.reads.queries import epoch


@dataclass(frozen=True)
class Number:
    count: int
    url: str
    share: str  # Its percentage of the largest that it is compared with.


class Numbers:
    """Gives each number of one period the address of its runs."""

    def __init__(self, project: Project, axis: Axis) -> None:
        self._project = project
        self._axis = axis

    def one(self, count: int, figure: Figure, part: str = "", most: int = 0) -> Number:
        url = run_filters.figure_url(self._project, figure, self._axis.since, self._axis.until, part)
        return Number(count, url, f"{100 * count / (most or 1):.1f}")

    def over_time(self, figure: Figure, counts: Sequence[int]) -> dict[str, Any]:
        words, url = figures.CHARTED[figure], partial(run_filters.figure_url, self._project, figure)
        chart = time_charts.draw(self._axis, counts, words.noun, url)
        return {"name": figure.value, "words": words, "total": self.one(sum(counts), figure), "chart": chart}

    def ranked(self, kind: str, rows: Sequence[Ranked]) -> list[tuple[str, Number, Number]]:
        most = max((max(row.failures, row.orphans) for row in rows), default=0)
        return [
            (
                row.name,
                self.one(row.failures, Figure.FAILURES, kind + row.name, most),
                self.one(row.orphans, Figure.ORPHANS, kind + row.name, most),
            )
            for row in rows
        ]

    def waits(self, waits: Waits, decided: Figure, undecided: Figure) -> dict[str, Any]:
        most = max(band.count for band in waits.bands)
        return {
            "decided": self.one(waits.decided, decided),
            "undecided": self.one(waits.undecided, undecided),
            "mean": units.duration(waits.mean_seconds or 0),
            "median": waits.median and figures.BANDS[waits.median.at_least],
            "bands": [
                (figures.BANDS[band.at_least], self.one(band.count, decided, f"{WAIT}{band.at_least}", most))
                for band in waits.bands
            ],
        }


@project_page()
def page(request: MemberRequest) -> HttpResponse:
    project, form = request.member.project, PeriodQuery(request.GET)
    query, ignored = form.values(), form.ignored()
    try:
        found = overview.overview(
            project, *overview.period(query["within"], epoch(query["since"]), epoch(query["until"]))
        )
    except Invalid:  # It ends before it begins.
        ignored += [f"{name}={request.GET[name]}" for name, value in query.items() if value]
        found, query = overview.overview(project), {}
    numbers = Numbers(project, found.axis)
    context = {
        "found": found,
        "ignored": ignored,
        "within": None if query.get("since") or query.get("until") else query.get("within") or "day",
        "periods": overview.PERIODS,
        "figures": [numbers.over_time(figure, counts) for figure, counts in found.series.items()],
        "rankings": [("tool", numbers.ranked(TOOL, found.tools)), ("agent", numbers.ranked(AGENT, found.agents))],
        "runs": numbers.waits(found.runs, Figure.RUNS_DECIDED, Figure.RUNS_UNDECIDED),
        "calls": numbers.waits(found.calls, Figure.CALLS_DECIDED, Figure.CALLS_UNDECIDED),
    }
    return render(request, "dashboard/overview.html", context)
