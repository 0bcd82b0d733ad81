"""Entering and leaving a run's block: `start` on the way in, `finish` on the way out."""

import inspect
import logging
import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from types import TracebackType

from afterlog_client import frameworks
from afterlog_client.attempt import POLL_SECONDS, Attempt
from afterlog_client.calls.declarations import OnStale, Repeat
from afterlog_client.connection.outbox import Outbox
from afterlog_client.connection.transport import Json
from afterlog_client.context import GROUP, MESSAGES, SCOPE, setting
from afterlog_client.errors import AfterlogError, Halted, NeedsApproval, Parked, Stopped
from afterlog_client.off import Unrecorded
from afterlog_client.run import ADAPTER, RUN, Held, Run
from afterlog_client.steps import Brief
from afterlog_client.termination import Terminated, sigterm

logger = logging.getLogger("afterlog_client")

LONGEST_REASON = 500


@dataclass(frozen=True)
class RunSettings:
    id: str
    start: Json
    wait: float
    patience: float
    grace: float
    approval_wait: float
    repeat: Repeat | None
    on_stale: OnStale | None
    redacted: frozenset[str]
    on_hold: Callable[[str], object] | None
    on_resume: Callable[[Brief], object] | None


class RunContext:
    """The context manager that `log.run(...)` returns, for `with` or `async with`."""

    def __init__(self, outbox: Outbox | None, settings: RunSettings) -> None:
        """With no outbox, Afterlog is off."""
        self._outbox = outbox
        self._settings = settings
        self._inside = ExitStack()
        self._attempt: Attempt
        self._run: Run

    def __enter__(self) -> Run:
        deadline = time.monotonic() + self._settings.wait
        while not isinstance(attempt := self._ask(deadline), Attempt):
            time.sleep(attempt)
        self._open(attempt, sigterm.interrupt, is_async=False)
        try:
            self._announce_resume()
        except BaseException as error:
            self.__exit__(type(error), error, None)
            raise
        return self._run

    def __exit__(self, kind: object, error: BaseException | None, traceback: TracebackType | None) -> bool:
        with sigterm.deferred(), self._inside:
            for callback in self._end(error):
                callback()
        return self._leave(error)

    async def __aenter__(self) -> Run:
        import asyncio

        deadline = time.monotonic() + self._settings.wait
        loop, task = asyncio.get_running_loop(), asyncio.current_task()
        while True:
            asking = loop.run_in_executor(None, self._ask, deadline)
            try:
                attempt = await asyncio.shield(asking)
            except asyncio.CancelledError:
                # The thread goes on, and an attempt that it wins would heartbeat for ever.
                await asyncio.wait([asking])
                if not asking.exception() and isinstance(won := asking.result(), Attempt):
                    await asyncio.to_thread(won.end, "finish", {"outcome": "failed", "reason": "CancelledError"})
                raise
            if isinstance(attempt, Attempt):
                break
            await asyncio.sleep(attempt)
        self._open(attempt, lambda: task and loop.call_soon_threadsafe(task.cancel), is_async=True)
        try:
            await _awaited(self._announce_resume())
        except BaseException as error:
            await self.__aexit__(type(error), error, None)
            raise
        return self._run

    async def __aexit__(self, kind: object, error: BaseException | None, traceback: TracebackType | None) -> bool:
        import asyncio

        is_cancelled = isinstance(error, asyncio.CancelledError)

        async def end() -> None:
            # Not in a thread: the writes that this waits for need the pool's threads.
            while not self._attempt.in_flight.is_over(in_a_hurry=is_cancelled or sigterm.signalled):
                await asyncio.sleep(POLL_SECONDS)
            for callback in await asyncio.to_thread(self._end, error):
                await _awaited(callback())

        with self._inside:
            ending = asyncio.ensure_future(end())
            try:
                await asyncio.shield(ending)
            except asyncio.CancelledError:
                is_cancelled = True
                await ending
                if not sigterm.must_exit:
                    raise
        return self._leave(error)

    def _ask(self, deadline: float) -> Attempt | float:
        settings = self._settings
        if self._outbox is None:
            return Unrecorded(settings.id, settings.start["on_exit"])
        return Attempt.ask_for(self._outbox, settings.id, settings.start, settings.patience, settings.grace, deadline)

    def _open(self, attempt: Attempt, interrupt: Callable[[], object], *, is_async: bool) -> None:
        self._attempt, attempt.approval_wait = attempt, self._settings.approval_wait
        attempt.on_stale = self._settings.on_stale
        attempt.secrets.learn(self._settings.redacted)
        self._run = Run(attempt, self._settings.redacted, self._settings.repeat, is_async=is_async)
        self._inside.enter_context(setting(RUN, self._run))
        self._inside.enter_context(setting(GROUP, None))
        self._inside.enter_context(setting(SCOPE, ()))
        self._inside.enter_context(setting(MESSAGES, None))
        self._inside.enter_context(setting(ADAPTER, None))
        if not self._run.is_off:
            self._inside.enter_context(sigterm.listening(interrupt))
            self._inside.enter_context(frameworks.in_use().watching())

    def _announce_resume(self) -> object:
        if self._settings.on_resume and self._run.brief.why:
            return self._settings.on_resume(self._run.brief)
        return None

    def _end(self, error: BaseException | None) -> list[Callable[[], object]]:
        """End the attempt. Returns what is to be called now that it has."""
        run, callbacks = self._run, []
        if self._attempt.is_forked:  # The run is its parent's to end.
            return []
        try:
            if run.held and not self._attempt.has_ended:
                run.record_hold(run.held)
                callbacks = [run.held.then] if run.held.then else []
            elif not self._attempt.has_ended:
                request = self._request(error)
                parking = request and {"approval": request.approval, "reason": "waiting for a person's approval"}
                answer = (
                    self._attempt.end("hold", parking) if parking else self._attempt.end("finish", self._finish(error))
                )
                run.status = answer.get("run_status") or run.status
        except Halted:
            return []  # fenced: `_leave` raises it
        except AfterlogError as failure:
            if error is None or _holds(error, Held):
                raise
            logger.warning("Run %s could not report its end: %s", run.id, failure)
        if run.held and run.status == "held" and (on_hold := self._settings.on_hold):
            reason = run.held.reason
            callbacks.append(lambda: on_hold(reason))
        return callbacks

    def _request(self, error: BaseException | None) -> NeedsApproval | None:
        """The one that the run is to park on. A forked child raises it as it is."""
        if halt := self._attempt.halt:
            return halt.request if isinstance(halt, Parked) else None
        return error if isinstance(error, NeedsApproval) and error.approval and error.run == self._run.id else None

    def _finish(self, error: BaseException | None) -> Json:
        # A halt counts even if the agent swallowed it: the refused call is still not done.
        if halt := self._attempt.halt:
            outcome = "halted" if halt.reason == "budget" else "failed"
            return {"outcome": outcome, "reason": str(halt)[:LONGEST_REASON]}
        framework = frameworks.in_use()  # The block may be inside a node of a graph.
        if error is None or framework.is_control(error):
            outcome = "waiting" if self._attempt.pauses else self._attempt.on_exit
            return {"outcome": outcome, "result": self._run.public(self._run.result)}
        if framework.is_pause(error):
            return {"outcome": "waiting"}
        if sigterm.signalled and not isinstance(error, Exception):
            return {"outcome": "handoff", "reason": "SIGTERM"}
        # Exceptions quote arguments, so where some are secret only the type is told.
        reason = type(error).__name__
        if str(error) and not (self._settings.redacted or self._attempt.has_secrets):
            reason += f": {error}"
        return {"outcome": "failed", "reason": reason[:LONGEST_REASON]}

    def _leave(self, error: BaseException | None) -> bool:
        """Raise what the block should end with, or say whether `error` is to be swallowed."""
        if sigterm.must_exit and not sigterm.is_listening:
            raise Terminated
        ours = error is None or _holds(error, Halted) or _holds(error, Held)
        if ours and (halt := self._attempt.halt):
            raise (halt.request if isinstance(halt, Parked) else Stopped(halt.reason, halt.detail)) from error
        return error is not None and self._run.held is not None and _holds(error, Held)


def _holds(error: BaseException, kind: type[BaseException]) -> bool:
    """Whether `error` is a `kind`, or a task group's bundle with one in it."""
    if isinstance(error, BaseExceptionGroup):
        return error.subgroup(kind) is not None
    return isinstance(error, kind)


async def _awaited(value: object) -> None:
    if inspect.isawaitable(value):
        await value
