"""All of a project's runs, newest first."""

import json
import time
from typing import Any

from django.db.models import QuerySet
from django.http import HttpResponse
from django.shortcuts import render
from django.urls import reverse

from dashboard.auth.access import MemberRequest, project_page
from dashboard.forms import RunsQuery
from dashboard.lists import already_done, run_rows
from dashboard.text import labels, values
from dashboard.text.markup import moment
from dashboard.views.start import instructions
from ledger.models import Project, Run
from ledger.reads import queries, search

PAGE = 50
LABELS = 3  # In a row.


@project_page()
def runs(request: MemberRequest) -> HttpResponse:
    project = request.member.project
    if not Run.objects.of(project).exists():
        return instructions(request)
    query = RunsQuery(request.GET).values()
    found = search.page(
        project, _filtered(project, query), query["q"], query["before"], PAGE + 1, thorough=query["all"]
    )
    page = found.runs[:PAGE]
    answer = already_done.answer(project, query["q"]) if query["q"] else None
    children = search.children(project, page)
    context = {
        "answer": answer,
        "rows": [
            (entry, children.get(entry.run.name, 0), _labels(entry.run))
            for entry in run_rows.entries(project, page).values()
        ],
        "older": page[-1].pk if len(found.runs) > PAGE else None,
        "searched": search.RECENT if found.partial else None,
        "query": query,
        "undo_url": _undo_url(project, query),
        "filtered": any(query.values()),
        "live": not (query["q"] or query["label"]),  # These two read rows one by one: too dear to repeat unasked.
        "statuses": labels.RUN,
        "agents": sorted({*search.agents(project), query["agent"]} - {""}),
        "periods": RunsQuery.PERIODS,
    }
    return render(request, "dashboard/runs.html", context)


def _filtered(project: Project, query: dict[str, Any]) -> QuerySet[Run]:
    needy = query["status"] == "attention"
    status = "" if needy else query["status"]
    found = queries.runs(project, status, query["agent"], needy or None, label=query["label"], parent=query["parent"])
    return search.started(project, found, *_period(query))


def _period(query: dict[str, Any]) -> tuple[float | None, float | None]:
    since, until = (query[name] and query[name].timestamp() for name in ("since", "until"))
    if query["within"]:
        since = max(since or 0, time.time() - RunsQuery.PERIODS[query["within"]])
    return since, until


def _undo_url(project: Project, query: dict[str, Any]) -> str:
    terms = {name: query[name] for name in ("agent", "label", "q", "status", "parent") if query[name]}
    for name, at in zip(("started_since", "started_until"), _period(query), strict=True):
        if at is not None:
            terms[name] = f"{moment(at):%Y-%m-%dT%H:%M:%S}"
    return reverse("rollback-plan", args=[project.slug], query=terms)


def _labels(run: Run) -> list[tuple[str, str]]:
    """Each as it is shown, and as a filter. One that is masked or cut short filters by its name alone."""
    labels = []
    for name, value in list(json.loads(run.labels).items())[:LABELS]:
        shown = values.line(whole := f"{name}={value}")
        labels.append((shown, whole if shown == whole else name))
    return labels
