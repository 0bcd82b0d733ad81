"""What every way of signing in shares: the page, the session, and where the person was going."""

import time
from typing import Any

from django.conf import settings
from django.contrib import auth
from django.contrib.auth.forms import AuthenticationForm
from django.contrib.auth.models import User
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.utils.encoding import iri_to_uri
from django.utils.http import url_has_allowed_host_and_scheme

BACKEND = "django.contrib.auth.backends.ModelBackend"
# A link is opened from a terminal or a chat, so only a cookie can remember which page the person was after.
WANTED = "afterlog_wanted"
# How long a half-finished sign-in is remembered, and how long a link stands in for a forgotten password.
RECENT_SECONDS = 900


class Credentials(AuthenticationForm):
    error_messages = {**AuthenticationForm.error_messages, "invalid_login": "That name and password do not match."}

    def clean_username(self) -> str:
        """Phones begin a word with a capital. Only the command line can make two names that differ in no more."""
        typed: str = self.cleaned_data["username"]
        alike = list(User.objects.filter(username__iexact=typed).values_list("username", flat=True)[:2])
        return alike[0] if len(alike) == 1 else typed


def locked_name(request: HttpRequest, credentials: dict[str, Any] | None) -> str:
    """Every spelling counts towards one lock, whether or not the account exists."""
    return str((credentials or request.POST).get("username") or "").lower()


def page(request: HttpRequest, problem: str = "", status: int = 200, form: Credentials | None = None) -> HttpResponse:
    context = {"form": form or Credentials(), "problem": problem, "provider": settings.AFTERLOG_OIDC.get("name")}
    return render(request, "dashboard/sign_in.html", context, status=status)


def keep_wanted(request: HttpRequest, response: HttpResponse) -> HttpResponse:
    if path := request.GET.get("next"):
        path = iri_to_uri(path)  # A header cannot hold every character.
        response.set_signed_cookie(
            WANTED, path, max_age=RECENT_SECONDS, httponly=True, samesite="Lax", secure=settings.SESSION_COOKIE_SECURE
        )
    return response


def wanted(request: HttpRequest) -> str:
    path = request.get_signed_cookie(WANTED, default="") or ""
    return path if path.startswith("/") and url_has_allowed_host_and_scheme(path, allowed_hosts=None) else "/"


def enter(request: HttpRequest, user: User, url: str = "") -> HttpResponse:
    auth.login(request, user, BACKEND)
    forget(request, "identity")
    response = redirect(url or wanted(request))
    response.delete_cookie(WANTED, samesite="Lax")
    return response


def remember(request: HttpRequest, name: str, value: Any) -> None:
    request.session[name] = [time.time(), value]


def recall(request: HttpRequest, name: str) -> Any:
    at, value = request.session.get(name, [0, None])
    return value if time.time() - at < RECENT_SECONDS else None


def forget(request: HttpRequest, name: str) -> None:
    request.session.pop(name, None)
