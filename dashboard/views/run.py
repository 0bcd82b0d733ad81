"""One run: its diagnosis, its timeline and the selected step."""

import hashlib
import json
from dataclasses import dataclass, replace

from django.core.paginator import Paginator
from django.db.models import QuerySet
from django.http import Http404, HttpResponse
from django.shortcuts import render
from django.urls import reverse

from dashboard.auth.access import MemberRequest, project_page
from dashboard.forms import TimelineQuery
from dashboard.links import View, view_url, within
from dashboard.lists.diagnosis import diagnose
from dashboard.responses import is_current, sheet, unchanged
from dashboard.run_page import jumps, minimap, progress, step_panel, step_queries, waterfall
from dashboard.run_page.timescale import MAX_ZOOM
from dashboard.text import labels, masking, values
from dashboard.text.labels import Look
from ledger.core.enums import State, Status
from ledger.core.rules.recovery import previews
from ledger.core.rules.recovery.decisions import CLOSABLE, PAUSABLE
from ledger.decisions import single
from ledger.delivery import executors
from ledger.models import Action, Run, Step
from ledger.reads import incidents, notes

MAX_CHILDREN = 8
MAX_LABELS = 20
VALUE_WINDOW = 20_000  # Characters.


@dataclass(frozen=True)
class Chip:
    show: str
    label: str
    number: int
    look: Look | None = None


@project_page()
def run_page(request: MemberRequest, run: Run) -> HttpResponse:
    worker = progress.worker()
    incident = incidents.of_run(run)
    owner = incidents.owner(incident) if incident else None
    version = _version(run, worker.alive, (incident and incident.runs, owner and owner.pk))
    if is_current(request, version):
        return unchanged()
    query = TimelineQuery(request.GET).values()
    diagnosis = diagnose([run])[run.pk]
    name = query["step"] or diagnosis.focus
    selected = step_queries.named(run, name) if name else None
    back = within(reverse("incident", args=[run.project.slug]), request.GET.get("back", ""))
    view = View(run, query["show"], query["find"], query["zoom"], query["start"], name, back)
    timeline = waterfall.draw(view, selected)
    # Polls and links name the window and the step outright, so that neither shifts as the run goes on.
    live_url = view_url(view, start=timeline.window.start)
    view = replace(view, start=timeline.window.start if run.steps > waterfall.WINDOW else None)
    zoom = view.zoom or 1
    family = Run.objects.of(run.project).select_related("project")
    context = {
        "run": run,
        "version": version,
        "live_url": live_url,
        "view": view,
        "step_url": _step_url(view),
        "cell_url": _step_url(View(run, zoom=view.zoom, back=back)),
        "zoom": {"percent": zoom * 100, "out": zoom // 2 if zoom > 3 else None, "closer": min(zoom * 2, MAX_ZOOM)},
        "jumps": _jumps(view, timeline.window, selected),
        "worker": worker,
        "diagnosis": diagnosis,
        "incident": incident,
        "owner": owner,
        "back": back,
        "chips": _chips(run, query["show"]),
        "minimap": minimap.draw(run, timeline.window, selected),
        "timeline": timeline,
        "selected": selected,
        "unknown_step": query["step"] if selected is None else "",
        "panel": step_panel.describe(run, selected) if selected else None,
        "progress": progress.latest(run),
        "notes": notes.latest([run]),
        "proposal": single.proposal(run),
        "logged": run.from_log,
        "labels": list(masking.value(json.loads(run.labels)).items())[:MAX_LABELS],
        "parent": family.filter(name=run.parent).first() if run.parent else None,
        "children": _children(run),
        "can": {
            "resume": previews.serves(run, "resume"),
            "undo": previews.serves(run, "compensate") and bool(run.standing or run.unknown_writes),
            "pause": run.status in PAUSABLE,
            "close": run.status in CLOSABLE,
        },
    }
    return render(request, "dashboard/run.html", context)


@project_page()
def value(request: MemberRequest, run: Run) -> HttpResponse:
    """One of a step's payloads: a `window` of it, or else all of it as plain text."""
    step, part = step_queries.named(run, request.GET.get("step", "")), request.GET.get("part", "")
    found = step_panel.parts_of(step) if step and part in step_panel.PARTS else {}
    if step is None or part not in found:
        raise Http404
    whole = values.whole(found[part])
    if "window" not in request.GET:
        return HttpResponse(whole, content_type="text/plain; charset=utf-8")
    page = Paginator(whole, VALUE_WINDOW).get_page(request.GET["window"])
    context = {"run": run, "step": step, "part": part, "heading": step_panel.PARTS[part], "page": page}
    return sheet(request, "dashboard/value.html", context)


def _step_url(view: View) -> str:
    """Lacks only a step's id. Reversing an address for every row would take longer than the queries."""
    return view_url(view, step="x").removesuffix("x")


def _jumps(view: View, window: waterfall.Window, selected: Step | None) -> dict[str, str]:
    """A step that is not among the rows needs a window of its own, and no filter that would hide it."""
    shown = {step.name for step in window.steps}
    elsewhere = View(view.run, view.show if view.show == "problems" else "", zoom=view.zoom, back=view.back)
    targets = vars(jumps.jumps(view.run, selected))
    return {way: view_url(view if name in shown else elsewhere, step=name) for way, name in targets.items() if name}


def _children(run: Run) -> QuerySet[Run]:
    return Run.objects.of(run.project).select_related("project").filter(parent=run.name).order_by("-pk")[:MAX_CHILDREN]


def _version(run: Run, worker_alive: bool, incident: object) -> str:
    """Changes whenever the page would. Deliveries of actions are not events, so `seq` alone would miss them."""
    in_flight = Action.objects.filter(run=run, open=True, tries__gt=0).order_by("type", "position")
    state = (
        run.seq,
        run.project.gates_version,
        worker_alive,
        list(_children(run).values_list("pk", "seq")),
        run.parent and list(Run.objects.of(run.project).filter(name=run.parent).values_list("status", "compensated")),
        run.status == Status.COMPENSATING and executors.listening(run.project, run.agent),
        incident,
        list(in_flight.values_list("id", "status", "tries", "last_error")[:20]),
    )
    return hashlib.sha256(ascii(state).encode()).hexdigest()[:16]


def _chips(run: Run, show: str) -> list[Chip]:
    disputed = (
        step_queries.of(run).filter(watched=True, disputed=True).exclude(state__in=[State.FAILED, State.ORPHANED])
    )
    looks = labels.STEP | ({State.FAILED: labels.LOGGED_FAILURE} if run.from_log else {})
    chips = [
        Chip("", "All", run.steps),
        Chip("problems", "Problems", run.failed + run.orphaned + disputed.count()),
        Chip("writes", "Writes", run.writes),
        *(Chip(state, state, run.counts[state], look) for state, look in looks.items()),
    ]
    return [chip for chip in chips if chip.number or chip.show in ("", show)]
