"""The rollbacks that have been approved, and how far each has come."""

from functools import partial

from django.core.paginator import Paginator
from django.db.models import Count, Q
from django.http import Http404, HttpResponse
from django.shortcuts import render
from django.urls import reverse

from dashboard.auth.access import DECIDERS, FORM, MemberRequest, project_page
from dashboard.forms import Decision
from dashboard.lists import rollback_rows
from dashboard.responses import attempt, done, sheet
from dashboard.run_page import progress
from ledger.core.enums import Progress
from ledger.core.errors import Missing
from ledger.decisions import rollbacks
from ledger.delivery import executors
from ledger.models import Rollback
from ledger.reads import rollbacks as reads

PAGE = 50
MOST_TROUBLES = 20
_TROUBLED = Q(progress__in=[Progress.FAILED, Progress.STOPPED, Progress.OVERWRITTEN]) | ~Q(action__in=["undo", "stays"])
_FOLLOWING = Q(why__in=["after", "paused"])


@project_page()
def index(request: MemberRequest) -> HttpResponse:
    listed = Paginator(reads.of(request.member.project), 20).get_page(request.GET.get("page"))
    rows = [(one, reads.status(one), reads.reason(one), counts := reads.counts(one), counts.total()) for one in listed]
    return render(request, "dashboard/rollbacks/list.html", {"page": listed, "rows": rows})


@project_page()
def page(request: MemberRequest, name: str) -> HttpResponse:
    project, rollback = request.member.project, _named(request, name)
    status, items = reads.status(rollback), reads.items(rollback).select_related("run")
    counted = list(items.order_by().values_list("tool", "action", "progress").annotate(Count("name")))
    unapproved = not rollback.approved_by
    troubled = items.filter(_TROUBLED).alias(follows=_FOLLOWING).order_by("follows", "position")
    listed = Paginator(items, PAGE).get_page(request.GET.get("page"))
    context = {
        "rollback": rollback,
        "status": status,
        "reason": reads.reason(rollback),
        "undos": sum(times for _, action, _, times in counted if action == "undo"),
        "undone": sum(times for *_, how_far, times in counted if how_far == Progress.UNDONE),
        "sums": rollback_rows.sums(
            (tool, rollback_rows.look(action, Progress.LEFT if unapproved else how_far), times)
            for tool, action, how_far, times in counted
        ),
        "troubles": rollback_rows.under_way(project, list(troubled[:MOST_TROUBLES])),
        "troubled": troubled.count(),
        "page": listed,
        "rows": [] if unapproved else rollback_rows.under_way(project, list(listed)),
        "unheard": _unheard(rollback) if status == "running" else [],
        "is_moving": status in ("proposed", "running") or items.filter(open=True).exists(),
        "worker": progress.worker(),
    }
    return render(request, "dashboard/rollbacks/progress.html", context)


@project_page(DECIDERS, FORM)
def pause(request: MemberRequest, name: str) -> HttpResponse:
    rollback, failure = _named(request, name), {}
    back = reverse("rollback", args=[rollback.project.slug, rollback.id])
    if request.method == "POST":
        failure = attempt(Decision(request.POST), partial(rollbacks.pause, rollback, request.user.get_username()))
        if not failure:
            return done(request, "Paused." if rollback.approved_by else "Declined.", back)
    return sheet(request, "dashboard/rollbacks/pause.html", {"rollback": rollback, "back": back, **failure})


def _unheard(rollback: Rollback) -> list[str]:
    """The agents whose undos are due, and for which no executor is listening."""
    unheard = executors.unheard_undos().filter(run__project=rollback.project, run__rollback=rollback.id)
    return list(unheard.order_by("agent").values_list("agent", flat=True).distinct()[:MOST_TROUBLES])


def _named(request: MemberRequest, name: str) -> Rollback:
    try:
        return reads.named(request.member.project, name)
    except Missing:
        raise Http404 from None
