"""With AFTERLOG_MODE=off, guarded code runs as if it were bare, and nothing asks for a server."""

import functools
import logging
import os
from collections.abc import Awaitable, Callable
from contextlib import AbstractContextManager
from typing import Any, cast

from afterlog_client.attempt import Attempt
from afterlog_client.calls.declarations import Call
from afterlog_client.connection.outbox import Outbox, new_id
from afterlog_client.connection.transport import Json
from afterlog_client.context import STEP, setting
from afterlog_client.errors import Rejected
from afterlog_client.guard import Guard
from afterlog_client.steps import Step

_STATUSES = {"ok": "completed", "idle": "idle", "waiting": "idle", None: "held"}


def is_off() -> bool:
    mode = os.environ.get("AFTERLOG_MODE", "").strip().lower() or "on"
    if mode not in ("on", "off"):
        raise ValueError(f"AFTERLOG_MODE must be 'on' or 'off', not {mode!r}.")
    if mode == "off":
        _say_so()
    return mode == "off"


@functools.cache
def _say_so() -> None:
    logging.getLogger("afterlog_client").warning("AFTERLOG_MODE is off: calls are neither guarded nor recorded.")


class Unrecorded(Attempt):
    def __init__(self, run: str, on_exit: str | None = None) -> None:
        super().__init__(cast("Outbox", None), {"run": run, "lease": 0}, {"attempt": 1, "on_exit": on_exit}, 0, 0)

    def _keep_alive(self, lease: float) -> None:
        pass

    def send(self, kind: str, fields: Json, *, optional: bool = False) -> Json:
        return {"run_status": _STATUSES.get(fields.get("outcome"), "interrupted")}

    def name_of(self, step: Call | str) -> str:
        return ""

    def step(self, step: str) -> Step:
        raise Rejected("unknown_step", "AFTERLOG_MODE is off, so no step is recorded.", 404)


class Unguarded(Guard):
    def __init__(self, attempt: Attempt, call: Call) -> None:
        self.call, self.answer, self._attempt = call, {}, attempt

    def execute(self, effect: Callable[[], Any]) -> Any:
        with self._as_step():
            return effect()

    async def execute_async(self, effect: Callable[[], Awaitable[Any]]) -> Any:
        with self._as_step():
            return await effect()

    def _as_step(self) -> AbstractContextManager[None]:
        """The tool may read `current_step()`."""
        call, name = self.call, new_id()
        undo = call.declaration.prepare(call.args).undo if call.declaration.prepare else {}
        return setting(STEP, Step(name, self._attempt.run, call.tool, call.args, name, name, 1, handler_args=undo))
