"""The pages for a request that no view could answer. They read nothing from the database."""

import sys

from django.conf import settings
from django.core.exceptions import RequestDataTooBig, TooManyFieldsSent
from django.http import HttpRequest, HttpResponse
from django.template.loader import render_to_string
from django.views import defaults

from ledger.db.outages import is_outage


def server_error(request: HttpRequest) -> HttpResponse:
    return _unavailable() if is_outage(sys.exception()) else defaults.server_error(request)


def bad_request(request: HttpRequest, exception: Exception) -> HttpResponse:
    if is_outage(exception):  # Django takes a session that it could not save for one that has ended.
        return _unavailable()
    if isinstance(exception, RequestDataTooBig):
        limit = f"{settings.AFTERLOG_MAX_BODY:,} bytes (AFTERLOG_MAX_BODY)"
    elif isinstance(exception, TooManyFieldsSent):
        limit = f"{settings.DATA_UPLOAD_MAX_NUMBER_FIELDS:,} fields"
    else:
        return defaults.bad_request(request, exception)
    return HttpResponse(render_to_string("413.html", {"limit": limit}), status=413)


def _unavailable() -> HttpResponse:
    return HttpResponse(render_to_string("503.html"), status=503, headers={"Retry-After": "1"})
