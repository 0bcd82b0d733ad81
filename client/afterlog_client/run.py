"""What an agent can do inside a run's block."""

import contextvars
import functools
import inspect
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, NoReturn, ParamSpec, TypeVar, Unpack

from afterlog_client.attempt import Attempt
from afterlog_client.calls.declarations import Call, Declaration, Options
from afterlog_client.calls.redaction import redact, with_names
from afterlog_client.calls.values import to_json
from afterlog_client.connection.transport import Json
from afterlog_client.context import GROUP, setting
from afterlog_client.errors import NoRun, Unavailable
from afterlog_client.guard import Guard
from afterlog_client.parallel import Batch
from afterlog_client.steps import Step

P = ParamSpec("P")
R = TypeVar("R")


class Held(BaseException):
    """Carries the agent out of the block after `run.hold`."""


@dataclass(frozen=True)
class Hold:
    reason: str
    seconds: float | None
    then: Callable[[], object] | None


class Run:
    """An open run. `log.run(...)` gives one to its `with` block."""

    def __init__(self, attempt: Attempt, redacted: frozenset[str], *, is_async: bool) -> None:
        self.id = attempt.run
        self.attempt = attempt.number
        self.url = attempt.url
        self.brief = attempt.brief
        self.result: Any = None
        """Set this to store a result with the run."""
        self.status = "active"
        """After the block, the status in which the ledger left the run."""
        self.held: Hold | None = None
        self.ids = attempt.ids
        self._attempt = attempt
        self._redacted = redacted
        self._is_async = is_async

    @property
    def remaining(self) -> Mapping[str, float] | None:
        """What is left of the budget, as of the ledger's last answer."""
        return self._attempt.remaining

    def plan(self, calls: Iterable[Call], *, together: bool = False) -> list[str]:
        """Declare calls, made by `tool.step(...)`, before any is executed. Returns their ids.

        They are to be made in this order, or with `together` all at once.
        """
        calls = list(calls)
        if together:
            return self._plan(calls, [self.ids.foresee([call])[0] for call in calls])
        return self._plan(calls, self._attempt.ids.foresee(calls))

    def group(self, name: str) -> AbstractContextManager[None]:
        """Make the calls that are declared or made in this block one all-or-nothing unit."""
        return setting(GROUP, name)

    def skip(self, step: Call | str) -> None:
        """Drop a planned or failed step on purpose."""
        found = self.step(step)
        self._open().receipt(found.id, "skipped", found.try_number)

    def step(self, step: Call | str) -> Step:
        """A step as the ledger has it now, with its whole arguments and result."""
        return self._attempt.step(self._attempt.ids.find(step))

    def parallel(self, *calls: Call | Iterable[Call], group: str | None = None) -> Any:
        """Plan calls as one group and run them together: every result, in order, or an exception.

        Inside `async with`, await it.
        """
        flat = [call for item in calls for call in ([item] if isinstance(item, Call) else item)]
        batch = Batch(self._open(), flat, group or GROUP.get())
        if self._is_async:
            return self._parallel_async(batch)
        self._plan(batch.calls, batch.steps)
        return batch.execute()

    def call(self, tool: str, args: Mapping[str, Any], perform: Callable[[], R], **options: Unpack[Options]) -> R:
        """Guard a call that has no decorator: `perform` is called only if the ledger says go."""
        result: R = self.guard(self.declare(tool, args, **options)).execute(perform)
        return result

    async def call_async(
        self,
        tool: str,
        args: Mapping[str, Any],
        perform: Callable[[], Awaitable[R]],
        **options: Unpack[Options],
    ) -> R:
        result: R = await self.guard(self.declare(tool, args, **options)).execute_async(perform)
        return result

    def declare(self, tool: str, args: Mapping[str, Any], **options: Unpack[Options]) -> Call:
        """What `tool.step(...)` gives, for a tool that has no decorator."""
        options["redact"] = with_names(options.get("redact", ()), self._redacted)
        return Declaration(tool, **options).call(args)

    def guard(self, call: Call) -> Guard:
        """The means to execute `call` once, for decorators and adapters."""
        amend = AMEND.get()
        return Guard(self._open(), amend(call) if amend else call)

    def bind(self, function: Callable[P, R]) -> Callable[P, R]:
        """`function`, made to see this run from any thread."""
        context = contextvars.copy_context()

        @functools.wraps(function)
        def bound(*args: P.args, **kwargs: P.kwargs) -> R:
            return context.copy().run(function, *args, **kwargs)

        return bound

    def checkpoint(self, state: Any) -> None:
        """Save the agent's own state; the next attempt finds it in `brief.checkpoint`."""
        self._open().send("checkpoint", {"state": self.public(state)})

    def usage(
        self,
        tokens: int | None = None,
        cost: float | None = None,
        seconds: float | None = None,
        *,
        step: Call | str | None = None,
    ) -> None:
        """Report reasoning since the last report, and the step it led to, if any."""
        spent = {"tokens": tokens, "cost": cost, "seconds": seconds}
        usage = {name: amount for name, amount in spent.items() if amount is not None}
        self._tell("usage", {"usage": usage, "step": step and self._attempt.ids.find(step)})

    def budget(self, **limits: float) -> None:
        """Change this attempt's budget, from the next boundary on."""
        self._open().send("budget", {"budget": limits})

    def conflict(
        self,
        cause: str,
        *,
        action: str,
        sources: Mapping[str, Any] | None = None,
        usage: Mapping[str, float] | None = None,
    ) -> None:
        """Report that the world changed under the agent, and what it did about that."""
        fields = {"cause": cause, "action": action, "sources": sources, "usage": usage}
        self._tell("conflict", to_json(fields))

    def hold(self, reason: str, *, then: Callable[[], object] | None = None, seconds: float | None = None) -> NoReturn:
        """Record a hold, call `then`, and leave the block. `log.release` ends the hold."""
        attempt = self._open()
        self.held = Hold(reason, seconds, then)
        # Waiting here for a write would block the loop or the tool that has to finish it,
        # so then the hold is recorded on the way out.
        if not attempt.is_writing and not inspect.iscoroutinefunction(then):
            self.record_hold(self.held)
            if then:
                then()
        raise Held

    def record_hold(self, hold: Hold) -> None:
        answer = self._attempt.end("hold", {"reason": hold.reason, "seconds": hold.seconds})
        self.status = answer.get("run_status") or "held"
        if self._attempt.halt and self._attempt.halt.reason == "budget":
            self._attempt.halt = None  # the hold is the agent's answer to it

    def public(self, value: Any) -> Any:
        """`value` as it may leave the process."""
        return redact(to_json(value), self._redacted)

    def _open(self) -> Attempt:
        if self.held:
            raise Held
        if self._attempt.has_ended:
            raise NoRun(f"Attempt {self.attempt} of run {self.id} has ended.")
        return self._attempt

    def _tell(self, kind: str, fields: Json) -> None:
        with suppress(Unavailable):  # the attempt sends it ahead of its next event
            self._open().send(kind, fields, optional=True)

    def _plan(self, calls: Sequence[Call], steps: list[str]) -> list[str]:
        ids = dict(zip(calls, steps, strict=True))
        declarations = []
        for call, step in zip(calls, steps, strict=True):
            fields = {"step": step, **call.fields()}
            if group := call.group or GROUP.get():
                fields["group"] = group
            if call.after:
                fields["after"] = [
                    ids[other] if other in ids else self._attempt.ids.find(other) for other in call.after
                ]
            declarations.append(fields)
        if declarations:
            self._open().send("plan", {"steps": declarations})
        self._attempt.ids.plan(ids)
        return steps

    async def _parallel_async(self, batch: Batch) -> list[Any]:
        import asyncio

        await asyncio.to_thread(self._plan, batch.calls, batch.steps)
        return await batch.execute_async()


RUN: ContextVar[Run | None] = ContextVar("afterlog_run", default=None)
# How an adapter tells a decorated tool what only the framework knows, such as its batch.
AMEND: ContextVar[Callable[[Call], Call] | None] = ContextVar("afterlog_amend", default=None)


def current_run() -> Run:
    """The run whose `with` block the caller is in."""
    run = RUN.get()
    if run is None:
        raise NoRun(
            "No run is open here, and a tool never executes unrecorded. Call it inside "
            "`with log.run(...)`. In a thread of your own, wrap the target in `run.bind(...)`."
        )
    return run
