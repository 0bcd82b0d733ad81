"""An incident, or rows selected in the inbox, and one decision about all of their runs."""

from collections import Counter
from functools import reduce
from operator import or_
from typing import Any

from django.contrib import messages
from django.db.models import Q
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse

from dashboard.auth.access import DECIDERS, FORM, MemberRequest, project_page
from dashboard.forms import BulkApproval, IncidentQuery, ids
from dashboard.links import within
from dashboard.lists import bulk_review, run_rows
from dashboard.run_page import progress
from dashboard.views import report
from ledger.alerts import ownership
from ledger.core.errors import Problem
from ledger.core.plurals import count
from ledger.decisions import bulk
from ledger.decisions.bulk import ApprovalStatus
from ledger.models import Run
from ledger.reads import incidents, notes

SHOWN = 50  # Runs that stay, each with its diagnosis.
MOST_SELECTED = 200  # More rows than an inbox has.


@project_page()
def incident(request: MemberRequest) -> HttpResponse:
    return _page(request, {}, 200)


@project_page(DECIDERS, FORM)
def approve(request: MemberRequest) -> HttpResponse:
    project = request.member.project
    back = reverse("incident", args=[project.slug], query=request.GET)
    if request.method != "POST":
        return redirect(back)
    form = BulkApproval(request.POST)
    typed = {"typed": form.data, "left_out": ids(request.POST.getlist("leave"))}
    if not form.is_valid():
        return _page(request, {"problems": form.problems(), **typed}, 422)
    plan, digests = form.cleaned_data["plan"], form.cleaned_data["digests"]
    runs = list(Run.objects.of(project).filter(pk__in=digests.keys() - typed["left_out"]).order_by("pk"))
    if not runs:
        return _page(request, {"problems": ["Every run was left out, so nothing was approved."], **typed}, 422)
    choices = [bulk.Choice(run.name, plan.scope, digests[run.pk]) for run in runs]
    outcomes = bulk.approve(project, request.user.get_username(), form.cleaned_data["reason"], plan.kind, choices)
    verdicts = Counter(outcome.verdict for outcome in outcomes)
    if approved := verdicts[ApprovalStatus.APPROVED]:
        messages.success(
            request, f"{'Resume' if plan.kind == 'resume' else 'Undo'} approved for {count(approved, 'run')}."
        )
    if proposed := verdicts[ApprovalStatus.PROPOSED]:
        messages.success(
            request, f"{count(proposed, 'run waits', 'runs wait')} for a second person. Nothing of that is undone yet."
        )
    if not verdicts[ApprovalStatus.REJECTED]:
        rollback = next((outcome.rollback for outcome in outcomes if outcome.rollback), None)
        return redirect("rollback", project.slug, rollback) if rollback and not proposed else redirect(back)
    refused = []
    for run, outcome in zip(runs, outcomes, strict=True):
        run.project = project
        if outcome.problem:
            refused.append(bulk_review.Staying(run, outcome.problem.detail))
    return _page(request, {"rejected": refused[:SHOWN], "rejected_total": len(refused), **typed}, 409)


@project_page(DECIDERS, FORM)
def owner(request: MemberRequest) -> HttpResponse:
    project, actor = request.member.project, request.user.get_username()
    query = IncidentQuery(request.GET).values()
    try:
        if request.POST.get("do") == "take":
            ownership.take(project, actor, query["agent"], query["cause"], request.POST.get("replaces", ""))
            messages.success(request, "You are on it. The others can see that, and no reminders are sent.")
        elif request.POST.get("do") == "give_up":
            ownership.give_up(project, actor, query["agent"], query["cause"])
            messages.success(request, "Nobody is on it now.")
    except Problem as problem:
        messages.error(request, problem.detail)
    back = within(reverse("inbox", args=[project.slug]), request.POST.get("from_page", ""))
    return redirect(back or reverse("incident", args=[project.slug], query=request.GET))


def _page(request: MemberRequest, context: dict[str, Any], status: int) -> HttpResponse:
    project = request.member.project
    query = IncidentQuery(request.GET).values()
    if query["cause"]:
        runs = incidents.runs(project, query["agent"], query["cause"])
        shown = incidents.find(project, query["agent"], query["cause"])
        context |= {"incident": shown, "owner": shown and incidents.owner(shown)}
    else:
        keys = [key.partition(":") for key in request.GET.getlist("incident")[:MOST_SELECTED] if "\0" not in key]
        chosen = Q(pk__in=ids(request.GET.getlist("run")))
        runs = incidents.needy(project).filter(
            reduce(or_, (incidents.member(agent, cause) for cause, _, agent in keys), chosen)
        )
    found, total = bulk_review.batch(runs), runs.count()
    for run in found:
        run.project = project
    plans = bulk_review.plans(found)
    # A failed undo is offered again only if that is all there is to decide.
    plan = bulk_review.PLANS[query["plan"] or ("rest" if query["cause"] == "recovery_failed" else "resume")]
    if request.member.role in DECIDERS:
        reviewed = bulk_review.review(project, found, plan)
    else:
        reviewed = bulk_review.Review([], [bulk_review.Staying(run, "") for run in reversed(found)])
    entries = run_rows.entries(project, [one.run for one in reviewed.staying[:SHOWN]])
    context |= {
        "query": query,
        "total": total,
        "later": max(total - len(found), 0),
        "plans": plans,
        "plan": plan,
        "review": reviewed,
        "notes": notes.latest([one.run for one in reviewed.going]),
        "approving": sum(one.run.pk not in context.get("left_out", ()) for one in reviewed.going),
        "here": reverse("incident", args=[project.slug], query=request.GET),
        "proposers": sorted({run.proposed_by for run in found if run.awaits_second}),
        "staying": [(entries[one.run.pk], one.why) for one in reviewed.staying[:SHOWN]],
        "worker": progress.worker(),
        "reports": report.links(project, request.GET),
    }
    return render(request, "dashboard/incident.html", context, status=status)
