"""The object that an agent or an executor starts from."""

import os
import threading
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, ParamSpec, TypeVar, Unpack, overload

from afterlog_client.calls.declarations import Declaration, OnStale, Options, Repeat, check_on_stale, check_repeat
from afterlog_client.calls.messages import trace_ids
from afterlog_client.calls.redaction import with_names
from afterlog_client.calls.values import to_json
from afterlog_client.connection.outbox import Outbox, new_event
from afterlog_client.connection.spool import Spool, default_folder
from afterlog_client.connection.transport import Transport
from afterlog_client.executor import pull
from afterlog_client.executor.handlers import Executor
from afterlog_client.executor.push import AsgiApp, Receiver, WsgiApp
from afterlog_client.off import is_off
from afterlog_client.run_context import RunContext, RunSettings
from afterlog_client.steps import Brief
from afterlog_client.tools import Definition, Tool

if TYPE_CHECKING:
    from afterlog_client.adapters.langchain import AfterlogMiddleware
    from afterlog_client.adapters.policy import Parallel
    from afterlog_client.adapters.pydantic_ai.capability import AfterlogCapability

A = TypeVar("A")
P = ParamSpec("P")
R = TypeVar("R")
Resume = TypeVar("Resume", bound=Callable[[str, Brief], object])


class Afterlog:
    """One agent's connection to the ledger, and its tools.

    `url`, `key` and `spool` default to AFTERLOG_URL, AFTERLOG_KEY and AFTERLOG_SPOOL, read at each
    use. `patience` is how many seconds a write waits for a ledger that is down, and `grace` how many
    are given to a write that nobody waits for any more. `repeat` is the default of every tool. A call
    waits `approval_wait` seconds for a person's approval, and then its run is parked.
    """

    def __init__(
        self,
        agent: str = "agent",
        *,
        url: str | None = None,
        key: str | None = None,
        spool: str | os.PathLike[str] | None = None,
        redact: Collection[str] = (),
        repeat: Repeat | None = None,
        patience: float = 30,
        grace: float = 10,
        approval_wait: float = 60,
        on_hold: Callable[[str], object] | None = None,
        on_resume: Callable[[Brief], object] | None = None,
    ) -> None:
        check_repeat(repeat)
        self.agent = agent
        self._url = url
        self._key = key
        self._spool = spool
        self._redacted = with_names(redact)
        self._repeat = repeat
        self._patience = patience
        self._grace = grace
        self._approval_wait = approval_wait
        self._on_hold = on_hold
        self._on_resume = on_resume
        self._executor = Executor()
        self._outboxes: dict[tuple[str, str, Path], Outbox] = {}

    @property
    def url(self) -> str:
        """The ledger's address."""
        return _required(self._url, "url", "AFTERLOG_URL").rstrip("/")

    @property
    def key(self) -> str:
        """The agent's API key."""
        return _required(self._key, "key", "AFTERLOG_KEY")

    def run(
        self,
        id: str | int,  # noqa: A002 - the protocol's word
        *,
        title: str | None = None,
        labels: Mapping[str, Any] | None = None,
        parent: str | None = None,
        policy: str | None = None,
        turn: str | int | None = None,
        lease: float = 60,
        budget: Mapping[str, float] | None = None,
        resume: Literal["approval", "auto"] | None = None,
        wait: float = 0,
        approval_wait: float | None = None,
        on_stale: OnStale | None = None,
        on_exit: Literal["ok", "idle"] | None = None,
        on_hold: Callable[[str], object] | None = None,
        on_resume: Callable[[Brief], object] | None = None,
    ) -> RunContext:
        """Take the next attempt at a run, for the length of a `with` or `async with` block."""
        check_on_stale(on_stale)
        if on_exit not in (None, "ok", "idle"):
            raise ValueError(f"on_exit must be 'ok' or 'idle', not {on_exit!r}.")
        if on_exit == "idle" and turn is None:
            raise ValueError(
                "on_exit='idle' needs turn=, the id of the user's message. Without it, "
                "a request repeated in a later turn would be taken as already done."
            )
        start = {
            "agent": self.agent,
            "title": title,
            "labels": to_json(labels),
            "parent": parent,
            "policy": policy,
            "turn": None if turn is None else str(turn),
            "lease": lease,
            "budget": to_json(budget),
            "resume": resume,
            "on_exit": on_exit,
            "context": trace_ids() or None,
        }
        settings = RunSettings(
            id=str(id),
            start=start,
            wait=wait,
            patience=self._patience,
            grace=self._grace,
            approval_wait=self._approval_wait if approval_wait is None else approval_wait,
            repeat=self._repeat,
            on_stale=on_stale,
            redacted=self._redacted,
            on_hold=on_hold or self._on_hold,
            on_resume=on_resume or self._on_resume,
        )
        return RunContext(None if is_off() else self._outbox(), settings)

    @overload
    def tool(self, function: Callable[P, R], /) -> Tool[P, R]: ...
    @overload
    def tool(
        self, /, *, name: str | None = None, omit: Collection[str] = (), **options: Unpack[Options]
    ) -> Callable[[Callable[P, R]], Tool[P, R]]: ...
    def tool(
        self,
        function: Callable[..., Any] | None = None,
        /,
        *,
        name: str | None = None,
        omit: Collection[str] = (),
        **options: Unpack[Options],
    ) -> Any:
        """Guard a function. `omit` names arguments that are context, and are not recorded."""
        options["redact"] = with_names(options.get("redact", ()), self._redacted)
        options.setdefault("repeat", self._repeat)

        def decorate(function: Callable[..., Any]) -> Tool[..., Any]:
            declaration = Declaration(name or function.__name__, **options)
            definition = Definition(function, declaration, omit)
            self._executor.add(definition)
            return definition.guarded()

        return decorate if function is None else decorate(function)

    def langchain(
        self, *, reads: Collection[str] = (), parallel: "Parallel" = "batch", brief: bool = True, context: bool = False
    ) -> "AfterlogMiddleware":
        """Middleware that guards an agent's tools. Those with no decorator are writes, unless named in `reads`.

        With `context`, each call is recorded with the user's last message and with what the model said.
        """
        with _needing("langchain"):
            from afterlog_client.adapters.langchain import AfterlogMiddleware

        return AfterlogMiddleware(reads, parallel, brief, context)

    def openai_agents(
        self,
        agent: A,
        *,
        reads: Collection[str] = (),
        parallel: "Parallel" = "batch",
        brief: bool = True,
        context: bool = False,
    ) -> A:
        """A clone of an OpenAI Agents SDK agent, with its tools guarded. The options are those of `langchain`."""
        with _needing("openai-agents"):
            from afterlog_client.adapters.openai_agents import Cloner

        clone: A = Cloner(reads, parallel, brief, context).agent(agent)
        return clone

    def pydantic_ai(
        self, *, reads: Collection[str] = (), parallel: "Parallel" = "batch", brief: bool = True, context: bool = False
    ) -> "AfterlogCapability":
        """A capability that guards a Pydantic AI agent's tools. The options are those of `langchain`."""
        from afterlog_client.adapters.policy import Policy

        with _needing("pydantic-ai"):
            from afterlog_client.adapters.pydantic_ai.capability import AfterlogCapability

        return AfterlogCapability(Policy(reads, parallel, brief, context))

    def resume(self, handler: Resume) -> Resume:
        """Register the function of `(run_id, brief)` that restarts a run. It may block."""
        self._executor.resume = handler
        return handler

    def release(self, run: str, *, ready: bool = True) -> None:
        """End a run's hold. `ready=False` says that its cause will not clear."""
        if not is_off():
            self._outbox().send(new_event("release", run, {"ready": ready}), self._patience)

    def flush(self) -> None:
        """Deliver every spooled receipt now, also those that other processes left."""
        if not is_off():
            self._outbox().recover(self._patience)
            self._outbox().flush(self._patience)

    def serve(self, *, stop: threading.Event | None = None, poll: float = 0.5) -> None:
        """Claim and carry out this agent's undos, probes and resumes, until `stop` is set."""
        stop = stop or threading.Event()
        if is_off():
            stop.wait()
        else:
            pull.serve(self._executor, self._outbox(), self.agent, stop, poll)

    def serve_due(self) -> int:
        """Carry out the actions that are due now, in this thread, and return how many there were."""
        return 0 if is_off() else pull.serve_due(self._executor, self._outbox(), self.agent)

    def wsgi(self, secret: str | Sequence[str] | None = None) -> WsgiApp:
        """The same handlers as a WSGI app. Give two secrets while changing from one to another."""
        return self._receiver(secret).wsgi

    def asgi(self, secret: str | Sequence[str] | None = None) -> AsgiApp:
        """The same handlers as an ASGI app."""
        receiver = self._receiver(secret)

        # A function, since servers take a bound method for the two-call ASGI 2 style.
        async def app(scope: Any, receive: Any, send: Any) -> None:
            await receiver.asgi(scope, receive, send)

        return app

    def _receiver(self, secret: str | Sequence[str] | None) -> Receiver:
        secret = secret or os.environ.get("AFTERLOG_WEBHOOK_SECRET", "")
        return Receiver(self._executor, secret.split() if isinstance(secret, str) else secret)

    def _outbox(self) -> Outbox:
        which = url, key, folder = (
            self.url,
            self.key,
            Path(self._spool or default_folder()),
        )
        return self._outboxes.get(which) or self._outboxes.setdefault(
            which, Outbox(Transport(url, key), Spool(folder, url, key))
        )


@contextmanager
def _needing(extra: str) -> Iterator[None]:
    try:
        yield
    except ImportError as error:
        raise ImportError(f"This adapter needs the extra afterlog-client[{extra}]: {error}") from error


def _required(given: str | None, option: str, variable: str) -> str:
    if value := (given or os.environ.get(variable, "")).strip():
        return value
    raise ValueError(f"Set {variable}, or pass {option}= to Afterlog().")
