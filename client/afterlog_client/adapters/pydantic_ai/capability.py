"""The capability that guards an agent: where Pydantic AI's hooks meet the adapter."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from pydantic_ai import (
    AbstractToolset,
    AgentRunResult,
    CallToolsNode,
    DeferredToolRequests,
    DeferredToolResults,
    ModelMessage,
    ModelResponse,
    ModelRetry,
    RunContext,
    ToolCallPart,
    ToolFailed,
    ToolsetTool,
    WrapperToolset,
)
from pydantic_ai.capabilities import AbstractCapability, CapabilityOrdering, CombinedCapability

from afterlog_client.adapters.policy import Policy
from afterlog_client.adapters.pydantic_ai.agent_run import AgentRun
from afterlog_client.adapters.pydantic_ai.conversation import Conversation
from afterlog_client.adapters.pydantic_ai.tools import known_tools
from afterlog_client.attempt import POLL_SECONDS
from afterlog_client.run import ADAPTER, Run, current_run


@dataclass
class AfterlogCapability(AbstractCapability):
    policy: Policy
    id: str | None = field(default="afterlog", kw_only=True)
    """So one that is given to a run replaces the agent's, and no call is guarded twice."""

    @classmethod
    def get_serialization_name(cls) -> None:
        return None

    def get_ordering(self) -> CapabilityOrdering:
        """Next to the tools, so that it sees each retry that another capability makes."""
        return CapabilityOrdering(position="innermost")

    async def for_run(self, ctx: RunContext) -> AbstractCapability:
        if current_run().is_off:
            return self
        calls = AgentRun(self.policy)
        return CombinedCapability([_HandingOver(calls), _Guarding(self.policy, calls, id=self.id)])


@dataclass
class _Guarding(AfterlogCapability):
    """For one run of the agent."""

    calls: AgentRun

    def get_wrapper_toolset(self, toolset: AbstractToolset) -> AbstractToolset:
        return _GuardedToolset(toolset, self.calls)

    def get_instructions(self) -> str | None:
        return self.policy.briefing() or None

    async def wrap_run(self, ctx: RunContext, *, handler: Callable[[], Awaitable[AgentRunResult]]) -> AgentRunResult:
        run = current_run()
        try:
            result = await handler()
        except BaseException as error:
            self.calls.give_up()
            if not isinstance(error, asyncio.CancelledError):
                await _let_writes_end(run)
            raise
        await _let_writes_end(run)
        if self.calls.has_deferred:
            await asyncio.to_thread(self.calls.report_handled, result.all_messages())
        if isinstance(result.output, DeferredToolRequests):
            self.calls.give_up()
            if not ADAPTER.get():  # What a pause inside a tool comes to is for that tool to say.
                run.pauses |= _pause(result.all_messages())
        return result

    async def before_node_run(self, ctx: RunContext, *, node: Any) -> Any:
        if isinstance(node, CallToolsNode):
            self.calls.begin_message(node.tool_call_results or {})
            run = current_run()
            if run.pauses:
                run.pauses -= _pause(ctx.messages)
            if node.tool_call_results is not None and not ADAPTER.get():
                run.note_continued()
            if self.calls.has_supplied:
                await asyncio.to_thread(self.calls.report_supplied, ctx)
        return node

    async def process_history(self, ctx: RunContext, messages: list[ModelMessage]) -> list[ModelMessage]:
        if self.calls.has_deferred:
            await asyncio.to_thread(self.calls.report_handled, messages)
        return await asyncio.to_thread(self.calls.with_answers, ctx, messages)

    async def after_model_request(self, ctx: RunContext, *, response: ModelResponse, **_: Any) -> ModelResponse:
        if tokens := response.usage.total_tokens:
            await asyncio.to_thread(current_run().usage, tokens)
        return response

    async def wrap_tool_validate(
        self, ctx: RunContext, *, call: ToolCallPart, args: Any, handler: Callable[[Any], Awaitable[Any]], **_: Any
    ) -> Any:
        try:
            parsed = await handler(args)
        except (ValueError, ModelRetry, ToolFailed) as error:
            self.calls.note_validation(call, args, None, str(error))
            raise
        self.calls.note_validation(call, args, parsed)
        return parsed


@dataclass
class _HandingOver(AbstractCapability):
    """Guards the calls that reach no toolset: those of external tools, and those that a validator or a hook defers."""

    calls: AgentRun

    def get_ordering(self) -> CapabilityOrdering:
        """Ahead of any handler, which may execute them."""
        return CapabilityOrdering(position="outermost")

    async def handle_deferred_tool_calls(
        self, ctx: RunContext, *, requests: DeferredToolRequests
    ) -> DeferredToolResults:
        return DeferredToolResults(calls=await self.calls.hand_over(ctx, requests))


@dataclass
class _GuardedToolset(WrapperToolset):
    calls: AgentRun

    async def get_tools(self, ctx: RunContext) -> dict[str, ToolsetTool]:
        tools: dict[str, ToolsetTool] = await self.wrapped.get_tools(ctx)
        self.calls.tools |= known_tools(self.wrapped, tools)  # One that is offered no longer may be in the history.
        if self.calls.has_supplied:
            await asyncio.to_thread(self.calls.report_supplied, ctx)
        return tools

    async def call_tool(self, name: str, tool_args: dict[str, Any], ctx: RunContext, tool: ToolsetTool) -> Any:
        execute = partial(self.wrapped.call_tool, name, tool_args, ctx, tool)
        return await self.calls.call(ctx, name, ctx.tool_call_id, tool_args, execute)


def _pause(messages: list[ModelMessage]) -> set[object]:
    """Names a pause by the calls of the message at which it came."""
    return {call.mention for call in Conversation.of(messages).last.values()}


async def _let_writes_end(run: Run) -> None:
    """After `run_sync` the event loop stands still, and with it any write that the agent has stopped waiting for."""
    if not (run.is_async or run.held or ADAPTER.get()):
        attempt = run.open_attempt()
        deadline = time.monotonic() + attempt.grace
        while any(write.is_abandoned for write in attempt.in_flight.writes.copy()) and time.monotonic() < deadline:
            await asyncio.sleep(POLL_SECONDS)
