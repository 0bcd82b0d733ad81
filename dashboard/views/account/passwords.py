"""Resetting a password by mail. No admin has a part in it: an account may belong to projects that are not theirs."""

from hashlib import sha256
from typing import Any

from django.conf import settings
from django.contrib.auth.forms import PasswordResetForm, SetPasswordForm
from django.contrib.auth.models import User
from django.contrib.auth.views import PasswordResetConfirmView
from django.core.cache import cache
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_http_methods

from dashboard.auth import signin
from dashboard.auth.access import FORM
from ledger.accounts import users

ADVICE = "At least 12 characters, and neither common nor like your name."
MAIL_PAUSE_SECONDS = 60  # For each address, so that the form cannot flood a mailbox.


class NewPassword(SetPasswordForm):  # type: ignore[type-arg]
    def __init__(self, user: User, *args: Any, **options: Any) -> None:
        super().__init__(user, *args, **options)
        self.fields["new_password1"].help_text = ADVICE
        self.fields["new_password2"].label, self.fields["new_password2"].help_text = "New password again", ""


@require_http_methods(FORM)
def forgot(request: HttpRequest) -> HttpResponse:
    form = PasswordResetForm(request.POST or None) if settings.AFTERLOG_SENDS_MAIL else None
    sent = form is not None and form.is_valid()
    if form and sent:
        mailbox = sha256(form.cleaned_data["email"].lower().encode()).hexdigest()
        if cache.add(f"reset:{mailbox}", True, MAIL_PAUSE_SECONDS):
            form.save(
                request=request,
                subject_template_name="dashboard/account/reset_subject.txt",
                email_template_name="dashboard/account/reset_mail.txt",
                extra_email_context={"base": settings.AFTERLOG_URL},  # Never the Host header, which the asker sets.
            )
    return render(request, "dashboard/account/forgot.html", {"form": form, "sent": sent})


class MailedPassword(NewPassword):
    def save(self, commit: bool = True) -> User:
        user: User = self.user
        users.set_password(user, self.cleaned_data["new_password1"], user.username, by_mail=True)
        return user


class Reset(PasswordResetConfirmView):
    form_class = MailedPassword
    template_name = "dashboard/account/reset.html"
    post_reset_login = True
    post_reset_login_backend = signin.BACKEND
    success_url = "/"
