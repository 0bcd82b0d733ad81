"""Carries out the ledger's actions with the handlers that this process has."""

import inspect
import logging
import threading
from collections.abc import Callable, Coroutine
from dataclasses import replace
from typing import Any

from afterlog_client.calls.declarations import Declaration, as_tuple
from afterlog_client.connection.transport import Json
from afterlog_client.context import STEP, setting
from afterlog_client.errors import AlreadyDone, Busy, NeedsApproval
from afterlog_client.guard import describe
from afterlog_client.steps import Brief, Step
from afterlog_client.tools import Definition

logger = logging.getLogger("afterlog_client")

Awaiter = Callable[[Coroutine[Any, Any, Any]], Any]
Handler = tuple[Callable[[Step], Any], Declaration]

# Long enough to notice a resume handler that fails at once, such as on a missing program.
LAUNCH_SECONDS = 0.25


def _in_new_loop(coroutine: Coroutine[Any, Any, Any]) -> Any:
    import asyncio

    return asyncio.run(coroutine)


class Executor:
    def __init__(self) -> None:
        self.tools: dict[str, Definition] = {}
        self.resume: Callable[[str, Brief], object] | None = None
        self._undoing: set[str] = set()
        self._lock = threading.Lock()

    def add(self, tool: Definition) -> None:
        name = tool.declaration.tool
        if name in self.tools and not self.tools[name].is_same_as(tool):
            raise TypeError(
                f"This Afterlog has another tool named {name!r}, and could tell neither their calls nor their undos "
                "apart. Give one of them a name= of its own. To define a tool anew, make a new Afterlog."
            )
        self.tools[name] = tool

    def abilities(self) -> Json:
        """What it may claim. Another service's executor may listen under the same agent's name."""
        tools = self.tools.copy()
        handlers = {
            name: [one.__name__ for one in (tool.undo_handler, tool.probe_handler) if one]
            for name, tool in tools.items()
        }
        return {"handlers": handlers, "tools": list(tools), "resume": self.resume is not None}

    def handle(self, action: Json, awaiter: Awaiter = _in_new_loop) -> Json:
        """The outcome of an action. `awaiter` runs a handler that is `async def`."""
        data = action["data"]
        match action["type"]:
            case "compensate":
                return self._undo(data, awaiter)
            case "probe":
                return self._probe(data, awaiter)
            case "resume":
                return self._restart(data, awaiter)
            case "ping":
                return {"outcome": "ok"}
        return {"outcome": "error", "error": f"This executor knows no {action['type']!r} action."}

    def _undo(self, data: Json, awaiter: Awaiter) -> Json:
        step = replace(_step(data), idempotency_key=data["idempotency_key"])
        found = self._find(step.tool, data["call"]["tool"], undo=True)
        if found is None:
            return {"outcome": "error", "error": _no_handler(data)}
        handler, declaration = found
        call = declaration.call(step.handler_args)
        with self._lock:
            # An undo that outlasts its lease is delivered again while it is still running.
            if step.idempotency_key in self._undoing:
                return {"outcome": "unknown", "error": "An earlier delivery is still running."}
            self._undoing.add(step.idempotency_key)
        try:
            result = _invoke(handler, step, awaiter)
            if declaration.failed_if and declaration.failed_if(result):
                return {"outcome": "error", "error": "The undo's result reports a failure."}
        except Exception as error:
            logger.warning("The undo of %s in run %s raised", step.tool, step.run, exc_info=True)
            outcome = "error" if declaration.changed_nothing(error) else "unknown"
            return {"outcome": outcome, "error": describe(error, call)}
        finally:
            self._undoing.discard(step.idempotency_key)
        return {"outcome": "ok", "result": call.public(result)}

    def _probe(self, data: Json, awaiter: Awaiter) -> Json:
        step = _step(data)
        found = self._find(step.tool, data["call"]["tool"], undo=False)
        if found is None:
            return {"outcome": "unknown", "error": _no_handler(data)}
        handler, declaration = found
        call = declaration.call(step.handler_args)
        try:
            result = _invoke(handler, step, awaiter)
        except Exception as error:
            logger.warning("The probe of %s in run %s raised", step.tool, step.run, exc_info=True)
            return {"outcome": "unknown", "error": describe(error, call)}
        if result is None:
            return {"outcome": "not_applied"}
        if result is False:
            # It could be the call's result or mean "no", and a wrong guess loses or repeats it.
            return {"outcome": "unknown", "error": "The probe returned False. For no, return None."}
        return {"outcome": "applied", "result": call.public(result)}

    def _restart(self, data: Json, awaiter: Awaiter) -> Json:
        resume, run = self.resume, data["run"]
        if resume is None:
            return {"outcome": "error", "error": "This executor has no @log.resume handler."}
        failures: list[str] = []

        def restart() -> None:
            try:
                launched = resume(run, Brief.parse(run, data.get("brief") or {}))
                if inspect.iscoroutine(launched):
                    awaiter(launched)
            except (AlreadyDone, Busy) as taken:
                logger.info("Another process has resumed it: %s", taken)
            except Exception as error:
                if isinstance(error, NeedsApproval) and error.approval:
                    logger.info("%s", error)
                    return
                logger.exception("The resume handler of run %s raised", run)
                failures.append(f"The resume handler raised {type(error).__name__}.")

        # The handler may be the whole agent, so it is launched and not awaited.
        thread = threading.Thread(target=restart, name="afterlog-resume", daemon=False)
        thread.start()
        thread.join(LAUNCH_SECONDS)
        return {"outcome": "error", "error": failures[0]} if failures else {"outcome": "ok"}

    def _find(self, tool: str, name: str, *, undo: bool) -> Handler | None:
        """The handler called `name` of the step's own tool, or else the tool called `name`."""
        if own := self.tools.get(tool):
            handler = own.undo_handler if undo else own.probe_handler
            if handler and handler.__name__ == name:
                known = as_tuple(own.declaration.not_applied) + as_tuple(own.undo_not_applied)
                return handler, replace(own.declaration, not_applied=known, failed_if=None, recorded_as=dict)
        other = self.tools.get(name)
        # A probe is sent without anyone's approval, so it may only ever name a read.
        if other and (undo or not other.declaration.is_write):
            return lambda step: other.function(**step.handler_args), other.declaration
        return None


def _step(data: Json) -> Step:
    step = Step.parse(data["run"], data["step"])
    return replace(step, handler_args=data["call"].get("args") or {})


def _no_handler(data: Json) -> str:
    return f"This executor has no handler {data['call']['tool']!r}. Import the tool before serving."


def _invoke(handler: Callable[[Step], Any], step: Step, awaiter: Awaiter) -> Any:
    with setting(STEP, step):
        result = handler(step)
        return awaiter(result) if inspect.iscoroutine(result) else result
