"""The Gates page, and the form that tries a gate out and saves it."""

import json
from dataclasses import dataclass
from typing import Any

from django.contrib import messages
from django.db.models import Q
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.utils.safestring import SafeString

from dashboard.auth.access import ADMINS, FORM, MemberRequest, project_page
from dashboard.sending import stale
from dashboard.text import gates as words
from dashboard.views.gates.forms import GateDraft
from ledger.core.errors import BadConfiguration, Problem
from ledger.core.gates import expressions
from ledger.core.gates.definitions import EVERY
from ledger.core.json_text import line, whole_numbers
from ledger.gates import changes, trial
from ledger.models import Gate, Project, Role
from ledger.reads.figures import gate_use


@dataclass(frozen=True)
class Row:
    gate: Gate
    sentence: SafeString
    reason: str
    today: str
    used: str
    percent: int | None
    can_be_passed: bool


@project_page()
def page(request: MemberRequest) -> HttpResponse:
    project = request.member.project
    unbound = project.keys.filter(Q(role=Role.AGENT, agent="") | Q(role=Role.ADMIN), revoked_at=None).count()
    rows = [_row(gate, bool(unbound)) for gate in project.gates.order_by("name")]
    named = any(stop.reach.agent != EVERY for stop in project.stops.all())
    return render(request, "dashboard/gates/list.html", {"rows": rows, "unbound": unbound, "stops_name_agents": named})


@project_page(ADMINS, FORM)
def edit(request: MemberRequest) -> HttpResponse:
    """The gate `name`, or a new one."""
    project, name = request.member.project, line(request.GET.get("name", ""))
    terms = _terms(project, name)
    if name and not terms["then"] and request.method != "POST":  # As when coming Back from removing it.
        messages.info(request, f"There is no gate {name}.")
        return redirect("gates", project.slug)
    form = GateDraft(
        request.POST if request.POST.get("do") in ("try", "save") else None, initial=terms | {"name": name}
    )
    form.fields["name"].disabled = bool(name)
    context: dict[str, Any] = {"form": form, "name": name, "terms": terms}
    try:
        if done := _change(request, project, name, form, context):
            messages.success(request, done)
            return redirect("gates", project.slug)
    except BadConfiguration as error:
        context["problems"] = [str(error)]
    except Problem as problem:
        context["problems"] = [problem.detail]
    status = 422 if form.errors or "problems" in context else 200
    return render(request, "dashboard/gates/edit.html", context, status=status)


def _change(request: MemberRequest, project: Project, name: str, form: GateDraft, context: dict[str, Any]) -> str:
    """What to say, if it is done."""
    actor, do = request.user.get_username(), request.POST.get("do")
    if do == "remove":
        with stale.refusing(request, lambda: _terms(project, name)):
            changes.remove_gate(project, actor, name, request.POST.get("why", ""))
        return f"The gate {name} was removed."
    if not form.is_valid():
        return ""
    draft = form.definition
    sources = filter(None, (draft.when, draft.sum, draft.by))
    context["warnings"] = list(dict.fromkeys(one for source in sources for one in expressions.parse(source).warnings))
    if do == "save":
        with stale.refusing(request, lambda: _terms(project, draft.name), form):
            changes.set_gate(project, actor, draft)
        return " ".join([f"The gate {draft.name} is in force.", *context["warnings"]])
    context |= {"trial": trial.try_out(project, draft), "draft": draft, "sentence": words.sentence(draft.model_dump())}
    return ""


def _terms(project: Project, name: str) -> dict[str, Any]:
    """As the form shows them. All are None if there is no such gate."""
    gate = project.gates.filter(name=name).first()
    terms = whole_numbers(json.loads(gate.terms)) if gate else {}
    return {
        field: None if terms.get(field) == EVERY else terms.get(field)
        for field in GateDraft.base_fields
        if field != "name"
    }


def _row(gate: Gate, has_unbound: bool) -> Row:
    terms, used, percent = json.loads(gate.terms), "", None
    if terms["then"] == "limit":
        amount = gate_use.used(gate)
        used = f"{words.number(amount)} of {words.number(terms['max'])} used" + (" at most" if "by" in terms else "")
        percent = round(100 * amount / terms["max"]) if amount < terms["max"] else 100
    sources = filter(None, (terms.get(field) for field in ("when", "by")))
    goes_by_agent = terms["agent"] != EVERY or any("agent" in expressions.parse(source).fields for source in sources)
    today = words.today(gate_use.today(gate))
    return Row(gate, words.sentence(terms), terms["reason"], today, used, percent, has_unbound and goes_by_agent)
