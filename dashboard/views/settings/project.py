"""A project's rules, and making another project."""

from typing import Any

from django import forms
from django.http import HttpResponse
from django.shortcuts import redirect, render

from dashboard.auth.access import ADMINS, DECIDERS, FORM, MemberRequest, project_page
from dashboard.sending import stale
from dashboard.views.settings.changes import Context, respond, submit
from ledger.accounts import projects
from ledger.audit import retention
from ledger.models import Project

WEEK = 7 * 86400


class Rules(forms.Form):
    second_person = forms.BooleanField(
        required=False,
        label="A second person confirms every undo",
        help_text="The first approval starts nothing. Another operator or admin must approve the same plan.",
    )
    allow_auto_resume = forms.BooleanField(
        required=False,
        label="Allow automatic resume",
        help_text="A run whose agent asked for it may go on without a person, if no effect is in doubt.",
    )
    pickup_seconds = forms.IntegerField(
        min_value=1,
        max_value=WEEK,
        label="Seconds for an agent to pick up a resumed run",
        help_text="If it has not started by then, the run comes back to the inbox.",
    )
    trace_url = forms.CharField(
        required=False,
        max_length=500,
        label="Address of a trace",
        help_text="Steps and runs that have a trace id link to it, "
        "as in https://traces.example/trace/{trace_id}?span={span_id}",
    )
    retention_days = forms.IntegerField(
        required=False,
        min_value=1,
        max_value=36_500,
        label="Days until a finished run is erased",
        help_text="Its arguments, results, titles and labels are destroyed for good, and its undos with them. "
        "This applies at once to older runs, idle ones included, but never to one that needs a person. "
        "Leave it empty to keep everything.",
    )


class NewProject(forms.Form):
    name = forms.CharField(
        max_length=50, help_text="Letters, digits, hyphens and underscores. Every record holds it, so it cannot change."
    )


@project_page(ADMINS, FORM)
def rules(request: MemberRequest) -> HttpResponse:
    project = request.member.project
    form = Rules(request.POST)

    def save(**chosen: Any) -> str | Context:
        with stale.refusing(request, lambda: _current(project), form):
            days, before = chosen["retention_days"], _current(project)["retention_days"]
            if days and (before is None or days < before) and request.POST.get("erase_after") != str(days):
                return {
                    "form": form,
                    "erase_after": days,
                    "erased_at_once": retention.older_than(project, days).count(),
                }
            projects.set_rules(project, request.user.get_username(), **chosen)
        return "The rules were saved."

    return respond(
        request,
        "dashboard/settings/rules.html",
        lambda: {
            "form": Rules(initial=_current(project)),
            "alone": project.members.filter(role__in=DECIDERS).count() < 2,
        },
        save=lambda: submit(form, save),
    )


def _current(project: Project) -> dict[str, Any]:
    stored: dict[str, Any] = Project.objects.values(*Rules.base_fields).get(pk=project.pk)
    return stored | {"pickup_seconds": round(stored["pickup_seconds"])}


@project_page(ADMINS, FORM)
def create(request: MemberRequest) -> HttpResponse:
    form = NewProject(request.POST or None)
    made = submit(form, lambda name: projects.create_project(name, request.member.user).slug)
    if isinstance(made, str):
        return redirect("start", made)
    return render(request, "dashboard/settings/new_project.html", made, status=422 if form.errors else 200)
