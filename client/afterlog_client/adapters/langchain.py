"""Middleware for LangChain's agents, whose tool wrappers also fit a LangGraph `ToolNode`."""

import asyncio
import json
from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from typing import Any

from langchain.agents.middleware import AgentMiddleware, ModelRequest, ModelResponse, ToolCallRequest
from langchain_core.callbacks import BaseCallbackHandler, BaseCallbackManager
from langchain_core.messages import AIMessage, BaseMessage, SystemMessage, ToolCall, ToolMessage
from langchain_core.tools import BaseTool
from langgraph.errors import GraphInterrupt
from langgraph.types import Command

from afterlog_client.adapters import unanswered
from afterlog_client.adapters.batch import Batch, memory
from afterlog_client.adapters.policy import Asked, Parallel, Policy
from afterlog_client.adapters.tool_call import Executed, GuardedToolCall, Reply
from afterlog_client.run import current_run


class AfterlogMiddleware(AgentMiddleware):
    def __init__(self, reads: Collection[str], parallel: Parallel, brief: bool) -> None:
        super().__init__()
        self._policy = Policy(reads, parallel, brief, not_applied=(GraphInterrupt,))

    def wrap_model_call(self, request: ModelRequest, handler: Callable[[ModelRequest], ModelResponse]) -> ModelResponse:
        response = handler(self._informed(request))
        _report_usage(response)
        return response

    async def awrap_model_call(
        self, request: ModelRequest, handler: Callable[[ModelRequest], Awaitable[ModelResponse]]
    ) -> ModelResponse:
        response = await handler(await asyncio.to_thread(self._informed, request))
        await asyncio.to_thread(_report_usage, response)
        return response

    def wrap_tool_call(self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Any]) -> Any:
        if request.tool is None:
            return handler(request)  # LangChain tells the model that there is no such tool
        listener = _ErrorListener(request)
        tool_call = self._tool_call(request, is_async=False)
        outcome = tool_call.carry_out(lambda: listener.account(handler(listener.request)))
        return _message(outcome, request.tool_call)

    async def awrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Awaitable[Any]]
    ) -> Any:
        if request.tool is None:
            return await handler(request)
        listener = _ErrorListener(request)

        async def execute() -> Executed:
            return listener.account(await handler(listener.request))

        outcome = await self._tool_call(request, is_async=True).carry_out_async(execute)
        return _message(outcome, request.tool_call)

    def _tool_call(self, request: ToolCallRequest, *, is_async: bool) -> GuardedToolCall:
        # The batch is read from the state, since a graph that resumes at its tools has not called the model.
        tools = {tool.name: tool for tool in request.runtime.tools}
        calls = [call for call in _calls_beside(request) if call["name"] in tools]
        batch = None
        if len(calls) > 1:
            asked = [_asked(call, tools[call["name"]], is_async=is_async) for call in calls]
            key = (len(_history(request.state)), *(call["id"] for call in calls))
            batch = memory().batches.setdefault(key, Batch(self._policy, asked))
        return GuardedToolCall(self._policy, _asked(request.tool_call, request.tool, is_async=is_async), batch)

    def _informed(self, request: ModelRequest) -> ModelRequest:
        tools = {tool.name: tool for tool in request.tools if isinstance(tool, BaseTool)}
        request = request.override(messages=self._with_answers(request.messages, tools))
        if not (briefing := self._policy.briefing()):
            return request
        system = request.system_message or SystemMessage("")
        content: str | list[Any]
        if isinstance(system.content, str):
            content = f"{system.content}\n\n{briefing}".lstrip()
        else:
            content = [*system.content, {"type": "text", "text": briefing}]
        return request.override(system_message=system.model_copy(update={"content": content}))

    def _with_answers(self, messages: Sequence[BaseMessage], tools: Mapping[str, BaseTool]) -> list[BaseMessage]:
        """Providers refuse a conversation in which a tool call has no answer."""
        statuses = {message.tool_call_id: message.status for message in messages if isinstance(message, ToolMessage)}
        asking = [message for message in messages if isinstance(message, AIMessage)]
        if all(call["id"] in statuses for message in asking for call in message.tool_calls):
            return list(messages)
        whole: list[BaseMessage] = []
        answered: list[Asked] = []
        for message in messages:
            whole.append(message)
            for call in message.tool_calls if isinstance(message, AIMessage) else ():
                asked = _asked(call, tools.get(call["name"]), is_async=True)
                if call["id"] not in statuses:
                    whole.append(_message(unanswered.answer(self._policy, asked, answered), call))
                elif statuses[call["id"]] != "error":
                    answered.append(asked)
        return whole


class _ErrorListener(BaseCallbackHandler):
    """Sees what a tool raises, before a `ToolNode` can make an ordinary error message of it."""

    run_inline = True

    def __init__(self, request: ToolCallRequest) -> None:
        self._raised: BaseException | None = None
        callbacks = request.tool.callbacks
        if isinstance(callbacks, BaseCallbackManager):
            callbacks = callbacks.copy()
            callbacks.add_handler(self, inherit=False)
        else:
            callbacks = [*(callbacks or ()), self]
        self.request = request.override(tool=request.tool.model_copy(update={"callbacks": callbacks}))

    def on_tool_error(self, error: BaseException, **details: Any) -> None:
        self._raised = error

    def account(self, answer: Any) -> Executed:
        message = _message_in(answer, self.request.tool_call["id"])
        if message is None:
            return Executed(answer)
        if message.status != "error":
            return Executed(answer, message.content)
        # LangChain also blames the arguments for a ValidationError that a tool raises after its effect.
        was_entered = not _asked(self.request.tool_call, self.request.tool, is_async=False).misfit
        return Executed(answer, message.content, is_error=True, swallowed=self._raised if was_entered else None)


def _asked(call: ToolCall, tool: BaseTool | None, *, is_async: bool) -> Asked:
    function = (is_async and getattr(tool, "coroutine", None)) or getattr(tool, "func", None)
    methods = ("_arun", "_run") if is_async else ("_run",)
    candidates: list[Any] = [function, *(getattr(tool, method, None) for method in methods)]
    definition = next((found.afterlog_tool for found in candidates if hasattr(found, "afterlog_tool")), None)
    return Asked(call["name"], call["args"], definition).checked(tool and tool.tool_call_schema)


def _history(state: Any) -> Sequence[BaseMessage]:
    if isinstance(state, list):
        return state
    return (state.get("messages") if isinstance(state, Mapping) else getattr(state, "messages", None)) or ()


def _calls_beside(request: ToolCallRequest) -> list[ToolCall]:
    """The calls of the request's message, except those that were answered without being made."""
    answered = set()
    for message in reversed(_history(request.state)):
        if isinstance(message, ToolMessage):
            answered.add(message.tool_call_id)
        elif isinstance(message, AIMessage):
            calls = [call for call in message.tool_calls if call["id"] not in answered]
            return calls if any(call["id"] == request.tool_call["id"] for call in calls) else []
    return []


def _message_in(answer: Any, call_id: str) -> ToolMessage | None:
    for part in answer if isinstance(answer, list) else [answer]:
        for message in _history(part.update) if isinstance(part, Command) else [part]:
            if isinstance(message, ToolMessage) and message.tool_call_id == call_id:
                return message
    return None


def _message(outcome: Executed | Reply, call: ToolCall) -> Any:
    if isinstance(outcome, Executed):
        return outcome.answer
    content = outcome.content
    if not (isinstance(content, str) or _is_blocks(content)):
        content = json.dumps(content, ensure_ascii=False)
    status = "error" if outcome.is_error else "success"
    return ToolMessage(content, name=call["name"], tool_call_id=call["id"], status=status)


def _is_blocks(content: Any) -> bool:
    kinds = ("text", "image", "image_url", "file")
    parts = content if isinstance(content, list) else []
    return bool(parts) and all(isinstance(part, dict) and part.get("type") in kinds for part in parts)


def _report_usage(response: ModelResponse) -> None:
    usages = [message.usage_metadata for message in response.result if isinstance(message, AIMessage)]
    if tokens := sum(usage["total_tokens"] for usage in usages if usage):
        current_run().usage(tokens)
