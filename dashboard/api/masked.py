"""Masks in every answer of the API what the pages mask, unless the key's holder needs the real values."""

import json
from collections.abc import Callable
from functools import wraps
from typing import Any

from django.conf import settings
from django.http import HttpRequest, HttpResponse

from dashboard.text import masking, values
from ledger.core.json_text import Json, line
from ledger.models import Event, Key, Role
from ledger.reads import brief
from ledger.web.responses import answer

HEADER = "Afterlog-Masked"
# A field that is in neither set is masked as an agent's value, so a new one is safe from the start.
# These hold the API's own documents.
_DOCUMENTS = {"items", "steps", "done", "unknown", "undone", "remaining", "approved", "notes", "preview"}
_DOCUMENTS |= {"blockers", "warnings", "source", "missed", "because", "conflicts", "tools", "agents"}
# These hold ids, which a script must be able to send back.
_IDS = {"run", "step", "tool", "agent", "parent", "group", "groups", "after", "undoes", "scope", "default_undos"}
_IDS |= {"id", "next", "digest", "facts"}
_SIGNED = ("list_seals", "make_seal")  # They hold only ids and hashes, and would not verify if they were changed.


def answers(view: Callable[..., HttpResponse]) -> Callable[..., HttpResponse]:
    @wraps(view)
    def masked(request: HttpRequest, **given: str) -> HttpResponse:
        response = view(request, **given)
        key: Key | None = getattr(request, "auth", None)
        if key is None or _sees_secrets(request, key, given.get("run")):
            return response
        # A report is masked as it is written, and an export is an admin's.
        is_json = response["Content-Type"].endswith(("/json", "+json"))
        if is_json and not (request.resolver_match and request.resolver_match.url_name in _SIGNED):
            real = json.loads(response.content)
            if (shown := _document(real)) != real:
                response.content, response[HEADER] = answer(shown).content, "true"
        return response

    return masked


def _sees_secrets(request: HttpRequest, key: Key, run: str | None) -> bool:
    if key.role != Role.AGENT:
        return key.role == Role.ADMIN
    # A bound key reaches only its own runs. What an agent posts is answered with what it must replay or undo.
    if key.agent or request.method == "POST":
        return True
    # An attempt begins with an event, so whoever replays a run has written to it.
    return bool(run) and Event.objects.filter(run__project=key.project, run__name=run, actor=key.actor).exists()


def _document(given: Any) -> Any:
    if isinstance(given, list):
        return [_document(one) for one in given]
    if not isinstance(given, dict):
        return masking.value(given)
    own = {name: _document(one) if name in _DOCUMENTS else one for name, one in given.items() if _is_own(name, one)}
    rest = masking.value({name: _unwrapped(one) for name, one in given.items() if name not in own})
    shown = {name: None for name in given if name in own or name in rest} | own | rest
    if "checkpoint" in given and isinstance(given.get("approved"), list) and isinstance(given.get("text"), str):
        shown["text"] = _paragraph(given)
    return shown


def _is_own(name: str, value: Any) -> bool:
    is_link = name == "url" and isinstance(value, str) and value.startswith(f"{settings.AFTERLOG_URL}/p/")
    return is_link or name in _DOCUMENTS or name in _IDS


def _unwrapped(value: Any) -> Any:
    """JSON that a tool gave as text is masked by its fields' names, as on a page."""
    if isinstance(value, dict):
        return {name: _unwrapped(one) for name, one in value.items()}
    inner = values.unwrapped(value)
    if inner is value or (shown := masking.value(inner)) == inner:
        return value
    return json.dumps(shown, ensure_ascii=False)


def _paragraph(told: Json) -> str:
    """A brief's text quotes values as JSON, where shapes alone would miss a number or an object."""
    text = told["text"]
    quoted = [(one.get("args"), brief.LARGEST_TEXT) for one in told["approved"] if isinstance(one, dict)]
    for value, most in [(told["checkpoint"], brief.QUOTED_CHECKPOINT), *quoted]:
        text = text.replace(line(value, most), line(masking.value(value), most))
    return masking.text(text)
