"""One's own password, mail address and single sign-on."""

from typing import Any, TypeVar, cast

from django import forms
from django.conf import settings
from django.contrib import auth
from django.contrib.auth.decorators import login_required
from django.contrib.auth.models import User
from django.http import HttpRequest, HttpResponse
from django.views.decorators.http import require_http_methods

from dashboard.auth import signin
from dashboard.auth.access import FORM
from dashboard.views.account.passwords import NewPassword
from dashboard.views.settings.changes import Change, Context, respond, submit
from ledger.accounts import users

F = TypeVar("F", bound=forms.Form)


class Address(forms.Form):
    email = forms.EmailField(max_length=254, required=False)


def _proved(form: F, request: HttpRequest, user: User) -> F:
    """Each form here adds a way in, so a borrowed browser is not enough. A fresh link is: that is how one resets."""
    if not user.has_usable_password() or signin.recall(request, "link"):
        return form

    def check(password: str) -> None:
        # Through the backends, so that wrong guesses count towards the same lock as at the door.
        if auth.authenticate(request, username=user.username, password=password) is None:
            raise forms.ValidationError("That is not your current password.")

    widget = forms.PasswordInput({"autocomplete": "current-password"})
    proof = forms.CharField(label="Current password", strip=False, widget=widget, validators=[check])
    form.fields = {"password": proof, **form.fields}
    return form


@require_http_methods(FORM)
@login_required
def page(request: HttpRequest) -> HttpResponse:
    user = cast(User, request.user)
    person = signin.recall(request, "identity")
    connected = user.identities.exists()

    def form(kind: Any, name: str, **options: Any) -> Any:
        data = request.POST if request.POST.get("do") == name else None
        return _proved(kind(data=data, auto_id=f"{name}-%s", **options), request, user)

    def set_password(new_password1: str, **_: str) -> str:
        users.set_password(user, new_password1, user.username)
        auth.update_session_auth_hash(request, user)
        signin.forget(request, "link")
        return "The password was saved, and your other browsers were signed out."

    def set_email(email: str, **_: str) -> str:
        users.set_email(user, email)
        return "The address was saved."

    def connect(**_: str) -> str:
        users.connect_identity(user, person["issuer"], person["subject"])
        signin.forget(request, "identity")
        return "Single sign-on is connected."

    shown: Context = {"provider": settings.AFTERLOG_OIDC.get("name"), "connected": connected, "pending": person}
    changes: dict[str, Change] = {}
    # With a password of their own making, someone whom the provider has since shut out could still get in.
    if user.has_usable_password() or not connected or signin.recall(request, "link"):
        shown["password"] = form(NewPassword, "password", user=user)
        shown["email"] = form(Address, "email", initial={"email": user.email})
        changes["password"] = lambda: submit(shown["password"], set_password)
        changes["email"] = lambda: submit(shown["email"], set_email)
    if person:
        shown["connect"] = form(forms.Form, "connect")
        changes["connect"] = lambda: submit(shown["connect"], connect)
    return respond(request, "dashboard/account/profile.html", lambda: shown, **changes)
