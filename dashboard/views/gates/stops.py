"""Making a stop, and lifting one."""

from django.contrib import messages
from django.core.exceptions import PermissionDenied
from django.http import HttpResponse
from django.shortcuts import redirect, render

from dashboard.auth.access import ADMINS, DECIDERS, FORM, MemberRequest, project_page
from dashboard.forms import Decision
from dashboard.views.gates.forms import NewStop
from ledger.core.enums import Reason
from ledger.core.errors import Problem
from ledger.core.json_text import line
from ledger.gates import changes
from ledger.reads import incidents
from ledger.reads.figures import gate_use


@project_page(DECIDERS, FORM)
def make(request: MemberRequest) -> HttpResponse:
    project = request.member.project
    form = NewStop(request.POST if request.method == "POST" else None, initial={"agent": request.GET.get("agent")})
    if form.is_valid():
        try:
            changes.stop(project, request.user.get_username(), form.definition)
        except Problem as problem:
            form.add_error(None, problem.detail)
        else:
            messages.success(request, " ".join(["The stop is in force.", *gate_use.warnings(project, form.definition)]))
            return redirect("inbox", project.slug)
    return render(request, "dashboard/gates/stop.html", {"form": form}, status=422 if form.errors else 200)


@project_page(DECIDERS, FORM)
def lift(request: MemberRequest) -> HttpResponse:
    project, form = request.member.project, Decision(request.POST)
    stop = project.stops.filter(id=line(request.GET.get("stop", ""))).first()
    stopped = incidents.find(project, "", Reason.STOPPED)
    is_admin = request.member.role in ADMINS
    context = {"stop": stop, "stopped": stopped}
    if stop and stop.for_admin and not is_admin:
        raise PermissionDenied("A restore placed this stop, so only an admin can lift it.")
    if request.method != "POST" or stop is None:
        return render(request, "dashboard/gates/lift.html", context)
    if not form.is_valid():
        return render(request, "dashboard/gates/lift.html", context | {"problems": form.problems()}, status=422)
    try:
        changes.lift(project, request.user.get_username(), stop.id, form.cleaned_data["reason"], is_admin=is_admin)
    except Problem:  # Someone else has just done so.
        return redirect(request.get_full_path())
    messages.success(request, "The stop was lifted." + (" These runs wait for you to resume them." if stopped else ""))
    return redirect(stopped.path) if stopped else redirect("inbox", project.slug)
