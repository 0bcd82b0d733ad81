"""Middleware for LangChain's agents, whose tool wrappers also fit a LangGraph `ToolNode`."""

import asyncio
import json
from collections.abc import Awaitable, Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from langchain.agents.middleware import AgentMiddleware, ModelRequest, ModelResponse, ToolCallRequest
from langchain_core.callbacks import BaseCallbackHandler, BaseCallbackManager
from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, SystemMessage, ToolCall, ToolMessage
from langchain_core.tools import BaseTool
from langgraph.types import Command

from afterlog_client.adapters import commands, history, langgraph, unanswered
from afterlog_client.adapters.batch import Batch
from afterlog_client.adapters.policy import Asked, Parallel, Policy
from afterlog_client.adapters.tool_call import Executed, GuardedToolCall, Reply, Setting
from afterlog_client.calls.values import digest, to_json
from afterlog_client.context import setting
from afterlog_client.run import current_run

# On a model's message: it had been given the ledger's answers to calls that have none in the state.
_WAS_TOLD = "afterlog_was_told"


class AfterlogMiddleware(AgentMiddleware):
    def __init__(self, reads: Collection[str], parallel: Parallel, brief: bool, context: bool = False) -> None:
        super().__init__()
        self._policy = Policy(reads, parallel, brief, context)

    def wrap_model_call(self, request: ModelRequest, handler: Callable[[ModelRequest], ModelResponse]) -> ModelResponse:
        response = handler(informed := self._informed(request))
        _mark(response, request, informed)
        _report_usage(response)
        return response

    async def awrap_model_call(
        self, request: ModelRequest, handler: Callable[[ModelRequest], Awaitable[ModelResponse]]
    ) -> ModelResponse:
        response = await handler(informed := await asyncio.to_thread(self._informed, request))
        _mark(response, request, informed)
        await asyncio.to_thread(_report_usage, response)
        return response

    def wrap_tool_call(self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Any]) -> Any:
        if request.tool is None:
            return handler(request)  # LangChain tells the model that there is no such tool
        listener, tool_call = _ErrorListener(request), self._tool_call(request, is_async=False)
        self._recall_unanswered(request)
        with setting(commands.ASKING, (request.tool_call["id"], _history(request.state))):
            outcome = tool_call.carry_out(lambda: listener.account(handler(listener.request)))
        return _message(outcome, request.tool_call, tool_call.remark)

    async def awrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Awaitable[Any]]
    ) -> Any:
        if request.tool is None:
            return await handler(request)
        listener, tool_call = _ErrorListener(request), self._tool_call(request, is_async=True)
        await asyncio.to_thread(self._recall_unanswered, request)

        async def execute() -> Executed:
            return listener.account(await handler(listener.request))

        with setting(commands.ASKING, (request.tool_call["id"], _history(request.state))):
            outcome = await tool_call.carry_out_async(execute)
        return _message(outcome, request.tool_call, tool_call.remark)

    def _tool_call(self, request: ToolCallRequest, *, is_async: bool) -> GuardedToolCall:
        # All is read from the state, since a graph that resumes at its tools has not called the model.
        tools = {tool.name: tool for tool in request.runtime.tools} | {request.tool.name: request.tool}
        conversation = _Conversation(_history(request.state), tools, is_async=is_async)
        last = conversation.exchanges[-1] if conversation.exchanges else _Exchange(AIMessage(""), 0, 0)
        calls = [call for call in last.message.tool_calls if call["id"] not in last.answers and call["name"] in tools]
        invocation, batch = langgraph.invocation(), None
        if not any(call["id"] == request.tool_call["id"] for call in calls):
            last = _Exchange(AIMessage(""), 0, 0)
        elif len(calls) > 1:
            asked = [conversation.asked(last, call) for call in calls]
            batch = invocation.batches.setdefault(digest([one.mention for one in asked]), Batch(self._policy, asked))
        where = Setting(invocation, conversation.results, batch, last.messages)
        return GuardedToolCall(self._policy, conversation.asked(last, request.tool_call), where)

    def _recall_unanswered(self, request: ToolCallRequest) -> None:
        """The model was given answers that the state lacks. If it then paused, this attempt has not heard of them."""
        messages = _history(request.state)
        asking = [at for at, message in enumerate(messages) if isinstance(message, AIMessage)]
        if asking and messages[asking[-1]].response_metadata.get(_WAS_TOLD) and not current_run().is_off:
            self._with_answers(messages[: asking[-1]], {tool.name: tool for tool in request.runtime.tools})

    def _informed(self, request: ModelRequest) -> ModelRequest:
        if current_run().is_off:
            return request
        tools = {tool.name: tool for tool in request.tools if isinstance(tool, BaseTool)}
        request = request.override(messages=self._with_answers(request.messages, tools))
        if not (briefing := self._policy.briefing()):
            return request
        system = request.system_message or SystemMessage("")
        return request.override(system_message=system.model_copy(update={"content": _added(system.content, briefing)}))

    def _with_answers(self, messages: Sequence[BaseMessage], tools: Mapping[str, BaseTool]) -> list[BaseMessage]:
        """Providers refuse a conversation in which a tool call has no answer."""
        conversation = _Conversation(messages, tools, is_async=True)
        exchanges = iter(conversation.exchanges)
        whole: list[BaseMessage] = []
        for message in messages:
            whole.append(message)
            if isinstance(message, AIMessage):
                exchange = next(exchanges)
                for call in (call for call in message.tool_calls if call["id"] not in exchange.answers):
                    reply = unanswered.answer(self._policy, conversation.asked(exchange, call), conversation.results)
                    whole.append(_message(reply, call))
        return whole


@dataclass
class _Exchange:
    """A model's message, with the tools' answers to it."""

    message: AIMessage
    questions_before: int
    answers_before: int
    question: HumanMessage | None = None
    answers: dict[str, ToolMessage] = field(default_factory=dict)

    def messages(self) -> tuple[str, str]:
        """The model's reasoning stands in where it said nothing."""
        thoughts = (block.get("reasoning") for block in self.message.content_blocks if block["type"] == "reasoning")
        said = self.message.text.strip() or "\n\n".join(filter(None, thoughts))
        return (str(self.question.text) if self.question else ""), said

    def mention(self, call: ToolCall) -> str:
        return history.mention(self.questions_before, self.answers_before, call["id"], call["name"], call["args"])


class _Conversation:
    def __init__(self, messages: Sequence[BaseMessage], tools: Mapping[str, BaseTool], *, is_async: bool) -> None:
        self.exchanges: list[_Exchange] = []
        self._tools = tools
        self._is_async = is_async
        self._questions = answers = 0
        asking: dict[str | None, _Exchange] = {}  # Some providers give every call the same id.
        question = None
        for message in messages:
            if isinstance(message, HumanMessage):
                self._questions += 1
                if message.additional_kwargs.get("lc_source") != "summarization":  # LangChain's own, in the user's name
                    question = message
            elif isinstance(message, AIMessage):
                self.exchanges.append(_Exchange(message, self._questions, answers, question))
                asking.update(dict.fromkeys((call["id"] for call in message.tool_calls), self.exchanges[-1]))
            elif isinstance(message, ToolMessage) and message.tool_call_id in asking:
                asking[message.tool_call_id].answers[message.tool_call_id] = message
                answers += 1

    def asked(self, exchange: _Exchange, call: ToolCall) -> Asked:
        origin = None
        if exchange.message.id and (info := langgraph.execution_info()):
            where = str(info.thread_id or info.task_id)
            origin = digest(where, exchange.message.id, to_json([call["id"], call["name"], call["args"]]))
        asked = _asked(call, self._tools.get(call["name"]), is_async=self._is_async)
        return replace(asked, origin=origin, mention=exchange.mention(call))

    def results(self) -> list[history.Result]:
        return list(self._results())

    def _results(self) -> Iterator[history.Result]:
        for exchange in self.exchanges:
            for call in exchange.message.tool_calls:
                if (answer := exchange.answers.get(call["id"])) and answer.status != "error":
                    is_recent = exchange.questions_before == self._questions
                    yield history.Result(exchange.mention(call), is_recent, partial(self.asked, exchange, call))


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
        if message is None or message.status != "error":
            return Executed(answer, answer if commands.is_control(answer) else message and message.content)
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
    if not isinstance(state, list):
        state = state.get("messages") if isinstance(state, Mapping) else getattr(state, "messages", None)
    return state if isinstance(state, list | tuple) else [state] if state else ()


def _message_in(answer: Any, call_id: str) -> ToolMessage | None:
    for part in answer if isinstance(answer, list) else [answer]:
        for message in reversed(_history(part.update)) if isinstance(part, Command) else [part]:
            if isinstance(message, ToolMessage) and message.tool_call_id == call_id:
                return message
    return None


def _message(outcome: Executed | Reply, call: ToolCall, remark: str = "") -> Any:
    answer = outcome.answer if isinstance(outcome, Executed) else outcome.content
    if isinstance(outcome, Reply) and not commands.is_control(answer):
        content = answer if isinstance(answer, str) or _is_blocks(answer) else json.dumps(answer, ensure_ascii=False)
        status = "error" if outcome.is_error else "success"
        answer = ToolMessage(content, name=call["name"], tool_call_id=call["id"], status=status)
    if remark and (message := _message_in(answer, call["id"])):
        message.content = _added(message.content, remark)
    return answer


def _added(content: str | list[Any], text: str) -> str | list[Any]:
    return f"{content}\n\n{text}".lstrip() if isinstance(content, str) else [*content, {"type": "text", "text": text}]


def _is_blocks(content: Any) -> bool:
    kinds = ("text", "image", "image_url", "file")
    parts = content if isinstance(content, list) else []
    return bool(parts) and all(isinstance(part, dict) and part.get("type") in kinds for part in parts)


def _mark(response: ModelResponse, request: ModelRequest, informed: ModelRequest) -> None:
    if len(informed.messages) > len(request.messages):
        for message in response.result:
            message.response_metadata[_WAS_TOLD] = True


def _report_usage(response: ModelResponse) -> None:
    usages = [message.usage_metadata for message in response.result if isinstance(message, AIMessage)]
    if tokens := sum(usage["total_tokens"] for usage in usages if usage):
        current_run().usage(tokens)
