"""Verifying, sealing and exporting the record. An export masks no secret, so it is an admin's."""

from django.contrib import messages
from django.http import HttpResponse, StreamingHttpResponse
from django.shortcuts import redirect

from dashboard import downloads
from dashboard.auth.access import ADMINS, POST, READERS, MemberRequest, project_page
from dashboard.sending import once
from ledger.audit import keyring, scheduled_verify, seals
from ledger.models import Run


@project_page(READERS, POST)
def verify(request: MemberRequest) -> HttpResponse:
    scheduled_verify.request(request.member.project)
    return redirect("audit", request.member.project.slug)


@project_page(READERS, POST)
def seal(request: MemberRequest) -> HttpResponse:
    project = request.member.project
    try:
        return downloads.of_seal(project, seals.seal(project, whole=True))
    except keyring.CannotSeal as error:
        messages.error(request, f"No seal was made. {error}")
        return redirect("audit", project.slug)


@project_page(ADMINS, POST)
def export(request: MemberRequest, run: Run | None = None) -> StreamingHttpResponse:
    project, actor = request.member.project, request.user.get_username()
    return downloads.of_export(project, actor, run.name if run else None, is_recorded=once.repeats_download(request))
