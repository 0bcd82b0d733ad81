"""The decisions that need no preview: repair, probe, pause, close, decline and note."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from django.http import Http404, HttpResponse
from django.shortcuts import redirect
from django.urls import reverse

from dashboard.auth.access import DECIDERS, FORM, MemberRequest, project_page
from dashboard.forms import ApprovedQuery, Decision, Note, Repair
from dashboard.links import run_url
from dashboard.responses import attempt, done, sheet
from dashboard.run_page import step_panel, step_queries
from ledger.core.rules.recovery import decisions
from ledger.decisions import single
from ledger.models import Run, Step
from ledger.reads import notes


@dataclass(frozen=True)
class Prompt:
    heading: str
    explanation: str
    button: str
    recorded: str
    label: str = "Reason"
    form: type[Decision] = Decision


PAUSE = Prompt(
    "Pause",
    "The agent is refused its next step, and a step that is running now is left in doubt until its receipt comes. "
    "If undos are running, they stop after the one in flight.",
    "Pause the run",
    "Paused.",
)
CLOSE = Prompt(
    "Close",
    "This accepts the run as it is and takes it out of the inbox. Nothing is undone, steps in doubt stay in doubt, "
    "and its agent is refused from then on. It can still be undone, and after that resumed.",
    "Close the run",
    "Closed.",
)
DECLINE = Prompt(
    "Decline the undo of",
    "The first approval stops counting, and nothing is undone. Anyone can approve an undo again later.",
    "Decline the undo",
    "Declined.",
)
NOTE = Prompt(
    "Add a note to",
    "The note is shown at the top of the run, and beside each decision about it.",
    "Add the note",
    "Note added.",
    label="Note",
    form=Note,
)
PROBE = Prompt(
    "Probe a step of",
    "Its probe looks in the outside system for this step's effect. A clear answer settles the step.",
    "Send the probe",
    "The probe will be sent.",
)


def _ask(request: MemberRequest, run: Run, prompt: Prompt, rule: Callable[..., int], step: str = "") -> HttpResponse:
    failure = {}
    if request.method == "POST":
        failure = attempt(prompt.form(request.POST), partial(single.decide, run, rule, request.user.get_username()))
        if not failure:
            return done(request, prompt.recorded, run_url(run, step=step))
    return sheet(
        request,
        "dashboard/decision.html",
        {"run": run, "prompt": prompt, "is_note": prompt is NOTE, "notes": notes.latest([run]), **failure},
    )


def _step(request: MemberRequest, run: Run) -> Step:
    if step := step_queries.named(run, request.GET.get("step", "")):
        return step
    raise Http404


@project_page(DECIDERS, FORM)
def pause(request: MemberRequest, run: Run) -> HttpResponse:
    return _ask(request, run, PAUSE, decisions.pause)


@project_page(DECIDERS, FORM)
def close(request: MemberRequest, run: Run) -> HttpResponse:
    return _ask(request, run, CLOSE, decisions.close)


@project_page(DECIDERS, FORM)
def decline(request: MemberRequest, run: Run) -> HttpResponse:
    return _ask(request, run, DECLINE, partial(decisions.decline, seen=ApprovedQuery(request.GET).values()["seq"]))


@project_page(DECIDERS, FORM)
def note(request: MemberRequest, run: Run) -> HttpResponse:
    return _ask(request, run, NOTE, decisions.note)


@project_page(DECIDERS, FORM)
def probe(request: MemberRequest, run: Run) -> HttpResponse:
    name = _step(request, run).name
    return _ask(request, run, PROBE, partial(decisions.probe, name=name), name)


@project_page(DECIDERS, FORM)
def repair(request: MemberRequest, run: Run) -> HttpResponse:
    name, failure = _step(request, run).name, {}
    back = request.POST.get("back", "")  # The preview or the incident that this step was blocking.
    incident = reverse("incident", args=[run.project.slug])
    if not back.startswith((run_url(run, "resume"), run_url(run, "undo"), incident)):
        back = ""
    if request.method == "POST":
        rule: Callable[..., int] = partial(decisions.repair, name=name)
        failure = attempt(Repair(request.POST), partial(single.decide, run, rule, request.user.get_username()))
        if not failure:
            return redirect(back) if back else done(request, "Repair recorded.", run_url(run, step=name))
    # Read afresh: if the step changed under the person, they must see what it is now before they insist.
    context = {"run": run, "panel": step_panel.describe(run, _step(request, run)), "back": back, **failure}
    return sheet(request, "dashboard/repair.html", context | {"notes": notes.latest([run])})
