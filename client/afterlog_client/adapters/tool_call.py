"""One of a model's tool calls, from the framework's request to what the model is told."""

import asyncio
import json
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from typing import Any

from afterlog_client.adapters.batch import Batch, memory
from afterlog_client.adapters.policy import Asked, Policy
from afterlog_client.calls.declarations import Call, as_tuple
from afterlog_client.context import setting
from afterlog_client.errors import Stopped, Unavailable
from afterlog_client.run import AMEND, current_run

RESULT_NOT_KEPT = "This call was carried out earlier. It has no stored result."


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


class GuardedToolCall:
    def __init__(self, policy: Policy, asked: Asked, batch: Batch | None) -> None:
        self._run = current_run()
        self._policy = policy
        self._asked = asked
        self._batch = batch
        self._call: Call | None = None
        self._executed: Executed | None = None
        self._outcome: Executed | Reply
        self._has_failed = False
        self._found_nothing = False

    def carry_out(self, execute: Callable[[], Executed]) -> Executed | Reply:
        if self._batch:
            if refusal := self._batch.refusal:
                return Reply(refusal, is_error=True)
            self._batch.open()
        try:
            with self._watching():
                if self._asked.definition:
                    self._outcome = execute()
                else:
                    guard = self._run.guard(self._policy.declare(self._asked))
                    self._answered(guard.execute(lambda: self._result(execute())))
        except Exception:
            self._tidy()
            raise
        self._tidy()
        return self._told()

    async def carry_out_async(self, execute: Callable[[], Awaitable[Executed]]) -> Executed | Reply:
        async def effect() -> Any:
            return self._result(await execute())

        if self._batch:
            if refusal := self._batch.refusal:
                return Reply(refusal, is_error=True)
            await asyncio.to_thread(self._batch.open)
        try:
            with self._watching():
                if self._asked.definition:
                    self._outcome = await execute()
                else:
                    self._answered(await self._run.guard(self._policy.declare(self._asked)).execute_async(effect))
        except Exception:
            await asyncio.to_thread(self._tidy)
            raise
        await asyncio.to_thread(self._tidy)
        return self._told()

    @contextmanager
    def _watching(self) -> Iterator[None]:
        try:
            with setting(AMEND, self._amend):
                yield
        except Stopped as stop:
            self._outcome = Reply(f"Not executed ({stop.reason}). {stop.detail}", is_error=True)
        except BaseException as error:
            self._has_failed = True
            if not (self._executed and error is self._executed.swallowed):
                raise
            self._outcome = self._executed
        finally:
            if self._batch:
                self._batch.leave()

    def _amend(self, call: Call) -> Call:
        definition = self._asked.definition
        if self._call or (definition and definition.declaration.tool != call.tool):
            return call  # one that the tool makes itself
        if self._batch:
            call = self._batch.admit(call)
        else:
            call = replace(call, group=call.group or memory().broken_by.get(self._run.ids.identity(call)))
        declared = call.declaration
        must_find = self._policy.parallel == "all_or_nothing" and bool(call.group) and not declared.is_write

        def failed_if(result: Any) -> bool:
            self._found_nothing = must_find and _is_nothing(result)
            self._has_failed = bool(
                self._found_nothing
                or (self._executed and self._executed.is_error)
                or (declared.failed_if and declared.failed_if(result))
            )
            return self._has_failed

        not_applied = (*as_tuple(declared.not_applied), *self._policy.not_applied)
        self._call = replace(call, declaration=replace(declared, failed_if=failed_if, not_applied=not_applied))
        return self._call

    def _result(self, executed: Executed) -> Any:
        self._executed = executed
        if executed.swallowed:
            raise executed.swallowed
        return _structured(executed.result)

    def _answered(self, result: Any) -> None:
        self._outcome = self._executed or Reply(RESULT_NOT_KEPT if result is None else result)

    def _tidy(self) -> None:
        call, broken_by = self._call, memory().broken_by
        if call and call.group and self._has_failed:
            broken_by[self._run.ids.identity(call)] = call.group
        elif call and call.group:
            broken_by.pop(self._run.ids.identity(call), None)
        if self._batch:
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


def _structured(result: Any) -> Any:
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
