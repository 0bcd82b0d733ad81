"""The events in a request's body: one, an array, `{"events": [...]}` or JSON Lines."""

from typing import Any

from django.conf import settings

from ledger.core.errors import Invalid
from ledger.jsonio import parsing
from ledger.web.responses import HttpProblem


def events(data: bytes) -> list[object]:
    """An event that cannot be read is an `Invalid` in its place. Raises if the body as a whole cannot be."""
    found = _unwrapped(_counted(parsing.several(parsing.body_text(data), "The body", settings.AFTERLOG_MAX_EVENTS + 1)))
    return [(parsing.flaw(item) or item) if isinstance(item, dict) else item for item in found]


def _unwrapped(found: list[Any]) -> list[Any]:
    match found:
        case []:
            raise Invalid("empty_body", "The body is empty. Send an event, an array of events or JSON Lines.")
        case [list() as listed]:
            return _counted(listed)
        case [{"events": listed} as wrapper] if "run" not in wrapper:
            if not isinstance(listed, list):
                raise Invalid("invalid_request", "`events` must be an array of events.")
            return _counted(listed)
    return found


def _counted(found: list[Any]) -> list[Any]:
    limit = settings.AFTERLOG_MAX_EVENTS
    if len(found) > limit:
        detail = f"A request may hold {limit:,} events (AFTERLOG_MAX_EVENTS). Nothing was stored: send them in parts."
        raise HttpProblem(413, "too_many_events", detail)
    return found
