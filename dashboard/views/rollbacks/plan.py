"""What a rollback would do, and the approval of exactly that."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from typing import Any

from django.contrib import messages
from django.core.paginator import Paginator
from django.db.models import QuerySet
from django.http import HttpResponse
from django.shortcuts import redirect, render
from pydantic import ValidationError

from dashboard.auth.access import DECIDERS, FORM, MemberRequest, project_page
from dashboard.forms import Approval, RollbackQuery, ids
from dashboard.lists import rollback_rows, run_filters
from dashboard.lists.rollback_rows import Row
from dashboard.responses import attempt
from dashboard.run_page import progress
from ledger.core.enums import Phase
from ledger.core.errors import Invalid, Problem
from ledger.core.rules.recovery.planner import Write
from ledger.decisions import rollbacks, selection
from ledger.decisions.selection import Review, Selection, WriteRef
from ledger.models import Project, Rollback, Run
from ledger.reads import notes
from ledger.reads import rollbacks as reads
from ledger.reads.finding import search

PAGE = 50
MOST_TROUBLES = 20  # Of each kind, above the approval. The list below it has them all.
_WRITES_SHOWN = 3
_TICK = 12  # Characters of a resource's fingerprint, so that many fit in an address.


@dataclass(frozen=True)
class Overwritten:
    """The writes to one resource that a later change is in the way of."""

    tick: str
    is_ticked: bool
    total: int
    rows: list[Row]


@project_page(DECIDERS, FORM)
def page(request: MemberRequest) -> HttpResponse:
    project, actor = request.member.project, request.user.get_username()
    form, picked = RollbackQuery(request.GET), request.GET.getlist("run")
    context: dict[str, Any] = {"form": form, "picked": picked}
    if form.is_valid():
        context["had"] = run_filters.had(run_filters.of_rollback(form.cleaned_data))
    try:
        review = _review(request, form) if form.is_valid() and (picked or any(form.cleaned_data.values())) else None
    except Problem as problem:
        review, context["problems"] = None, [problem.detail]
    if review and request.method == "POST":

        def approve(reason: str, digest: str) -> None:
            context["made"] = rollbacks.approve(project, actor, reason, review, digest)

        context |= attempt(Approval(request.POST), approve)
    if request.method == "POST" and (made := context.get("made") or _own(project, actor, request.POST.get("digest"))):
        waits = made.phase == Phase.PROPOSED
        messages.success(request, "Rollback approved." + (" It waits for a second person." if waits else ""))
        return redirect("rollback", project.slug, made.id)
    if review:
        context |= _shown(request, review)
    status = 409 if context.get("refused") else 422 if context.get("problems") or form.errors else 200
    return render(request, "dashboard/rollbacks/plan.html", context, status=status)


def _own(project: Project, actor: str, digest: str | None) -> Rollback | None:
    """What this very form started, if it has been sent twice."""
    found = reads.of(project).filter(digest=digest, approved_by=actor).exclude(phase=Phase.ABANDONED)
    return found.first() if digest and digest.isalnum() else None


def _review(request: MemberRequest, form: RollbackQuery) -> Review:
    project, given = request.member.project, form.cleaned_data
    fields = {name: given[name] or None for name in ("agent", "tool", "label", "rollback")}
    fields |= {name: given[name] and given[name].isoformat() for name in ("since", "until")}
    try:
        chosen = Selection.model_validate(fields)
    except ValidationError as error:
        fault = error.errors()[0]
        raise Invalid(
            "invalid_request", f"The {fault['loc'][0]} {fault['msg'].removeprefix('Value error, ')}."
        ) from None
    among = _among(project, given, request.GET.getlist("run"))
    review = selection.review(project, chosen, among)
    ticks = set(request.GET.getlist("over"))
    named = [one for one in review.plan.writes if one.action == "overwritten" and one.resource[:_TICK] in ticks]
    chosen.overwrite = [WriteRef(run=write.run, step=write.step) for write in named]
    return selection.review(project, chosen, among) if named else review


def _among(project: Project, given: dict[str, Any], picked: list[str]) -> QuerySet[Run] | None:
    terms = run_filters.of_rollback(given)
    if not picked and not run_filters.narrows(terms):
        return None
    runs = search.select(project, terms).runs
    return runs.filter(pk__in=ids(picked)) if picked else runs


def _shown(request: MemberRequest, review: Review) -> dict[str, Any]:
    project, writes = request.member.project, review.plan.writes
    counted = Counter((write.tool, write.action) for write in writes)
    by_action: dict[str, list[Write]] = defaultdict(list)
    for write in writes:
        by_action[write.action].append(write)
    blocked = sorted(by_action["blocked"], key=lambda write: write.why == "after")
    listed = Paginator(writes, PAGE).get_page(request.GET.get("page"))
    first = rollbacks.proposal(project, review.plan) if project.second_person else None
    return {
        "review": review,
        "notes": notes.latest_by_name(project, {part.run for part in review.plan.parts}),
        "undos": len(by_action["undo"]),
        "runs": len(review.plan.parts),
        "sums": rollback_rows.sums((tool, rollback_rows.look(action), n) for (tool, action), n in counted.items()),
        "troubles": [
            (heading, len(found), rollback_rows.planned(project, found[:MOST_TROUBLES]))
            for heading, found in (("Blocked", blocked), ("To reverse by hand", by_action["manual"]))
            if found
        ],
        **_overwritten(project, writes),
        "page": listed,
        "rows": rollback_rows.planned(project, list(listed)),
        "first": first,
        "first_reason": reads.reason(first) if first else "",
        "worker": progress.worker(),
    }


def _overwritten(project: Project, writes: list[Write]) -> dict[str, Any]:
    by_resource: dict[str, list[Write]] = defaultdict(list)
    for write in writes:
        if write.action == "overwritten" or write.over:
            by_resource[write.resource].append(write)
    shown = list(by_resource.items())[:MOST_TROUBLES]
    rows = iter(rollback_rows.planned(project, [write for _, found in shown for write in found[:_WRITES_SHOWN]]))
    groups = [
        Overwritten(resource[:_TICK], bool(found[0].over), len(found), [next(rows) for _ in found[:_WRITES_SHOWN]])
        for resource, found in shown
    ]
    return {"overwritten": groups, "more_overwritten": len(by_resource) - len(groups)}
