"""One process's turn at a run: its lease, its events and its writes in flight."""

import logging
import threading
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Self
from urllib.parse import quote, urlencode

from afterlog_client.calls.step_ids import StepIds
from afterlog_client.connection.outbox import Outbox, new_event
from afterlog_client.connection.transport import TIMEOUT, Json
from afterlog_client.errors import (
    AfterlogError,
    AlreadyDone,
    Busy,
    Halted,
    NeedsApproval,
    Rejected,
    Stopped,
    Unavailable,
)
from afterlog_client.steps import Brief, Step

logger = logging.getLogger("afterlog_client")

# The stops that an agent can get past by calling something else.
MENDABLE = frozenset({"args_changed", "order", "group_failed"})
# Two heartbeats in a row may be lost before the lease lapses.
BEATS_PER_LEASE = 3.5


def pause_asked(answer: Json) -> float:
    return float(answer.get("retry_after") or 1)


class Attempt:
    def __init__(self, outbox: Outbox, start: Json, answer: Json, patience: float) -> None:
        self.outbox = outbox
        self.patience = patience
        self.run: str = start["run"]
        self.number: int = answer["attempt"]
        self.url: str = answer.get("url") or ""
        self.brief = Brief.parse(self.run, answer.get("brief") or {})
        self.remaining: Json | None = answer.get("remaining")
        self.halt: Halted | None = None
        self.has_secrets = False
        planned = (step.id for step in (*self.brief.remaining, *self.brief.unknown))
        self.ids = StepIds(self.number, start.get("turn") or self.brief.turn, planned)
        self._path = f"/runs/{quote(self.run, safe='')}"
        self._unanswered: deque[Json] = deque()
        self._writes = 0
        self._quiet = threading.Condition()
        self._ended = threading.Event()
        threading.Thread(target=self._beat, args=(start["lease"],), name="afterlog-heartbeat", daemon=True).start()

    @classmethod
    def ask_for(cls, outbox: Outbox, run: str, fields: Json, patience: float, deadline: float) -> Self | float:
        """The next attempt at `run`, or how long to pause before asking again."""
        outbox.spool.prepare()
        outbox.recover(patience)
        start = new_event("start", run, fields)
        answer = outbox.send(start, patience)
        reason = answer.get("reason") or ""
        match answer.get("decision"):
            case "go":
                return cls(outbox, start, answer, patience)
            case "done":
                raise AlreadyDone(run, answer.get("result"))
            case "wait" if (left := deadline - time.monotonic()) > 0:
                return min(left, pause_asked(answer))
            case "wait" if reason == "needs_approval":
                raise NeedsApproval(run, answer.get("url") or outbox.transport.url)
            case "wait":
                raise Busy(run, reason)
        raise Stopped(reason, answer.get("detail") or f"Run {run} is {reason}.")

    def send(self, kind: str, fields: Json, *, optional: bool = False) -> Json:
        """The answer to one event; a `stop` is raised.

        An `optional` event is one that the agent can go on without, so it is tried only once.
        """
        event = new_event(kind, self.run, {"attempt": self.number, **fields})
        patience = 0 if optional else self.patience
        try:
            if optional and self.outbox.transport.seems_down:
                raise Unavailable("The ledger did not answer a moment ago.")
            self._catch_up(patience)
        except Unavailable:
            if kind in ("usage", "conflict"):
                self._unanswered.append(event)
            raise
        try:
            answer = self.outbox.send(event, patience)
        except Unavailable:
            if kind in ("usage", "conflict") or (kind == "intent" and not optional):
                self._unanswered.append(event)
            raise
        self.remaining = answer.get("remaining") or self.remaining
        if answer.get("decision") == "stop":
            reason, detail = answer.get("reason") or "", answer.get("detail") or ""
            if reason in MENDABLE:
                raise Stopped(reason, detail)
            self.halt = Halted(reason, detail)
            raise self.halt
        return answer

    def receipt(self, step: str, outcome: str, try_number: int | None, **fields: Any) -> None:
        about = {"step": step, "outcome": outcome, "try": try_number or None}
        self.outbox.add_receipt(self.run, {**fields, **about})

    def withdraw(self, step: str, answer: Json, why: str) -> None:
        """Report that a call was not executed, if the ledger granted it."""
        if answer.get("decision") == "go":
            self.receipt(step, "error", answer["try"], error=f"Not executed: {why}.")

    def read(self, path: str = "") -> Json:
        self.outbox.flush(self.patience, self.run)
        return self.outbox.transport.get(self._path + path, self.patience)

    def step(self, step: str) -> Step:
        for found in self.read(f"/steps?{urlencode({'step': step})}")["items"]:
            return Step.parse(self.run, found)
        raise Rejected("unknown_step", f"Run {self.run} has no step {step}.", 404)

    @property
    def is_writing(self) -> bool:
        return self._writes > 0

    @property
    def has_ended(self) -> bool:
        return self._ended.is_set()

    @contextmanager
    def writing(self) -> Iterator[None]:
        with self._quiet:
            self._writes += 1
        try:
            yield
        finally:
            with self._quiet:
                self._writes -= 1
                self._quiet.notify_all()

    def end(self, kind: str, fields: Json) -> Json:
        """Send `finish` or `hold`, once every write in flight has its receipt."""
        try:
            with self._quiet:
                self._quiet.wait_for(lambda: not self._writes)
            return self.send(kind, fields)
        finally:
            self._ended.set()

    def _catch_up(self, patience: float) -> None:
        """Resend what got no answer. An intent may have been granted without our hearing it."""
        while self._unanswered:
            try:
                event = self._unanswered.popleft()
            except IndexError:
                return  # another thread took it
            try:
                answer = self.outbox.send(event, patience)
            except Unavailable:
                self._unanswered.appendleft(event)
                raise
            except Rejected as error:
                logger.warning("Run %s: a late %s was rejected: %s", self.run, event["type"], error)
                continue
            if event["type"] == "intent":
                self.withdraw(event["step"], answer, "the ledger could not be reached")

    def _beat(self, lease: float) -> None:
        interval = lease / BEATS_PER_LEASE
        while not self._ended.wait(interval):
            try:
                answer = self.outbox.transport.post(
                    f"{self._path}/heartbeat", {"attempt": self.number}, 0, min(lease, TIMEOUT)
                )
            except AfterlogError as error:
                logger.info("Run %s missed a heartbeat: %s", self.run, error)
                continue
            if answer.get("decision") == "stop":
                return
