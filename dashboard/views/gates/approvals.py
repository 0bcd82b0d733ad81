"""Requests for approval, and the verdict on one or on several."""

from typing import Any

from django.contrib import messages
from django.http import Http404, HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse

from dashboard.auth.access import DECIDERS, FORM, MemberRequest, project_page
from dashboard.forms import Verdicts
from dashboard.lists import request_rows
from dashboard.text import values
from ledger.core.errors import Missing, Problem
from ledger.core.plurals import count
from ledger.gates import verdicts
from ledger.models import Approval
from ledger.reads import approvals

SHOWN = 50


@project_page()
def page(request: MemberRequest) -> HttpResponse:
    """All that are pending, or one `approval` in any state. With `whole`, that one's arguments as plain text."""
    try:
        named = [approvals.named(request.member.project, name) for name in request.GET.getlist("approval")[:1]]
    except Missing:
        raise Http404 from None
    if named and "whole" in request.GET:
        args = approvals.payloads(named)[0]["content"].get("args")
        return HttpResponse(values.whole(args), content_type="text/plain; charset=utf-8")
    return _page(request, named, {}, 200)


@project_page(DECIDERS, FORM)
def decide(request: MemberRequest) -> HttpResponse:
    project, actor = request.member.project, request.user.get_username()
    if request.method != "POST":
        return redirect("approvals", project.slug)
    form = Verdicts(request.POST)
    chosen = list(approvals.of(project).filter(id__in=form.digests).order_by("asked_at"))
    if not form.is_valid() or not chosen:
        problems = form.problems() or ["Select the requests that you mean."]
        return _page(request, chosen, {"problems": problems, "typed": form.data}, 422)
    approved, reason, refused = form.cleaned_data["verdict"] == "approve", form.cleaned_data["reason"], {}
    for one in chosen:
        try:
            verdicts.give(project, actor, reason, one.id, form.digests[one.id], approved=approved)
        except Problem as problem:
            one.refresh_from_db()
            if (one.decided_by, one.state == "denied") != (actor, not approved):  # Otherwise the form came twice.
                refused[one] = problem.detail
    if decided := len(chosen) - len(refused):
        messages.success(request, f"{count(decided, 'call')} {'approved' if approved else 'denied'}.")
    if refused:
        problems = [f"Not recorded: {detail}" for detail in dict.fromkeys(refused.values())]
        return _page(request, list(refused), {"problems": problems, "typed": form.data}, 409)
    if len(chosen) == 1 and request.POST.get("stay"):
        return redirect(reverse("approvals", args=[project.slug], query={"approval": chosen[0].id}))
    return redirect("inbox", project.slug)


def _page(request: MemberRequest, named: list[Approval], context: dict[str, Any], status: int) -> HttpResponse:
    pending = approvals.pending(request.member.project)
    rows = request_rows.of(named or list(pending[:SHOWN]))
    context |= {"requests": rows, "pending": pending.count(), "is_named": bool(named)}
    return render(request, "dashboard/gates/approvals.html", context, status=status)
