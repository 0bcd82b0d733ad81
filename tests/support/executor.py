"""A push executor on loopback, and a stopped run for it to undo."""

import json
import threading
import time
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from standardwebhooks import Webhook

from tests.support.scenes import call, recover, send, steps_of
from tests.support.waiting import wait_for

RUN = "order-1"
STEPS = ("reserve", "charge", "ship")


@dataclass(frozen=True)
class Reply:
    status: int = 200
    body: object = None
    headers: dict = field(default_factory=dict)
    acts: bool = False  # whether the undo takes effect before the reply
    hangs: bool = False  # whether the reply waits for the end of the test
    waits: bool = False  # whether it is sent only once `closing` is set


OK = Reply(body={"outcome": "ok"}, acts=True)
ACT_THEN_HANG = Reply(acts=True, hangs=True)


@dataclass(frozen=True)
class Delivery:
    path: str
    headers: dict
    type: str
    data: dict
    at: float

    @property
    def step(self):
        return self.data["step"]["step"] if self.type == "compensate" else None

    @property
    def identity(self):
        return self.headers["webhook-id"], self.data["idempotency_key"]


class PushExecutor(ThreadingHTTPServer):
    """Like a payment service, it acts once per idempotency key: `effects` has an entry for each time that it did."""

    def __init__(self, project):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.webhook = Webhook(project.add_executor("checkout", f"{self.url}/actions"))
        self.replies = {}  # by step: what to answer, in turn, before answering OK
        self.deliveries = []
        self.effects = {}
        self.closing = threading.Event()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()
        return self

    def __exit__(self, *exception):
        self.closing.set()
        self.shutdown()
        self.server_close()

    @property
    def undone(self):
        return list(self.effects.values())

    def deliveries_of(self, step):
        return [delivery for delivery in self.deliveries if delivery.step == step]


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        executor = self.server
        headers = {name.lower(): value for name, value in self.headers.items()}
        action = executor.webhook.verify(self.rfile.read(int(headers["content-length"])), headers)
        delivery = Delivery(self.path, headers, action["type"], action["data"], time.time())
        waiting = executor.replies.get(delivery.step)
        reply = waiting.pop(0) if waiting else OK
        if reply.acts and delivery.step:
            executor.effects[delivery.data["idempotency_key"]] = delivery.step
        executor.deliveries.append(delivery)
        if reply.hangs or reply.waits:
            executor.closing.wait()
        if reply.hangs:
            return
        body = b"" if reply.body is None else json.dumps(reply.body).encode()
        self.send_response(reply.status)
        for name, value in (reply.headers | {"Content-Length": len(body)}).items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *arguments):
        pass


class Order:
    """A run that committed three writes, each with an undo, and then failed."""

    def __init__(self, project):
        self.project = project
        events = [{"type": "start", "run": RUN, "agent": "checkout"}]
        for step in STEPS:
            events += call(RUN, step, step, attempt=1, undo={"tool": f"undo_{step}", "args": {"order": 1}})
        send(project.agent, *events, {"type": "finish", "run": RUN, "attempt": 1, "outcome": "failed"})

    def approve(self, kind="compensate"):
        answer = recover(self.project.operator, RUN, kind)
        assert answer.status == 202, answer.text

    def _read(self, path=""):
        return self.project.viewer.get(f"/runs/{RUN}{path}").json

    def ending(self):
        """Wait for the undos to end, well or badly, and return the run."""
        return wait_for(lambda: (run := self._read())["status"] != "compensating" and run)

    def step(self, name):
        return steps_of(self.project.viewer, RUN)[name]

    def states(self):
        return [step["state"] for step in steps_of(self.project.viewer, RUN).values()]

    def action(self, step):
        return next(action for action in self._read("/actions")["items"] if action["step"] == step)
