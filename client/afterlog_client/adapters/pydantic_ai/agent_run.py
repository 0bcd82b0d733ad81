"""One run of an agent: its tool calls, from their validation to their outcomes."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from copy import deepcopy
from dataclasses import replace
from functools import partial
from typing import Any

from pydantic_ai import (
    ApprovalRequired,
    CallDeferred,
    DeferredToolRequests,
    ModelMessage,
    ModelRequest,
    ModelRetry,
    RunContext,
    ToolApproved,
    ToolCallPart,
    ToolDenied,
    ToolFailed,
    ToolReturn,
)
from pydantic_core import from_json

from afterlog_client.adapters import history, unanswered
from afterlog_client.adapters.batch import Batch
from afterlog_client.adapters.policy import Asked, Policy
from afterlog_client.adapters.pydantic_ai import deferred
from afterlog_client.adapters.pydantic_ai.conversation import Conversation, PastCall
from afterlog_client.adapters.pydantic_ai.signals import meaning
from afterlog_client.adapters.pydantic_ai.tools import KnownTool
from afterlog_client.adapters.tool_call import MAY_HAVE_HAPPENED, Executed, GuardedToolCall, Reply, Setting
from afterlog_client.errors import Halted, Refused
from afterlog_client.run import current_run


class AgentRun(history.Invocation):
    def __init__(self, policy: Policy) -> None:
        super().__init__()
        self.tools: dict[str, KnownTool] = {}
        self._policy = policy
        self._validation_context: Any = None
        # These are about the calls of the model's last message, by id.
        self._validated: dict[str, tuple[Any, Any, str]] = {}
        self._supplied: dict[str, Any] = {}
        """The application's answers to deferred calls, until the ledger has them."""
        self._resolved: set[str] = set()
        self._deferred: dict[str, Asked] = {}

    def begin_message(self, supplied: Mapping[str, Any]) -> None:
        self._supplied = {name: one for name, one in supplied.items() if not isinstance(one, ToolApproved | str)}
        self._resolved = set(self._supplied)
        self._validated.clear()
        self._deferred.clear()
        self.batches.clear()

    def note_validation(self, call: ToolCallPart, sent: Any, parsed: Any, misfit: str = "") -> None:
        self._validated[call.tool_call_id] = sent, parsed, misfit

    async def call(
        self, ctx: RunContext, name: str, call_id: str, args: Any, execute: Callable[[], Awaitable[Any]]
    ) -> Any:
        """The tool's answer or the ledger's. Raises what the model is to be told as an error."""
        self._deferred.pop(call_id, None)
        conversation = self._read(ctx)
        own = conversation.last.get(call_id)
        if own and own.part.tool_name != name:
            own = None  # Such as a call that the model's code makes, in a tool that runs code.
        sent = self._validated[call_id][0] if call_id in self._validated else own.part.args if own else args
        asked = _named(self.tools[name].asked(_loaded(sent), args), own)

        async def executed() -> Executed:
            try:
                answer = await execute()
            except (ApprovalRequired, CallDeferred):
                self._deferred[call_id] = asked
                raise
            return Executed(answer, deferred.result_of(answer))

        batch = self._batch(conversation) if own else None
        where = Setting(self, partial(self._results, conversation), batch, own.messages if own else lambda: ("", ""))
        tool_call = GuardedToolCall(self._policy, asked, where, meaning)
        try:
            outcome = await tool_call.carry_out_async(executed)
        except (ModelRetry, ToolFailed) as error:
            if meaning(error) == "unknown" and self._policy.is_write(asked):
                raise type(error)(f"{error.message}\n\n{MAY_HAVE_HAPPENED}") from error
            raise
        if isinstance(outcome, Reply) and outcome.is_error:
            raise ToolFailed(outcome.content)  # which uses up none of the tool's retries
        answer = outcome.content if isinstance(outcome, Reply) else outcome.answer
        return _remarked(answer, tool_call.remark) if tool_call.remark else answer

    async def hand_over(self, ctx: RunContext, requests: DeferredToolRequests) -> dict[str, Any]:
        """Asks for the deferred calls that no tool has seen. Gives the answers to those that are not to go."""
        answers: dict[str, Any] = {}
        calls = [
            one for one in requests.calls if one.tool_name in self.tools and one.tool_call_id not in self._deferred
        ]
        try:
            for call in calls:
                try:
                    with suppress(CallDeferred):
                        answers[call.tool_call_id] = await self._defer(ctx, call, requests.kind(call.tool_call_id))
                except ToolFailed as refusal:
                    answers[call.tool_call_id] = refusal
        except (Exception, Halted):  # The application will get none of them.
            never = Refused("The call was never handed over.")
            for asked in filter(None, (self._deferred.pop(call.tool_call_id, None) for call in calls)):
                await asyncio.to_thread(deferred.report, self._policy, asked, never)
            raise
        return answers

    async def _defer(self, ctx: RunContext, call: ToolCallPart, kind: str) -> Any:
        known, validated = self.tools[call.tool_name], self._validated.get(call.tool_call_id)
        args = validated[1] if validated else self._parsed(known, call.args)
        asked = known.asked(_loaded(call.args), args)

        async def defer() -> Any:
            raise CallDeferred(kind=kind)

        async def execute() -> Any:
            if asked.definition:  # In place of its decorator, as the function is not called.
                return await current_run().guard(asked.definition.step(**asked.args)).execute_async(defer)
            return await defer()

        return await self.call(ctx, call.tool_name, call.tool_call_id, args, execute)

    def report_supplied(self, ctx: RunContext) -> None:
        """Comes before any approved call is made, and needs the tools."""
        last = self._read(ctx).last
        while self._supplied:
            call_id, outcome = self._supplied.popitem()
            if (call := last.get(call_id)) and call.part.tool_name in self.tools:
                self._report(self._asked(call), outcome)

    @property
    def has_supplied(self) -> bool:
        return bool(self._supplied and self.tools)

    @property
    def has_deferred(self) -> bool:
        return bool(self._deferred)

    def report_handled(self, messages: Sequence[ModelMessage]) -> None:
        """The deferred calls that a handler has answered. One that a final result has cut off stays in doubt."""
        for call_id, call in Conversation.of(messages).last.items():
            if call.answer and (asked := self._deferred.pop(call_id, None)):
                if call.answer.outcome == "success":
                    self._report(asked, ToolReturn(call.answer.content))
                elif call.answer.outcome == "denied":
                    deferred.drop(self._policy, asked)
                elif call.answer.outcome in ("failed", "retried"):
                    self._report(asked, ToolFailed(str(call.answer.content)))

    def with_answers(self, ctx: RunContext, messages: list[ModelMessage]) -> list[ModelMessage]:
        """Pydantic AI gives a stock answer to a call that a crash left without one. The ledger knows better."""
        conversation, better = self._read(ctx, messages), {}
        for call in conversation.calls:
            if (stock := call.answer) and stock.outcome == "interrupted" and call.part.tool_name in self.tools:
                reply = unanswered.answer(self._policy, self._asked(call), partial(self._results, conversation))
                # Without a result it stays interrupted, and a later attempt asks again.
                outcome = {} if reply.is_error else {"outcome": "success", "metadata": None}
                better[id(stock)] = replace(stock, content=reply.content, **outcome)
        return [
            replace(message, parts=[better.get(id(part), part) for part in message.parts])
            if isinstance(message, ModelRequest) and any(id(part) in better for part in message.parts)
            else message
            for message in messages
        ]

    def _report(self, asked: Asked, outcome: Any) -> None:
        if isinstance(outcome, ToolDenied):
            deferred.drop(self._policy, asked)
        elif isinstance(outcome, ToolReturn | ModelRetry | ToolFailed):
            deferred.report(self._policy, asked, outcome)
        else:  # The deprecated `RetryPromptPart`.
            deferred.report(self._policy, asked, ModelRetry(str(outcome.content)))

    def _read(self, ctx: RunContext, messages: Sequence[ModelMessage] | None = None) -> Conversation:
        self._validation_context = ctx.validation_context
        return Conversation.of(ctx.messages if messages is None else messages, ctx.prompt)

    def _parsed(self, known: KnownTool, sent: Any) -> Any:
        """None if the arguments do not fit."""
        validator = known.tool.args_validator
        validate = validator.validate_json if sent and isinstance(sent, str) else validator.validate_python
        with suppress(ValueError, ModelRetry):
            return validate(deepcopy(sent or {}), context=self._validation_context)
        return None

    def _asked(self, call: PastCall) -> Asked:
        if (known := self.tools.get(call.part.tool_name)) is None:
            return _named(Asked(call.part.tool_name, {}), call)
        return _named(known.asked(_loaded(call.part.args), self._parsed(known, call.part.args)), call)

    def _results(self, conversation: Conversation) -> list[history.Result]:
        return [
            history.Result(call.mention, call.questions_before == conversation.questions, partial(self._asked, call))
            for call in conversation.calls
            if call.answer and call.answer.outcome == "success"
        ]

    def _batch(self, conversation: Conversation) -> Batch | None:
        def asked(call: PastCall) -> Asked:
            if (validated := self._validated.get(call.id)) is None:
                # An external call is validated only once the others have been made.
                return replace(self._asked(call), is_certain=self.tools[call.part.tool_name].is_external)
            sent, parsed, misfit = validated
            return _named(self.tools[call.part.tool_name].asked(_loaded(sent), parsed, misfit), call)

        if None not in self.batches:
            pending = (call for call in conversation.last.values() if not (call.answer or call.id in self._resolved))
            if len(beside := [call for call in pending if call.part.tool_name in self.tools]) > 1:
                self.batches[None] = Batch(self._policy, [*map(asked, beside)])
        return self.batches.get(None)


def _named(asked: Asked, call: PastCall | None) -> Asked:
    return replace(asked, origin=call.origin, mention=call.mention) if call else asked


def _loaded(sent: Any) -> Any:
    with suppress(ValueError):
        return from_json(sent) if sent and isinstance(sent, str) else sent or {}
    return sent


def _remarked(answer: Any, remark: str) -> Any:
    if isinstance(answer, ToolReturn):
        return replace(answer, return_value=_remarked(answer.return_value, remark))
    return f"{answer}\n\n{remark}" if isinstance(answer, str) else [answer, remark]
