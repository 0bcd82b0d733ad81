import pytest

pytestmark = pytest.mark.extended

THREAD = {"configurable": {"thread_id": "1"}}


class Crash(BaseException):
    pass


def saved_agent(log, functions, turns):
    from langchain.agents import create_agent
    from langchain.tools import tool
    from langgraph.checkpoint.memory import InMemorySaver

    from tests.client.adapters.with_langchain import scripted

    model, tools = scripted(turns), [tool(function, description="A tool.") for function in functions]
    return model, create_agent(model, tools, middleware=[log.langchain()], checkpointer=InMemorySaver())


@pytest.mark.parametrize(
    ("verdict", "message", "answer", "charges"),
    [
        ("applied", None, "ch_1", 1),
        ("applied", {"messages": "Well?"}, "ch_1", 1),
        ("not_applied", {"messages": "Well?"}, "did not happen", 1),
        ("not_applied", None, "ch_2", 2),
    ],
)
def test_a_call_left_unanswered_in_a_checkpoint_is_answered_from_the_ledger(
    log, ledger, verdict, message, answer, charges
):
    made = []

    def charge(order: str):
        made.append(order)
        if len(made) == 1:
            raise Crash
        return "ch_2"

    model, agent = saved_agent(log, [charge], [[("charge", {"order": "1042"})]])
    with pytest.raises(Crash), log.run("r", turn=1):
        agent.invoke({"messages": "Go."}, THREAD)
    result = {"result": "ch_1"} if verdict == "applied" else {}
    ledger.decide("repairs", step=ledger.steps()[0]["step"], verdict=verdict, **result)
    ledger.approve("resume")
    with log.run("r", turn=2 if message else 1):
        agent.invoke(message, THREAD)
    assert [seen.type for seen in model.seen][:4] == ["system", "human", "ai", "tool"]
    assert answer in model.answers[0]
    assert len(made) == charges


@pytest.mark.parametrize("is_decorated", [False, True])
def test_an_interrupt_leaves_no_orphan(log, ledger, is_decorated):
    from langgraph.types import Command, interrupt

    def charge(order: str):
        return interrupt("Charge it?")

    model, agent = saved_agent(log, [log.tool(charge) if is_decorated else charge], [[("charge", {"order": "1"})]])
    with log.run("r", turn=1, on_exit="idle"):
        agent.invoke({"messages": "Go."}, THREAD)
    assert (ledger.states(), ledger.run()["reason"]) == (["planned"], "waiting")
    with log.run("r", turn=1, on_exit="idle"):
        agent.invoke(Command(resume="yes"), THREAD)
    assert (ledger.states(), model.answers) == (["committed"], ["yes"])


def test_an_error_message_is_a_failure_only_if_the_tool_meant_it(log, ledger):
    from langchain_core.messages import AIMessage
    from langchain_core.tools import StructuredTool, ToolException
    from langgraph.graph import MessagesState, StateGraph
    from langgraph.prebuilt import ToolNode
    from pydantic import TypeAdapter

    def decline():
        raise ToolException("Declined.")

    def time_out():
        raise TimeoutError

    def misread():
        TypeAdapter(int).validate_python("the service's answer")

    functions = [decline, time_out, misread]
    tools = [StructuredTool.from_function(each, description="A tool.", handle_tool_error=True) for each in functions]
    node = ToolNode(tools, handle_tool_errors=True, wrap_tool_call=log.langchain().wrap_tool_call)
    graph = StateGraph(MessagesState).add_node("tools", node).set_entry_point("tools").compile()
    calls = [{"name": name, "args": {}, "id": name} for name in ("decline", "time_out", "misread", "no_such_tool")]
    with log.run("r"):
        answers = graph.invoke({"messages": [AIMessage("", tool_calls=calls)]})["messages"][1:]
    assert [answer.status for answer in answers] == ["error"] * 4
    states = {step["tool"]: step["state"] for step in ledger.steps()}
    assert states == {"decline": "failed", "time_out": "orphaned", "misread": "orphaned"}


def test_a_model_that_goes_on_from_its_checkpoint_may_make_an_earlier_call_again(log, ledger):
    door = []

    def set_door(to: str):
        door.append(to)

    def look():
        if len(door) == 2:
            door.append("crash")
            raise Crash

    turns = [[("set_door", {"to": "open"})], [("set_door", {"to": "locked"})], [("look", {})]]
    _, agent = saved_agent(log, [set_door, log.tool(effect="read")(look)], [*turns, turns[0]])
    with pytest.raises(Crash), log.run("r"):
        agent.invoke({"messages": "Go."}, THREAD)
    ledger.approve("resume")
    with log.run("r") as run:
        agent.invoke(None, THREAD)
    assert (door, run.status) == (["open", "locked", "crash", "open"], "completed")


@pytest.mark.parametrize("is_raised", [False, True])
def test_a_handoff_that_is_used_twice_happens_twice_and_is_no_orphan(log, ledger, is_raised):
    from langgraph.errors import ParentCommand
    from langgraph.graph import END, MessagesState, StateGraph
    from langgraph.types import Command

    visits = []

    def to_billing():
        command = Command(goto="billing", graph=Command.PARENT)
        if is_raised:
            raise ParentCommand(command)
        return command

    def billing(state):
        visits.append("billing")
        return Command(goto="desk" if len(visits) < 2 else END)

    _, desk = saved_agent(log, [to_billing], [[("to_billing", {})]] * 2)
    graph = StateGraph(MessagesState).add_node("desk", desk).add_node(billing).set_entry_point("desk").compile()
    with log.run("r") as run:
        graph.invoke({"messages": "Go."}, THREAD)
    assert (len(visits), ledger.states(), run.status) == (2, ["committed"] * 2, "completed")
