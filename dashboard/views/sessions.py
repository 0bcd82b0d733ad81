"""Signing in with a one-time link, and out again."""

from django.contrib import auth
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.utils.http import url_has_allowed_host_and_scheme
from django.views.decorators.http import require_GET, require_POST, require_safe

from ledger import accounts

# The link is opened from a terminal or a chat, so only a cookie can remember which page the person was after.
WANTED = "afterlog_wanted"
WANTED_SECONDS = 900


@require_safe
def sign_in(request: HttpRequest) -> HttpResponse:
    response = render(request, "dashboard/sign_in.html")
    if wanted := request.GET.get("next"):
        response.set_signed_cookie(WANTED, wanted, max_age=WANTED_SECONDS, httponly=True, samesite="Lax")
    return response


@require_GET  # A HEAD from a link checker must not spend the link.
def link(request: HttpRequest, token: str) -> HttpResponse:
    user = accounts.redeem_link(token)
    if user is None:
        return render(request, "dashboard/sign_in.html", {"spent": True}, status=403)
    auth.login(request, user)
    wanted = request.get_signed_cookie(WANTED, default="") or ""
    is_ours = wanted.startswith("/") and url_has_allowed_host_and_scheme(wanted, allowed_hosts=None)
    response = redirect(wanted if is_ours else "/")
    response.delete_cookie(WANTED, samesite="Lax")
    return response


@require_POST
def sign_out(request: HttpRequest) -> HttpResponse:
    auth.logout(request)
    return redirect("sign-in")
