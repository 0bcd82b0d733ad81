"""Guarded clones of the OpenAI Agents SDK's agents."""

import asyncio
import copy
import functools
import inspect
import json
import logging
import weakref
from collections.abc import Awaitable, Callable, Collection
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import replace
from typing import Any

from agents import Agent, AgentHooks, FunctionTool, Handoff, ModelBehaviorError, ModelResponse, Tool
from agents.agent_tool_state import get_agent_tool_state_scope, peek_agent_tool_run_result
from agents.function_schema import function_schema
from agents.tool import _FailureHandlingFunctionToolInvoker
from agents.tool_context import ToolContext

from afterlog_client.adapters import history, openai_runner
from afterlog_client.adapters.batch import Batch
from afterlog_client.adapters.openai_runner import PastCall
from afterlog_client.adapters.policy import Asked, Parallel, Policy
from afterlog_client.adapters.tool_call import (
    MAY_HAVE_HAPPENED,
    NOT_EXECUTED,
    Executed,
    GuardedToolCall,
    Reply,
    Setting,
)
from afterlog_client.calls.values import digest
from afterlog_client.context import setting
from afterlog_client.errors import Paused
from afterlog_client.run import current_run

logger = logging.getLogger("afterlog_client")

Invoke = Callable[[ToolContext, str], Awaitable[Any]]

# The SDK's conversations do not mark errors.
_ERRORS = (NOT_EXECUTED, MAY_HAVE_HAPPENED, "An error occurred while", "Tool execution was not approved")

_MCP_ERRORS: ContextVar[list[bool] | None] = ContextVar("afterlog_mcp_errors", default=None)


class Cloner:
    """Clones an agent and those that it hands off to, each once: handoffs may form a circle."""

    def __init__(self, reads: Collection[str], parallel: Parallel, brief: bool, context: bool) -> None:
        self._policy = Policy(reads, parallel, brief, context)
        openai_runner.follow()
        # The original is kept too, so that its id is not given to another.
        self._clones: dict[int, tuple[Agent, Agent]] = {}

    def agent(self, agent: Agent) -> Agent:
        if not isinstance(agent, Agent):
            raise TypeError(f"openai_agents takes an agents.Agent, not a {type(agent).__name__}.")
        if isinstance(agent, _Guarded):
            return agent
        if id(agent) in self._clones:
            return self._clones[id(agent)][1]
        for tool in agent.tools:
            if not isinstance(tool, FunctionTool):
                logger.warning("%s of %s is no function tool, so its calls are not recorded.", tool.name, agent.name)
        clone = agent.clone(tools=[_guarded(tool, self._policy) for tool in agent.tools], hooks=_Hooks(agent.hooks))
        # A subclass, so that the clone's own clones are guarded as well.
        clone.__class__ = type(type(agent).__name__, (_Guarded, type(agent)), {"afterlog_policy": self._policy})
        self._clones[id(agent)] = agent, clone
        clone.handoffs = [self._handoff(to) if isinstance(to, Handoff) else self.agent(to) for to in agent.handoffs]
        return clone

    def _handoff(self, handoff: Handoff) -> Handoff:
        async def hand_off(context: Any, arguments: str) -> Agent:
            return self.agent(await handoff.on_invoke_handoff(context, arguments))

        guarded = copy.copy(handoff)
        guarded.on_invoke_handoff = hand_off
        # The SDK follows this reference to find the current agent of a saved RunState.
        if target := handoff._agent_ref and handoff._agent_ref():
            guarded._agent_ref = weakref.ref(self.agent(target))
        return guarded


class _Guarded(Agent):
    afterlog_policy: Policy

    async def get_mcp_tools(self, run_context: Any) -> list[Tool]:
        for server in self.mcp_servers:
            if not isinstance(theirs := getattr(server, "custom_data_extractor", None), _McpListener):
                server.custom_data_extractor = _McpListener(theirs)
        return [_guarded(tool, self.afterlog_policy) for tool in await super().get_mcp_tools(run_context)]

    async def get_all_tools(self, run_context: Any) -> list[Tool]:
        """Guards those that were added after cloning."""
        tools = [_guarded(tool, self.afterlog_policy) for tool in await super().get_all_tools(run_context)]
        self.afterlog_tools = {tool.qualified_name: tool for tool in tools if isinstance(tool, FunctionTool)}
        return tools

    async def get_system_prompt(self, run_context: Any) -> str | None:
        prompt: str | None = await super().get_system_prompt(run_context)
        briefing = self.afterlog_policy.briefing()
        return f"{prompt or ''}\n\n{briefing}".lstrip() if briefing else prompt


class _McpListener:
    """The SDK returns an MCP error as a result, and shows `isError` only to the server's data extractor."""

    def __init__(self, theirs: Callable[[Any], Any] | None) -> None:
        self._theirs = theirs

    def __call__(self, context: Any) -> Any:
        if (errors := _MCP_ERRORS.get()) is not None:
            errors.append(bool(context.is_error))
        return self._theirs(context) if self._theirs else None


class _Hooks(AgentHooks):
    """Hears what the model is given and what it answers, and passes everything on to the agent's own hooks."""

    def __init__(self, theirs: AgentHooks | None) -> None:
        self._theirs = theirs
        for name in dir(theirs):
            if name.startswith("on_") and name not in ("on_llm_start", "on_llm_end"):
                setattr(self, name, getattr(theirs, name))

    async def on_llm_start(self, context: Any, agent: _Guarded, system_prompt: Any, input_items: list[Any]) -> None:
        openai_runner.invocation().read(input_items)
        if self._theirs:
            await self._theirs.on_llm_start(context, agent, system_prompt, input_items)

    async def on_llm_end(self, context: Any, agent: _Guarded, response: ModelResponse) -> None:
        openai_runner.invocation().add_response(response.output)
        if tokens := response.usage.total_tokens:
            await asyncio.to_thread(current_run().usage, tokens)
        if self._theirs:
            await self._theirs.on_llm_end(context, agent, response)


def _guarded(tool: Tool, policy: Policy) -> Tool:
    if not isinstance(tool, FunctionTool) or hasattr(tool, "afterlog_schema"):
        return tool
    guarded = copy.copy(tool)  # which gives the copy an invoker of its own
    guarded.afterlog_schema = _schema(tool)
    if tool.timeout_seconds and policy.is_write(_asked(guarded, "")):
        guarded.timeout_error_function = functools.partial(_timed_out, tool.timeout_error_function)
    invoker = guarded.on_invoke_tool
    if isinstance(invoker, _FailureHandlingFunctionToolInvoker):
        # The invoker turns an exception into text, which from outside looks like a result. So the guard goes
        # inside it, and the tool's error handling and approval checks stay as they are.
        invoke = invoker._invoke_tool_impl
        invoker._invoke_tool_impl = functools.wraps(invoke)(_supervised(invoke, guarded, policy))
    else:
        guarded.on_invoke_tool = _supervised(invoker, guarded, policy)
    return guarded


def _supervised(invoke: Invoke, tool: FunctionTool, policy: Policy) -> Invoke:
    async def supervised(context: ToolContext, arguments: str) -> Any:
        async def execute() -> Executed:
            errors: list[bool] = []
            try:
                with setting(_MCP_ERRORS, errors if tool._mcp_server_ref else None):
                    result = await invoke(context, arguments)
            except ModelBehaviorError as error:
                if not error.message.startswith(f"Invalid JSON input for tool {tool.name}"):
                    raise
                return Executed(error, "The arguments do not fit the tool.", is_error=True)
            if _has_paused(tool, context):
                paused.append(result)
                raise Paused
            return Executed(result, result, is_error=any(errors))

        paused: list[Any] = []
        tool_call = _tool_call(policy, tool, context, arguments)
        try:
            outcome = await tool_call.carry_out_async(execute)
        except Paused:
            return paused[0]
        answer = outcome.content if isinstance(outcome, Reply) else outcome.answer
        if isinstance(answer, ModelBehaviorError):
            raise answer
        return f"{answer}\n\n{tool_call.remark}" if tool_call.remark else answer

    return supervised


def _tool_call(policy: Policy, tool: FunctionTool, context: ToolContext, arguments: str) -> GuardedToolCall:
    invocation, tools = openai_runner.invocation(), getattr(context.agent, "afterlog_tools", {})

    def asked(call: PastCall) -> Asked:
        known = tools.get(call.tool)
        return replace(_asked(known, call.arguments) if known else Asked(call.tool, {}), mention=call.mention)

    def results() -> list[history.Result]:
        return [
            history.Result(call.mention, call.questions_before == invocation.questions, functools.partial(asked, call))
            for call in invocation.calls
            if call.is_answered and not any(error in str(call.output) for error in _ERRORS)
        ]

    own, batch = invocation.latest.get(context.tool_call_id), None
    beside = [call for call in invocation.calls if not call.is_answered and call.tool in tools]
    if own and len(beside) > 1:
        batch = invocation.batches.get(None) or invocation.batches.setdefault(
            None, Batch(policy, [*map(asked, beside)])
        )
    mention = replace(own, tool=tool.qualified_name, arguments=arguments).mention if own else None
    where = Setting(invocation, results, batch, lambda: own.messages if own else ("", ""))
    return GuardedToolCall(policy, replace(_asked(tool, arguments), mention=mention), where)


def _has_paused(tool: FunctionTool, context: ToolContext) -> bool:
    """True of an agent that was called as a tool, and waits for an approval."""
    if not (tool._is_agent_tool and context.tool_call):
        return False
    nested = peek_agent_tool_run_result(context.tool_call, scope_id=get_agent_tool_state_scope(context))
    return bool(getattr(nested, "interruptions", None))


async def _timed_out(theirs: Callable[[Any, Any], Any] | None, context: Any, error: Any) -> str:
    said = theirs(context, error) if theirs else str(error)
    said = await said if inspect.isawaitable(said) else said
    return str(said) if current_run().is_off else f"{said} {MAY_HAVE_HAPPENED}"


def _asked(tool: FunctionTool, arguments: str) -> Asked:
    args = None
    with suppress(ValueError):
        args = json.loads(arguments or "{}")
    if not isinstance(args, dict):
        args = {"unreadable": digest(arguments)}  # not the text, which cannot be redacted
    definition = getattr(getattr(tool, "__wrapped__", None), "afterlog_tool", None)
    is_certain = not (tool.needs_approval or tool.tool_input_guardrails)
    return Asked(tool.qualified_name, args, definition, is_certain).checked(tool.afterlog_schema)


def _schema(tool: FunctionTool) -> Any:
    """The pydantic model of a tool's arguments, which the SDK keeps to itself. None if it has no plain function."""
    function = getattr(tool, "__wrapped__", None)
    if not inspect.isroutine(function):
        return None
    return function_schema(function, use_docstring_info=False, strict_json_schema=False).params_pydantic_model
