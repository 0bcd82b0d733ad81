"""What approving a resume or an undo would do, and the approval of exactly that."""

from dataclasses import dataclass
from functools import partial
from typing import Any

from django.core.paginator import Paginator
from django.db.models import Max, Q
from django.http import HttpResponse, QueryDict

from dashboard.auth.access import DECIDERS, FORM, MemberRequest, project_page
from dashboard.forms import Approval
from dashboard.links import run_url
from dashboard.responses import attempt, done, sheet
from dashboard.run_page import progress, step_panel, step_queries
from dashboard.text import values
from ledger.core.errors import Invalid, Problem
from ledger.core.rules.recovery.previews import Preview
from ledger.db import payloads
from ledger.decisions import single
from ledger.delivery import executors
from ledger.models import Executor, Run, Step
from ledger.reads import notes

PAGE = 50
MAX_BLOCKERS = 3  # With a form each. The next ones appear as these are settled.
MAX_WARNINGS = 10
MAX_CHOICES = 200
MAX_LEFT = 10
MAX_TICKS = 50
EXECUTED = ("run", "undo")


@dataclass(frozen=True)
class Scope:
    name: str
    value: str | list[str] | dict[str, str] | None  # As the ledger takes it. None until some step is chosen.
    picks: tuple[int, ...] = ()


@dataclass(frozen=True)
class Item:
    action: str
    step: Step
    undo: str = ""
    warnings: tuple[str, ...] = ()
    by_default: bool = False
    detail: str = ""


@project_page(DECIDERS, FORM)
def resume(request: MemberRequest, run: Run) -> HttpResponse:
    return _review(request, run, "resume", Scope("all", "all"))


@project_page(DECIDERS, FORM)
def undo(request: MemberRequest, run: Run) -> HttpResponse:
    return _review(request, run, "compensate", _scope(run, request.GET))


def _scope(run: Run, query: QueryDict) -> Scope:
    """Steps are picked by number: a hundred ids would not fit in an address."""
    name = query.get("scope") or single.suggested_scope(run)
    if query.get("scope", "proposed") == "proposed" and (first := single.proposal(run)):
        return Scope("proposed", first["preview"]["scope"])
    if name in ("all", "unsafe", single.suggested_scope(run)):
        return Scope(name, name)
    picks = tuple(int(pick) for pick in query.getlist("pick") if pick.isdecimal() and len(pick) < 12)
    names = list(step_queries.of(run).filter(position__in=picks).values_list("name", flat=True))
    if name == "since" and names:
        return Scope(name, {"since": names[0]}, picks[:1])
    return Scope("steps", names or None, picks)


def _review(request: MemberRequest, run: Run, kind: str, scope: Scope) -> HttpResponse:
    context: dict[str, Any] = {}
    if request.method == "POST" and scope.value:
        approve = partial(_approve, request, run, kind, scope)
        context = attempt(Approval(request.POST), approve)
        run.refresh_from_db()
        if not context:
            approved = "Resume approved." if kind == "resume" else "Undo approved."
            return done(
                request, approved + (" It waits for a second person." if run.awaits_second else ""), run_url(run)
            )
    try:
        if scope.value:
            context |= _plan(run, single.preview(run, kind, scope.value), request.GET.get("page"))
    except Problem as problem:
        context |= {"problems": [problem.detail], "refused": problem.code}
    if scope.name == "steps":
        context["choices"] = step_queries.of(run).filter(stands=True).reverse()[:MAX_CHOICES]
    context |= {"run": run, "undoing": kind == "compensate", "scope": scope, **_carrier(run)}
    context["notes"] = notes.latest([run])
    if kind == "compensate" and run.project.second_person:
        context |= _second_person(run, context.get("preview"), request.user.get_username())
    return sheet(request, "dashboard/preview.html", context)


def _approve(request: MemberRequest, run: Run, kind: str, scope: Scope, reason: str, digest: str) -> None:
    preview = single.preview(run, kind, scope.value)
    if digest == preview.digest and not set(_ticks(preview)) <= set(request.POST.getlist("overwrite")):
        raise Invalid("invalid_request", "Tick each undo that may overwrite a later write, or choose other steps.")
    single.approve(run, request.user.get_username(), reason, kind, scope.value, digest)


def _ticks(preview: Preview) -> list[str]:
    """The steps that each need a tick. Past `MAX_TICKS`, the last tick is for all the rest."""
    return [warning.step for warning in preview.warnings if warning.code == "later_write"][: MAX_TICKS + 1]


def _second_person(run: Run, preview: Preview | None, name: str) -> dict[str, Any]:
    first = preview and preview.proposed_by
    turn = "first" if not first else "wait" if first == name else "second"
    return {"turn": turn, "proposal": single.proposal(run)}


def _plan(run: Run, preview: Preview, page_number: str | None) -> dict[str, Any]:
    ordered = sorted(preview.steps, key=lambda item: item.action not in EXECUTED)
    page = Paginator(ordered, PAGE).get_page(page_number)
    undoing = preview.kind == "compensate"
    chosen = step_queries.of(run).filter(name__in=[item.step for item in page])
    found = {step.name: step for step in chosen}
    items = [
        Item(
            item.action,
            found[item.step],
            values.call(item.call) if undoing else "",
            tuple(warning.detail for warning in preview.warnings if warning.step == item.step),
            item.step in preview.default_undos or bool(item.call and "tool" not in item.call),
            item.detail or "",
        )
        for item in page
    ]
    left = [item for item in items if item.action not in EXECUTED]
    outside = 0
    if undoing and preview.scope != "all" and not page.has_next():
        inside = {item.step for item in preview.steps}
        outside = run.standing - len(inside)
        some = step_queries.of(run).filter(stands=True)[: MAX_LEFT + PAGE]
        shown = [Item("stands", step) for step in some if step.name not in inside][:MAX_LEFT]
        left, outside = left + shown, outside - len(shown)
    ticks = _ticks(preview)
    ticked = (
        step_queries.of(run)
        .filter(name__in=ticks)
        .defer(None)
        .only("name", "position", "tool", "resource", "resource_text")
    )
    blocking = [blocker.step for blocker in preview.blockers][:MAX_BLOCKERS]
    payloads.fill(blockers := list(step_queries.of(run).defer(None).filter(name__in=blocking)))
    warnings = [warning.detail for warning in preview.warnings if warning.step not in found]
    return {
        "preview": preview,
        "ticks": sorted(ticked, key=lambda step: ticks.index(step.name)),
        "more_ticks": max(sum(warning.code == "later_write" for warning in preview.warnings) - len(ticks), 0),
        "needs_executor": any(item.call and "tool" in item.call for item in preview.steps)
        if undoing
        else not preview.request,
        "unheard": any(warning.code == "no_executor" for warning in preview.warnings),
        "page": page,
        "executed": [item for item in items if item.action in EXECUTED],
        "executed_total": sum(item.action in EXECUTED for item in ordered),
        "left": left,
        "more_left": max(outside, 0),
        "blockers": [step_panel.describe(run, step) for step in blockers],
        "warnings": warnings[:MAX_WARNINGS],
        "more_warnings": max(len(warnings) - MAX_WARNINGS, 0),
    }


def _carrier(run: Run) -> dict[str, Any]:
    """Who would carry the actions out. Of an address only the host is shown, since the rest may hold a token."""
    pushed = executors.find(run.project, run.agent)
    pullers = Executor.objects.filter(Q(agent=run.agent) | Q(agent=executors.ANY_AGENT), project=run.project)
    return {
        "pushed_to": pushed.host if pushed else "",
        "pulled_at": pullers.aggregate(last=Max("seen_at"))["last"],
        "worker": progress.worker(),
    }
