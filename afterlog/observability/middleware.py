"""The outermost middleware: it answers probes, and gives every other request an id, its metrics and a log line."""

import logging
import random
import re
import time
from functools import partial
from typing import Any

from django.conf import settings
from django.http import HttpRequest, HttpResponseBase

from afterlog.observability import logs
from afterlog.observability.health import healthz
from dashboard.auth.headers import Handler
from ledger.web import request_stats

logger = logging.getLogger("afterlog.request")

_METHODS = frozenset(("GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"))
_GIVEN_ID = re.compile(r"(?!al_|whsec_)[\w.=-]{1,64}", re.ASCII)


def observe(get_response: Handler) -> Handler:
    # Probes send a container's own address as Host, which the middleware further in would refuse.
    probes: dict[str, Handler] = {"/healthz": healthz, "/metrics": _scrape}
    counting = bool(settings.AFTERLOG_METRICS_TOKEN)
    if counting:
        from afterlog.observability import metrics

    def middleware(request: HttpRequest) -> HttpResponseBase:
        if probe := probes.get(request.path_info):
            return probe(request)
        began, events = time.perf_counter(), request_stats.Tally()
        request_id = request.META.get("HTTP_X_REQUEST_ID")
        if not (request_id and _GIVEN_ID.fullmatch(request_id)):
            request_id = f"{random.getrandbits(64):016x}"
        fields = partial(_fields, request, request_id, events)
        outer_fields, outer_tally = logs.context.set(fields), request_stats.current.set(events)
        try:
            response = get_response(request)
            response["X-Request-ID"] = request_id
            seconds, status = time.perf_counter() - began, response.status_code
            if counting:
                metrics.count(_method(request), _route(request), status, seconds, events)
            if logger.isEnabledFor(level := logging.ERROR if status >= 500 else logging.INFO):
                logger.log(level, "Answered.", extra={"status": status, "duration_ms": round(seconds * 1000, 2)})
            return response
        finally:
            logs.context.reset(outer_fields)
            request_stats.current.reset(outer_tally)

    return middleware


def _scrape(request: HttpRequest) -> HttpResponseBase:
    from afterlog.observability import metrics  # Only a server that is scraped pays for loading prometheus-client.

    return metrics.scrape(request)


def _method(request: HttpRequest) -> str:
    return request.method if request.method in _METHODS else "other"


def _route(request: HttpRequest) -> str:
    """The pattern and never the path, which may hold a token, and of which there are no end."""
    if request.resolver_match:
        return "/" + request.resolver_match.route
    return "static" if request.path_info.startswith(settings.STATIC_URL) else "unmatched"


def _fields(request: HttpRequest, request_id: str, events: request_stats.Tally) -> dict[str, Any]:
    fields: dict[str, Any] = {"request_id": request_id, "method": _method(request), "route": _route(request)}
    if caller := getattr(request, "auth", None) or getattr(request, "member", None):
        named = request.resolver_match.kwargs.get("run") if request.resolver_match else None
        run = next(iter(events.runs)) if len(events.runs) == 1 else named
        fields |= {"project": caller.project.slug, "run": run and run[:200]}
    return fields
