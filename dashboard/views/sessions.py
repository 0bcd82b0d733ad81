"""Signing in with a password or a one-time link, and out again."""

from django.contrib import auth
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.views.decorators.http import require_GET, require_http_methods, require_POST

from dashboard.auth import signin
from dashboard.auth.access import FORM
from ledger.accounts import users


@require_http_methods(FORM)
def sign_in(request: HttpRequest) -> HttpResponse:
    if request.method != "POST":
        return signin.keep_wanted(request, signin.page(request))
    form = signin.Credentials(request, request.POST)
    return signin.enter(request, form.get_user()) if form.is_valid() else signin.page(request, status=422, form=form)


@require_GET  # A HEAD from a link checker must not spend the link.
def link(request: HttpRequest, token: str) -> HttpResponse:
    user = users.redeem_link(token)
    if user is None:
        return signin.page(request, "That link has been used already, or has expired.", 403)
    response = signin.enter(request, user)
    signin.remember(request, "link", True)
    return response


@require_POST
def sign_out(request: HttpRequest) -> HttpResponse:
    auth.logout(request)
    return redirect("sign-in")
