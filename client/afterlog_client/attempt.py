"""One process's turn at a run: its lease, its events and its writes in flight."""

import logging
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, NoReturn, Self
from urllib.parse import quote, urlencode

from afterlog_client import forks
from afterlog_client.calls.declarations import Call, OnStale
from afterlog_client.calls.messages import Secrets
from afterlog_client.connection.outbox import Outbox, new_event
from afterlog_client.connection.transport import TIMEOUT, Json
from afterlog_client.errors import (
    AfterlogError,
    AlreadyDone,
    Busy,
    Halted,
    NeedsApproval,
    Parked,
    Rejected,
    Stale,
    Stopped,
    Unavailable,
)
from afterlog_client.frameworks import Framework
from afterlog_client.in_flight import InFlight
from afterlog_client.steps import Brief, Step
from afterlog_client.termination import sigterm

logger = logging.getLogger("afterlog_client")

# The stops that an agent can get past by calling something else.
MENDABLE = frozenset({"args_changed", "order", "group_failed", "repeated", "similar", "denied", "limit"})
# Two heartbeats in a row may be lost before the lease lapses.
BEATS_PER_LEASE = 3.5
POLL_SECONDS = 0.01
MOST_RECALLED = 500  # Calls in one event.
MOST_STAGES = 10_000


def pause_asked(answer: Json) -> float:
    return float(answer.get("retry_after") or 1)


class Attempt:
    def __init__(self, outbox: Outbox, start: Json, answer: Json, patience: float, grace: float) -> None:
        self.outbox = outbox
        self.patience = patience
        self.grace = grace
        self.run: str = start["run"]
        self.number: int = answer["attempt"]
        self.url: str = answer.get("url") or ""
        self.on_exit: str = answer.get("on_exit") or "ok"
        self.brief = Brief.parse(self.run, answer.get("brief") or {})
        self.remaining: Json | None = answer.get("remaining")
        self.halt: Halted | None = None
        self.approval_wait = 0.0
        self.on_stale: OnStale | None = None
        self.gated: list[str] = answer.get("gated") or []
        """Patterns of the tools that gates and stops name. Not even a read of one is made without an answer."""
        self.awaiting: dict[str, object] = {}
        """By `print`, the call that waits for a person. An alike call would void its request, so it waits its turn."""
        self.has_secrets = False
        self.secrets = Secrets()
        self.has_seen_all = self.number == 1
        self.is_forked = False
        self.pauses: set[object] = set()
        """Whatever a framework has paused for a person, and has not gone on with."""
        self.has_continued = False
        """A framework has gone on from a pause, and the ledger has yet to be told."""
        self.names: dict[Call | str, str] = {}
        """What the ledger has named each planned call, and the latest call with each `print`."""
        self.planned_reads: dict[str, str] = {}
        self.unheard_reads: set[str] = set()
        """The resources last read while the ledger was down, so that it cannot tell which version was seen."""
        self.stale_plans: dict[tuple[str, str], set[str]] = {}
        """By tool and resource, the planned steps that were stopped as stale. A retry takes their place."""
        self._path = f"/runs/{quote(self.run, safe='')}"
        self._ended = threading.Event()
        self._begin()
        self._keep_alive(start["lease"])

    def _begin(self) -> None:
        self.in_flight = InFlight(self.grace)
        self._unanswered: deque[Json] = deque()
        self._lost: list[Callable[[], str | None]] = []
        self._recalling = threading.Lock()

    def _keep_alive(self, lease: float) -> None:
        forks.watch(self)
        threading.Thread(target=self._beat, args=(lease,), name="afterlog-heartbeat", daemon=True).start()

    def after_fork(self) -> None:
        self.is_forked = True
        self.secrets.after_fork()
        self._begin()

    @classmethod
    def ask_for(
        cls, outbox: Outbox, run: str, fields: Json, patience: float, grace: float, deadline: float
    ) -> Self | float:
        """The next attempt at `run`, or how long to pause before asking again."""
        outbox.spool.prepare()
        outbox.recover(patience)
        start = new_event("start", run, fields)
        answer = outbox.send(start, patience)
        reason = answer.get("reason") or ""
        match answer.get("decision"):
            case "go":
                return cls(outbox, start, answer, patience, grace)
            case "done":
                raise AlreadyDone(run, answer.get("result"))
            case "wait" if (left := deadline - time.monotonic()) > 0:
                return min(left, pause_asked(answer))
            case "wait" if reason == "needs_approval" or answer.get("approval"):
                raise NeedsApproval(run, answer.get("url") or outbox.transport.url, answer.get("approval"))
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
            self._resend(patience)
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
        if "run_status" not in answer:
            self.remaining = answer.get("remaining")
        if answer.get("decision") == "stop":
            reason, detail = answer.get("reason") or "", answer.get("detail") or ""
            if reason == "stale":
                raise Stale(reason, detail, answer.get("step"))
            if reason in MENDABLE or self.is_forked:  # A pool waits for ever for a worker that `Halted` has ended.
                raise Stopped(reason, detail, answer.get("step"), answer.get("retry_after"))
            self.halt = Halted(reason, detail)
            raise self.halt
        return answer

    def park(self, answer: Json) -> NoReturn:
        """Gives up waiting for the approval that an answer names. The block's end tells the ledger."""
        request = NeedsApproval(self.run, answer.get("url") or self.url, answer["approval"])
        if self.is_forked:
            raise request
        self.halt = self.halt or Parked(request)
        raise self.halt

    def receipt(self, step: str, outcome: str, try_number: int | None, **fields: Any) -> None:
        about = {"step": step, "outcome": outcome, "try": try_number or None}
        self.outbox.add_receipt(self.run, {**fields, **about})
        if self.is_forked:  # A pool's worker is ended with no warning, and its parent may finish the run at once.
            with suppress(AfterlogError):
                self.outbox.flush(self.patience, self.run)

    def withdraw(self, answer: Json, why: str) -> None:
        """Report that nobody acted on the answer to an intent."""
        if answer.get("decision") == "go":
            self.receipt(answer["step"], "error", answer["try"], error=f"Not executed: {why}.")
        elif answer.get("decision") == "done":
            self.lose(lambda: answer["step"])

    def lose(self, step: Callable[[], str | None]) -> None:
        """The caller will not have this step's result. The ledger is told before the next write."""
        self.has_seen_all = False
        self._lost.append(step)

    def catch_up(self, framework: Framework) -> None:
        """Comes before a write or a plan, whose step depends on what the attempt has seen."""
        self._resend(self.patience)
        if self._lost:
            self.recall()
        if self.has_continued and self.number > 1:
            self.send("recall", {"continued": True})
            self.has_continued = False
        if not self.has_seen_all:
            framework.tell_passed(self._recall_passed)

    def _recall_passed(self, stages: Sequence[str]) -> None:
        for start in range(0, len(stages), MOST_STAGES):
            self.send("recall", {"passed": stages[start : start + MOST_STAGES]})

    def recall(self, seen: Sequence[Json | str] = ()) -> None:
        """Tell the ledger what was lost, and then which results the agent has."""
        with self._recalling:
            lost = self._lost.copy()
            for field, calls in (("lost", list(filter(None, (step() for step in lost)))), ("seen", seen)):
                for start in range(0, len(calls), MOST_RECALLED):
                    self.send("recall", {field: calls[start : start + MOST_RECALLED]})
            del self._lost[: len(lost)]

    def find(self, call: Json) -> str | None:
        """The step that an earlier attempt planned or made for a call."""
        step: str | None = self.send("recall", {"find": [call]})["steps"][0]
        return step

    def name_of(self, step: Call | str) -> str:
        """The id of a call that was planned or made before. If it was neither, one that no step has."""
        if isinstance(step, str):
            return step
        return self.names.get(step) or self.names.get(step.print) or self.find(step.identity()) or f"of {step.tool}"

    def read(self, path: str = "") -> Json:
        self.outbox.flush(self.patience, self.run)
        return self.outbox.transport.get(self._path + path, self.patience)

    def step(self, step: str) -> Step:
        return Step.parse(self.run, self.step_fields(step))

    def step_fields(self, step: str) -> Json:
        for found in self.read(f"/steps?{urlencode({'step': step})}")["items"]:
            return dict(found)
        raise Rejected("unknown_step", f"Run {self.run} has no step {step}.", 404)

    @property
    def has_ended(self) -> bool:
        return self._ended.is_set()

    def end(self, kind: str, fields: Json) -> Json:
        """Send `finish` or `hold`, once the writes in flight have their receipts or have been given up."""
        try:
            while not self.in_flight.is_over(in_a_hurry=sigterm.signalled):
                time.sleep(POLL_SECONDS)
            return self.send(kind, fields)
        finally:
            self._ended.set()

    def _resend(self, patience: float) -> None:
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
                self.withdraw(answer, "the ledger could not be reached")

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
