"""Who carries out the project's undos, probes and resumes."""

import time

from django import forms
from django.http import HttpResponse

from dashboard.auth.access import ADMINS, FORM, MemberRequest, project_page
from dashboard.sending import stale
from dashboard.views.settings.changes import Context, posted, respond, submit
from ledger.delivery import executors


class NewExecutor(forms.Form):
    agent = forms.CharField(max_length=200, help_text="Its name, or * for every agent that has no address.")
    url = forms.CharField(
        label="Address",
        max_length=2000,
        widget=forms.URLInput,
        help_text="Adding an agent again replaces its address and secret.",
    )


@project_page(ADMINS, FORM)
def page(request: MemberRequest) -> HttpResponse:
    project, actor = request.member.project, request.user.get_username()

    form = NewExecutor(request.POST)

    def hosts() -> dict[str, str]:
        return {one.agent: one.host for one in project.executors.all()}

    def add(agent: str, url: str) -> Context:
        with stale.refusing(request, lambda: {agent: hosts().get(agent)}, form):
            return {"secret": executors.register(project, agent, url, actor)}

    def ping() -> str:
        executors.ping(project, posted(request, "agent"), actor)
        return "The executor answered the signed test call."

    def remove() -> str:
        executors.remove(project, posted(request, "agent"), actor)
        return "The executor was removed."

    return respond(
        request,
        "dashboard/settings/executors.html",
        lambda: {
            "executors": project.executors.order_by("agent"),
            "listening_since": time.time() - executors.LISTENING_SECONDS,
            "hosts": hosts(),
            "form": NewExecutor(),
        },
        ping=ping,
        remove=remove,
        add=lambda: submit(form, add),
    )
