"""A project with no runs yet: how to send the first."""

from django.conf import settings
from django.http import HttpResponse
from django.shortcuts import redirect, render

from dashboard.auth.access import ADMINS, POST, MemberRequest, project_page
from dashboard.links import run_url
from dashboard.responses import is_current, unchanged
from dashboard.views.upload import Upload
from ledger.accounts import api_keys
from ledger.models import Role, Run

WAITING = "empty"


def instructions(request: MemberRequest, key: str = "") -> HttpResponse:
    context = {"url": settings.AFTERLOG_URL, "key": key, "version": WAITING, "is_admin": request.member.role in ADMINS}
    return render(request, "dashboard/start.html", context | {"form": Upload()})


@project_page()
def start(request: MemberRequest) -> HttpResponse:
    project = request.member.project
    if runs := list(Run.objects.of(project).select_related("project")[:2]):
        return redirect(run_url(runs[0])) if len(runs) == 1 else redirect("inbox", project.slug)
    return unchanged() if is_current(request, WAITING) else instructions(request)


@project_page(ADMINS, POST)
def first_key(request: MemberRequest) -> HttpResponse:
    return instructions(request, api_keys.create_key(request.member.project, Role.AGENT, request.user.get_username()))
