"""Sends the HTTP request that stands in for an executor, and says what its answer proves."""

import json
import re
from collections.abc import Container
from dataclasses import dataclass
from functools import partial
from http import HTTPStatus
from typing import Any

from django.conf import settings

from ledger import encryption
from ledger.core.enums import ActionType, Verdict
from ledger.core.gates import expressions
from ledger.core.gates.expressions import REDACTED, Failure
from ledger.core.json_text import Json, dumps, finite, line, without
from ledger.core.requests import Lacking, Request, values_of_run, values_of_step
from ledger.core.rules.recovery.deliveries import Heard, Reply
from ledger.core.state import Action
from ledger.db import payloads
from ledger.delivery import egress, webhooks
from ledger.models import HttpRequest, Run, Step

_DONE = (HTTPStatus.OK, HTTPStatus.CREATED, HTTPStatus.NO_CONTENT)
_STARTED = (*_DONE, HTTPStatus.ACCEPTED)
_UNDECIDED = (HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.CONFLICT, HTTPStatus.TOO_MANY_REQUESTS)
_SHORTEST_SECRET = 8  # A shorter word of a header, such as "Bearer" or "v2", may well be in an answer by right.
_UNREADABLE = "Its headers are gone, or were saved under another AFTERLOG_SECRET_KEY. Enter them under Settings, Undos."


def send(run: Run, action: Action) -> Reply:
    row = HttpRequest.objects.get(id=action.request)
    request = row.definition
    is_resume = action.type == ActionType.RESUME
    step = None if is_resume else Step.objects.get(run=run, name=action.step)
    payloads.fill([step] if step else [])
    values = values_of_step(run.name, step, run.from_log) if step else values_of_run(run)
    try:
        texts: dict[str, str] = json.loads(encryption.decrypt(row.headers)) if request.header_names else {}
        call, headers = request.call(values), request.headers(texts, values)
    except encryption.Unreadable:
        return Reply(Heard.REFUSED, error=_UNREADABLE)
    except Lacking as lack:
        return Reply(Heard.REFUSED, error=f"The request needs {{{lack}}}, which is no longer there.")
    ours = {"User-Agent": "afterlog", "Accept": "application/json"}
    ours |= {"Content-Type": "application/json"} if "json" in call else {}
    given = {name.lower() for name in headers}
    headers |= {name: text for name, text in ours.items() if name.lower() not in given}
    # Under an earlier key, a service might give a probe its earlier answer.
    is_probe = action.type == ActionType.PROBE
    headers["Idempotency-Key"] = f"{action.id}-{action.tries}" if is_probe else action.idempotency_key or action.id
    body = dumps(call["json"]).encode() if "json" in call else None
    most = settings.AFTERLOG_MAX_VALUE
    answer = webhooks.attempt(partial(egress.request, request.method, call["url"], headers, body, most_bytes=most + 1))
    secrets = {word for text in texts.values() for word in _words(text) if len(word) >= _SHORTEST_SECRET}
    if isinstance(answer, Reply):
        return Reply(answer.heard, error=without(answer.error, secrets, REDACTED))
    is_cut = len(answer.body) > most
    read = _Answer(
        answer.status, None if is_cut else _body(answer.body), is_cut, secrets, webhooks.wait_of(answer.retry_after)
    )
    return _verdict(request, read) if is_probe else _outcome(request, read, _STARTED if is_resume else _DONE)


def _words(header: str) -> list[str]:
    """A service may quote only the token of `Token token="…"`, or one cookie."""
    return [header, *header.split(), *re.split(r'[\s=,;"]', header)]


@dataclass(frozen=True)
class _Answer:
    status: int
    body: Any
    is_cut: bool
    secrets: set[str]  # A service may echo the headers that it was sent.
    retry_after: float

    def value(self, source: str) -> Any:
        if self.is_cut and "body" in expressions.parse(source, expressions.OF_AN_ANSWER).fields:
            raise Failure("the body is over AFTERLOG_MAX_VALUE")
        return expressions.of_answer(source, self.status, self.body)

    def holds(self, source: str | None) -> bool | str:
        """Or else why it has no answer."""
        try:
            found = self.value(source or "true")
        except Failure as failure:
            return str(failure)
        return found if isinstance(found, bool) else "it is neither true nor false"

    def told(self, remark: str = "") -> str:
        said = "" if self.body is None else line(without(self.body, self.secrets, REDACTED), 300)
        return str(without(f"The service answered {self.status}{remark}. {said}".strip(), self.secrets, REDACTED))


def _body(content: bytes) -> Any:
    """JSON, or else text. None if it is empty."""
    if not content:
        return None
    text = content.decode("utf-8-sig", "replace")
    try:
        return finite(json.loads(text))
    except (ValueError, RecursionError):
        return text


def _outcome(request: Request, answer: _Answer, good: Container[int]) -> Reply:
    if answer.status in good:
        if (holds := answer.holds(request.ok_if) if request.ok_if else True) is True:
            return Reply(Heard.OUTCOME, "ok", {"status": answer.status})
        remark = f", and `ok_if` has no answer because {holds}" if holds else ", and `ok_if` is false"
        return Reply(Heard.OUTCOME, "unknown", error=answer.told(remark))
    is_refusal = HTTPStatus.BAD_REQUEST <= answer.status < HTTPStatus.INTERNAL_SERVER_ERROR
    outcome = "error" if is_refusal and answer.status not in _UNDECIDED else "unknown"
    return Reply(Heard.OUTCOME, outcome, error=answer.told(), retry_after=answer.retry_after)


def _verdict(request: Request, answer: _Answer) -> Reply:
    found: Json = {Verdict.APPLIED: answer.holds(request.applied_if)}
    found[Verdict.NOT_APPLIED] = answer.holds(request.not_applied_if)
    true = [verdict for verdict, holds in found.items() if holds is True]
    if true == [Verdict.NOT_APPLIED]:
        return Reply(Heard.OUTCOME, Verdict.NOT_APPLIED)
    if true == [Verdict.APPLIED]:
        try:
            result = json.loads(dumps(finite(answer.value(request.result)))) if request.result else None
        except (Failure, TypeError) as failure:
            return Reply(Heard.OUTCOME, Verdict.APPLIED, error=answer.told(f", and `result` has no value: {failure}"))
        return Reply(Heard.OUTCOME, Verdict.APPLIED, without(result, answer.secrets, REDACTED))
    if answer.status in _UNDECIDED or answer.status >= HTTPStatus.INTERNAL_SERVER_ERROR:
        return Reply(Heard.LOST, error=answer.told(), retry_after=answer.retry_after)
    cause = next((f", because {holds}" for holds in found.values() if isinstance(holds, str)), "")
    remark = ", and both conditions hold" if true else f", and neither condition holds{cause}"
    return Reply(Heard.OUTCOME, "unknown", error=answer.told(remark))
