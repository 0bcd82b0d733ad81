import asyncio
import signal
import threading
from contextlib import suppress
from dataclasses import dataclass
from http.client import IncompleteRead

import pytest

from afterlog_client import NeedsApproval, Stopped
from afterlog_client.boundaries import Boundary
from afterlog_client.testing.crashes import crashing
from tests.support.manual import ROOT
from tests.support.waiting import wait_for

pytestmark = pytest.mark.extended

CHARGE, SHIP = ("charge", {"order": "1042"}), ("ship", {"order": "1042"})
KILLED = """
    import os, pathlib, signal
    from pydantic_ai import ModelMessagesTypeAdapter, RunContext
    from afterlog_client import Afterlog
    from tests.client.adapters.with_pydantic_ai import converse

    def charge(ctx: RunContext, order: str) -> str:
        pathlib.Path("history").write_bytes(ModelMessagesTypeAdapter.dump_json(ctx.messages))
        pathlib.Path("charges").write_text("$")
        os.kill(os.getpid(), signal.SIGKILL)

    log = Afterlog("tester")
    with log.run("r", lease=1):
        converse(log, [charge], [[("charge", {"order": "1042"})]])
"""


@pytest.fixture
def agent_of(log):
    from tests.client.adapters.with_pydantic_ai import agent_of

    return lambda *given, **settings: agent_of(log, *given, **settings)


@pytest.fixture
def ai(agent_of):
    import pydantic_ai

    return pydantic_ai


@pytest.fixture
def made():
    return []


@pytest.fixture(params=["bare", "decorated"])
def declared(request, log):
    return log.tool if request.param == "decorated" else lambda function: function


@pytest.fixture
def charge(made):
    def charge(order: str) -> str:
        made.append(order)
        return f"ch_{len(made)}"

    return charge


@pytest.fixture
def warehouse(ai):
    return ai.ExternalToolset([ai.ToolDefinition(name="ship")])


def saved(ai, messages):
    return ai.ModelMessagesTypeAdapter.validate_json(ai.ModelMessagesTypeAdapter.dump_json(messages))


def go_on(ai, agent, paused, **results):
    history, results = saved(ai, paused.all_messages()), ai.DeferredToolResults(**results)
    return agent.run_sync(message_history=history, deferred_tool_results=results)


def waiting(ledger):
    return (ledger.run()["status"], ledger.run()["reason"]) == ("idle", "waiting")


async def by_run(agent):
    return (await agent.run("Go.")).output


async def by_run_stream(agent):
    async with agent.run_stream("Go.") as stream:
        return await stream.get_output()


async def by_run_stream_events(agent):
    async with agent.run_stream_events("Go.") as events:
        return [event async for event in events][-1].result.output


async def by_iter(agent):
    async with agent.iter("Go.") as nodes:
        async for _ in nodes:
            pass
    return nodes.result.output


def by_run_stream_sync(agent):
    with agent.run_stream_sync("Go.") as stream:
        return stream.get_output()


@pytest.mark.parametrize("way", [by_run, by_run_stream, by_run_stream_events, by_iter, by_run_stream_sync])
def test_every_way_to_run_an_agent_records_its_calls_and_its_pause(ai, agent_of, log, ledger, warehouse, way):
    @log.tool(key="charge:{order}")
    async def charge(ctx: ai.RunContext[None], order: str) -> str:
        return ctx.tool_name

    def mail(ctx: ai.RunContext[None], to: str) -> str:
        return "sent"

    agent = agent_of([charge, mail], [[CHARGE, ("mail", {"to": "oncall"})], [SHIP]], toolsets=[warehouse])
    with log.run("r"):
        output = way(agent) if way is by_run_stream_sync else asyncio.run(way(agent))
    assert ([call.tool_name for call in output.calls], waiting(ledger)) == (["ship"], True)
    assert {step["tool"]: (step["state"], step["args"]) for step in ledger.steps()} == {
        "charge": ("committed", {"order": "1042"}),
        "mail": ("committed", {"to": "oncall"}),
        "ship": ("running", {"order": "1042"}),
    }
    assert ledger.run()["usage"]["tokens"] > 0


def test_a_decorated_tool_is_one_step_behind_any_toolset_and_a_second_guard(ai, agent_of, log, ledger, charge):
    def mail():
        return "sent"

    tools = ai.FunctionToolset([log.tool(effect="irreversible")(charge), mail])
    wrapped = tools.prefixed("shop").renamed({"pay": "shop_charge"}).filtered(lambda *_: True)
    agent = agent_of([], [[("pay", {"order": "1042"})], [("shop_mail", {})]], toolsets=[lambda ctx: wrapped])
    with log.run("r"):
        agent.run_sync("Go.", capabilities=[log.pydantic_ai()])
    steps = [(step["tool"], step["effect"]) for step in ledger.steps()]
    assert steps == [("charge", "irreversible"), ("shop_mail", "write")]


def test_gates_see_the_converted_fields_of_a_tools_only_parameter(agent_of, log, project, made):
    @dataclass
    class Drop:
        force: bool

    def drop(request: Drop):
        made.append(request.force)

    project.set_gate("force", tool="drop", when="args.force == true", then="deny")
    sent = [{"force": "true"}, {"request": {"force": 1}}, {"force": "no"}]
    agent = agent_of([drop], [[("drop", args)] for args in sent])
    with log.run("r"):
        agent.run_sync("Go.")
    assert (made, ["could not" in answer for answer in agent.model.answers]) == ([False], [False] * 3)


@pytest.mark.parametrize("kind", ["ModelRetry", "ToolFailed"])
def test_a_tool_that_asks_for_a_retry_has_failed_and_is_tried_again(ai, agent_of, log, ledger, declared, made, kind):
    def charge(order: str):
        made.append(order)
        if len(made) == 1:
            raise getattr(ai, kind)("The bank is busy.")

    with log.run("r") as run:
        agent_of([declared(charge)], [[CHARGE], [CHARGE]]).run_sync("Go.")
    assert (len(made), ledger.states(), run.status) == (2, ["committed"], "completed")


@pytest.mark.parametrize(
    ("cause", "state"),
    [(ConnectionResetError, "orphaned"), (IncompleteRead(b""), "orphaned"), (ConnectionRefusedError, "failed")],
)
def test_a_retry_that_comes_of_a_broken_connection_is_in_doubt(ai, agent_of, log, ledger, declared, cause, state):
    def charge(order: str):
        try:
            raise cause
        except (OSError, IncompleteRead):
            raise ai.ModelRetry("Try again.") from None

    with log.run("r"):
        agent_of([declared(charge)], [[CHARGE]]).run_sync("Go.")
    assert ledger.states() == [state]


def test_an_undecorated_write_that_times_out_is_in_doubt_and_is_not_repeated(ai, agent_of, log, ledger, made):
    async def charge(order: str):
        made.append(order)
        await asyncio.Event().wait()

    agent = agent_of([ai.Tool(charge, timeout=0.05)], [[CHARGE], [CHARGE]])
    with pytest.raises(Stopped, match="orphaned"), log.run("r"):
        agent.run_sync("Go.")
    assert (made, ledger.states(), "may have happened" in agent.model.answers[0]) == (["1042"], ["orphaned"], True)


@pytest.mark.parametrize("is_async", [False, True])
def test_a_decorated_write_that_times_out_goes_on_and_answers_the_retry(ai, agent_of, log, ledger, made, is_async):
    timed_out = threading.Event()

    def charge(order: str):
        timed_out.wait()
        made.append(order)
        return "ch_1"

    async def charge_async(order: str):
        return await asyncio.to_thread(charge, order)

    def look():
        timed_out.set()

    def limit_the_first(ctx, definition):
        definition.timeout = None if timed_out.is_set() else 2
        return definition

    guarded = log.tool(name="charge")(charge_async if is_async else charge)
    tools = [ai.Tool(guarded, name="charge", prepare=limit_the_first), look]
    agent = agent_of(tools, [[CHARGE], [("look", {})], [CHARGE]], guard={"reads": ["look"]})
    with log.run("r") as run:
        agent.run_sync("Go.")
    first, _, second = agent.model.answers
    assert ("may have happened" in first, second[:4], made, run.status) == (True, "ch_1", ["1042"], "completed")


def test_an_mcp_error_is_a_failure_and_a_server_that_gives_no_answer_leaves_doubt(agent_of, log, ledger):
    from mcp import MCPError
    from mcp.server.mcpserver import MCPServer
    from pydantic_ai.mcp import MCPToolset

    server = MCPServer("shop")

    @server.tool()
    def reserve(sku: str) -> str:
        if sku == "sold out":
            raise ValueError(sku)
        if sku == "lost":
            raise MCPError(-32603, "The warehouse did not answer.")
        return "held"

    turns = [[("reserve", {"sku": sku})] for sku in ("a", "sold out", "lost")]
    agent = agent_of([], turns, toolsets=[MCPToolset(server)], retries=3)
    with log.run("r"):
        agent.run_sync("Go.")
    assert ledger.states() == ["committed", "failed", "orphaned"]


def test_a_saved_history_goes_on_after_a_kill_between_effect_and_receipt(
    ai, agent_of, spawn, log, ledger, tmp_path, charge, made
):
    assert spawn(KILLED, PYTHONPATH=f"{ROOT}:{ROOT / 'client'}").wait(timeout=120) == -signal.SIGKILL
    ledger.reaches("interrupted")
    assert (ledger.states(), (tmp_path / "charges").read_text()) == (["orphaned"], "$")
    ledger.decide("repairs", step=ledger.steps()[0]["step"], verdict="applied", result="ch_0")
    ledger.approve("resume")
    agent = agent_of([charge], [])
    with log.run("r") as run:
        agent.run_sync(message_history=ai.ModelMessagesTypeAdapter.validate_json((tmp_path / "history").read_bytes()))
    assert (agent.model.answers, made, run.status) == (["ch_0"], [], "completed")


@pytest.mark.parametrize(
    ("at", "told"), [(Boundary.AFTER_RECEIPT, "ch_1"), (Boundary.BEFORE_INTENT, "this run has no record")]
)
def test_a_call_that_a_crash_left_unanswered_is_answered_from_the_ledger(
    ai, agent_of, log, ledger, charge, made, at, told
):
    from pydantic_ai.messages import repair_messages

    with ai.capture_run_messages() as messages, crashing("charge", at, 1), log.run("r"):
        agent_of([charge], [[CHARGE]]).run_sync("Go.")
    ledger.approve("resume")
    before, agent = len(made), agent_of([charge], [[CHARGE]])
    with log.run("r") as run:
        agent.run_sync("Charge it once more.", message_history=repair_messages(saved(ai, messages)))
    assert (told in agent.model.answers[0], len(made) - before, run.status) == (True, 1, "completed")


@pytest.mark.parametrize("is_approved", [True, False])
@pytest.mark.parametrize("asked", ["by the tool's setting", "by the tool", "by its toolset"])
def test_an_approval_leaves_the_run_waiting_and_its_call_is_made_once(
    ai, agent_of, log, ledger, declared, made, asked, is_approved
):
    def charge(ctx: ai.RunContext[None], order: str):
        if asked == "by the tool" and not ctx.tool_call_approved:
            raise ai.ApprovalRequired
        made.append("charge")

    def mail():
        made.append("mail")

    toolset = ai.FunctionToolset([declared(charge)], requires_approval=asked == "by the tool's setting")
    toolsets = [toolset.approval_required() if asked == "by its toolset" else toolset]
    agent = agent_of([mail], [[CHARGE, ("mail", {})]], toolsets=toolsets)
    with log.run("r", turn=1):
        paused = agent.run_sync("Go.")
    assert (waiting(ledger), made) == (True, ["mail"])
    with log.run("r", turn=2) as run:
        go_on(ai, agent, paused, approvals={"call_0": is_approved})
    assert (made, run.status) == (["mail", "charge"] if is_approved else ["mail"], "completed")
    assert ledger.states().count("committed") == len(made)


def test_gates_see_the_arguments_that_an_approver_put_in(ai, agent_of, log, project, charge, made):
    project.set_gate("frozen", tool="charge", when='args.order == "7"', then="deny")
    agent = agent_of([ai.Tool(charge, requires_approval=True)], [[CHARGE]])
    with log.run("r") as run:
        go_on(ai, agent, agent.run_sync("Go."), approvals={"call_0": ai.ToolApproved(override_args={"order": "7"})})
    assert (made, "(denied)" in agent.model.answers[0], run.status) == ([], True, "completed")


def test_an_approval_that_is_given_again_after_a_crash_gives_one_charge(ai, agent_of, log, ledger, charge, made):
    agent = agent_of([ai.Tool(charge, requires_approval=True)], [[CHARGE]])
    with log.run("r"):
        paused = agent.run_sync("Go.")
    with crashing("charge", Boundary.AFTER_RECEIPT, 1), log.run("r"):
        go_on(ai, agent, paused, approvals={"call_0": True})
    ledger.approve("resume")
    with log.run("r") as run:
        go_on(ai, agent, paused, approvals={"call_0": True})
    assert (made, agent.model.answers, run.status) == (["1042"], ["ch_1"], "completed")


@pytest.fixture(params=["external", "by the tool", "by a decorated tool", "by a validator"])
def shipping(request, ai, log, warehouse):
    """An agent's settings, with which a call of `ship` is deferred."""

    def ship(order: str):
        raise ai.CallDeferred

    def validate(ctx, order: str):
        raise ai.CallDeferred

    if request.param == "external":
        return {"toolsets": [warehouse]}
    tool = ship if request.param == "by the tool" else log.tool(ship)
    tool = ai.Tool(tool, args_validator=validate if request.param == "by a validator" else None)
    return {"toolsets": [ai.FunctionToolset([tool])]}


def test_a_deferred_call_runs_until_its_outcome_is_supplied(ai, agent_of, log, ledger, shipping):
    agent = agent_of([], [[SHIP], [SHIP]], **shipping)
    with log.run("r"):
        first = agent.run_sync("Go.")
    assert (waiting(ledger), ledger.states()) == (True, ["running"])
    with log.run("r"):
        second = go_on(ai, agent, first, calls={"call_0": ai.ToolFailed("No van.")})
    asking = agent_of([ai.Tool(lambda: None, name="ask", requires_approval=True)], [[("ask", {})]], **shipping)
    with log.run("r"):  # The old answer says nothing of the second try.
        go_on(ai, asking, first, calls={"call_0": ai.ToolFailed("No van.")})
    assert (waiting(ledger), ledger.states(), ledger.steps()[0]["try"]) == (True, ["running"], 2)
    with log.run("r") as run:
        go_on(ai, agent, second, calls={"call_0": {"parcel": 7}})
    assert (run.status, ledger.states(), ledger.steps()[0]["result"]) == ("completed", ["committed"], {"parcel": 7})
    assert agent.model.prompt == "Be brief."


def test_a_model_that_has_read_a_deferred_calls_result_may_make_it_again(ai, agent_of, log, ledger, warehouse):
    agent = agent_of([], [[SHIP], [SHIP, ("ship", {"order": "7"})]], toolsets=[warehouse])
    with log.run("r"):
        paused = agent.run_sync("Go.")
    with log.run("r"):
        go_on(ai, agent, paused, calls={"call_0": "sent"})
    assert (ledger.states(), waiting(ledger)) == (["committed", "running", "running"], True)


def test_a_gate_keeps_a_deferred_call_from_being_handed_over(agent_of, log, project, shipping):
    project.set_gate("strike", tool="ship", then="deny")
    agent = agent_of([], [[SHIP]], **shipping)
    with log.run("r") as run:
        output = agent.run_sync("Go.").output
    assert (output, "(denied)" in agent.model.answers[0], run.status) == ("Done.", True, "completed")


@pytest.mark.parametrize("again", [SHIP, ("ship", {"order": "#1042"})], ids=["the same", "reworded"])
def test_a_deferred_call_is_not_handed_over_twice(agent_of, log, ledger, warehouse, again):
    with log.run("r"):
        agent_of([], [[SHIP]], toolsets=[warehouse]).run_sync("Go.")
    with pytest.raises(Stopped, match="deferred"), log.run("r"):
        agent_of([], [[again]], toolsets=[warehouse]).run_sync("Go.")
    assert ledger.states() == ["orphaned"]
    ledger.decide("repairs", step=ledger.steps()[0]["step"], verdict="applied", result="parcel 7")
    ledger.approve("resume")
    agent = agent_of([], [[SHIP]], toolsets=[warehouse])
    with log.run("r") as run:
        agent.run_sync("Go.")
    assert (agent.model.answers[0][:8], run.status) == ("parcel 7", "completed")


def test_a_handler_may_answer_deferred_calls_within_the_run(ai, agent_of, log, ledger, shipping, charge, made):
    from pydantic_ai.capabilities import HandleDeferredToolCalls

    def handle(ctx, requests):
        return requests.build_results(calls={call.tool_call_id: "sent" for call in requests.calls}, approve_all=True)

    tools, handler = [ai.Tool(charge, requires_approval=True)], HandleDeferredToolCalls(handle)
    with log.run("r") as run:
        agent_of(tools, [[SHIP, CHARGE]], capabilities=[handler], **shipping).run_sync("Go.")
    results = {step["tool"]: step["result"] for step in ledger.steps()}
    assert (results, run.status) == ({"ship": "sent", "charge": "ch_1"}, "completed")


@pytest.mark.parametrize("reads", [[], ["ship"]], ids=["a question", "a read"])
def test_a_deferred_call_with_no_effect_is_a_pause(ai, agent_of, log, ledger, reads):
    def ship(order: str):
        raise ai.CallDeferred(kind="external" if reads else "question")

    agent = agent_of([ship], [[SHIP]], guard={"reads": reads})
    with log.run("r"):
        paused = agent.run_sync("Go.")
    assert (waiting(ledger), ledger.states()) == (True, ["planned"])
    with log.run("r") as run:
        go_on(ai, agent, paused, calls={"call_0": "By air."})
    assert (run.status, [step["result"] for step in ledger.steps()]) == ("completed", ["By air."])


def test_parking_in_run_sync_lets_a_write_end(ai, agent_of, log, project, ledger, charge):
    project.set_gate("large", tool="charge", then="approve")
    mailing = threading.Event()

    def mail():
        mailing.set()
        wait_for(lambda: any(write.is_abandoned for write in run.open_attempt().in_flight.writes.copy()))

    class Later(ai.WrapperToolset):
        async def call_tool(self, *call):
            await asyncio.to_thread(mailing.wait)
            return await super().call_tool(*call)

    with pytest.raises(NeedsApproval), log.run("r", approval_wait=0) as run:
        agent_of([mail], [[("mail", {}), CHARGE]], toolsets=[Later(ai.FunctionToolset([log.tool(charge)]))]).run_sync(
            "Go."
        )
    assert (ledger.states(), run.status) == (["committed", "planned"], "held")


def test_parking_takes_back_a_call_that_was_never_handed_over(agent_of, log, project, ledger, warehouse):
    project.set_gate("far", tool="ship", when='args.order == "7"', then="approve")
    turns = [[SHIP, ("ship", {"order": "7"})]]
    with pytest.raises(NeedsApproval), log.run("r", approval_wait=0):
        agent_of([], turns, toolsets=[warehouse]).run_sync("Go.")
    assert ledger.states() == ["failed", "planned"]
    project.decide(*project.pending(), "approve")
    with log.run("r"):
        output = agent_of([], turns, toolsets=[warehouse]).run_sync("Go.").output
    assert (len(output.calls), ledger.states(), waiting(ledger)) == (2, ["running"] * 2, True)


def test_an_external_call_that_a_final_result_cuts_off_never_happened(agent_of, ai, log, ledger, warehouse):
    turns = [[SHIP, ("final_result", {"response": 7})]]
    with log.run("r") as run:
        output = agent_of([], turns, toolsets=[warehouse], output_type=[int, ai.DeferredToolRequests]).run_sync("Go.")
    assert (output.output, ledger.states(), run.status) == (7, [], "completed")


def test_a_model_that_lost_its_conversation_in_an_error_is_not_taken_to_mean_a_repeat(agent_of, log, charge, made):
    def fail():
        raise KeyError

    with log.run("r"):
        with suppress(KeyError):
            agent_of([charge, fail], [[CHARGE], [("fail", {})]], guard={"reads": ["fail"]}).run_sync("Go.")
        agent_of([charge], [[CHARGE]]).run_sync("Go.")
    assert made == ["1042"]


def test_an_agent_that_is_called_in_a_tool_is_guarded_too(agent_of, log, ledger, charge):
    async def billing():
        return (await agent_of([charge], [[CHARGE]]).run("Go.")).output

    with log.run("r") as run:
        agent_of([billing], [[("billing", {})]]).run_sync("Go.")
    assert ([step["tool"] for step in ledger.steps()], run.status) == (["billing", "charge"], "completed")


def test_with_afterlog_off_an_agent_runs_bare(agent_of, monkeypatch, warehouse, charge, made):
    monkeypatch.setenv("AFTERLOG_MODE", "off")
    output = agent_of([charge], [[CHARGE, SHIP]], toolsets=[warehouse]).run_sync("Go.").output
    assert (made, len(output.calls)) == (["1042"], 1)


def test_an_outcome_of_a_call_that_was_never_asked_for_is_recorded(ai, agent_of, log, ledger, warehouse):
    from tests.client.adapters.with_pydantic_ai import scripted

    paused = ai.Agent(scripted([[SHIP]]), toolsets=[warehouse], output_type=[str, ai.DeferredToolRequests]).run_sync(
        "Go."
    )
    with log.run("r") as run:
        go_on(ai, agent_of([], [], toolsets=[warehouse]), paused, calls={"call_0": "sent"})
    (step,) = ledger.steps()
    assert (step["result"], step["flags"], run.status) == ("sent", ["no_intent"], "completed")


@pytest.mark.parametrize("is_approved", [True, False])
def test_a_group_waits_for_its_approval_and_its_deferred_call(
    ai, agent_of, log, ledger, warehouse, charge, is_approved
):
    toolsets = [warehouse, ai.FunctionToolset([log.tool(charge)]).approval_required()]
    agent = agent_of([], [[SHIP, CHARGE]], toolsets=toolsets, guard={"parallel": "all_or_nothing"})
    with log.run("r"):
        paused = agent.run_sync("Go.")
    assert (waiting(ledger), list(ledger.run()["groups"].values())) == (True, ["partial"])
    with log.run("r") as run:
        go_on(ai, agent, paused, calls={"call_0": "sent"}, approvals={"call_1": is_approved})
    expected = ("completed", ["whole"]) if is_approved else ("interrupted", ["partial"])
    assert (run.status, list(ledger.run()["groups"].values())) == expected
