"""Verifying, sealing and exporting the record. A viewer may do all three, since an auditor decides nothing."""

from django.contrib import messages
from django.http import HttpResponse, StreamingHttpResponse
from django.shortcuts import redirect
from django.views.decorators.http import require_POST

from dashboard import downloads
from dashboard.auth.access import MemberRequest, project_page
from ledger.audit import scheduled_verify, seals
from ledger.models import Run


@require_POST
@project_page()
def verify(request: MemberRequest) -> HttpResponse:
    scheduled_verify.request(request.member.project)
    return redirect("audit", request.member.project.slug)


@require_POST
@project_page()
def seal(request: MemberRequest) -> HttpResponse:
    project = request.member.project
    try:
        return downloads.of_seal(project, seals.seal(project, whole=True))
    except seals.CannotSeal as error:
        messages.error(request, f"No seal was made. {error}")
        return redirect("audit", project.slug)


@require_POST
@project_page()
def export(request: MemberRequest, run: Run | None = None) -> StreamingHttpResponse:
    return downloads.of_export(request.member.project, request.user.get_username(), run.name if run else None)
