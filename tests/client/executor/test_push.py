import asyncio
import base64
import io
import json
import threading
from datetime import UTC, datetime, timedelta
from wsgiref.simple_server import make_server

import pytest
from standardwebhooks import Webhook

from afterlog_client import Afterlog

SECRET, OTHER = ("whsec_" + base64.b64encode(letter * 24).decode() for letter in (b"a", b"b"))
ACTION = json.dumps(
    {
        "type": "compensate",
        "data": {
            "action": "1",
            "run": "r",
            "step": {"step": "s", "tool": "charge", "args": {"order": 7}},
            "call": {"tool": "refund"},
            "idempotency_key": "undo-1",
        },
    }
)


def signed(secret=SECRET, body=ACTION, age=0):
    at = datetime.now(UTC) - timedelta(seconds=age)
    signature = Webhook(secret).sign("1", at, body)
    return {"webhook-id": "1", "webhook-timestamp": str(int(at.timestamp())), "webhook-signature": signature}


def through_wsgi(log, secret, headers):
    statuses = []
    environ = {"HTTP_" + name.upper().replace("-", "_"): value for name, value in headers.items()}
    environ |= {"REQUEST_METHOD": "POST", "CONTENT_LENGTH": str(len(ACTION)), "wsgi.input": io.BytesIO(ACTION.encode())}
    [body] = log.wsgi(secret)(environ, lambda status, headers: statuses.append(status))
    return int(statuses[0][:3]), json.loads(body)


def through_asgi(log, secret, headers):
    sent = []
    parts = [{"body": ACTION[:9].encode(), "more_body": True}, {"body": ACTION[9:].encode()}]
    scope = {"type": "http", "method": "POST", "headers": [(k.encode(), v.encode()) for k, v in headers.items()]}

    async def receive():
        return parts.pop(0)

    async def send(message):
        sent.append(message)

    asyncio.run(log.asgi(secret)(scope, receive, send))
    return sent[0]["status"], json.loads(sent[1]["body"])


@pytest.fixture
def executor():
    log, refunds = Afterlog(), []

    @log.tool(name="charge")(lambda order: None).undo
    async def refund(step):
        refunds.append(step.args["order"])
        return "re_1"

    return log, refunds


@pytest.mark.parametrize("post", [through_wsgi, through_asgi])
def test_an_action_signed_with_any_current_secret_is_carried_out(executor, post):
    log, refunds = executor
    assert post(log, [OTHER, SECRET], signed()) == (200, {"outcome": "ok", "result": "re_1"})
    assert refunds == [7]


@pytest.mark.parametrize("post", [through_wsgi, through_asgi])
@pytest.mark.parametrize(
    "headers",
    [
        dict,
        lambda: signed(OTHER),
        lambda: signed(body="{}"),
        lambda: signed(age=600),
        lambda: signed() | {"webhook-id": "2"},
        lambda: signed() | {"webhook-timestamp": "soon"},
        lambda: signed() | {"webhook-signature": "v1,é"},
    ],
)
def test_an_action_without_a_good_signature_does_nothing(executor, post, headers):
    log, refunds = executor
    assert (post(log, SECRET, headers())[0], refunds) == (401, [])


@pytest.mark.parametrize("secret", [None, "whsec_", "not base64!"])
def test_a_push_app_cannot_be_made_without_a_secret(monkeypatch, secret):
    monkeypatch.delenv("AFTERLOG_WEBHOOK_SECRET", raising=False)
    with pytest.raises(ValueError, match="whsec_"):
        Afterlog().wsgi(secret)


def test_the_worker_pushes_an_undo_to_the_wsgi_app(log, ledger, project):
    refunds = []
    charge = log.tool(name="charge")(lambda order: None)
    charge.undo(lambda step: refunds.append(step.args["order"]))
    with log.run("r"):
        charge(7)
    with make_server("127.0.0.1", 0, None) as http:
        http.set_app(log.wsgi(project.add_executor("tester", f"http://127.0.0.1:{http.server_port}/")))
        threading.Thread(target=http.serve_forever, args=(0.01,)).start()
        try:
            ledger.approve("compensate")
            ledger.reaches("compensated")
        finally:
            http.shutdown()
    assert refunds == [7]
