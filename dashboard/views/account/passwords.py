"""Resetting a password by mail. No admin has a part in it: an account may belong to projects that are not theirs."""

import logging
from hashlib import sha256
from smtplib import SMTP, SMTPResponseException
from typing import Any, cast

from django.conf import settings
from django.contrib.auth.forms import PasswordResetForm, SetPasswordForm
from django.contrib.auth.models import User
from django.contrib.auth.views import PasswordResetConfirmView
from django.core.cache import cache
from django.core.mail.backends.smtp import EmailBackend
from django.core.mail.message import sanitize_address
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_http_methods

from dashboard.auth import signin
from dashboard.auth.access import FORM
from ledger.accounts import users

logger = logging.getLogger(__name__)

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
    sent = form is not None and form.is_valid() and _mail_link(request, form)
    status = 502 if form and form.non_field_errors() else 200
    return render(request, "dashboard/account/forgot.html", {"form": form, "sent": sent}, status=status)


def _mail_link(request: HttpRequest, form: PasswordResetForm) -> bool:
    address = form.cleaned_data["email"]
    pause = f"reset:{sha256(address.lower().encode()).hexdigest()}"
    if not cache.add(pause, True, MAIL_PAUSE_SECONDS):
        return True
    try:
        _offer_mail(address)
    except (OSError, ValueError) as error:
        cache.delete(pause)
        logger.warning("The mail server would not take a reset link: %s.", type(error).__name__)
        form.add_error(None, "The mail server is not taking mail for that address, so no link was sent.")
        return False
    form.save(  # It logs a later failure, and must not show it: only an address with an account gets this far.
        request=request,
        subject_template_name="dashboard/account/reset_subject.txt",
        email_template_name="dashboard/account/reset_mail.txt",
        extra_email_context={"base": settings.AFTERLOG_URL},  # Never the Host header, which the asker sets.
    )
    return True


def _offer_mail(address: str) -> None:
    """Begins a mail and drops it. This is done for every address, so that a refusal tells nothing of accounts."""
    with EmailBackend() as backend:
        server = cast(SMTP, backend.connection)
        server.ehlo_or_helo_if_needed()
        for ask, who in ((server.mail, settings.DEFAULT_FROM_EMAIL), (server.rcpt, address)):
            code, reply = ask(sanitize_address(who, "utf-8"))
            if code not in (250, 251):
                raise SMTPResponseException(code, reply)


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

    def render_to_response(self, context: dict[str, Any], **options: Any) -> HttpResponse:
        has_used_it = self.kwargs["token"] == self.reset_url_token and self.user == self.request.user
        if not self.validlink and has_used_it and self.request.method == "GET":  # And has come Back.
            return redirect("home")
        return super().render_to_response(context, **options)
