"""What conflicts and early ends have cost, as a page and as CSV."""

import time
from collections.abc import Iterable, Iterator
from dataclasses import fields
from itertools import islice
from typing import Any

from django import forms
from django.http import HttpResponse, StreamingHttpResponse
from django.shortcuts import render

from dashboard import abort_charts, downloads
from dashboard.api.abort_budget import of_abort, of_total
from dashboard.auth.access import MemberRequest, project_page
from dashboard.forms import Query
from ledger.core.json_text import Json
from ledger.reads.figures import abort_budget, overview
from ledger.reads.figures.abort_budget import By, Figures, Selection

MOST_COMPARED = 20
PAGE = 25
CSV_BATCH = 500
FILTERS = ("policy", "agent", "cause", "run")
_FIGURES = tuple(figure.name for figure in fields(Figures))
_OF_TOTALS = ("name", "attempts", "runs", "completed", *_FIGURES, "actions")
_OF_ATTEMPTS = (
    *("run", "attempt", "started_at", "title", "agent", "policy", "cause", "outcome", "completed"),
    *(*_FIGURES, "actions", "conflicts"),
)


class BudgetQuery(Query):
    PERIODS = overview.PERIODS

    by = forms.ChoiceField(required=False, choices=[(by, by) for by in By])
    within = forms.ChoiceField(required=False, choices=[(period, period) for period in PERIODS])
    policy = forms.CharField(required=False, strip=False)
    agent = forms.CharField(required=False, strip=False)
    cause = forms.CharField(required=False, strip=False)
    run = forms.CharField(required=False, strip=False)
    skip = forms.IntegerField(required=False, min_value=0, max_value=2**31)


@project_page()
def page(request: MemberRequest) -> HttpResponse:
    query, selection = _read(request)
    by = By.POLICY if query["by"] in ("", By.ATTEMPT) else By(query["by"])
    attempts, span, overall = abort_budget.overall(selection)
    names = abort_budget.most_aborted(selection, by, MOST_COMPARED + 1)
    totals = abort_budget.totals(selection, by, names[:MOST_COMPARED])
    skip = query["skip"] or 0
    aborts = abort_budget.aborts(list(abort_budget.priced(abort_budget.covered(selection))[skip : skip + PAGE]))

    axis, coloured = abort_charts.Axis.spanning(*span), names[: abort_charts.COLOURS]
    periods = abort_budget.over_time(selection, by, coloured, axis.seconds)
    measures = abort_charts.measures(overall)
    colours = map(abort_charts.colour, range(len(totals)))
    context = {
        "query": query,
        "ignored": BudgetQuery(request.GET).ignored(),
        "within": query["within"],
        "by": by.value,
        "groupings": [one.value for one in By if one is not By.ATTEMPT],
        "periods": BudgetQuery.PERIODS,
        "filters": [
            (name, value, _link(request, name, None))
            for name in FILTERS
            if (value := getattr(selection, name)) is not None
        ],
        "attempts": attempts,
        "axis": axis,
        "charts": abort_charts.charts(overall, axis, coloured, periods),
        "measures": measures,
        "totals": [
            (total, colour, _link(request, by, total.name), readings)
            for total, colour, readings in zip(
                totals, colours, abort_charts.readings(measures, [total.figures for total in totals]), strict=True
            )
        ],
        "more": len(names) > MOST_COMPARED,
        "aborts": list(zip(aborts, abort_charts.readings(measures, [abort.figures for abort in aborts]), strict=True)),
        "newer": max(0, skip - PAGE) if skip else None,
        "older": skip + PAGE if skip + PAGE < attempts else None,
    }
    return render(request, "dashboard/abort_budget.html", context)


@project_page()
def export(request: MemberRequest) -> StreamingHttpResponse:
    query, selection = _read(request)
    by = By(query["by"] or By.POLICY)
    columns = _OF_ATTEMPTS if by is By.ATTEMPT else _OF_TOTALS
    return downloads.of_rows(f"abort-budget-by-{by}.csv", columns, _rows(selection, by))


def _rows(selection: Selection, by: By) -> Iterator[Json]:
    """With no query left open between batches: the reader may be slow."""
    if by is By.ATTEMPT:
        covered = abort_budget.covered(selection)
        for keys in _batches(covered.values_list("run_id", "number")):
            runs, numbers = map(set, zip(*keys, strict=True))
            wanted, near = set(keys), abort_budget.priced(covered.filter(run__in=runs, number__in=numbers))
            yield from map(of_abort, abort_budget.aborts([row for row in near if (row.run_id, row.number) in wanted]))
    else:
        for names in _batches(row["name"] for row in abort_budget.names(selection, by)):
            yield from map(of_total, abort_budget.totals(selection, by, names))


def _batches(rows: Iterable[Any]) -> Iterator[list[Any]]:
    left = iter(list(rows))
    while batch := list(islice(left, CSV_BATCH)):
        yield batch


def _read(request: MemberRequest) -> tuple[dict[str, Any], Selection]:
    query = BudgetQuery(request.GET).values()
    since = time.time() - BudgetQuery.PERIODS[query["within"]] if query["within"] else None
    given = {name: query[name] for name in FILTERS if name in request.GET}
    return query, Selection(request.member.project, since, **given)


def _link(request: MemberRequest, name: str, value: str | None) -> str:
    """This page from its first attempt, with one filter set or dropped."""
    query = request.GET.copy()
    for dropped in ("skip", name):
        query.pop(dropped, None)
    if value is not None:
        query[name] = value
    return f"?{query.urlencode()}"
