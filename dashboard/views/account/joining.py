"""Accepting an invitation: as the user who is signed in, or as a new one."""

from typing import Any

from django import forms
from django.conf import settings
from django.contrib.auth import password_validation
from django.contrib.auth.forms import UsernameField
from django.contrib.auth.models import User
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse
from django.views.decorators.http import require_http_methods

from dashboard.auth import signin
from dashboard.auth.access import FORM
from dashboard.views.account.passwords import ADVICE
from dashboard.views.settings.changes import submit
from ledger.accounts import invitations, users

TEMPLATE = "dashboard/account/join.html"


class Newcomer(forms.Form):
    username = UsernameField(max_length=150, help_text="It stands beside your decisions, and cannot be changed.")


class NewcomerWithPassword(Newcomer):
    email = forms.EmailField(max_length=254, required=False, help_text="Only for resetting your password.")
    password = forms.CharField(
        strip=False, help_text=ADVICE, widget=forms.PasswordInput({"autocomplete": "new-password"})
    )

    def clean_password(self) -> Any:
        user = User(username=self.cleaned_data.get("username", ""), email=self.cleaned_data.get("email", ""))
        password_validation.validate_password(self.cleaned_data["password"], user)
        return self.cleaned_data["password"]


@require_http_methods(FORM)
def join(request: HttpRequest, token: str) -> HttpResponse:
    invitation = invitations.find(token)
    joined = f"joined {users.digest(token)}"
    if invitation is None:
        # Whoever came Back from accepting it has lost nothing.
        return redirect(request.session[joined]) if joined in request.session else render(request, TEMPLATE, status=404)
    inbox = reverse("inbox", args=[invitation.project.slug])
    data = request.POST if request.method == "POST" else None
    person = signin.recall(request, "identity")
    context: dict[str, Any] = {"invitation": invitation}

    if isinstance(user := request.user, User):
        form = forms.Form(data)
        if isinstance(submit(form, lambda: invitations.accept(invitation, user).role), str):
            request.session[joined] = inbox
            return redirect(inbox)
        context["held"] = user.memberships.filter(project=invitation.project).values_list("role", flat=True).first()
    else:
        newcomer = User()

        def create(username: str, email: str = "", password: str | None = None) -> str:
            newcomer.username, newcomer.email = username, email
            newcomer.set_password(password)
            identity = (person["issuer"], person["subject"]) if person else None
            return invitations.accept_as_newcomer(invitation, newcomer, identity).role

        form = Newcomer(data, initial={"username": person["name"]}) if person else NewcomerWithPassword(data)
        if isinstance(submit(form, create), str):
            request.session[joined] = inbox
            return signin.enter(request, newcomer, inbox)
        context["provider"] = not person and settings.AFTERLOG_OIDC.get("name")
    return render(request, TEMPLATE, context | {"form": form}, status=422 if form.errors else 200)
