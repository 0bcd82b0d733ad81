"""Pushes an action as a signed Standard Webhook, and says what the answer proves."""

import json
import secrets
from collections.abc import Callable
from datetime import UTC, datetime
from functools import partial
from http import HTTPStatus

from django.conf import settings
from standardwebhooks import Webhook
from urllib3.exceptions import InvalidHeader
from urllib3.util import Retry

from ledger import encryption
from ledger.core.json_text import Json, dumps, line
from ledger.core.rules.recovery.deliveries import OUTCOMES, Heard, Reply
from ledger.core.state import Action
from ledger.delivery import egress
from ledger.models import Executor

_BUSY = (HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.TOO_MANY_REQUESTS)
PING_SECONDS = 10.0  # A person is waiting for the page.


def push(executor: Executor, action: Action, message: Json) -> Reply:
    if isinstance(executor.url, encryption.Locked):  # Another worker may have the key.
        return Reply(Heard.UNREACHED, error=f"The executor was not called. {encryption.LOCKED}")
    answer = attempt(partial(post, executor.url, executor.secret, action.id, message))
    return answer if isinstance(answer, Reply) else _reply(action, answer)


def attempt(send: Callable[[float], egress.Answer]) -> egress.Answer | Reply:
    """The answer to one delivery, or what its absence proves. `send` is given the seconds that it may take."""
    try:
        # It must be over before the action's lease is, or the next delivery would overlap it.
        return send(min(settings.AFTERLOG_DELIVERY_TIMEOUT, settings.AFTERLOG_ACTION_LEASE))
    except egress.Forbidden as error:
        return Reply(Heard.REFUSED, error=str(error))
    except egress.Unreached as error:
        return Reply(Heard.UNREACHED, error=str(error))
    except egress.Unanswered as error:
        return Reply(Heard.LOST, error=str(error))


def ping(executor: Executor) -> str:
    """What went wrong with a test call, or nothing if the executor took it."""
    if isinstance(executor.url, encryption.Locked):
        return encryption.LOCKED
    message = {"type": "ping", "timestamp": datetime.now(UTC).isoformat(), "data": {"agent": executor.agent}}
    try:
        answer = post(executor.url, executor.secret, f"ping_{secrets.token_hex(16)}", message, PING_SECONDS)
    except (egress.Forbidden, egress.Unreached, egress.Unanswered) as error:
        return str(error)
    if answer.status != HTTPStatus.OK:
        return _complaint(answer)
    return "" if _said(answer).get("outcome") == "ok" else 'It answered 200, but not with {"outcome": "ok"}.'


def post(url: str, secret: str, message_id: str, message: Json, seconds: float) -> egress.Answer:
    body, now = dumps(message), datetime.now(UTC)
    headers = {
        "Content-Type": "application/json",
        "User-Agent": "afterlog",
        "webhook-id": message_id,
        "webhook-timestamp": str(int(now.timestamp())),
    }
    if secret:
        headers["webhook-signature"] = Webhook(secret).sign(message_id, now, body)
    return egress.request("POST", url, headers, body.encode(), seconds, settings.AFTERLOG_MAX_BODY)


def _complaint(answer: egress.Answer) -> str:
    return f"The executor answered {answer.status}. {line(answer.body[:1000].decode(errors='replace'))}".strip()


def _said(answer: egress.Answer) -> Json:
    try:
        said = json.loads(answer.body)
    except (ValueError, RecursionError):
        return {}
    return said if isinstance(said, dict) else {}


def _reply(action: Action, answer: egress.Answer) -> Reply:
    status, error = answer.status, _complaint(answer)
    if status == HTTPStatus.ACCEPTED:
        return Reply(Heard.ACCEPTED)
    if status in _BUSY or status >= HTTPStatus.INTERNAL_SERVER_ERROR:
        heard = Heard.UNREACHED if status in _BUSY else Heard.LOST
        return Reply(heard, error=error, retry_after=wait_of(answer.retry_after))
    if status >= HTTPStatus.MULTIPLE_CHOICES:
        return Reply(Heard.REFUSED, error=error)
    said = _said(answer)
    if status != HTTPStatus.OK or said.get("outcome") not in OUTCOMES[action.type]:
        return Reply(Heard.MUTE, error=f"The executor answered {status} with no `outcome`, which proves nothing.")
    return Reply(Heard.OUTCOME, said["outcome"], said.get("result"), line(said.get("error") or "", 2000))


def wait_of(retry_after: str) -> float:
    try:
        return Retry().parse_retry_after(retry_after)
    except (InvalidHeader, ValueError, OverflowError):
        return 0.0
