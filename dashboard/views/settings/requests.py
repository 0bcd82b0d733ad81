"""The form for one HTTP request that stands in for an executor, which can be tried on real steps before it is saved."""

import json
from dataclasses import dataclass
from typing import Any, get_args

from django import forms
from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse

from dashboard.auth.access import ADMINS, FORM, MemberRequest, project_page
from dashboard.forms import Decision
from dashboard.sending import stale
from dashboard.text import values
from ledger.core.errors import BadConfiguration, Problem
from ledger.core.json_text import Json
from ledger.core.requests import BLANK, NAMES, Request, Terms, values_of_run, values_of_step
from ledger.db import payloads
from ledger.delivery import request_settings
from ledger.delivery.request_settings import CONDITIONS, NewRequest
from ledger.models import HttpRequest, Project, Run, Step

TRIED = 50  # Steps or runs.
MOST_OFFERED = 24
_RECENT_RUNS = 2_000
_MONO = {"class": "mono", "spellcheck": "false", "autocomplete": "off"}


def _line(label: str, hint: str, *, required: bool = False) -> forms.CharField:
    return forms.CharField(label=label, help_text=hint, required=required, widget=forms.TextInput(_MONO))


def _terms(kind: str, saved: HttpRequest | None) -> Json:
    """As the form shows them."""
    stored = saved.definition.model_dump() if saved else {}
    if saved and saved.definition.body is not None:
        stored["json"] = json.dumps(saved.definition.body, indent=2)
    return {name: stored.get(name) for name in ("method", "url", "json", *CONDITIONS[kind])}


def _saved(project: Project, kind: str, subject: str | None) -> HttpRequest | None:
    return next((row for row in request_settings.current(project) if (row.kind, row.subject) == (kind, subject)), None)


class RequestForm(Decision):
    subject = forms.CharField(max_length=200, help_text="Its exact name, as on the timeline.")
    method = forms.ChoiceField(choices=[(one, one) for one in get_args(Terms.model_fields["method"].annotation)])
    url = _line("Address", "Its path and query may have blanks. The host may not.", required=True)
    json = forms.CharField(
        label="JSON body",
        required=False,
        help_text='A text that is only a blank, as in {"amount": "{args.amount}"}, keeps the value\'s type.',
        widget=forms.Textarea(_MONO | {"rows": 3}),
    )
    headers = forms.CharField(
        required=False,
        help_text="One to a line, as in Authorization: Bearer KEY. They are encrypted, and never shown again.",
        widget=forms.Textarea(_MONO | {"rows": 2, "data-secret": True}),
    )
    drop_headers = forms.BooleanField(label="Remove the saved headers", required=False)
    ok_if = _line("It succeeded if", "Checked on a 200, 201 or 204. CEL over status and body, as in body.ok == true.")
    applied_if = _line(
        "It happened if", "CEL over status and body, as in status == 200 && size(body.data) > 0.", required=True
    )
    not_applied_if = _line("It did not happen if", "As in status == 200 && size(body.data) == 0.", required=True)
    result = _line("Its result is", "As in body.data[0]. An undo that needs the result can then be sent.")

    field_order = [
        "subject",
        "method",
        "url",
        "json",
        "headers",
        "drop_headers",
        "ok_if",
        *CONDITIONS["probe"],
        "reason",
    ]

    def __init__(self, kind: str, saved: HttpRequest | None, data: Any) -> None:
        initial: Json = {"method": "GET" if kind == "probe" else "POST"}
        if saved:
            initial = _terms(kind, saved) | {"subject": saved.subject}
        super().__init__(data, initial=initial)
        self.kind = kind
        self.fields["subject"].label = "Agent" if kind == "resume" else "Tool"
        self.fields["subject"].disabled = saved is not None
        for name in {*CONDITIONS["undo"], *CONDITIONS["probe"]} - set(CONDITIONS[kind]):
            del self.fields[name]
        if saved and (names := saved.definition.header_names):
            hint = f"Saved: {', '.join(names)}. Leave this empty to keep them, as long as the host is the same."
            self.fields["headers"].help_text = hint
        else:
            del self.fields["drop_headers"]

    def clean_json(self) -> Any:
        try:
            return json.loads(self.cleaned_data["json"] or "null", parse_constant=str)
        except (ValueError, RecursionError) as error:
            raise forms.ValidationError(f"This is not JSON: {error}. A blank goes inside quotes.") from None

    def clean_headers(self) -> dict[str, str]:
        pairs = [line.partition(":") for line in self.cleaned_data["headers"].splitlines() if line.strip()]
        if not all(colon for _, colon, _ in pairs):
            raise forms.ValidationError("Each line is a name, a colon and a text.")
        return {name.strip(): text.strip() for name, _, text in pairs}

    def request(self) -> NewRequest | None:
        """None if it has a fault, which the form then shows."""
        if set(self.errors) - {"reason"}:
            return None
        given = self.cleaned_data
        terms: Json = {name: given[name] or None for name in CONDITIONS[self.kind]}
        terms |= {name: given[name] for name in ("method", "url", "json")}
        new = NewRequest(**terms, headers=given["headers"] or ({} if given.get("drop_headers") else None))
        for field, detail in list(request_settings.faults(self.kind, new)):
            self.add_error(field, detail)
        return None if set(self.errors) - {"reason"} else new


@dataclass(frozen=True)
class Trial:
    """A request, filled in from the latest steps or runs that it is for."""

    tried: int
    filled: int
    run: Run | None = None
    step: Step | None = None
    call: str = ""
    lacking: str = ""  # A blank that some cannot fill.
    offered: tuple[str, ...] = ()


@project_page(ADMINS, FORM)
def page(request: MemberRequest) -> HttpResponse:
    project, kind = request.member.project, request.GET.get("kind", "")
    kind = kind if kind in NAMES else "undo"
    saved = _saved(project, kind, request.GET.get("subject"))
    data = request.POST.copy() if request.method == "POST" else None
    if data is not None:  # The field is disabled, and so not sent, though the request may have been deleted since.
        data.setdefault("subject", request.GET.get("subject", ""))
    form = RequestForm(kind, saved, data)
    is_trial = request.POST.get("do") == "try"
    form.fields["reason"].required = not is_trial
    trial = _try(project, kind, saved.subject, saved.definition) if saved else None
    if form.is_bound and (new := form.request()):
        subject = form.cleaned_data["subject"]
        trial = _try(project, kind, subject, request_settings.draft(kind, new))
        if not is_trial and form.is_valid():
            try:
                with stale.refusing(request, lambda: _terms(kind, _saved(project, kind, subject)), form):
                    request_settings.put(
                        project, request.user.get_username(), form.cleaned_data["reason"], subject, {kind: new}
                    )
            except BadConfiguration as error:
                form.add_error(None, str(error))
            except Problem as problem:
                form.add_error(None, problem.detail)
            else:
                messages.success(request, "The request was saved.")
                if trial.filled:
                    return redirect("settings-undos", project.slug)
                return redirect(
                    reverse("settings-request", args=[project.slug], query={"kind": kind, "subject": subject})
                )
    had_headers = bool(form.is_bound and form.data.get("headers"))
    if had_headers:  # No page may hold a secret, not even the one that it was typed into.
        form.data = {name: text for name, text in form.data.items() if name != "headers"}
    form.fields["reason"].required = True
    context = {"form": form, "kind": kind, "kinds": NAMES, "saved": saved, "trial": trial, "had_headers": had_headers}
    context["terms"] = _terms(kind, saved)
    template = "trial" if is_trial and getattr(request, "htmx", False) else "request"
    return render(request, f"dashboard/settings/{template}.html", context, status=422 if form.errors else 200)


def _try(project: Project, kind: str, subject: str, request: Request) -> Trial:
    runs = Run.objects.of(project).select_related("project").order_by("-pk")
    found: list[tuple[Run, Step | None, Json]]
    if kind == "resume":
        found = [(run, None, values_of_run(run)) for run in runs.filter(agent=subject)[:TRIED]]
    else:
        steps = Step.objects.filter(run__in=runs.values("pk")[:_RECENT_RUNS], tool=subject, tries__gt=0)
        steps = steps.filter(state__in=["committed", "compensated"]) if kind == "undo" else steps
        latest = list(steps.select_related("run__project").order_by("-run_id", "-rank")[:TRIED])
        payloads.fill(latest)
        found = [(step.run, step, values_of_step(step.run.name, step, step.run.from_log)) for step in latest]
    if not found:
        return Trial(0, 0)
    filled = [one for one in found if not request.lacking(one[2])]
    run, step, given = (filled or found)[0]
    lacking = next((lack for *_, one in found if (lack := request.lacking(one))), "")
    offered = [blank for name in NAMES[kind] if name in given for blank in _blanks(name, given[name])]
    call = values.call(request.call(given)) if filled else ""
    return Trial(len(found), len(filled), run, step, call, lacking, tuple(offered[:MOST_OFFERED]))


def _blanks(name: str, value: Any) -> list[str]:
    inner = [f"{{{name}.{field}}}" for field in value] if isinstance(value, dict) else [f"{{{name}}}"]
    return [values.line(blank) for blank in inner if BLANK.fullmatch(blank)]
