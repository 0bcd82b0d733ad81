"""A Settings page holds several small forms. Each button says which it submits, as `do`."""

from collections.abc import Callable
from typing import Any

from django import forms
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render

from ledger.core.errors import BadConfiguration

Context = dict[str, Any]
# Returns what to say once it is done, or else what the page must show this once: a new secret, or a form's errors.
Change = Callable[[], str | Context]


def respond(request: HttpRequest, template: str, context: Callable[[], Context], **changes: Change) -> HttpResponse:
    shown: str | Context = {}
    if request.method == "POST" and (change := changes.get(request.POST.get("do", ""))):
        try:
            shown = change()
        except BadConfiguration as error:
            shown = {"problems": [str(error)]}
    if isinstance(shown, str):
        messages.success(request, shown)
        return redirect(request.path)
    failed = "problems" in shown or any(isinstance(one, forms.BaseForm) and one.errors for one in shown.values())
    return render(request, template, context() | shown, status=422 if failed else 200)


def submit(form: forms.BaseForm, change: Callable[..., str | Context]) -> str | Context:
    """Calls `change` with the form's fields. If either objects, the form comes back as it was typed."""
    if form.is_valid():
        try:
            return change(**form.cleaned_data)
        except BadConfiguration as error:
            form.add_error(None, str(error))
    return {"form": form}


def posted(request: HttpRequest, name: str) -> str:
    """A hidden field, which names the row that a button belongs to."""
    value = request.POST.get(name, "")
    if not (value and value.isprintable()):
        raise BadConfiguration(f"The form's `{name}` is missing or damaged. Reload the page, and try again.")
    return value
