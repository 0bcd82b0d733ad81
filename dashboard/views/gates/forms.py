"""The forms for a gate and for a stop. The ledger's own definitions check them."""

from typing import Any, Generic, TypeVar

import pydantic
from django import forms

from ledger.core.gates import definitions
from ledger.core.gates.definitions import LONGEST_REASON
from ledger.core.protocol.validation import explain_fault

Shape = TypeVar("Shape", bound=definitions.Reach)

_PATTERN = "A name, or a pattern such as {}. Empty for {}."


def _text(label: str, help_text: str, *, required: bool = False, code: bool = True) -> forms.CharField:
    attributes = {"autocomplete": "off"} | ({"spellcheck": "false", "autocapitalize": "off"} if code else {})
    return forms.CharField(label=label, help_text=help_text, required=required, widget=forms.TextInput(attributes))


class Defining(forms.Form, Generic[Shape]):
    shape: type[Shape]
    definition: Shape  # Once it is valid.

    agent = _text("Agent", _PATTERN.format("support-*", "every agent"))
    tool = _text("Tool", _PATTERN.format("refund_*", "every write"))
    reason = forms.CharField(
        max_length=LONGEST_REASON, help_text="For the record. An agent that is refused is told it."
    )

    def given(self) -> dict[str, Any]:
        return {name: value for name, value in self.cleaned_data.items() if value not in (None, "")}

    def clean(self) -> None:
        try:
            self.definition = self.shape.model_validate(self.given())
        except pydantic.ValidationError as error:
            for fault in error.errors():
                field = str(fault["loc"][0]) if fault["loc"] else None
                if field not in self.errors:
                    self.add_error(field, explain_fault(fault).replace("`", ""))


class NewStop(Defining[definitions.Reach]):
    shape = definitions.Reach


class GateDraft(Defining[definitions.Gate]):
    shape = definitions.Gate
    field_order = ("name", "agent", "tool", "when", "then", "expires", "max", "per", "sum", "by", "reason")

    name = forms.RegexField(
        definitions.NAME,
        help_text="Such as large-refunds.",
        error_messages={"invalid": "Use up to 64 letters, digits, dots, hyphens and underscores."},
    )
    when = _text("When", "A CEL condition over args, tool and agent, such as args.amount > 100. Empty for always.")
    then = forms.ChoiceField(choices=[("approve", "Ask a person"), ("limit", "Limit"), ("deny", "Deny")])
    expires = forms.FloatField(label="Expires after, in seconds", required=False, help_text="A day, if empty.")
    max = forms.FloatField(label="At most", required=False, help_text="A limit needs this, and the next.")
    per = forms.FloatField(label="In any so many seconds", required=False, help_text="3600 is an hour.")
    sum = _text("Adding up", "Such as args.amount. Empty to count calls.")
    by = _text("For each", "Such as args.customer. Empty for one limit over all.")

    def given(self) -> dict[str, Any]:
        """Without the fields that the page has hidden, as they are for another kind of gate."""
        kind = self.cleaned_data.get("then")
        return {name: value for name, value in super().given().items() if definitions.ONLY_FOR.get(name, kind) == kind}
