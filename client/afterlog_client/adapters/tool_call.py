"""One of a model's tool calls, from the framework's request to what the model is told."""

import asyncio
import json
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from dataclasses import dataclass, replace
from typing import Any

from afterlog_client import frameworks
from afterlog_client.adapters import history
from afterlog_client.adapters.batch import Batch
from afterlog_client.adapters.policy import Asked, Policy
from afterlog_client.calls.declarations import Call
from afterlog_client.context import setting
from afterlog_client.errors import NotKept, Stopped, Unavailable
from afterlog_client.guard import Guard
from afterlog_client.run import ADAPTER, current_run

NOT_EXECUTED = "Not executed ("
MAY_HAVE_HAPPENED = (
    "The call may have happened, or may yet. Do not assume either way, and do not do it by other means. "
    "To get its result, make the same call again: that will not repeat it."
)
RESULT_NOT_KEPT = "This call was carried out earlier. It has no stored result."
CONTROL_NOT_KEPT = (
    "This call was carried out earlier, but its handoff or its update of the state was not kept, and has not "
    "been applied. Asking again will carry out all of it again."
)


@dataclass(frozen=True)
class Executed:
    """What came of letting the framework execute a tool."""

    answer: Any
    """In the framework's own form."""
    result: Any = None
    is_error: bool = False
    swallowed: BaseException | None = None
    """What the tool raised, if the framework made `answer` of that."""


@dataclass(frozen=True)
class Reply:
    """An answer for the model that comes from the ledger and not from the tool."""

    content: Any
    is_error: bool = False


@dataclass(frozen=True)
class Setting:
    """Where in its conversation a call is made."""

    invocation: history.Invocation
    results: Callable[[], Sequence[history.Result]]
    batch: Batch | None
    messages: Callable[[], tuple[str, str]]
    """The user's last one, and the words of the model's that has the call."""


def stored_reply(result: Any, form: str | None) -> Reply:
    if form == frameworks.CONTROL_FORM:
        return Reply(CONTROL_NOT_KEPT, is_error=True)
    return Reply(RESULT_NOT_KEPT if result is None else result)


class GuardedToolCall:
    """`meaning` gives the outcome that one of the framework's own exceptions stands for."""

    def __init__(
        self,
        policy: Policy,
        asked: Asked,
        where: Setting,
        meaning: Callable[[BaseException], str | None] = lambda error: None,
    ) -> None:
        self._meaning = meaning
        self._is_abandoned = False
        self._run = current_run()
        self._attempt = self._run.open_attempt()
        self._policy = policy
        self._asked = asked
        self._where = where
        self._batch = where.batch
        self._guard: Guard | None = None
        self._executed: Executed | None = None
        self._outcome: Executed | Reply
        self._shown: str | None = None
        self._found_nothing = False

    @property
    def remark(self) -> str:
        """What the adapter is to add to the result, if the model may have meant the call to happen again."""
        return self._guard.answer.get("detail", "") if self._guard else ""

    def carry_out(self, execute: Callable[[], Executed]) -> Executed | Reply:
        if self._run.is_off:
            return execute()
        if self._batch and (refusal := self._batch.refusal):
            return Reply(refusal, is_error=True)
        self._prepare()
        try:
            with self._watching():
                if self._asked.definition:
                    self._outcome = execute()
                else:
                    guard = self._run.guard(self._policy.declare(self._asked))
                    self._answered(guard.execute(lambda: self._result(execute())))
        except Exception as error:
            self._tidy(error)
            raise
        self._tidy()
        return self._told()

    async def carry_out_async(self, execute: Callable[[], Awaitable[Executed]]) -> Executed | Reply:
        async def effect() -> Any:
            return self._result(await execute())

        if self._run.is_off:
            return await execute()
        if self._batch and (refusal := self._batch.refusal):
            return Reply(refusal, is_error=True)
        await asyncio.to_thread(self._prepare)
        try:
            with self._watching():
                if self._asked.definition:
                    self._outcome = await execute()
                else:
                    self._answered(await self._run.guard(self._policy.declare(self._asked)).execute_async(effect))
        except Exception as error:
            await asyncio.to_thread(self._tidy, error)
            raise
        if self._batch:
            await asyncio.to_thread(self._tidy)
        return self._told()

    def _prepare(self) -> None:
        if self._batch or self._policy.is_write(self._asked):
            history.recall(self._policy, self._where.results)
        if self._batch:
            self._batch.open()

    @contextmanager
    def _watching(self) -> Iterator[None]:
        try:
            with setting(ADAPTER, self._guarded), self._context():
                yield
        except Stopped as stop:
            if self._guard and self._guard.answer:  # A call that the tool made was stopped, and not the tool.
                self._outcome = Reply(f"This call was cut short, and may have happened in part. {stop}", is_error=True)
            else:
                self._shown = stop.step if stop.reason == "similar" else None
                self._outcome = Reply(f"{NOT_EXECUTED}{stop.reason}). {stop.detail}", is_error=True)
        except NotKept:
            answer = self._guard.answer if self._guard else {}
            self._outcome = stored_reply(answer.get("result"), answer.get("result_form"))
        except BaseException as error:
            if isinstance(error, asyncio.CancelledError) or self._meaning(error) == "unknown":
                self._is_abandoned = True
                if self._guard:
                    self._guard.abandon()  # It may be in a thread, which hears nothing of this.
            if not (self._executed and error is self._executed.swallowed):
                raise
            self._outcome = self._executed
        finally:
            granted = self._guard.answer.get("step") if self._guard and self._policy.is_write(self._asked) else None
            self._where.invocation.note(self._attempt, self._asked, granted or self._shown)

    def _context(self) -> AbstractContextManager[None]:
        if not self._policy.context:
            return nullcontext()
        if self._batch:
            self._batch.learn_secrets()
        asked, said = self._where.messages()
        return self._run.context(user_message=asked or None, model_message=said)

    def _guarded(self, call: Call) -> Guard | None:
        definition = self._asked.definition
        if self._guard or (definition and definition.declaration.tool != call.tool):
            return None  # one that the tool makes itself
        declared = call.declaration

        def failed_if(result: Any) -> bool:
            must_find = self._policy.parallel == "all_or_nothing" and not declared.is_write
            self._found_nothing = must_find and "group" in guard.answer and _is_nothing(result)
            is_error = self._found_nothing or (self._executed and self._executed.is_error)
            return bool(is_error or (declared.failed_if and declared.failed_if(result)))

        call = replace(self._asked.made(call), declaration=replace(declared, failed_if=failed_if))
        call = replace(call, branches=frameworks.in_use().branches())
        guard = self._guard = self._run.guard_as_it_is(self._batch.admit(call) if self._batch else call)
        guard.meaning = self._meaning
        if self._is_abandoned:  # before its thread had got this far
            guard.abandon()
        return guard

    def _result(self, executed: Executed) -> Any:
        self._executed = executed
        if executed.swallowed:
            raise executed.swallowed
        return structured(executed.result)

    def _answered(self, result: Any) -> None:
        self._outcome = self._executed or stored_reply(result, None)

    def _tidy(self, error: Exception | None = None) -> None:
        is_pause = error and (frameworks.in_use().is_pause(error) or self._meaning(error) in ("paused", "deferred"))
        if self._batch and not is_pause:
            with suppress(Unavailable):  # the call is settled, so an outage must not cost the model its answer
                self._batch.drop_if_unmade(self._asked)

    def _told(self) -> Executed | Reply:
        if not self._found_nothing:
            return self._outcome
        return Reply(
            f"{self._asked.tool} returned nothing, so the calls made with it are incomplete. "
            "Make the same call again before you act on their results.",
            is_error=True,
        )


def structured(result: Any) -> Any:
    """Frameworks pass results on as JSON text, in which `redact` would find no fields."""
    if isinstance(result, str):
        with suppress(ValueError, RecursionError):
            parsed = json.loads(result)
            return parsed if parsed is None or isinstance(parsed, dict | list) else result
    return result


def _is_nothing(result: Any) -> bool:
    if isinstance(result, str):
        return not result.strip()
    return result is None or (isinstance(result, list | tuple | dict | set) and not result)
