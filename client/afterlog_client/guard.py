"""One guarded call: the intent, the effect, the receipt."""

import inspect
import logging
import threading
import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from fnmatch import fnmatchcase
from typing import Any

from afterlog_client import frameworks
from afterlog_client.attempt import Attempt, pause_asked
from afterlog_client.boundaries import Boundary, cross
from afterlog_client.calls import messages, results
from afterlog_client.calls.declarations import Call, Prepared
from afterlog_client.connection.outbox import new_id
from afterlog_client.connection.sockets import MEANWHILE
from afterlog_client.connection.transport import Json
from afterlog_client.context import MESSAGES, SCOPE, STEP
from afterlog_client.errors import NotKept, Parked, Paused, Refused, Rejected, Stale, Unavailable
from afterlog_client.steps import Step
from afterlog_client.termination import Terminated, sigterm

logger = logging.getLogger("afterlog_client")

LONGEST_ERROR = 4000
TURN_PAUSE = 0.1
ONLY_ASKED = ("origin", "mention", "by_model", "scope", "branches", "repeat", "hidden", "hidden_rest", "undoes_key")
UNHEARD_READ = "This resource was read while the ledger was down, and may have changed since. Read it again."

# The event loop holds tasks weakly, and a shielded write may outlive its caller.
_shielded: set[object] = set()


class Guard:
    def __init__(self, attempt: Attempt, call: Call) -> None:
        self.call = call
        self.answer: Json = {}
        """The ledger's, to the intent."""
        self.is_abandoned = False
        self.cancel: Callable[[], Any] = lambda: None
        self.meaning: Callable[[BaseException], str | None] = lambda error: None
        """An adapter's word on an exception of its framework: the outcome that it stands for, if any."""
        self._attempt = attempt
        self._is_write = call.declaration.is_write
        self._framework = frameworks.in_use()
        self._prepared: Prepared | None = None
        self._asking = threading.Lock()
        self._parks_at: float | None = None
        self._fields = call.fields()
        self._resource: str = self._fields.get("resource", "")
        may_be_stale = self._is_write and self._resource and not call.declaration.commutes
        self._stops_if_stale = may_be_stale and (call.declaration.on_stale or attempt.on_stale) == "stop"
        if call.after:
            self._fields["after"] = [attempt.name_of(step) for step in call.after]
        if call.declaration.redact or call.secrets:
            attempt.has_secrets = True
            attempt.secrets.learn(call.declaration.redact, call.secret_texts())
        self._messages, self._trace = MESSAGES.get(), messages.trace_ids()

    def execute(self, effect: Callable[[], Any]) -> Any:
        cross(Boundary.BEFORE_INTENT, self.call)
        if self._is_write:
            writes = self._attempt.in_flight.writes
            try:
                writes.add(self)
                with sigterm.deferred():
                    result = self._ask_and_perform(effect)
            finally:
                writes.discard(self)
        else:
            result = self._ask_and_perform(effect)
        sigterm.check()
        return result

    def _ask_and_perform(self, effect: Callable[[], Any]) -> Any:
        try:
            while (pause := self._ask()) is not None:
                time.sleep(pause)
        finally:
            self._stop_waiting()
        return self._stored_result() if self._is_settled() else self._perform(effect)

    async def execute_async(self, effect: Callable[[], Awaitable[Any]]) -> Any:
        import asyncio

        async def ask() -> float | None:
            try:
                return await asyncio.to_thread(self._ask)
            except Terminated:
                # A SystemExit in a task would stop the loop under the other writes in flight.
                raise asyncio.CancelledError from None

        async def perform() -> Any:
            try:
                while (pause := await ask()) is not None:
                    await asyncio.sleep(pause)
            finally:
                self._stop_waiting()
            if self._is_settled():
                return self._stored_result()
            timeout = self.call.declaration.timeout
            async with asyncio.timeout(timeout and timeout + self._attempt.grace):
                with self._executing():
                    result = self._checked(await effect())
            self._report(result)
            return result

        cross(Boundary.BEFORE_INTENT, self.call)
        if not self._is_write:
            return await perform()
        writes, task = self._attempt.in_flight.writes, asyncio.ensure_future(perform())
        self.cancel = lambda: task.get_loop().is_closed() or task.get_loop().call_soon_threadsafe(task.cancel)
        writes.add(self)
        _shielded.add(task)
        task.add_done_callback(_shielded.discard)
        task.add_done_callback(lambda _: writes.discard(self))
        try:
            return await asyncio.shield(task)
        except asyncio.CancelledError:
            self.abandon()
            task.add_done_callback(self._log_unheard)
            raise

    def _log_unheard(self, task: Any) -> None:
        """Or asyncio would log it unredacted, from the garbage collector, where Python 3.11 may fail other code."""
        if not task.cancelled() and (error := task.exception()):
            logger.warning("%s failed after its caller had gone: %s", self.call.tool, describe(error, self.call))

    def abandon(self) -> None:
        """The caller has stopped waiting. A write that has begun goes on, and the next one like it gets its result."""

        def step() -> str | None:
            with self._asking:
                return self.answer.get("step") if self.answer.get("decision") in ("go", "done") else None

        if self._is_write and not self.is_abandoned:
            self.is_abandoned = True
            self._attempt.lose(step)

    def _perform(self, effect: Callable[[], Any]) -> Any:
        with self._executing():
            result = self._checked(effect())
        self._report(result)
        return result

    def _checked(self, result: Any) -> Any:
        if inspect.iscoroutine(result):
            result.close()
            raise Refused(f"{self.call.tool} returned a coroutine: make it `async def`, and await that.")
        if inspect.isgenerator(result) or inspect.isasyncgen(result):
            raise TypeError(f"{self.call.tool} returned a generator, which would run after its receipt. Return a list.")
        return result

    def _stop_waiting(self) -> None:
        if self._parks_at is not None and self._attempt.awaiting.get(self.call.print) is self:
            del self._attempt.awaiting[self.call.print]

    def _ask(self) -> float | None:
        """Send the intent. Returns the pause before the next one, if the answer is `wait`."""
        sigterm.check()
        if isinstance(self._attempt.halt, Parked) and not self._attempt.is_forked:
            raise self._attempt.halt
        if (awaiting := self._attempt.awaiting) and awaiting.get(self.call.print, self) is not self:
            return TURN_PAUSE
        if prepare := self.call.declaration.prepare:
            self._prepared = prepare(self.call.args)
            self._fields.update(self.call.fields(self._prepared))
        if self._is_write:
            self._attempt.catch_up(self._framework)
        with self._asking:
            self.answer = {}  # and not an earlier `wait`, if this raises
            self.answer = {} if self.is_abandoned else self._send()
        match self.answer.get("decision"):
            case "wait" if self.answer.get("approval"):
                return self._pause_for_a_person()
            case "wait":
                return pause_asked(self.answer)
            case "go" | "done":
                self._attempt.names[self.call.print] = self.answer["step"]
                for step in self._attempt.stale_plans.pop((self.call.tool, self._resource), set()):
                    if step != self.answer["step"]:
                        self._attempt.receipt(step, "skipped", None)
            case _ if not self.is_abandoned:
                raise Rejected("no_decision", f"The intent of {self.call.tool} got no decision.")
        return None

    def _pause_for_a_person(self) -> float:
        if self._parks_at is None:
            self._parks_at = time.monotonic() + self._attempt.approval_wait
            logger.warning("%s waits for a person's approval at %s", self.call.tool, self.answer.get("url"))
        if self._attempt.awaiting.setdefault(self.call.print, self) is not self:
            return TURN_PAUSE
        if (left := self._parks_at - time.monotonic()) <= 0:
            self._attempt.park(self.answer)
        return min(left, pause_asked(self.answer))

    def _send(self) -> Json:
        request = new_id()
        planned = None if self._is_write else self._attempt.planned_reads.pop(self.call.print, None)
        is_gated = self._parks_at is not None or any(fnmatchcase(self.call.tool, one) for one in self._attempt.gated)
        is_optional = not (self._is_write or is_gated)
        intent = {**self._fields, "id": request, "context": self._context()}
        if self._stops_if_stale:
            intent["on_stale"] = "stop"
            if self._resource in self._attempt.unheard_reads:
                self._attempt.read()  # Raises while the ledger is still down, or a retry would spin.
                raise Stale("stale", UNHEARD_READ)
        outer = MEANWHILE.set(self._chores)
        try:
            answer = self._attempt.send("intent", intent, optional=is_optional)
        except Stale as stale:
            self._note_if_planned(stale.step or "")
            raise
        except Unavailable:
            if not is_optional:
                raise
            self._attempt.unheard_reads.add(self._resource)
            return {"decision": "go", "step": planned or request}  # as the ledger would name it
        finally:
            MEANWHILE.reset(outer)
        if not self._is_write:
            self._attempt.unheard_reads.discard(self._resource)
        return answer

    def _chores(self) -> str:
        self._attempt.outbox.spool.recycle()
        return self.call.print  # It is cached.

    def _context(self) -> Json | None:
        said = self._attempt.secrets.public(self._messages, self.call.secret_texts()) if self._messages else {}
        return said | self._trace or None

    def _note_if_planned(self, step: str) -> None:
        """It stays planned until the retry, so that its group does not look whole if the agent dies before that."""
        with suppress(Rejected):  # A refusal alone makes no step.
            if self._attempt.step(step).state == "planned":
                self._attempt.stale_plans.setdefault((self.call.tool, self._resource), set()).add(step)

    def _is_settled(self) -> bool:
        """Whether there is nothing to execute."""
        if self.is_abandoned:
            self._attempt.withdraw(self.answer, "the call was cancelled")
        return self.is_abandoned or self.answer["decision"] == "done"

    @contextmanager
    def _executing(self) -> Iterator[None]:
        key = self.answer.get("idempotency_key") or ""
        step = Step(
            id=self.answer["step"],
            run=self._attempt.run,
            tool=self.call.tool,
            args=self.call.args,
            idempotency_key=key,
            call_key=key,
            try_number=self.answer.get("try") or 0,
            title=self._fields.get("title", ""),
            handler_args=self._prepared.undo if self._prepared else {},
        )
        cross(Boundary.BEFORE_EFFECT, self.call)
        try:
            outer_step, outer_scope = STEP.set(step), SCOPE.set((step.id,) if self._is_write else self.call.scope)
            try:
                yield
            finally:
                STEP.reset(outer_step)
                SCOPE.reset(outer_scope)
        except BaseException as error:
            self._report_raised(error)
            raise

    def settle(self, step: str, try_number: int | None, outcome: Any) -> None:
        """Report the result or the exception of a call that was made elsewhere. With no try, it was never asked for."""
        self.answer = {"step": step} | ({"try": try_number} if try_number else {})
        if isinstance(outcome, BaseException):
            self._report_raised(outcome)
        else:
            self._report(outcome)

    def _report_raised(self, error: BaseException) -> None:
        meaning = "paused" if isinstance(error, Paused) or self._framework.is_pause(error) else self.meaning(error)
        if self._framework.is_control(error):
            self._commit(error)
        elif meaning in ("paused", "deferred"):
            # A read has no effect to be in doubt about.
            self._receipt(meaning if self._is_write else "paused")
        else:
            self._fail(error, meaning == "error" or not self._is_write or self.call.declaration.changed_nothing(error))

    def _report(self, result: Any) -> None:
        failed_if = self.call.declaration.failed_if
        try:
            failed = failed_if is not None and bool(failed_if(result))
        except Exception as error:
            self._fail(error, False, result=self.call.public(result))
            raise
        if failed:
            self._framework.note_failure(self.call)
            self._receipt("error", result=self.call.public(result), error="The tool's result reports a failure.")
        else:
            self._commit(result)

    def _fail(self, error: BaseException, changed_nothing: bool, **fields: Any) -> None:
        self._framework.note_failure(self.call)
        self._receipt("error" if changed_nothing else "unknown", error=describe(error, self.call), **fields)

    def _commit(self, outcome: Any) -> None:
        if self._framework.is_control(outcome):
            public, form = None, frameworks.CONTROL_FORM
            with suppress(Exception):  # It is kept whole or not at all.
                packed = self._framework.pack(outcome)
                public = packed if self.call.public(packed) == packed else None
        else:
            public = self.call.public(outcome)
            if self.call.declaration.redact:
                self._attempt.secrets.learn((), self.call.secret_texts(outcome))
            form = results.form_of(outcome, public)
        self._receipt("ok", result=public, result_form=form, seen=not self.is_abandoned or None)

    def _receipt(self, outcome: str, **fields: Any) -> None:
        cross(Boundary.AFTER_EFFECT, self.call)
        # A read that went on while the ledger was down has no intent to declare it.
        declared = {} if "try" in self.answer else {k: v for k, v in self._fields.items() if k not in ONLY_ASKED}
        if declared:
            declared["context"] = self._context()
        self._attempt.receipt(self.answer["step"], outcome, self.answer.get("try"), **declared, **fields)
        cross(Boundary.AFTER_RECEIPT, self.call)

    def _stored_result(self) -> Any:
        if self.is_abandoned:
            return None
        try:
            restored = self._restored()
        except Exception as error:  # noqa: BLE001
            if self.call.by_model:
                raise NotKept from None
            # The effect stands: raising would tempt the caller to repeat it some other way.
            logger.warning("%s was done before, and gives None in place of its result: %s", self.call.tool, error)
            return None
        if isinstance(restored, BaseException):
            raise restored
        return restored

    def _restored(self) -> Any:
        stored, form = self.answer.get("result"), self.answer.get("result_form")
        if self.answer.get("result_missing") or (stored is None and form != "null"):
            raise ValueError("the ledger does not have it")
        if form == frameworks.CONTROL_FORM:
            return self._framework.unpack(stored)
        annotation = Any
        with suppress(*(NameError,) if form else ()):  # A form can usually do without.
            annotation = self.call.declaration.returns()
        return results.restore(stored, form, annotation)


def describe(error: BaseException, call: Call) -> str:
    """An exception as the ledger may see it."""
    text: str = call.public(f"{type(error).__name__}: {error}".removesuffix(": "))
    return text[:LONGEST_ERROR]
