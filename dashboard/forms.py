"""What people type, and what addresses carry."""

import json
import re
from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Any

from django import forms
from django.http import QueryDict

from dashboard.lists.bulk_review import PLANS
from dashboard.run_page.timescale import MAX_ZOOM
from dashboard.run_page.waterfall import FILTERS
from ledger.core.enums import Status, Verdict
from ledger.core.protocol.event_types import DECISIONS
from ledger.decisions import bulk
from ledger.jsonio.parsing import value_flaw
from ledger.reads import audit_log, incidents
from ledger.reads.figures import overview
from ledger.reads.finding import run_order, search

MAX_REASON = 2_000
_STATUSES = (*Status, search.ATTENTION)
_MOMENT = forms.DateTimeInput({"type": "datetime-local", "step": 1})


def _number() -> forms.IntegerField:
    return forms.IntegerField(required=False, min_value=0, max_value=2**63 - 1)


def _choice(values: Any) -> forms.ChoiceField:
    return forms.ChoiceField(required=False, choices=[(value, value) for value in values])


def ids(texts: Iterable[str]) -> set[int]:
    """Those of `texts` that could be a row's id."""
    return {int(text) for text in texts if text.isdecimal() and len(text) <= 18}


class Moment(forms.DateTimeField):
    def to_python(self, value: Any) -> datetime | None:
        moment = super().to_python(value)
        try:
            return moment.astimezone(UTC) if moment else None
        except OverflowError:  # Its offset puts it before the year 1 or after 9999.
            raise forms.ValidationError(self.error_messages["invalid"], code="invalid") from None


class Query(forms.Form):
    """A mangled address still opens its page: what cannot be read is left out."""

    def ignored(self) -> list[str]:
        """Each parameter that is left out, as `name=value`. A list is wider without it, so its page must say so."""
        known = self.fields.keys() - self.errors.keys() | {"sent"}
        return [f"{name}={value}" for name, value in self.data.items() if value and name not in known]

    def values(self) -> dict[str, Any]:
        self.is_valid()
        return {name: self.cleaned_data.get(name, field.to_python(None)) for name, field in self.fields.items()}


class TimelineQuery(Query):
    step = forms.CharField(required=False, strip=False)
    show = _choice(FILTERS)
    find = forms.CharField(required=False, max_length=200)
    zoom = forms.IntegerField(required=False, min_value=2, max_value=MAX_ZOOM)
    start = _number()


class PeriodQuery(Query):
    within = _choice(overview.PERIODS)
    since = Moment(required=False)
    until = Moment(required=False)


class RunsQuery(PeriodQuery):
    q = forms.CharField(required=False)
    status = _choice(_STATUSES)
    agent = forms.CharField(required=False)
    parent = forms.CharField(required=False, strip=False)
    label = forms.CharField(required=False)
    had = _choice(search.HAD)
    had_part = forms.CharField(required=False, strip=False)
    had_since = Moment(required=False)
    had_until = Moment(required=False)
    all = forms.BooleanField(required=False)
    sort = _choice(run_order.SORTS)
    before = _number()
    at = forms.CharField(required=False, strip=False)  # The value that the run `before` is sorted by.


class ResourceQuery(Query):
    before = _number()  # Microseconds.


class RollbackQuery(forms.Form):
    """Unlike a `Query`, it refuses what it cannot read: leaving that out would select more."""

    agent = forms.CharField(required=False, max_length=200)
    tool = forms.CharField(required=False, max_length=200)
    label = forms.CharField(required=False, widget=forms.TextInput({"placeholder": "name=value"}))
    since = Moment(label="Written from (UTC)", required=False, widget=_MOMENT)
    until = Moment(label="Written before (UTC)", required=False, widget=_MOMENT)
    # What the run list was narrowed by, and an earlier rollback.
    q = forms.CharField(required=False, widget=forms.HiddenInput)
    status = forms.ChoiceField(required=False, choices=[(one, one) for one in _STATUSES], widget=forms.HiddenInput)
    parent = forms.CharField(required=False, strip=False, widget=forms.HiddenInput)
    started_since = Moment(required=False, widget=forms.HiddenInput)
    started_until = Moment(required=False, widget=forms.HiddenInput)
    all = forms.BooleanField(required=False, widget=forms.HiddenInput)
    had = forms.ChoiceField(required=False, choices=[(one, one) for one in search.HAD], widget=forms.HiddenInput)
    had_part = forms.CharField(required=False, strip=False, widget=forms.HiddenInput)
    had_since = Moment(required=False, widget=forms.HiddenInput)
    had_until = Moment(required=False, widget=forms.HiddenInput)
    rollback = forms.CharField(required=False, widget=forms.HiddenInput)


class AuditQuery(Query):
    actor = forms.CharField(required=False)
    type = _choice((*DECISIONS, audit_log.ANY_APPROVAL))
    run = forms.CharField(required=False, strip=False)
    since = Moment(required=False)
    until = Moment(required=False)
    before = forms.RegexField(r"\A.+/[0-9]{1,18}\Z", required=False, strip=False)  # A decision's run and seq.


class ApprovedQuery(Query):
    seq = _number()


class IncidentQuery(Query):
    agent = forms.CharField(required=False, strip=False)
    cause = _choice(incidents.CAUSES)
    plan = _choice(PLANS)


class Decision(forms.Form):
    reason = forms.CharField(
        max_length=MAX_REASON,
        error_messages={
            "required": "Give a reason. It goes into the ledger beside your name.",
            "max_length": f"Keep the reason to {MAX_REASON:,} characters.",
        },
    )

    def problems(self) -> list[str]:
        return [str(message) for messages in self.errors.values() for message in messages]


class Note(Decision):
    for_agent = forms.BooleanField(required=False)


class Approval(Decision):
    digest = forms.CharField(error_messages={"required": "Approve from the preview, so that you see the plan first."})


class BulkApproval(Decision):
    UNSEEN = "Approve from the incident's page, so that you see the plans first."

    plan = forms.TypedChoiceField(choices=[(name, name) for name in PLANS], coerce=PLANS.__getitem__)
    digests = forms.CharField(error_messages={"required": UNSEEN})

    def clean_digests(self) -> dict[int, str]:
        """By run id."""
        pairs = [re.fullmatch(r"([0-9]{1,18}):(\S+)", pair) for pair in self.cleaned_data["digests"].split()]
        if not all(pairs) or len(pairs) > bulk.MOST_RUNS:
            raise forms.ValidationError(self.UNSEEN)
        return {int(pair[1]): pair[2] for pair in pairs if pair}


class Verdicts(Decision):
    MOST = 200

    verdict = forms.ChoiceField(
        choices=[(one, one) for one in ("approve", "deny")], error_messages={"required": "Choose Approve or Deny."}
    )

    @property
    def digests(self) -> dict[str, str]:
        """By approval."""
        assert isinstance(self.data, QueryDict)
        pairs = (re.fullmatch(r"(ap_[0-9a-f]+):(\w+)", one) for one in self.data.getlist("request")[: self.MOST])
        return {pair[1]: pair[2] for pair in pairs if pair}


class Repair(Decision):
    verdict = forms.ChoiceField(
        choices=[(verdict, verdict) for verdict in Verdict], error_messages={"required": "Choose what happened."}
    )
    result = forms.CharField(required=False)
    seen = _number()

    def clean_result(self) -> Any:
        typed = self.cleaned_data["result"]
        try:
            result = json.loads(typed, parse_constant=str) if typed else None
        except (ValueError, RecursionError) as error:
            # The agent will be handed this result, so a slip in an object must not turn it into a string.
            if typed.startswith(("{", "[")):
                raise forms.ValidationError(f"The result starts like JSON, but is not: {error}.") from error
            return typed
        if flaw := value_flaw("result", result):
            raise forms.ValidationError(flaw.detail)
        return result
