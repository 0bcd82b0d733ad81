"""Takes agents' events straight to their view, past Django's signals, the pages' middleware and ninja's dispatch.

The key, the body, the errors and the log go through the same functions as on the long way, which every other request
takes: one with a query, or for a host that is not allowed, too.
"""

from collections.abc import Callable, Iterable, Iterator
from functools import cache, lru_cache
from typing import Any, cast

from django.core.exceptions import DisallowedHost
from django.core.handlers.wsgi import WSGIRequest
from django.db import close_old_connections
from django.http import HttpRequest, HttpResponse
from django.middleware.security import SecurityMiddleware
from django.urls import resolve

from afterlog.api import explain
from afterlog.observability.middleware import observe
from dashboard.auth.headers import headers
from ingest.api import write
from ledger.web.access import WRITERS, KeyedRequest

_PRESETS = {"/api/v1/events": "", "/api/v1/intents": "intent", "/api/v1/receipts": "receipt"}
_resolve = cache(resolve)


def takes(environ: dict[str, Any]) -> bool:
    is_plain = environ["REQUEST_METHOD"] == "POST" and not environ.get("QUERY_STRING")
    return is_plain and environ.get("PATH_INFO") in _PRESETS and _is_allowed(environ.get("HTTP_HOST", ""))


def application(environ: dict[str, Any], start_response: Callable[..., object]) -> Iterable[bytes]:
    response = cast(HttpResponse, _observed(request := WSGIRequest(environ)))
    body, status = response.content, f"{response.status_code} {response.reason_phrase}"
    start_response(status, [*response.items(), *_protective_headers(), ("Content-Length", str(len(body)))])
    return _holding(body, request, response)


def _holding(body: bytes, *_spent: object) -> Iterator[bytes]:
    """So that they are freed once the answer is sent, and the agent does not wait for that."""
    yield body


@observe
def _observed(request: HttpRequest) -> HttpResponse:
    request.resolver_match, keyed = _resolve(request.path_info), cast(KeyedRequest, request)
    try:
        keyed.auth = WRITERS(request)
        return write(keyed, False, _PRESETS[request.path_info])
    except Exception as error:  # noqa: BLE001
        close_old_connections()
        return explain(request, error)


@lru_cache(maxsize=16)
def _is_allowed(host: str) -> bool:
    request = HttpRequest()
    request.META["HTTP_HOST"] = host
    try:
        return bool(request.get_host())
    except DisallowedHost:
        return False


@cache
def _protective_headers() -> list[tuple[str, str]]:
    request, response = HttpRequest(), HttpResponse()
    request.path = next(iter(_PRESETS))
    del response["Content-Type"]
    SecurityMiddleware(headers(lambda _: response))(request)
    return list(response.items())
