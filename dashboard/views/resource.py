"""One resource's history across runs."""

import re

from django.http import Http404, HttpResponse
from django.shortcuts import render

from dashboard.auth.access import MemberRequest, project_page
from dashboard.forms import ResourceQuery
from dashboard.text import labels, values
from dashboard.text.labels import Look
from ledger.core.errors import Missing
from ledger.models import Step
from ledger.reads import resources
from ledger.reads.resources import Touch

PAGE = 50


@project_page()
def page(request: MemberRequest, name: str) -> HttpResponse:
    """`name` is the resource's own, or its fingerprint."""
    project, before = request.member.project, ResourceQuery(request.GET).values()["before"]
    steps = Step.objects.filter(resource__gt="", run__project=project)
    is_print = re.fullmatch("[0-9a-f]{32}", name) and steps.filter(resource=name).exists()
    resource = name if is_print else resources.print_of(project, name)
    steps = steps.filter(resource=resource)
    try:
        found = resources.history(project, resource, PAGE, before and before / 1e6, latest_first=True)
    except Missing:
        if not steps.exists():
            raise Http404 from None
        found = resources.History(0, [], has_more=False)  # It has only been planned.
    context = {
        "name": steps.filter(resource_text__gt="").values_list("resource_text", flat=True).first(),
        "version": found.version,
        "rows": [(touch, _look(touch), _shown(touch)) for touch in found.touches],
        "before": before,
        "older": round(found.touches[-1].at * 1e6) if found.has_more else None,
    }
    return render(request, "dashboard/resource.html", context)


def _look(touch: Touch) -> Look:
    if "disputed" in touch.flags:
        return labels.DISPUTED
    return labels.UNDO[touch.state] if touch.kind == "undo" else labels.STEP[touch.state]


def _shown(touch: Touch) -> list[tuple[str, str]]:
    if touch.kind == "undo":
        return [("call", values.call(touch.call))] if touch.call else []
    given = ("sent", touch.args), ("found" if touch.kind == "read" else "got", touch.result)
    return [(name, values.line(value, 300)) for name, value in given if value not in (None, {})]
