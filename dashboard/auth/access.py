"""Who may see a page, and who may decide on it."""

from collections.abc import Callable
from functools import wraps
from typing import Concatenate

from django.contrib.auth.views import redirect_to_login
from django.core.exceptions import PermissionDenied
from django.http import Http404, HttpRequest, HttpResponseBase
from django.shortcuts import get_object_or_404
from django.views.decorators.http import require_http_methods

from dashboard.responses import came_from
from ledger.models import Member, Role, Run

READERS = (Role.VIEWER, Role.OPERATOR, Role.ADMIN)
DECIDERS = (Role.OPERATOR, Role.ADMIN)
ADMINS = (Role.ADMIN,)
READ, FORM, POST = ("GET", "HEAD"), ("GET", "HEAD", "POST"), ("POST",)


class MemberRequest(HttpRequest):
    """A request that `project_page` let in."""

    member: Member


View = Callable[..., HttpResponseBase]
ProjectView = Callable[Concatenate[MemberRequest, ...], HttpResponseBase]


def project_page(roles: tuple[Role, ...] = READERS, methods: tuple[str, ...] = READ) -> Callable[[ProjectView], View]:
    """Guards a view under /p/<project>/. A `run` in its address reaches the view as that project's `Run`."""

    def guard(view: ProjectView) -> View:
        @require_http_methods(methods)
        @wraps(view)
        def guarded(request: MemberRequest, project: str, run: str | None = None, **more: str) -> HttpResponseBase:
            if not request.user.is_authenticated:
                is_page = request.method == "GET" or "HX-Request" in request.headers  # A dialog is a page too.
                return redirect_to_login(request.get_full_path() if is_page else came_from(request))
            # To an outsider, a project looks the same whether or not it exists.
            members = Member.objects.select_related("project")
            request.member = get_object_or_404(members, user=request.user, project__slug=project)
            if request.member.role not in roles:
                raise PermissionDenied(f"This needs the role {' or '.join(roles)}, and yours is {request.member.role}.")
            if run is None:
                return view(request, **more)
            if "\0" in run:  # PostgreSQL refuses even to look for it.
                raise Http404
            found = get_object_or_404(Run.objects.of(request.member.project), name=run)
            found.project = request.member.project
            return view(request, found)

        return guarded

    return guard
