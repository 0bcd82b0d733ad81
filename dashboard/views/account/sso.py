"""Signing in through an OpenID provider."""

from django.conf import settings
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.views.decorators.http import require_GET

from dashboard.auth import oidc, signin
from ledger.models import Identity


@require_GET  # The pages' policy lets no form lead to another site.
def begin(request: HttpRequest) -> HttpResponse:
    if not settings.AFTERLOG_OIDC:
        raise Http404
    try:
        return signin.keep_wanted(request, oidc.depart(request))
    except oidc.Failed as error:
        return signin.page(request, str(error), 502)


@require_GET
def callback(request: HttpRequest) -> HttpResponse:
    if not settings.AFTERLOG_OIDC:
        raise Http404
    try:
        person = oidc.arrive(request)
    except oidc.Failed as error:
        return signin.page(request, str(error), 403)
    if known := Identity.objects.filter(issuer=person["issuer"], subject=person["subject"]).first():
        if not known.user.is_active:
            return signin.page(request, "This account has been switched off.", 403)
        return signin.enter(request, known.user)

    # A stranger is never matched to an account by name or mail: they prove it is theirs, or bring an invitation.
    wanted = signin.wanted(request)
    if request.user.is_authenticated or wanted.startswith("/join/"):
        request.session.cycle_key()
        signin.remember(request, "identity", person)
        return redirect("account" if request.user.is_authenticated else wanted)
    problem = (
        f"{person['name']} has no account here. Ask an admin for an invitation. "
        "If you have an account, sign in another way and connect it under Your account."
    )
    return signin.page(request, problem, 403)
