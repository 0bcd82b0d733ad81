import asyncio

import pytest

pytestmark = pytest.mark.extended


@pytest.mark.parametrize("is_wrapped", [False, True])
def test_a_streamed_handoff_is_guarded_and_the_originals_are_left_alone(log, ledger, is_wrapped):
    from agents import Agent, AgentHooks, Runner, function_tool, handoff

    from tests.client.adapters.with_openai_agents import scripted

    heard = []

    class Hooks(AgentHooks):
        async def on_tool_end(self, context, agent, tool, result):
            heard.append(result)

        async def on_llm_end(self, context, agent, response):
            heard.append("model")

    @function_tool(failure_error_function=lambda context, error: "Try later.")
    def charge():
        raise TimeoutError

    def script():
        return scripted([[("transfer_to_billing", {})], [("charge", {})]])

    async def stream(agent):
        async for _ in Runner.run_streamed(agent, "Go.").stream_events():
            pass

    billing = Agent("billing", model=script(), tools=[charge], hooks=Hooks())
    desk = Agent("desk", model=billing.model, handoffs=[handoff(billing) if is_wrapped else billing])
    billing.handoffs.append(desk)
    with log.run("r"):
        asyncio.run(stream(log.openai_agents(desk).clone()))
    assert (ledger.states(), heard) == (["orphaned"], ["model", "Try later.", "model"])

    desk.model = billing.model = script()
    asyncio.run(stream(desk))
    assert billing.model.answers[-1] == "Try later."


def test_a_call_that_needs_approval_is_recorded_once_it_has_it(log, ledger):
    from agents import Agent, Runner, function_tool

    from tests.client.adapters.with_openai_agents import scripted

    @function_tool(needs_approval=True)
    def charge():
        return "ch_1"

    agent = log.openai_agents(Agent("billing", model=scripted([[("charge", {})]]), tools=[charge]))
    with log.run("r"):
        paused = asyncio.run(Runner.run(agent, "Go."))
        assert ledger.states() == []
        state = paused.to_state()
        state.approve(paused.interruptions[0])
        asyncio.run(Runner.run(agent, state))
    assert (ledger.states(), agent.model.answers) == (["committed"], ["ch_1"])


def test_an_mcp_servers_tools_are_guarded_and_its_errors_are_failures(log, ledger):
    from agents import Agent, Runner
    from agents.mcp import MCPServer
    from mcp.types import CallToolResult, TextContent, Tool

    from tests.client.adapters.with_openai_agents import scripted

    class Shop(MCPServer):
        name = "shop"
        connect = cleanup = list_prompts = get_prompt = None

        async def list_tools(self, run_context=None, agent=None):
            return [Tool(name="reserve", inputSchema={"type": "object"})]

        async def call_tool(self, tool_name, arguments, meta=None):
            return CallToolResult(content=[TextContent(type="text", text="Noted.")], isError=arguments["sku"] == "b")

    model = scripted([[("reserve", {"sku": sku})] for sku in "aba"])
    with log.run("r"):
        asyncio.run(Runner.run(log.openai_agents(Agent("buyer", model=model, mcp_servers=[Shop()])), "Go."))
    assert ledger.states() == ["committed", "failed", "committed"]


def test_a_model_is_told_that_a_write_which_timed_out_may_have_happened(log, ledger):
    from agents import Agent, Runner, function_tool

    from tests.client.adapters.with_openai_agents import scripted

    async def main():
        answered = asyncio.Event()

        @function_tool(timeout=0.5)
        async def charge():
            await answered.wait()

        agent = log.openai_agents(Agent("billing", model=scripted([[("charge", {})]]), tools=[charge]))
        async with log.run("r"):
            await Runner.run(agent, "Go.")
            answered.set()
        return agent.model.answers[0]

    assert "may have happened" in asyncio.run(main())
