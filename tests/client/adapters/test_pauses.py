"""A framework stops to ask a person, the block ends, and a later block goes on."""

import asyncio

import pytest

from afterlog_client.boundaries import Boundary
from afterlog_client.testing.crashes import crashing
from tests.client.adapters.test_langchain import THREAD, saved_agent

pytestmark = pytest.mark.extended


def waiting(ledger):
    return (ledger.run()["status"], ledger.run()["reason"]) == ("idle", "waiting")


@pytest.mark.parametrize("pause", ["interrupt", "interrupt_before"])
def test_a_node_that_runs_again_repeats_no_write(log, ledger, pause):
    from langgraph.checkpoint.memory import InMemorySaver
    from langgraph.graph import MessagesState, StateGraph
    from langgraph.types import Command, interrupt

    made = []
    write = log.tool(name="write")(made.append)

    def prepare(state):
        write("reserve")
        write("mail")
        if pause == "interrupt":
            interrupt("Refund?")

    graph = StateGraph(MessagesState).add_sequence([prepare, ("refund", lambda state: write("refund"))])
    before = ["refund"] if pause == "interrupt_before" else None
    graph = graph.set_entry_point("prepare").compile(InMemorySaver(), interrupt_before=before)
    with log.run("r"):
        graph.invoke({"messages": []}, THREAD)
    assert waiting(ledger)
    with log.run("r") as run:
        graph.invoke(Command(resume="yes") if pause == "interrupt" else None, THREAD)
    assert (made, run.status) == (["reserve", "mail", "refund"], "completed")


def test_the_yes_may_be_the_next_turn(log, ledger):
    from langgraph.types import Command, interrupt

    made = []

    def mail():
        made.append("mail")

    def refund():
        interrupt("Refund?")
        made.append("refund")

    _, agent = saved_agent(log, [mail, refund], [[("mail", {}), ("refund", {})]])
    with log.run("r", turn=1, on_exit="idle"):
        agent.invoke({"messages": "Go."}, THREAD)
    with log.run("r", turn=2, on_exit="idle"):
        agent.invoke(Command(resume="yes"), THREAD)
    assert (made, ledger.states()) == (["mail", "refund"], ["committed"] * 2)


def test_langchains_own_approval_gives_one_refund(log, ledger):
    from langchain.agents import create_agent
    from langchain.agents.middleware import HumanInTheLoopMiddleware
    from langchain.tools import tool
    from langgraph.checkpoint.memory import InMemorySaver
    from langgraph.types import Command

    from tests.client.adapters.with_langchain import scripted

    made = []
    refund = tool("refund", description="A tool.")(lambda: made.append("refund"))
    middleware = [HumanInTheLoopMiddleware({"refund": True}), log.langchain()]
    agent = create_agent(scripted([[("refund", {})]]), [refund], middleware=middleware, checkpointer=InMemorySaver())
    with log.run("r"):
        agent.invoke({"messages": "Go."}, THREAD)
    assert (waiting(ledger), made) == (True, [])
    with log.run("r") as run:
        agent.invoke(Command(resume={"decisions": [{"type": "approve"}]}), THREAD)
    assert (made, run.status) == (["refund"], "completed")


@pytest.mark.parametrize("is_nested", [False, True])
def test_an_approval_in_the_openai_sdk_gives_one_refund(log, ledger, is_nested):
    from agents import Agent, Runner, function_tool

    from tests.client.adapters.with_openai_agents import scripted

    made = []

    @function_tool(needs_approval=True)
    def refund():
        made.append("refund")

    agent = log.openai_agents(Agent("billing", model=scripted([[("refund", {})]]), tools=[refund]))
    if is_nested:
        model = scripted([[("billing", {"input": "Refund."})]])
        agent = log.openai_agents(Agent("desk", model=model, tools=[agent.as_tool("billing", "A tool.")]))
    with log.run("r"):
        paused = asyncio.run(Runner.run(agent, "Go."))
    assert (waiting(ledger), made) == (True, [])
    state = paused.to_state()
    state.approve(paused.interruptions[0])
    with log.run("r") as run:
        asyncio.run(Runner.run(agent, state))
    assert (made, run.status, set(ledger.states())) == (["refund"], "completed", {"committed"})


def graph_of(*nodes):
    from langgraph.checkpoint.memory import InMemorySaver
    from langgraph.graph import MessagesState, StateGraph

    return StateGraph(MessagesState).add_sequence(nodes).set_entry_point(nodes[0][0]).compile(InMemorySaver())


def test_calls_before_a_graph_goes_on_are_replays_and_those_after_it_are_new(log):
    from langgraph.types import Command, interrupt

    made = []
    write = log.tool(name="write", repeat="execute")(made.append)
    ask = lambda state: interrupt("Well?") and None  # noqa: E731
    graph = graph_of(("work", lambda state: write("work")), ("ask", ask), ("ask again", ask))
    for given in ({"messages": []}, Command(resume="yes"), Command(resume="yes")):
        with log.run("r") as run:
            write("ticket")
            if "__interrupt__" in graph.invoke(given, THREAD):
                write("notice")
    assert (made, run.status) == (["ticket", "work", "notice", "notice"], "completed")


def test_a_graph_that_goes_on_from_its_checkpoint_has_not_diverged(log, ledger):
    made = []
    write = log.tool(name="write")(made.append)
    graph = graph_of(("a", lambda state: write("a")), ("b", lambda state: write("b")))
    with crashing("write", Boundary.AFTER_RECEIPT, 3), log.run("r"):
        write("ticket")
        graph.invoke({"messages": []}, THREAD, durability="sync")
    ledger.approve("resume")
    with log.run("r") as run:
        write("ticket")
        graph.invoke(None, THREAD, durability="sync")
    assert (made, run.status) == (["ticket", "a", "b"], "completed")


def test_a_call_in_an_entrypoint_is_not_one_that_its_task_made(log):
    from langgraph.checkpoint.memory import InMemorySaver
    from langgraph.func import entrypoint, task
    from langgraph.types import Command, interrupt

    made = []
    click = log.tool(name="click", repeat="execute")(made.append)

    @entrypoint(checkpointer=InMemorySaver())
    def flow(_):
        task(lambda: click("Next"), name="first")().result()
        interrupt("Go on?")
        click("Next")

    for given in (1, Command(resume="yes")):
        with log.run("r"):
            flow.invoke(given, THREAD)
    assert made == ["Next", "Next"]
