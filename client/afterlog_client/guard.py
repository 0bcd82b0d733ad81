"""One guarded call: the intent, the effect, the receipt."""

import inspect
import logging
import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from afterlog_client.attempt import Attempt, pause_asked
from afterlog_client.boundaries import Boundary, cross
from afterlog_client.calls.declarations import Call, Prepared
from afterlog_client.calls.values import from_json
from afterlog_client.connection.transport import Json
from afterlog_client.context import STEP, setting
from afterlog_client.errors import Refused, Rejected, Unavailable
from afterlog_client.steps import Step
from afterlog_client.termination import Terminated, sigterm

logger = logging.getLogger("afterlog_client")

LONGEST_ERROR = 4000

# The event loop holds tasks weakly, and a shielded write may outlive its caller.
_shielded: set[object] = set()


class Guard:
    def __init__(self, attempt: Attempt, call: Call) -> None:
        self._attempt = attempt
        self._call = call
        self._is_write = call.declaration.is_write
        if call.declaration.redact:
            attempt.has_secrets = True
        self._fields = call.fields()
        if call.after:
            self._fields["after"] = [attempt.ids.find(step) for step in call.after]
        self._id = attempt.ids.assign(call)
        # Only the ledger knows whether a read met `expect`. So its step is asked for first, and
        # if that one stands, the read is made under the id that is kept here.
        self._fresh_id: str | None = None
        if earlier := attempt.ids.earlier_read(self._id):
            self._id, self._fresh_id = earlier, self._id
        self._answer: Json = {}
        self._prepared: Prepared | None = None
        self._abandoned = False

    def execute(self, effect: Callable[[], Any]) -> Any:
        cross(Boundary.BEFORE_INTENT, self._call)
        with ExitStack() as protection:
            if self._is_write:
                protection.enter_context(self._attempt.writing())
                protection.enter_context(sigterm.deferred())
            while (pause := self._ask()) is not None:
                time.sleep(pause)
            result = self._stored_result() if self._answer["decision"] == "done" else self._perform(effect)
        sigterm.check()
        return result

    async def execute_async(self, effect: Callable[[], Awaitable[Any]]) -> Any:
        import asyncio

        async def ask() -> float | None:
            try:
                return await asyncio.to_thread(self._ask)
            except Terminated:
                # A SystemExit in a task would stop the loop under the other writes in flight.
                raise asyncio.CancelledError from None

        async def perform() -> Any:
            while (pause := await ask()) is not None:
                await asyncio.sleep(pause)
                if self._abandoned:
                    return None
            if self._abandoned:
                self._attempt.withdraw(self._id, self._answer, "the call was cancelled")
                return None
            if self._answer["decision"] == "done":
                return self._stored_result()
            with self._executing():
                result = await effect()
            self._report(result)
            return result

        cross(Boundary.BEFORE_INTENT, self._call)
        if not self._is_write:
            return await perform()
        protection = ExitStack()
        protection.enter_context(self._attempt.writing())
        task = asyncio.ensure_future(perform())
        _shielded.add(task)
        task.add_done_callback(_shielded.discard)
        task.add_done_callback(lambda _: protection.close())
        try:
            return await asyncio.shield(task)
        except asyncio.CancelledError:
            self._abandoned = True
            raise

    def _perform(self, effect: Callable[[], Any]) -> Any:
        with self._executing():
            result = effect()
            if inspect.iscoroutine(result):
                result.close()
                raise Refused(f"{self._call.tool} returned a coroutine: make it `async def`.")
        self._report(result)
        return result

    def _ask(self) -> float | None:
        """Send the intent. Returns the pause before the next one, if the answer is `wait`."""
        sigterm.check()
        if prepare := self._call.declaration.prepare:
            self._prepared = prepare(self._call.args)
            self._fields.update(self._call.fields(self._prepared))
        intent = {**self._fields, "step": self._id}
        try:
            self._answer = self._attempt.send("intent", intent, optional=not self._is_write)
        except Unavailable:
            if self._is_write:
                raise
            if self._fresh_id or any(step.id == self._id for step in self._attempt.brief.done):
                # A second, different result for a committed step would dispute it.
                self._id = self._attempt.ids.fresh(self._id)
            self._answer = {"decision": "go"}
        match self._answer.get("decision"):
            case "wait":
                return pause_asked(self._answer)
            case "done" if self._fresh_id:
                self._id, self._fresh_id = self._fresh_id, None
                return self._ask()
            case "go" | "done":
                if not self._is_write:
                    self._attempt.ids.watch_read(self._call, self._id)
                return None
        raise Rejected("no_decision", f"The intent of {self._call.tool} got no decision.")

    @contextmanager
    def _executing(self) -> Iterator[None]:
        key = self._answer.get("idempotency_key") or ""
        step = Step(
            id=self._id,
            run=self._attempt.run,
            tool=self._call.tool,
            args=self._call.args,
            idempotency_key=key,
            call_key=key,
            try_number=self._answer.get("try") or 0,
            title=self._fields.get("title", ""),
            handler_args=self._prepared.undo if self._prepared else {},
        )
        cross(Boundary.BEFORE_EFFECT, self._call)
        try:
            with setting(STEP, step):
                yield
        except BaseException as error:
            known = not self._is_write or self._call.declaration.changed_nothing(error)
            self._receipt("error" if known else "unknown", error=describe(error, self._call))
            raise

    def _report(self, result: Any) -> None:
        failed_if = self._call.declaration.failed_if
        public = self._call.public(result)
        try:
            failed = failed_if is not None and bool(failed_if(result))
        except Exception as error:
            self._receipt("unknown", result=public, error=describe(error, self._call))
            raise
        if failed:
            self._receipt("error", result=public, error="The tool's result reports a failure.")
        else:
            self._attempt.ids.commit(self._call, self._id)
            self._receipt("ok", result=public)

    def _receipt(self, outcome: str, **fields: Any) -> None:
        cross(Boundary.AFTER_EFFECT, self._call)
        # A read that went on while the ledger was down has no intent to declare it.
        declared = {} if "try" in self._answer else self._fields
        self._attempt.receipt(self._id, outcome, self._answer.get("try"), **declared, **fields)
        cross(Boundary.AFTER_RECEIPT, self._call)

    def _stored_result(self) -> Any:
        self._attempt.ids.commit(self._call, self._id)
        if self._answer.get("result_missing"):
            logger.warning("%s was done before, but its result was not kept.", self._call.tool)
            return None
        stored = self._answer.get("result")
        try:
            return from_json(stored, self._call.declaration.returns())
        except Exception as error:  # noqa: BLE001
            # The effect stands: raising would tempt the caller to repeat it some other way.
            logger.warning("%s gives its stored result as plain JSON: %r", self._call.tool, error)
            return stored


def describe(error: BaseException, call: Call) -> str:
    """An exception as the ledger may see it."""
    text: str = call.public(f"{type(error).__name__}: {error}".removesuffix(": "))
    return text[:LONGEST_ERROR]
