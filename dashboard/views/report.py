"""The report of runs or of an incident, and the form that asks for one."""

from django import forms
from django.http import HttpResponse, QueryDict
from django.shortcuts import render
from django.urls import reverse

from dashboard.auth.access import MemberRequest, project_page
from dashboard.forms import Moment, ids
from dashboard.report import formats, writing
from dashboard.report.formats import Format
from dashboard.report.subject import Request
from dashboard.text.values import line
from ledger.core.errors import Missing, Problem
from ledger.models import Project, Run
from ledger.reads import audit_log, incidents

LONGEST_ADDRESS = 4_000  # Gunicorn refuses a longer request line.
MOST_LINKS = 5


def _time(label: str, help_text: str) -> Moment:
    widget = forms.DateTimeInput({"type": "datetime-local"})
    return Moment(required=False, label=label, help_text=help_text, widget=widget)


class IncidentForm(forms.Form):
    agent = forms.CharField(required=False, strip=False, help_text="Leave it empty for runs that name no agent.")
    cause = forms.ChoiceField(
        required=False, label="Its runs", choices=[(cause, words[1]) for cause, words in incidents.CAUSES.items()]
    )
    since = _time("Since, in UTC", "Leave it empty for the latest such incident.")
    until = _time("Until, in UTC", "")


@project_page()
def report(request: MemberRequest) -> HttpResponse:
    project, runs = request.member.project, request.GET.getlist("run")
    form = IncidentForm(request.GET if runs or "cause" in request.GET else None)
    form.fields["cause"].required = not runs
    if not form.is_valid():
        return render(request, "dashboard/report/choose.html", {"form": form}, status=422 if form.is_bound else 200)
    try:
        document = writing.write(project, Request(runs, **form.cleaned_data))
    except Problem as problem:
        context = {"form": form, "problems": [problem.detail]}
        return render(
            request, "dashboard/report/choose.html", context, status=404 if isinstance(problem, Missing) else 422
        )
    if request.GET.get("format") in tuple(Format):
        return formats.response(document, Format(request.GET["format"]))
    runs = audit_log.meant(project, runs)
    back = reverse("run", args=[project.slug, runs[0]]) if len(runs) == 1 else reverse("inbox", args=[project.slug])
    links = [
        ("← Back to the run" if len(runs) == 1 else "← Back to the inbox", back),
        ("Another incident", request.path),
        ("Download Markdown", f"{request.get_full_path()}&format={Format.MARKDOWN}"),
        ("Download HTML", f"{request.get_full_path()}&format={Format.HTML}"),
    ]
    return formats.response(document, Format.HTML, links)


def links(project: Project, query: QueryDict) -> list[tuple[str, str]]:
    """For the page of an incident, or of rows selected in the inbox. They still work once the runs have recovered."""

    def address(**chosen: str | list[str]) -> str:
        return reverse("report", args=[project.slug], query=chosen)

    if query.get("cause") in incidents.CAUSES:
        return [("Incident report", address(agent=query.get("agent", ""), cause=query.get("cause", "")))]
    keys = [key.partition(":") for key in query.getlist("incident")[:MOST_LINKS]]
    found = [
        (f"Report: {line(agent, 40) or 'runs'} {incidents.CAUSES[cause][1]}", address(agent=agent, cause=cause))
        for cause, _, agent in keys
        if cause in incidents.CAUSES
    ]
    names = list(Run.objects.of(project).filter(pk__in=ids(query.getlist("run"))).values_list("name", flat=True))
    if names and len(url := address(run=names)) <= LONGEST_ADDRESS:
        found.append(("Report: the selected runs", url))
    return found
