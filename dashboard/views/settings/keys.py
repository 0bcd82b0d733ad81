"""The project's API keys."""

from django import forms
from django.http import HttpResponse

from dashboard.auth.access import ADMINS, FORM, MemberRequest, project_page
from dashboard.views.settings.changes import posted, respond, submit
from ledger.accounts import api_keys
from ledger.models import Role

REVOKED_SHOWN = 10


class NewKey(forms.Form):
    label = forms.CharField(label="What is it for?", max_length=100, required=False)
    role = forms.ChoiceField(choices=Role.choices, help_text="Any key but an agent's acts in your name.")
    agent = forms.CharField(
        max_length=200, required=False, help_text="For an agent's key: its name. The key then reaches no other agent."
    )


@project_page(ADMINS, FORM)
def page(request: MemberRequest) -> HttpResponse:
    project = request.member.project
    keys = project.keys.select_related("user")

    def revoke() -> str:
        key = api_keys.revoke_key(posted(request, "key"), request.user.get_username(), project)
        return f"The key {key.prefix} no longer works."

    return respond(
        request,
        "dashboard/settings/keys.html",
        lambda: {
            "keys": keys.filter(revoked_at=None).order_by("-pk"),
            "revoked": keys.exclude(revoked_at=None).order_by("-revoked_at")[:REVOKED_SHOWN],
            "form": NewKey(),
        },
        revoke=revoke,
        create=lambda: submit(
            NewKey(request.POST), lambda **fields: {"secret": api_keys.create_own_key(request.member, **fields)}
        ),
    )
