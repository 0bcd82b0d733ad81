"""What undoes the steps that declared no undo: a request, or another tool."""

from django import forms
from django.http import HttpResponse

from dashboard.auth.access import ADMINS, FORM, MemberRequest, project_page
from dashboard.sending import stale
from dashboard.views.settings.changes import posted, respond, submit
from ledger.core.errors import BadConfiguration, Problem
from ledger.delivery import default_undos, request_settings


class NewUndo(forms.Form):
    tool = forms.CharField(max_length=200, help_text="Its exact name, as on the timeline.")
    undo = forms.CharField(
        label="Undone by", max_length=200, help_text="A tool of your executor. It gets the step's own arguments."
    )


@project_page(ADMINS, FORM)
def page(request: MemberRequest) -> HttpResponse:
    project, actor = request.member.project, request.user.get_username()

    form = NewUndo(request.POST)

    def add(tool: str, undo: str) -> str:
        with stale.refusing(request, lambda: {tool: default_undos.tools(project).get(tool)}, form):
            default_undos.name(project, tool, undo, actor)
        return "The default undo was saved."

    def remove() -> str:
        default_undos.remove(project, posted(request, "tool"), actor)
        return "The default undo was removed."

    def delete() -> str:
        kind, _, subject = posted(request, "request").partition(" ")
        try:
            request_settings.put(project, actor, "Deleted in the dashboard", subject, {kind: None})
        except Problem as problem:
            raise BadConfiguration(problem.detail) from None
        return "The request was deleted."

    return respond(
        request,
        "dashboard/settings/undos.html",
        lambda: {
            "undos": list((named := default_undos.tools(project)).items()),
            "named": named,
            "form": NewUndo(),
            "requests": request_settings.current(project),
        },
        add=lambda: submit(form, add),
        remove=remove,
        delete=delete,
    )
