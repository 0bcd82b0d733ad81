"""All of a project's runs, newest first."""

import time

from django.http import HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_safe

from dashboard import effects, listing, wording
from dashboard.access import MemberRequest, project_page
from dashboard.forms import RunsQuery
from dashboard.views.start import instructions
from ledger import queries
from ledger.models import Run

PAGE = 50
MAX_AGENTS = 100


@require_safe
@project_page()
def runs(request: MemberRequest) -> HttpResponse:
    project = request.member.project
    every = Run.objects.of(project)
    if not every.exists():
        return instructions(request)
    query = RunsQuery(request.GET).values()
    needy = query["status"] == "attention"
    found = queries.runs(project, "" if needy else query["status"], query["agent"], needy or None, query["q"])
    if query["parent"]:
        found = found.filter(parent=query["parent"])
    if query["within"]:
        found = found.filter(created_at__gt=time.time() - RunsQuery.PERIODS[query["within"]])
    if query["before"]:
        found = found.filter(pk__lt=query["before"])
    page = list(found[: PAGE + 1])
    agents = every.exclude(agent="").order_by("agent").values_list("agent", flat=True).distinct()[:MAX_AGENTS]
    answer = effects.answer(project, query["q"]) if query["q"] else None
    if query["q"] and not answer and not page:
        answer = effects.NEVER
    context = {
        "answer": answer,
        "entries": listing.entries(project, page[:PAGE]).values(),
        "older": page[PAGE - 1].pk if len(page) > PAGE else None,
        "query": query,
        "filtered": any(query.values()),
        "statuses": wording.RUN,
        "agents": sorted({*agents, query["agent"]} - {""}),
        "periods": RunsQuery.PERIODS,
    }
    return render(request, "dashboard/runs.html", context)
