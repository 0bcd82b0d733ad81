"""Refuses to save a setting over a change that its form never showed.

The form holds `seen`, from the tag of that name: a fingerprint of each value that it opened with.
"""

import hashlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager

from django import forms
from django.db import transaction

from dashboard.auth.access import MemberRequest
from ledger.core.errors import BadConfiguration
from ledger.core.json_text import line
from ledger.models import Project

Values = Mapping[str, object]


def fingerprint(values: Values) -> str:
    return " ".join(f"{_hash(name)}:{_hash(value)}" for name, value in values.items())


@contextmanager
def refusing(request: MemberRequest, read: Callable[[], Values], form: forms.BaseForm | None = None) -> Iterator[None]:
    """Runs the block unless a value that `read` gives, by its field's name, is neither as it was seen nor as typed.

    Otherwise `form` is made ready to send again: it keeps what was typed, and takes the other change in the rest.
    """
    with transaction.atomic():
        # Of two who save at once, the second reads what the first wrote.
        Project.objects.select_for_update(no_key=True).get(pk=request.member.project_id)
        if "seen" in request.POST:
            _check(request, read(), form)
        yield


def _check(request: MemberRequest, current: Values, form: forms.BaseForm | None) -> None:
    hashes = dict(pair.partition(":")[::2] for pair in request.POST["seen"].split())
    seen = {name: hashes.get(_hash(name), _hash(None)) for name in current}
    changed = [name for name, value in current.items() if _hash(value) != seen[name]]
    if all(name in request.POST and _hash(current[name]) == _hash(request.POST[name]) for name in changed):
        return
    is_removed = not any(map(_text, current.values()))
    if form is not None:
        data = dict(form.data.items())
        data["seen"] = fingerprint(current)
        for name in () if is_removed else changed:
            if name in form.fields and _hash(data.get(name)) == seen[name]:
                data[name] = _text(current[name])
        form.data = data
    labels = {name: form[name].label for name in form.fields} if form is not None else {}
    now = "; ".join(f"{labels.get(name, name)} = {_said(current[name])}" for name in changed)
    raise BadConfiguration(
        f"Someone {'removed' if is_removed else 'changed'} this after you opened the page, so nothing was saved. "
        + ("" if is_removed else f"It is now: {now}. ")
        + "Check the form, and send it again if you still mean it."
    )


def _text(value: object) -> str:
    """As a browser would send it."""
    return "" if value is None or value is False else "on" if value is True else str(value)


def _said(value: object) -> str:
    return "off" if value is False else line(_text(value), 200) or "empty"


def _hash(value: object) -> str:
    return hashlib.sha256(" ".join(_text(value).split()).encode(errors="replace")).hexdigest()[:12]
