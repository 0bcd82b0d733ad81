"""Makes every form act once, and leaves no POST in the browser's history. A form needs only its `{% csrf_token %}`.

Django masks that token anew for each page that it renders. The same token with the same fields is therefore the same
form sent again, and gets the first answer. An answer that is a page is shown by a redirect to `?sent=TOKEN`.
"""

import hashlib
import json
import logging
import time
from dataclasses import dataclass, field
from typing import Any

from django.contrib import messages
from django.db import DatabaseError
from django.http import HttpRequest, HttpResponse, HttpResponseBase, HttpResponseRedirect, QueryDict
from django.shortcuts import render
from django.utils.crypto import salted_hmac
from django_htmx.http import HttpResponseClientRedirect

from dashboard.auth.headers import Handler
from dashboard.responses import came_from
from dashboard.sending.answers import Answer
from ledger.accounts import submissions
from ledger.accounts.submissions import NoAnswer

logger = logging.getLogger(__name__)

PATIENCE = 5.0  # Seconds that a second request waits for the first. It holds a thread that agents need too.
DOWNLOAD_SECONDS = 10.0  # A download leaves its page open, so a later press of its button asks for a new one.
_POLL_SECONDS = 0.05
_SHOWN = "sent"


@dataclass
class _Sending:
    shown: str = ""  # The token in the address.
    claimed: str = ""
    browser: str = ""
    repeats_download: bool = False
    cookies: list[str] = field(default_factory=list)


def repeats_download(request: HttpRequest) -> bool:
    """A stream is not kept, so its view runs again, and must not record it again."""
    return bool(vars(request)["sending"].repeats_download)


class Once:
    """It stands outside the middleware of sessions and messages, so that an answer holds their cookies."""

    def __init__(self, get_response: Handler) -> None:
        self.get_response = get_response

    def __call__(self, request: HttpRequest) -> HttpResponseBase:
        sending = vars(request)["sending"] = _Sending()
        response = self.get_response(request)
        for cookie in sending.cookies:
            response.cookies.pop(cookie.partition("=")[0], None)  # Or a deletion's expiry would stay on it.
            response.cookies.load(cookie)
        if sending.claimed:
            return _keep(request, sending, response)
        if sending.shown and response.status_code == 405:  # The answer is gone, and its address has no page.
            return HttpResponseRedirect("/")
        return response

    def process_view(self, request: HttpRequest, view: Any, *_: Any) -> HttpResponse | None:
        if getattr(view, "csrf_exempt", False):
            return None
        sending: _Sending = vars(request)["sending"]
        sending.shown, sending.browser = _take_token(request), request.META.get("CSRF_COOKIE", "")
        if request.method == "GET" and sending.shown:
            return _show(request, sending)
        if request.method != "POST" or not (sending.browser and request.POST.get("csrfmiddlewaretoken")):
            return None
        token = _token(request)
        if submissions.claim(token):
            sending.claimed = token
            return None
        return _repeat(request, sending, token)


def _take_token(request: HttpRequest) -> str:
    """Views never see it, so their links and forms do not pass it on."""
    if _SHOWN not in request.GET:
        return ""
    query = request.GET.copy()
    token = query.pop(_SHOWN)[-1]
    request.META["QUERY_STRING"] = query.urlencode()
    request.GET = QueryDict(request.META["QUERY_STRING"])
    return str(token)


def _token(request: HttpRequest) -> str:
    files = []
    for name, uploads in request.FILES.lists():
        for upload in uploads:
            files.append((name, upload.name, hashlib.sha256(upload.read()).hexdigest()))
            upload.seek(0)
    # A form that htmx has had an answer to is still on its page, with its token. Its script counts those answers.
    headers = [request.headers.get(name) for name in ("Origin", "HX-Request", "Afterlog-Answers")]
    whole = json.dumps([request.get_full_path(), headers, sorted(request.POST.lists()), files])
    return salted_hmac("forms", whole, algorithm="sha256").hexdigest()[:32]


def _keep(request: HttpRequest, sending: _Sending, response: HttpResponseBase) -> HttpResponseBase:
    try:
        answer = Answer.of(response, [sending.browser, request.META["CSRF_COOKIE"]], request.user.pk, time.time())
        packed = answer.pack()
        refused = 400 <= answer.status < 500  # Nothing was done, so there is nothing to remember after the page.
        seconds = DOWNLOAD_SECONDS if answer.is_download else submissions.ANSWER_SECONDS if refused else None
        submissions.keep(sending.claimed, packed, seconds=seconds)
    except DatabaseError:
        logger.exception("The answer to a form could not be kept. It is given once.")
        return response
    if not (packed and answer.is_page and _navigates(request)):
        return response
    onward = _onward(request, sending.claimed)
    onward.cookies = response.cookies
    return onward


def _repeat(request: HttpRequest, sending: _Sending, token: str) -> HttpResponse | None:
    deadline = time.monotonic() + PATIENCE
    while (found := _find(sending, token)) is NoAnswer.PENDING and time.monotonic() < deadline:
        time.sleep(_POLL_SECONDS)
    if found is NoAnswer.PENDING:
        return _onward(request, token)
    if isinstance(found, NoAnswer):
        messages.info(request, "That form had been sent already, so nothing was done again.")
        return _redirect(request, came_from(request))
    if found.body is None:
        sending.repeats_download = True
        return None
    sending.cookies = found.cookies
    return _onward(request, token) if found.is_page and _navigates(request) else found.response()


def _show(request: HttpRequest, sending: _Sending) -> HttpResponse | None:
    """Without an answer to show, the address is that of an ordinary page."""
    found = _find(sending, sending.shown)
    if found is NoAnswer.PENDING:
        waiting = render(request, "dashboard/pending.html", status=202)
        waiting["Refresh"] = "2"
        return waiting
    if isinstance(found, NoAnswer):
        return None
    if found.is_page:
        return found.page(request, time.time()) if found.user == request.user.pk else None
    if url := found.headers.get("Location") or found.headers.get("HX-Redirect"):
        sending.cookies = found.cookies
        return HttpResponseRedirect(url)
    return None


def _find(sending: _Sending, token: str) -> Answer | NoAnswer:
    """Only for the browser that sent the form: its answer can hold a session."""
    packed = submissions.answer(token)
    if isinstance(packed, NoAnswer):
        return packed
    answer = Answer.unpack(packed)
    return answer if sending.browser in answer.browsers else NoAnswer.FORGOTTEN


def _navigates(request: HttpRequest) -> bool:
    return "text/html" in request.headers.get("Accept", "")


def _onward(request: HttpRequest, token: str) -> HttpResponse:
    return _redirect(request, f"{request.get_full_path()}{'&' if request.GET else '?'}{_SHOWN}={token}")


def _redirect(request: HttpRequest, url: str) -> HttpResponse:
    return HttpResponseClientRedirect(url) if "HX-Request" in request.headers else HttpResponseRedirect(url, status=303)
