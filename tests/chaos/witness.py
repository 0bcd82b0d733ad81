"""Notes what the server has promised, from the bytes on the wire and without asking the ledger."""

import json
import re
from collections import Counter
from dataclasses import dataclass
from threading import Lock

DECISIONS = {"repairs": "repair", "recoveries": "recovery"}


@dataclass(frozen=True)
class Promise:
    """The event at `seq` is of this type, and its content has these fields."""

    run: str
    seq: int
    type: str
    content: dict


class Witness:
    def __init__(self):
        self.promises = []
        self.outcomes = {}  # of the actions whose result was acknowledged as final, by id
        self.statuses = Counter()
        self.unexpected = []
        self.steps = set()
        self.resent = 0
        self._lock = Lock()

    def observe(self, exchange):
        path, status = exchange.path.removeprefix("/api/v1"), exchange.status
        with self._lock:
            self.statuses[status] += 1
            # 503 is the honest answer of a server without its database, and 409 that to a stale decision.
            if status >= 300 and status not in (409, 503):
                self.unexpected.append(
                    f"{path} was answered {status}: {exchange.answer[:200].decode(errors='replace')}"
                )
            elif status < 300 and exchange.request and exchange.answer:
                self._note(path, json.loads(exchange.request), json.loads(exchange.answer))

    def _note(self, path, sent, answer):
        if path == "/events":
            for event, result in zip(sent, answer["results"], strict=True):
                self.resent += result["status"] == "duplicate"
                if result["seq"]:
                    self.promises.append(Promise(event["run"], result["seq"], event["type"], event))
                    if event["type"] == "receipt":
                        self.steps.add((event["run"], event["step"]))
        elif kind := DECISIONS.get(path.rpartition("/")[2]):
            self.promises.append(Promise(answer["run"], answer["seq"], kind, {"reason": sent["reason"]}))
        elif re.fullmatch(r"/actions/.+/result", path) and answer["status"] == "succeeded":
            self.outcomes[answer["action"]] = answer["outcome"]
