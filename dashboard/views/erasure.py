"""Erasing a run from its page."""

from django import forms
from django.http import HttpResponse

from dashboard.auth.access import ADMINS, FORM, MemberRequest, project_page
from dashboard.forms import Decision
from dashboard.links import run_url
from dashboard.responses import attempt, done, sheet
from ledger.audit import erase, sqlite_scrub
from ledger.models import Run


class Erasure(Decision):
    understood = forms.BooleanField(error_messages={"required": "Tick the box to confirm that this cannot be undone."})


@project_page(ADMINS, FORM)
def page(request: MemberRequest, run: Run) -> HttpResponse:
    failure = {}
    if request.method == "POST":
        actor = request.user.get_username()
        failure = attempt(Erasure(request.POST), lambda reason, **_: erase.erase_run(run, actor, reason))
        if not failure:
            left = sqlite_scrub.clear_if_brief()
            said = f"Erased, but the values may still be in the database's files. {left}" if left else "Erased."
            return done(request, said, run_url(run))
    context = {
        "run": run,
        "live": run.status in erase.LIVE,
        "children": Run.objects.of(run.project).filter(parent=run.name).count(),
        "beyond_reach": sqlite_scrub.beyond_reach(),
    }
    return sheet(request, "dashboard/erase.html", context | failure)
