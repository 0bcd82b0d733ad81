"""Notes what the server has promised, from the bytes on the wire and without asking the ledger."""

import json
import re
import time
from collections import Counter
from dataclasses import dataclass, field
from threading import Lock

DECISIONS = {"repairs": "repair", "recoveries": "recovery"}


@dataclass(frozen=True)
class Promise:
    """The event at `seq` is of this type, and its content has these fields."""

    run: str
    seq: int
    type: str
    content: dict
    made_at: float = field(default_factory=time.time, compare=False)


class Witness:
    def __init__(self):
        self.promises = []
        self.outcomes = {}  # of the actions whose result was acknowledged as final, by id
        self.statuses = Counter()
        self.unexpected = []
        self.steps = set()
        self.resent = 0
        self.verdicts = {}  # By request, whether it was acknowledged as approved.
        self.rollbacks = set()
        self.refusals = Counter()
        self.refusing = set()  # The ports of the web processes that have refused a call for a stop.
        self.moves = Counter()  # Of requests that wrote to a run, whether another web process had its last one.
        self._writers = {}
        self._lock = Lock()

    def observe(self, exchange):
        path, status = exchange.path.removeprefix("/api/v1"), exchange.status
        with self._lock:
            self.statuses[status] += 1
            # 503 is the honest answer of a server without its database, and 409 that to a stale decision.
            was_lifted = status == 404 and path.startswith("/stops/")  # By a request whose answer was lost.
            if status >= 300 and status not in (409, 503) and not was_lifted:
                self.unexpected.append(
                    f"{path} was answered {status}: {exchange.answer[:200].decode(errors='replace')}"
                )
            elif status < 300 and exchange.request and exchange.answer:
                self._note(path, json.loads(exchange.request), json.loads(exchange.answer), exchange.port)

    def _note(self, path, sent, answer, port):
        if path == "/events":
            for run in {result["run"] for result in answer["results"] if result["status"] == "recorded"}:
                if last := self._writers.get(run):
                    self.moves[last != port] += 1
                self._writers[run] = port
            for event, result in zip(sent, answer["results"], strict=True):
                self.resent += result["status"] == "duplicate"
                if result["status"] == "recorded":
                    self.refusals[result.get("reason")] += 1
                    if result.get("reason") == "stopped":
                        self.refusing.add(port)
                if result["seq"]:
                    self.promises.append(Promise(event["run"], result["seq"], event["type"], event))
                    if event["type"] == "receipt":
                        self.steps.add((event["run"], event["step"]))
        elif kind := DECISIONS.get(path.rpartition("/")[2]):
            self.promises.append(Promise(answer["run"], answer["seq"], kind, {"reason": sent["reason"]}))
        elif re.fullmatch(r"/actions/.+/result", path) and answer["status"] == "succeeded":
            self.outcomes[answer["action"]] = answer["outcome"]
        elif path == "/rollbacks" and "digest" in sent:
            self.rollbacks.add(answer["rollback"])
        elif path.startswith("/approvals/"):
            self.verdicts[answer["approval"]] = sent["verdict"] == "approve"
