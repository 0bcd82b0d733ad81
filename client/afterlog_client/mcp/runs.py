"""Keeps an attempt open while a host makes calls in a run. MCP never says that a task is over, so a pause ends it."""

import asyncio
import logging
import time
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from urllib.parse import quote

from afterlog_client.attempt import Attempt
from afterlog_client.connection.outbox import Outbox, new_id
from afterlog_client.connection.transport import Json
from afterlog_client.errors import AfterlogError, AlreadyDone, Busy, Halted, NeedsApproval, Rejected, Stopped
from afterlog_client.frameworks import Framework

logger = logging.getLogger("afterlog_client")

PATIENCE = 5.0  # Seconds that a write waits for a ledger that is down. Many hosts give a call 60 in all.
IDLE_LEASES = 4  # A process that is killed, or a laptop that sleeps, leaves an idle run out of the inbox.


@dataclass
class Ledger:
    outbox: Outbox
    agent: str
    lease: float
    gated: list[str] = field(default_factory=list)
    """As of the latest attempt."""
    open_runs: set["Run"] = field(default_factory=set)


class NotNow(Exception):
    """The run takes no call. `answer` has the form of the ledger's to an intent."""

    def __init__(self, decision: str, reason: str, detail: str) -> None:
        super().__init__(detail)
        self.answer = {"decision": decision, "reason": reason, "detail": detail}


class Run:
    def __init__(self, ledger: Ledger, name: str | None = None) -> None:
        """With no name, it is a session's own."""
        self.awaited: set[str] = set()
        """The steps that wait for a person."""
        self._ledger = ledger
        self._name = name
        self._id = ""
        self._attempt: Attempt | None = None
        self._last: int | None = None
        self._caller: object = None
        self._is_spent = False
        self._calls = 0
        self._lock = asyncio.Lock()
        self._left_at = 0.0
        self._resting: asyncio.Task[None] | None = None

    @cached_property
    def aside(self) -> "Run":
        """For reads, while their own run takes none."""
        return Run(self._ledger)

    async def enter(self, caller: object) -> Attempt:
        """For a call, until it has its receipt and does `leave`. Raises `NotNow` or an `AfterlogError`."""
        async with self._lock:
            if caller is not self._caller:  # Another session has had none of the results.
                if self._calls:
                    raise NotNow("wait", "active", f"Another session has a call open in run {self._id}.")
                await self._finish(PATIENCE)
                self._caller, self._last = caller, None
            if self._attempt is None:
                self._attempt = await asyncio.to_thread(self._start)
                self._ledger.open_runs.add(self)
                self._resting = asyncio.create_task(self._rest(self._attempt))
            self._calls += 1
            return self._attempt

    def leave(self) -> None:
        self._calls -= 1
        self._left_at = time.monotonic()

    async def drop(self, attempt: Attempt) -> None:
        """The ledger has fenced it."""
        async with self._lock:
            if self._attempt is attempt:
                await self._finish(PATIENCE)

    async def close(self, patience: float) -> None:
        async with self._lock:
            if self._name is None:  # Nobody can come back to this run for an approval.
                self.awaited.clear()
            await self._finish(patience)

    async def _rest(self, attempt: Attempt) -> None:
        def is_quiet() -> bool:
            return not self._calls and time.monotonic() - self._left_at >= IDLE_LEASES * self._ledger.lease

        while self._attempt is attempt:
            await asyncio.sleep(self._ledger.lease)
            if is_quiet() and self._attempt is attempt and not await asyncio.to_thread(_is_in_doubt, attempt):
                async with self._lock:
                    if is_quiet() and self._attempt is attempt:
                        await self._finish(PATIENCE)

    async def _finish(self, patience: float) -> None:
        if (attempt := self._attempt) is None:
            return
        self._attempt, attempt.patience = None, patience
        try:
            answer = await asyncio.to_thread(_end, attempt, "waiting" if self.awaited else "idle")
            self._is_spent = answer.get("run_status") != "idle"
        except Halted:
            pass  # A person has it now.
        except AfterlogError as error:
            logger.warning("Run %s could not report its end: %s", attempt.run, error)
            self._is_spent = True
        finally:
            self._ledger.open_runs.discard(self)

    def _start(self) -> Attempt:
        ledger, is_own = self._ledger, self._name is None
        if self._last is None:
            self._id = self._new_id()
        fields: Json = {"agent": ledger.agent, "lease": ledger.lease, "continues": self._last}
        if not is_own:  # Its host starts it again, and nobody else can.
            fields |= {"resume": "auto", "parent": None if self._id == self._name else self._name}
        try:
            attempt = Attempt.ask_for(ledger.outbox, self._id, fields, 0, 0, 0)
        except (Busy, NeedsApproval) as refusal:
            if not (is_own and self._is_spent):
                raise _not_now(refusal) from None
            return self._start_anew()
        except (Stopped, AlreadyDone) as refusal:
            if is_own and self._is_spent:
                return self._start_anew()
            self._is_spent = True
            then = "Tell the user, and go on only if they ask you to." if is_own else "Tell the user."
            raise NotNow(
                "stop", "run_ended", f"Run {self._id} has been undone, closed or completed. {then}"
            ) from refusal
        assert isinstance(attempt, Attempt)
        attempt.patience, ledger.gated = PATIENCE, attempt.gated
        self._last, self._is_spent = attempt.number, False
        return attempt

    def _start_anew(self) -> Attempt:
        """A session outlasts a run that is left for a person. What is in doubt there still stops its twins."""
        self._last, self._is_spent = None, False
        return self._start()

    def _new_id(self) -> str:
        agent = self._ledger.agent.replace("/", "-")
        if self._name is None:
            return f"{agent}-{time.strftime('%Y%m%d-%H%M%S', time.gmtime())}-{new_id()[:6]}"
        # A run has one attempt at a time, and a host has many servers. So all but the first get a child of it.
        try:
            owner = self._ledger.outbox.transport.get(f"/runs/{quote(self._name, safe='', errors='replace')}", 0).get(
                "agent"
            )
        except Rejected as refusal:
            owner = "another" if refusal.status == 403 else None
        return self._name if owner in (None, "", self._ledger.agent) else f"{self._name}.{agent}"


def _is_in_doubt(attempt: Attempt) -> bool:
    """Only its own run refuses an orphan that a model asks for in other words, so that stays open."""
    try:
        run = attempt.read()
    except AfterlogError:
        return True
    return bool(run["status"] == "active" and run["needs_attention"])


def _end(attempt: Attempt, outcome: str) -> Json:
    with suppress(AfterlogError, Halted):  # `finish` then meets the same, and the attempt ends all the same.
        attempt.catch_up(Framework())
    return attempt.end("finish", {"outcome": outcome})


def _not_now(refusal: Busy | NeedsApproval) -> NotNow:
    if isinstance(refusal, NeedsApproval):
        return NotNow("stop", "needs_approval", f"{refusal} Tell the user, and ask again when that is done.")
    why = "Another process is working on it, or has just died." if refusal.reason == "active" else ""
    return NotNow("wait", refusal.reason, f"Run {refusal.run} is {refusal.reason}. {why}")
