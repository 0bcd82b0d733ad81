"""What an agent can do inside a run's block."""

import contextvars
import functools
import inspect
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, replace
from typing import Any, NoReturn, ParamSpec, TypeVar, Unpack

from afterlog_client import frameworks
from afterlog_client.attempt import Attempt
from afterlog_client.calls.declarations import Call, Declaration, Options, Repeat
from afterlog_client.calls.redaction import redact, with_names
from afterlog_client.calls.values import Spelling, digest, to_json, whole
from afterlog_client.connection.outbox import new_id
from afterlog_client.connection.transport import Json
from afterlog_client.context import GROUP, MESSAGES, SCOPE, setting
from afterlog_client.errors import NoRun, Unavailable
from afterlog_client.guard import Guard
from afterlog_client.off import Unguarded, Unrecorded, is_off
from afterlog_client.parallel import Batch
from afterlog_client.steps import Step

P = ParamSpec("P")
R = TypeVar("R")

LONGEST_ID = 200


class Held(BaseException):
    """Carries the agent out of the block after `run.hold`."""


@dataclass(frozen=True)
class Hold:
    reason: str
    seconds: float | None
    then: Callable[[], object] | None


class Run:
    """An open run. `log.run(...)` gives one to its `with` block."""

    def __init__(
        self,
        attempt: Attempt,
        redacted: frozenset[str] = frozenset(),
        repeat: Repeat | None = None,
        *,
        is_async: bool = False,
    ) -> None:
        self.id = attempt.run
        self.attempt = attempt.number
        self.url = attempt.url
        self.brief = attempt.brief
        self.result: Any = None
        """Set this to store a result with the run."""
        self.status = "active"
        """After the block, the status in which the ledger left the run."""
        self.held: Hold | None = None
        self.pauses = attempt.pauses
        self.is_off = isinstance(attempt, Unrecorded)
        self._attempt = attempt
        self._redacted = redacted
        self._repeat = repeat
        self.is_async = is_async

    @property
    def remaining(self) -> Mapping[str, float] | None:
        """What is left of the budget, as of the ledger's last answer."""
        return self._attempt.remaining

    def plan(self, calls: Iterable[Call], *, together: bool = False) -> list[str]:
        """Declare calls, made by `tool.step(...)`, before any is executed. Returns their ids.

        With `together` they are to be made all at once, as a group.
        """
        calls = list(calls)
        steps: list[str] = self.announce(calls, self._with_origins(calls, are_made=False), together=together)["steps"]
        return steps

    def group(self, name: str) -> AbstractContextManager[None]:
        """Make the calls that are declared or made in this block one all-or-nothing unit."""
        return setting(GROUP, name)

    def scope(self, name: object) -> AbstractContextManager[None]:
        """Tell the calls of this block from equal calls elsewhere, by a name such as a customer's id."""
        spelling = Spelling()
        text = str(whole(spelling.of(name)))
        if spelling.unwritable and not self.is_off:
            raise TypeError(f"A scope needs a name that is the same after a restart, but {spelling.unwritable}.")
        if spelling.secrets:
            raise TypeError("A scope's name is stored, so it cannot hold a secret.")
        is_plain = 0 < len(text) <= LONGEST_ID and text.isprintable()
        return setting(SCOPE, (*SCOPE.get(), text if is_plain else digest(text)))

    def context(
        self, *, user_message: str | None = None, model_message: str | None = None
    ) -> AbstractContextManager[None]:
        """Record what led to the calls of this block. An inner block that has no `user_message` keeps the outer one."""
        given = {"user_message": user_message, "model_message": model_message}
        for name, message in given.items():
            if not isinstance(message, str | None):
                raise TypeError(f"{name} takes the text of a message, not a {type(message).__name__}.")
        if user_message is None:
            given["user_message"] = (MESSAGES.get() or {}).get("user_message")
        return setting(MESSAGES, {name: message for name, message in given.items() if message})

    def skip(self, step: Call | str) -> None:
        """Drop a planned or failed step on purpose."""
        if not self.is_off:
            found = self.step(step)
            self.open_attempt().receipt(found.id, "skipped", found.try_number)

    def step(self, step: Call | str) -> Step:
        """A step as the ledger has it now, with its whole arguments and result."""
        return self._attempt.step(self._attempt.name_of(step))

    def parallel(self, *calls: Call | Iterable[Call], group: str | None = None) -> Any:
        """Plan calls as one group and run them together: every result, in order, or an exception.

        Inside `async with`, await it.
        """
        flat = [call for item in calls for call in ([item] if isinstance(item, Call) else item)]
        for call in flat:
            if call.perform is None:
                raise TypeError(f"run.parallel needs all the arguments of {call.tool}.")
        name, group = new_id(), group or GROUP.get()
        placed = [replace(call, group=group, batch=name) for call in self._with_origins(flat, are_made=True)]

        def batch() -> Batch:
            planned = self.announce(flat, placed, together=True).get("group")
            members = (replace(call, group=group or planned, after=()) for call in placed)
            return Batch(self._attempt, [self.guard_as_it_is(call) for call in members])

        return _batch_async(batch) if self.is_async else batch().execute()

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
        options.setdefault("repeat", self._repeat)
        return Declaration(tool, **options).call(args)

    def guard(self, call: Call) -> Guard:
        """The means to execute `call` once, for decorators and adapters."""
        if (adapter := ADAPTER.get()) and (guard := adapter(call)):
            return guard
        return self.guard_as_it_is(*self._with_origins([call], are_made=True))

    def guard_as_it_is(self, call: Call) -> Guard:
        return (Unguarded if self.is_off else Guard)(self.open_attempt(), call)

    def announce(self, calls: Sequence[Call], placed: Sequence[Call], *, together: bool) -> Json:
        """The answer to a plan. `placed` are the same calls, with what has been added to them."""
        attempt = self.open_attempt()
        if self.is_off or not calls:
            return {"steps": [new_id() for _ in calls]}
        places, entries = {call: place for place, call in enumerate(calls)}, []
        for call in placed:
            after = {
                "after": [attempt.name_of(other) for other in call.after if other not in places],
                "after_entries": [places[other] for other in call.after if isinstance(other, Call) and other in places],
                "group": call.group or GROUP.get(),
            }
            entries.append(call.fields() | {name: value for name, value in after.items() if value})
        attempt.catch_up(frameworks.in_use())
        answer = attempt.send("plan", {"steps": entries, "together": together or None})
        for call, step in reversed(list(zip(calls, answer["steps"], strict=True))):
            attempt.names[call] = attempt.names[call.print] = step
            if not call.declaration.is_write:
                attempt.planned_reads[call.print] = step
        return answer

    def bind(self, function: Callable[P, R]) -> Callable[P, R]:
        """`function`, made to see this run from any thread."""
        context = contextvars.copy_context()

        @functools.wraps(function)
        def bound(*args: P.args, **kwargs: P.kwargs) -> R:
            return context.copy().run(function, *args, **kwargs)

        return bound

    def checkpoint(self, state: Any) -> None:
        """Save the agent's own state; the next attempt finds it in `brief.checkpoint`."""
        self.open_attempt().send("checkpoint", {"state": self.public(state)})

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
        name = None
        with suppress(Unavailable):
            name = step and self._attempt.name_of(step)
        self._tell("usage", {"usage": usage, "step": name})

    def budget(self, **limits: float) -> None:
        """Change this attempt's budget, from the next boundary on."""
        self.open_attempt().send("budget", {"budget": limits})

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
        attempt = self.open_attempt()
        self.held = Hold(reason, seconds, then)
        # Waiting here for a write would block the loop or the tool that has to finish it,
        # so then the hold is recorded on the way out.
        if not attempt.in_flight.writes and not inspect.iscoroutinefunction(then):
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

    def note_continued(self) -> None:
        """For adapters: the framework goes on from a state that it had saved."""
        self._attempt.has_continued = True

    def open_attempt(self) -> Attempt:
        """For adapters."""
        if self.held:
            raise Held
        if self._attempt.has_ended:
            raise NoRun(f"Attempt {self.attempt} of run {self.id} has ended.")
        return self._attempt

    def _tell(self, kind: str, fields: Json) -> None:
        with suppress(Unavailable):  # the attempt sends it ahead of its next event
            self.open_attempt().send(kind, fields, optional=True)

    def _with_origins(self, calls: Sequence[Call], *, are_made: bool) -> list[Call]:
        return list(calls) if self.is_off else frameworks.in_use().with_origins(calls, are_made=are_made)


async def _batch_async(plan: Callable[[], Batch]) -> list[Any]:
    import asyncio

    return await (await asyncio.to_thread(plan)).execute_async()


RUN: ContextVar[Run | None] = ContextVar("afterlog_run", default=None)
# While a framework executes a model's call, this guards it, with what only the adapter knows. It passes over others.
ADAPTER: ContextVar[Callable[[Call], Guard | None] | None] = ContextVar("afterlog_adapter", default=None)


def current_run() -> Run:
    """The run whose `with` block the caller is in."""
    if run := RUN.get():
        return run
    if is_off():
        return Run(Unrecorded(""))
    raise NoRun(
        "No run is open here, and a tool never executes unrecorded. Call it inside "
        "`with log.run(...)`. In a thread of your own, wrap the target in `run.bind(...)`."
    )
