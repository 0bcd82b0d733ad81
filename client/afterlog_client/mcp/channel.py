"""Watches the messages between one host and the server, and ties each answer to its call."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field

from afterlog_client.calls.declarations import Repeat
from afterlog_client.mcp import results
from afterlog_client.mcp.catalogue import LIST, Ask
from afterlog_client.mcp.messages import CALL, CANCELLED, PROGRESS, Id, Message, as_id
from afterlog_client.mcp.proxy import Proxy
from afterlog_client.mcp.runs import Run
from afterlog_client.mcp.tool_call import Say, ToolCall
from afterlog_client.outcomes import Ending

# Calls that have ended are kept for a cancellation or an answer that comes late: so many, of so many bytes.
_ENDED_CALLS, _ENDED_BYTES = 100, 1 << 20
_ABOUT_A_TASK = ("tasks/get", "tasks/result")
_TASK_NEWS = ("notifications/tasks", "notifications/tasks/status")


@dataclass
class Session:
    """A connection on stdio, or a session on HTTP. HTTP requests that have none all share one."""

    proxy: Proxy
    is_shared: bool = False
    run: Run | None = None
    tasks: dict[str, ToolCall] = field(default_factory=dict)
    """The calls that the server has answered with a task's handle, by that."""

    async def close(self, patience: float) -> None:
        for call in self.tasks.values():
            call.give_up("The session ended before its task did.")
        if self.run:
            await self.run.close(patience)


class Channel:
    """Within it, no two open requests have the same id."""

    def __init__(self, session: Session) -> None:
        self._session, self._proxy = session, session.proxy
        self._calls: dict[Id | None, ToolCall] = {}
        self._ended: dict[Id | None, ToolCall] = {}
        self._ended_bytes = 0
        self._timers: dict[ToolCall, asyncio.TimerHandle] = {}
        self._telling: set[asyncio.Task[None]] = set()
        self._watched: dict[Id | None, Message] = {}

    @property
    def has_calls(self) -> bool:
        return bool(self._calls)

    def is_open(self, call: ToolCall) -> bool:
        return self._calls.get(call.request.id) is call

    def open(self, request: Message, say: Say) -> ToolCall | None:
        """For each message of the host, in order. A call must then be put to `admit`, and the rest passes."""
        self.note_cancellation(request)
        if request.is_request:  # An id may be used again, and what answers it then is not about its call.
            self._forget(request.id)
        if request.is_request and request.method in (LIST, *_ABOUT_A_TASK):
            self._watched[request.id] = request
        if request.method != CALL or not (ledger := self._proxy.ledger):
            return None
        self._session.run = self._session.run or Run(ledger)
        # Nothing shows whether such a host has been started again, and has forgotten what it did in its run.
        repeat: Repeat | None = "reuse" if self._session.is_shared and self._proxy.named_run(request) else None
        call = ToolCall(self._proxy, ledger, self._session.run, request, say, repeat)
        self._calls.setdefault(request.id, call)
        return call

    async def admit(self, call: ToolCall, ask: Ask) -> bool:
        if self._calls.get(call.request.id, call) is not call:  # Either answer could be taken for the other's.
            return await call.refuse("Another call with this id is still open.")
        if is_granted := await call.admit(ask):
            self._timers[call] = asyncio.get_running_loop().call_later(call.options.timeout, self._time_out, call)
        else:
            self._end(call)
        return is_granted

    async def relay(self, message: Message, say: Say) -> None:
        """Gives the host a message of the server, and learns from it."""
        request = self._watched.pop(message.id, None) if message.is_answer else None
        if request and request.method == LIST:
            self._proxy.catalogue.learn(message)
        elif message.method == "notifications/tools/list_changed":
            self._proxy.catalogue.tools.clear()
        elif (about := request or (message if message.method in _TASK_NEWS else None)) and self._session.tasks:
            return await self._follow_task(about, message, lambda: say(message))
        elif message.is_answer and (call := self._calls.get(message.id) or self._ended.get(message.id)):
            return await self._answer(call, message, say)
        elif message.method == PROGRESS and self._is_behind(message):
            return None
        await say(message)
        return None

    def give_up(self, why: str, request: Message | None = None) -> None:
        """Of one request, or of all."""
        for call in [one for one in self._calls.values() if request is None or one.request is request]:
            self._end(call)
            call.give_up(why)

    def note_cancellation(self, message: Message) -> None:
        request = as_id(message.params.get("requestId")) if message.method == CANCELLED else None
        if call := self._calls.get(request) or self._ended.get(request):
            self._end(call)
            call.cancel()

    async def _answer(self, call: ToolCall, answer: Message, say: Say) -> None:
        async def deliver() -> bool:
            return not call.is_told and await say(call.for_the_model(answer) if answer.failure else answer)

        self._end(call)
        if results.ending(answer) is Ending.BACKGROUND:
            self._session.tasks[results.task_id(answer)] = call
            if not await deliver():
                call.give_up("The host did not get the task's handle.")
        else:
            await call.answered(answer, deliver)

    async def _follow_task(self, about: Message, message: Message, deliver: Callable[[], Awaitable[bool]]) -> None:
        """Under revision 2025-11-25 the result comes only with `tasks/result`. Later, it is part of the task."""
        name, task = str(about.params.get("taskId")), message.result or message.params
        call, answer = self._session.tasks.get(name), None
        if about.method == "tasks/result":
            answer = message if message.result else None  # An error may be about this request alone.
        elif task.get("status") == "cancelled":
            answer = message.failed(Ending.CUT_OFF, "the task was cancelled.")
        elif task.get("status") in ("completed", "failed") and (ends := task.keys() & {"result", "error"}):
            answer = Message.of(**{end: task[end] for end in ends})
        elif task.get("status") == "failed":
            answer = message.failed(
                Ending.NO_WORD, f"the task failed: {task.get('statusMessage', 'it did not say why')}"
            )
        if call and answer:
            del self._session.tasks[name]
            await call.answered(answer, deliver)
        else:
            await deliver()

    def _time_out(self, call: ToolCall) -> None:
        if call.is_running and call.is_write:
            self._end(call)
            self._telling.add(telling := asyncio.create_task(call.time_out()))
            telling.add_done_callback(self._telling.discard)

    def _end(self, call: ToolCall) -> None:
        if timer := self._timers.pop(call, None):
            timer.cancel()
        if self.is_open(call):
            self._ended[call.request.id] = self._calls.pop(call.request.id)
            self._ended_bytes += len(call.request.raw)
            # The latest stays, whatever its size.
            while len(self._ended) > _ENDED_CALLS or (len(self._ended) > 1 and self._ended_bytes > _ENDED_BYTES):
                self._forget(next(iter(self._ended)))

    def _forget(self, request: Id | None) -> None:
        if call := self._ended.pop(request, None):
            self._ended_bytes -= len(call.request.raw)

    def _is_behind(self, progress: Message) -> bool:
        """A server's progress of 0, after the proxy's own."""
        token, amount = progress.progress_token, progress.params.get("progress")
        return amount == 0 and any(one.progress and one.request.progress_token == token for one in self._calls.values())
