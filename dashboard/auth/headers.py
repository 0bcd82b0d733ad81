"""Headers that keep agent text inert in a browser, even if a template were to leave some unescaped."""

from collections.abc import Callable

from django.conf import settings
from django.http import HttpRequest, HttpResponseBase

Handler = Callable[[HttpRequest], HttpResponseBase]

_COMMON = (
    "default-src 'none'; script-src 'self'; connect-src 'self'; img-src 'self' data:; "
    "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)
PAGE_POLICY = f"{_COMMON}; style-src 'self'"
# The API browser styles its elements inline. It runs no inline script.
API_POLICY = f"{_COMMON}; style-src 'self' 'unsafe-inline'"
# A year, for this host alone: its neighbours and subdomains are not ours to bind.
TLS_ONLY = "max-age=31536000"


def headers(get_response: Handler) -> Handler:
    def middleware(request: HttpRequest) -> HttpResponseBase:
        response = get_response(request)
        response.setdefault("Content-Security-Policy", API_POLICY if request.path.startswith("/api/") else PAGE_POLICY)
        # A stale page invites a wrong decision, and a shared computer must not keep payloads.
        response.setdefault("Cache-Control", "no-store")
        # TLS ends at the proxy, so the request cannot tell. Browsers ignore this header over plain HTTP.
        if settings.AFTERLOG_URL.startswith("https://"):
            response.setdefault("Strict-Transport-Security", TLS_ONLY)
        return response

    return middleware
