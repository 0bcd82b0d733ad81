"""The channels that hear of a project's incidents."""

from django import forms
from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect, render

from dashboard.auth.access import ADMINS, FORM, MemberRequest, project_page
from dashboard.sending import stale
from ledger.alerts import channels
from ledger.alerts.services import Unanswered
from ledger.core.errors import BadConfiguration

INTERVALS = (0, 5, 15, 30, 60, 240, 1440)  # Minutes. The command takes any number.


def _interval(minutes: int) -> tuple[int, str]:
    if not minutes:
        return 0, "No reminders"
    return minutes, f"Remind after {minutes} min" if minutes % 60 else f"Remind after {minutes // 60} h"


class NewChannel(forms.Form):
    # Not even a refused address is sent back to the browser.
    url = forms.CharField(
        label="Address",
        help_text="It holds secrets, so it is never shown again.",
        widget=forms.PasswordInput({"autocomplete": "off"}),
    )
    name = forms.CharField(
        required=False, max_length=channels.LONGEST_NAME, help_text="Optional. It tells this channel from others."
    )
    remind = forms.TypedChoiceField(
        label="If nobody acts", choices=list(map(_interval, INTERVALS)), coerce=int, initial=channels.REMIND_MINUTES
    )


class Change(forms.Form):
    do = forms.ChoiceField(choices=[(word, word) for word in ("test", "remind", "remove")])
    channel = forms.IntegerField()
    remind = forms.IntegerField(label="Minutes until a reminder", required=False)


@project_page(ADMINS, FORM)
def alerts(request: MemberRequest) -> HttpResponse:
    project = request.member.project
    form = NewChannel(request.POST if request.POST.get("do") == "add" else None)
    problems = []
    try:
        if said := _add(request, form) if form.is_bound else _change(request) if "do" in request.POST else "":
            messages.success(request, said)
            return redirect("settings-alerts", project.slug)
    except BadConfiguration as error:
        if form.is_bound:
            form.add_error("url", str(error))
        else:
            problems.append(str(error))
    rows = [
        (channel, [_interval(minutes) for minutes in sorted({*INTERVALS, channel.remind_minutes})])
        for channel in project.channels.defer("url").order_by("pk")
    ]
    context = {"channels": rows, "form": form, "problems": problems}
    return render(request, "dashboard/settings/alerts.html", context, status=422 if problems or form.errors else 200)


def _add(request: MemberRequest, form: NewChannel) -> str:
    if not form.is_valid():
        return ""
    given = form.cleaned_data
    actor = request.user.get_username()
    channel = channels.add(request.member.project, given["url"], actor, given["remind"], given["name"])
    return f"Added channel {channel.pk}, {channel}. Send a test to be sure of it."


def _change(request: MemberRequest) -> str:
    form = Change(request.POST)
    if not form.is_valid():
        raise BadConfiguration("The form was incomplete. Load the page again.")
    given, actor = form.cleaned_data, request.user.get_username()
    channel = channels.find(request.member.project, given["channel"])
    named = f"channel {channel.pk}, {channel}"
    if given["do"] == "remove":
        channels.remove(channel, actor)
        return f"Removed {named}."
    if given["do"] == "remind":
        minutes = request.member.project.channels.filter(pk=channel.pk).values_list("remind_minutes", flat=True)
        with stale.refusing(request, lambda: {"remind": minutes.first()}, form):
            channels.remind_every(channel, given["remind"] or 0, actor)
        return f"Saved the reminders of {named}."
    if error := channels.send_test(channel, actor):
        went = "was sent to" if isinstance(error, Unanswered) else "did not reach"
        raise BadConfiguration(f"The test {went} {named}. {error}")
    return f"The test reached {named}."
