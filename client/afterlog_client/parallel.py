"""Calls that are issued together, and whose results are all there or not given at all."""

import contextvars
import inspect
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from afterlog_client.attempt import Attempt
from afterlog_client.calls.declarations import Call
from afterlog_client.calls.values import digest
from afterlog_client.errors import Stopped
from afterlog_client.guard import Guard
from afterlog_client.termination import sigterm

MOST_THREADS = 32


class Batch:
    def __init__(self, attempt: Attempt, calls: Sequence[Call], group: str | None) -> None:
        self._attempt = attempt
        self._effects: list[Callable[[], Any]] = []
        for call in calls:
            if call.perform is None:
                raise TypeError(f"run.parallel needs all the arguments of {call.tool}.")
            self._effects.append(call.perform)
        # Nothing comes between calls made together, so each is numbered as if it were next.
        self.steps = [attempt.ids.foresee([call])[0] for call in calls]
        if len(set(self.steps)) < len(calls):
            raise ValueError("run.parallel was given the same call twice.")
        name = f"parallel-{digest(sorted(self.steps))[:8]}"
        self.calls = [replace(call, group=group or name, batch=name) for call in calls]

    def execute(self) -> list[Any]:
        from concurrent.futures import ThreadPoolExecutor

        guards = [Guard(self._attempt, call) for call in self.calls]
        with sigterm.deferred(), ThreadPoolExecutor(MOST_THREADS) as pool:
            futures = [
                pool.submit(contextvars.copy_context().run, _execute, guard, effect)
                for guard, effect in zip(guards, self._effects, strict=True)
            ]
        self._attempt.ids.together(self.steps)
        sigterm.check()
        _raise_gravest([future.exception() for future in futures])
        return self._whole([future.result() for future in futures])

    async def execute_async(self) -> list[Any]:
        import asyncio

        tasks = [
            asyncio.ensure_future(
                Guard(self._attempt, call).execute_async(
                    effect if inspect.iscoroutinefunction(effect) else partial(asyncio.to_thread, effect)
                )
            )
            for call, effect in zip(self.calls, self._effects, strict=True)
        ]
        results = await asyncio.gather(*tasks, return_exceptions=True)
        self._attempt.ids.together(self.steps)
        _raise_gravest([task.exception() for task in tasks])
        return await asyncio.to_thread(self._whole, results)

    def _whole(self, results: list[Any]) -> list[Any]:
        """A call can return and still not stand: `failed_if`, or the ledger's check of `expect`."""
        for call, step in zip(self.calls, self.steps, strict=True):
            if call.declaration.failed_if is None and call.declaration.expect is None:
                continue
            state = self._attempt.step(step).state
            if state != "committed":
                detail = f"{call.tool} is {state}, so the batch is incomplete. Retry or undo it."
                raise Stopped("group_failed", detail)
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
