"""Calls that are issued together, and whose results are all there or not given at all."""

import contextvars
import inspect
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from afterlog_client.attempt import Attempt
from afterlog_client.errors import Stopped
from afterlog_client.guard import Guard
from afterlog_client.termination import sigterm

MOST_THREADS = 32


class Batch:
    def __init__(self, attempt: Attempt, guards: Sequence[Guard]) -> None:
        self._attempt = attempt
        self._members = [(guard, guard.call.perform) for guard in guards if guard.call.perform]

    def execute(self) -> list[Any]:
        from concurrent.futures import ThreadPoolExecutor

        with sigterm.deferred(), ThreadPoolExecutor(MOST_THREADS) as pool:
            futures = [
                pool.submit(contextvars.copy_context().run, _execute, guard, effect) for guard, effect in self._members
            ]
        sigterm.check()
        _raise_gravest([future.exception() for future in futures])
        return self._whole([future.result() for future in futures])

    async def execute_async(self) -> list[Any]:
        import asyncio

        tasks = [
            asyncio.ensure_future(
                guard.execute_async(
                    effect if inspect.iscoroutinefunction(effect) else partial(asyncio.to_thread, effect)
                )
            )
            for guard, effect in self._members
        ]
        results = await asyncio.gather(*tasks, return_exceptions=True)
        _raise_gravest([task.exception() for task in tasks])
        return await asyncio.to_thread(self._whole, results)

    def _whole(self, results: list[Any]) -> list[Any]:
        """A call can return and still not stand: `failed_if`, or the ledger's check of `expect`."""
        for guard, _ in self._members:
            declared = guard.call.declaration
            if not guard.answer or (declared.failed_if is None and declared.expect is None):
                continue
            state = self._attempt.step(guard.answer["step"]).state
            if state != "committed":
                raise Stopped("group_failed", f"{declared.tool} is {state}, so the batch is incomplete. Retry it.")
        return results


def _execute(guard: Guard, effect: Callable[[], Any]) -> Any:
    if inspect.iscoroutinefunction(effect):
        import asyncio

        return asyncio.run(guard.execute_async(effect))
    return guard.execute(effect)


def _raise_gravest(outcomes: Sequence[BaseException | None]) -> None:
    errors = [error for error in outcomes if error is not None]
    if errors:
        # A halt must not hide behind an error that the caller would catch.
        raise min(errors, key=lambda error: isinstance(error, Exception))
