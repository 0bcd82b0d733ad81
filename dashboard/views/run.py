"""One run: its diagnosis, its timeline and the selected step."""

import hashlib
import json
from dataclasses import dataclass

from django.http import Http404, HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_safe

from dashboard import masking, panel, payloads, progress, steps, strips, waterfall, wording
from dashboard.access import MemberRequest, project_page
from dashboard.addresses import run_url
from dashboard.diagnosis import diagnose
from dashboard.forms import TimelineQuery
from dashboard.responses import is_current, unchanged
from dashboard.wording import Look
from ledger.core.operators import CLOSABLE, PAUSABLE
from ledger.core.recovery import SERVES
from ledger.core.words import State
from ledger.models import Action, Run

MAX_CHILDREN = 8
MAX_LABELS = 20


@dataclass(frozen=True)
class Chip:
    show: str
    label: str
    number: int
    look: Look | None = None


@require_safe
@project_page()
def run_page(request: MemberRequest, run: Run) -> HttpResponse:
    worker = progress.worker()
    version = _version(run, worker.alive)
    if is_current(request, version):
        return unchanged()
    query = TimelineQuery(request.GET).values()
    diagnosis = diagnose([run])[run.pk]
    name = query["step"] or diagnosis.focus
    selected = steps.named(run, name) if name else None
    timeline = waterfall.draw(run, query["show"], query["start"], selected)
    # Polls and links name the window and the step outright, so that neither shifts as the run goes on.
    view = {"show": query["show"], "start": timeline.window.start if run.steps > waterfall.WINDOW else None}
    family = Run.objects.of(run.project).select_related("project")
    context = {
        "run": run,
        "version": version,
        "live_url": run_url(run, step=name, show=query["show"], start=timeline.window.start),
        "step_url": run_url(run, **view) + ("&" if view["show"] or view["start"] is not None else "?") + "step=",
        "show": query["show"],
        "worker": worker,
        "diagnosis": diagnosis,
        "chips": _chips(run, query["show"]),
        "minimap": strips.minimap(run),
        "timeline": timeline,
        "selected": selected,
        "unknown_step": query["step"] if selected is None else "",
        "panel": panel.describe(run, selected) if selected else None,
        "progress": progress.latest(run),
        "logged": payloads.is_logged(run),
        "labels": list(masking.value(json.loads(run.labels)).items())[:MAX_LABELS],
        "parent": family.filter(name=run.parent).first() if run.parent else None,
        "children": family.filter(parent=run.name, parent__gt="").order_by("-pk")[:MAX_CHILDREN],
        "can": {
            "resume": run.status in SERVES["resume"],
            "undo": run.status in SERVES["compensate"] and bool(run.standing or run.unknown_writes),
            "pause": run.status in PAUSABLE,
            "close": run.status in CLOSABLE,
        },
    }
    return render(request, "dashboard/run.html", context)


@require_safe
@project_page()
def value(request: MemberRequest, run: Run) -> HttpResponse:
    """One of a step's payloads in full, as plain text."""
    step, part = steps.named(run, request.GET.get("step", "")), request.GET.get("part", "")
    found = panel.values(step) if step and part in panel.PARTS else {}
    if part not in found:
        raise Http404
    return HttpResponse(payloads.whole(found[part]), content_type="text/plain; charset=utf-8")


def _version(run: Run, worker_alive: bool) -> str:
    """Changes whenever the page would. Deliveries of actions are not events, so `seq` alone would miss them."""
    in_flight = Action.objects.filter(run=run, open=True, tries__gt=0).order_by("type", "position")
    state = (run.seq, worker_alive, list(in_flight.values_list("id", "status", "tries", "last_error")[:20]))
    return hashlib.sha256(ascii(state).encode()).hexdigest()[:16]


def _chips(run: Run, show: str) -> list[Chip]:
    disputed = steps.of(run).filter(watched=True, disputed=True).exclude(state__in=[State.FAILED, State.ORPHANED])
    looks = wording.STEP | ({State.FAILED: wording.LOGGED_FAILURE} if payloads.is_logged(run) else {})
    chips = [
        Chip("", "All", run.steps),
        Chip("problems", "Problems", run.failed + run.orphaned + disputed.count()),
        Chip("writes", "Writes", run.writes),
        *(Chip(state, state, run.counts[state], look) for state, look in looks.items()),
    ]
    return [chip for chip in chips if chip.number or chip.show in ("", show)]
