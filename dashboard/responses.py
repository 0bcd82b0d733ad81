"""Ways of answering that several pages share."""

from collections.abc import Callable
from typing import Any
from urllib.parse import urlsplit

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.utils.http import url_has_allowed_host_and_scheme
from django_htmx.http import HttpResponseClientRedirect

from dashboard.forms import Decision
from ledger.core.errors import Problem


def is_current(request: HttpRequest, version: str) -> bool:
    """Whether this is a poll from a page that already shows `version`."""
    return request.headers.get("Afterlog-Version") == version


def unchanged() -> HttpResponse:
    return HttpResponse(status=204)


def came_from(request: HttpRequest) -> str:
    """The page that a form was sent from. Its own address may not open with a GET."""
    try:
        path = urlsplit(request.headers.get("Referer", ""))._replace(scheme="", netloc="").geturl()
    except ValueError:
        return "/"
    return path if path.startswith("/") and url_has_allowed_host_and_scheme(path, allowed_hosts=None) else "/"


def _in_dialog(request: HttpRequest) -> bool:
    return bool(getattr(request, "htmx", False))


def sheet(request: HttpRequest, template: str, context: dict[str, Any]) -> HttpResponse:
    """A decision's form: bare for the dialog, or else as a page of its own."""
    frame = "dashboard/frames/dialog.html" if _in_dialog(request) else "dashboard/frames/sheet.html"
    status = 200 if not context.get("problems") else 409 if context.get("refused") else 422
    return render(request, template, {**context, "frame": frame}, status=status)


def attempt(form: Decision, decide: Callable[..., object]) -> dict[str, Any]:
    """Calls `decide` with the form's fields. Returns nothing if it worked, or what a sheet needs to say why not."""
    if not form.is_valid():
        return {"problems": form.problems(), "typed": form.data}
    try:
        decide(**form.cleaned_data)
    except Problem as problem:
        return {"problems": [problem.detail], "refused": problem.code, "typed": form.data}
    return {}


def done(request: HttpRequest, message: str, url: str) -> HttpResponse:
    messages.success(request, message)
    return HttpResponseClientRedirect(url) if _in_dialog(request) else redirect(url)
