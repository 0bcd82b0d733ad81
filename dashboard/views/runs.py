"""A project's runs as a table, to filter, sort and select from."""

import json
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple
from urllib.parse import urlencode

from django.http import HttpResponse
from django.shortcuts import render

from dashboard.auth.access import MemberRequest, project_page
from dashboard.forms import RunsQuery
from dashboard.lists import already_done, run_filters, run_rows, time_charts
from dashboard.text import labels, values
from dashboard.views.start import instructions
from ledger.models import Run
from ledger.reads.figures import overview
from ledger.reads.finding import run_order, search
from ledger.reads.finding.run_order import Order
from ledger.reads.finding.search import Terms

PAGE = 50
LABELS = 3  # In a row.
_HAD = ("had", "had_part", "had_since", "had_until")
_CHOICES = RunsQuery.base_fields.keys() - {"before", "at"}
_LARGEST_FIRST = ("started", "steps", "updated")

Link = Callable[..., str]


class Heading(NamedTuple):
    url: str
    direction: str  # As `aria-sort` has it. Empty unless the list is in this order.


@project_page()
def runs(request: MemberRequest) -> HttpResponse:
    project = request.member.project
    if not Run.objects.of(project).exists():
        return instructions(request)
    form = RunsQuery(request.GET)
    query, link = form.values(), partial(_link, request)
    terms, order = run_filters.of_list(query), Order(query["sort"] or run_order.NEWEST, query["before"], query["at"])
    found = search.select(project, terms)
    listed = run_order.page(project, found.runs, order, PAGE + 1)
    page = listed[:PAGE]
    answer = already_done.answer(project, query["q"]) if query["q"] else None
    children, agents = search.children(project, page), search.agents(project, search.MOST_AGENTS + 1)
    context = {
        "answer": answer,
        "rows": [
            (entry, children.get(entry.run.name, 0), link(parent=entry.run.name), _labels(entry.run, link))
            for entry in run_rows.entries(project, page).values()
        ],
        "headings": {name: _heading(name, order, link) for name in run_order.COLUMNS},
        "next": _next(page[-1], order, link) if len(listed) > PAGE else None,
        "first": link() if order.place else None,
        "searched": search.RECENT if found.partial else None,
        "search_all": link(all=1),
        "query": query,
        "ignored": form.ignored(),
        "dates": {name: run_filters.stamp(query[name].timestamp()) for name in ("since", "until") if query[name]},
        "kept": [(name, request.GET[name]) for name in ("parent", *_HAD, "sort") if query[name]],
        "had": run_filters.had(terms),
        "without_had": link(**dict.fromkeys(_HAD)),
        "had_behind": terms.had and overview.progress(project)[1],
        "undo_url": run_filters.rollback_url(project, terms),
        "filtered": terms != Terms(),
        "live": not (query["q"] or query["label"]),  # These two read rows one by one: too dear to repeat unasked.
        "statuses": labels.RUN,
        "agents": sorted({*agents[: search.MOST_AGENTS], query["agent"]} - {""}),
        "most_agents": search.MOST_AGENTS if len(agents) > search.MOST_AGENTS else None,
        "periods": overview.PERIODS,
        **_chart(search.starts(project, terms, found.runs), terms, link),
    }
    return render(request, "dashboard/runs.html", context)


def _link(request: MemberRequest, **changes: Any) -> str:
    """This list from its first page, with the parameters set, or dropped if they are None."""
    query = {name: value for name, value in request.GET.items() if name in _CHOICES} | changes
    kept = {name: value for name, value in query.items() if value not in (None, "")}
    return f"?{urlencode(kept)}" if kept else request.path


def _next(last: Run, order: Order, link: Link) -> str:
    return link(before=last.pk, at=getattr(last, order.column))


def _heading(name: str, order: Order, link: Link) -> Heading:
    if order.sort.removeprefix("-") != name:
        sort, direction = f"-{name}" if name in _LARGEST_FIRST else name, ""
    else:
        sort, direction = (name, "descending") if order.descending else (f"-{name}", "ascending")
    return Heading(link(sort=None if sort == run_order.NEWEST else sort), direction)


def _chart(starts: search.Starts, terms: Terms, link: Link) -> dict[str, Any]:
    def between(since: float, until: float) -> str:
        if not starts.of_all:  # A bar at the edge counts only its part of the period.
            since, until = max(since, terms.since or since), min(until, terms.until or until)
        return link(since=run_filters.stamp(since), until=run_filters.stamp(until), within=None)

    return {
        "chart": time_charts.draw(starts.axis, starts.counts, "run", between),
        "chart_unfiltered": starts.of_all and replace(terms, since=None, until=None) != Terms(),
        "chart_behind": starts.behind,
        "any_time": link(since=None, until=None, within=None) if terms.since or terms.until else None,
    }


def _labels(run: Run, link: Link) -> list[tuple[str, str]]:
    """Each as it is shown, and its address. One that is masked or cut short filters by its name alone."""
    labels = []
    for name, value in list(json.loads(run.labels).items())[:LABELS]:
        shown = values.line(whole := f"{name}={value}")
        labels.append((shown, link(label=whole if shown == whole == whole.strip() else name)))
    return labels
