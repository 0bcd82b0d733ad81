"""What holds for every adapter. The frameworks are slow to import, so no test module does that at collection."""

import functools
import importlib
import signal
from contextlib import suppress
from pathlib import Path

import pytest

from afterlog_client import Afterlog, NeedsApproval, NoRun, Refused, Stopped
from tests.support import manual
from tests.support.waiting import wait_for

ROOT = Path(__file__).parents[3]
KILLED = """
    import importlib, os, signal, sys
    from afterlog_client import Afterlog

    framework = importlib.import_module(sys.argv[1])
    log = Afterlog("tester")

    @log.tool(match=["order"])
    def charge(order: str, memo: str) -> str:
        with open("charges", "a") as charges:
            charges.write("$")
        os.kill(os.getpid(), signal.SIGKILL)

    with log.run("r", lease=1):
        framework.converse(log, [charge], [[("charge", {"order": "1042", "memo": "Thanks"})]])
"""


@pytest.fixture(params=["langchain", "openai_agents", "pydantic_ai"])
def framework(request):
    return importlib.import_module(f"tests.client.adapters.with_{request.param}")


@pytest.fixture(params=["langchain", "langchain async", "openai_agents", "pydantic_ai"])
def converse(request, log):
    name, _, mode = request.param.partition(" ")
    module = importlib.import_module(f"tests.client.adapters.with_{name}")
    return functools.partial(module.converse, log, **({"is_async": True} if mode else {}))


@pytest.mark.extended
def test_a_kill_between_effect_and_receipt_ends_with_one_charge(framework, spawn, log, ledger, tmp_path):
    killed = spawn(KILLED, framework.__name__, PYTHONPATH=f"{ROOT}:{ROOT / 'client'}")
    assert killed.wait(timeout=120) == -signal.SIGKILL
    ledger.reaches("interrupted")
    assert ledger.states() == ["orphaned"]
    ledger.decide("repairs", step=ledger.steps()[0]["step"], verdict="applied", result="ch_1")
    ledger.approve("resume")

    @log.tool(match=["order"])
    def charge(order: str, memo: str) -> str:
        (tmp_path / "charges").write_text("$$")
        return "ch_2"

    with log.run("r") as run:
        model = framework.converse(log, [charge], [[("charge", {"order": "1042", "memo": "Thank you kindly"})]])
    assert ((tmp_path / "charges").read_text(), run.status) == ("$", "completed")
    assert model.answers[0].startswith("ch_1\n\nThis call was made earlier")
    assert model.prompt == f"Be brief.\n\n{run.brief.text}"
    assert "charge" in model.prompt


def test_each_call_is_one_step_with_its_batch_and_the_tokens_are_counted(converse, log, ledger):
    made = []

    def look(sku: str):
        made.append("look")
        return []

    def reserve(sku: str):
        made.append("reserve")
        return {"held": 1}

    @log.tool(effect="irreversible")
    def mail(to: str):
        return "sent"

    look_up, hold = ("look", {"sku": "a"}), ("reserve", {"sku": "a"})
    turns = [[look_up, hold, ("mail", {"to": "oncall"})], [look_up], [hold]]
    with log.run("r") as run:
        model = converse([look, reserve, mail], turns, reads=["look"])
    steps = ledger.steps()
    assert sorted(made) == ["look", "look", "reserve", "reserve"]
    assert sorted((step["tool"], step["effect"]) for step in steps[:3]) == [
        ("look", "read"),
        ("mail", "irreversible"),
        ("reserve", "write"),
    ]
    batches = [step.get("batch") for step in steps]
    assert (len(steps), len(set(batches[:3])), bool(batches[0]), batches[-1]) == (5, 1, True, None)
    assert (model.answers[-1], steps[-1]["flags"]) == (model.answers[1], ["repeat"])
    assert (run.status, model.prompt) == ("completed", "Be brief.")
    assert (ledger.run()["usage"]["tokens"], ledger.run()["groups"]) == (40, {})


def test_a_model_is_told_of_a_stale_write_and_gets_through_after_a_fresh_read(converse, log, ledger):
    stock = [10]

    @log.tool(resource="stock")
    def set_stock(count: int):
        stock.append(count)

    @log.tool(effect="read", resource="stock")
    def get_stock():
        seen = stock[-1]
        if seen == 10:
            with log.run("rival"):
                set_stock(7)
        return seen

    turns = [[("get_stock", {})], [("set_stock", {"count": 9})], [("get_stock", {})], [("set_stock", {"count": 6})]]
    with log.run("r", on_stale="stop") as run:
        model = converse([get_stock, set_stock], turns)
    assert model.answers[1].startswith("Not executed (stale). `set_stock` of run rival has changed this resource")
    assert (model.answers[2], stock, run.status) == ("7", [10, 7, 6], "completed")


def test_an_empty_read_stops_other_writes_until_its_group_is_mended(converse, log, ledger):
    stock, made = [["a"], [], []], []

    def look(sku: str):
        return stock.pop()

    def reserve(sku: str):
        made.append("reserve")

    @log.tool
    def confirm():
        made.append("confirm")

    look_up, hold, end = ("look", {"sku": "a"}), ("reserve", {"sku": "a"}), ("confirm", {})
    with log.run("r") as run:
        turns = [[look_up, hold], [end], [look_up], [look_up, hold], [end]]
        model = converse([look, reserve, confirm], turns, reads=["look"], parallel="all_or_nothing")
    assert "returned nothing" in model.answers[0]
    assert "group_failed" in model.answers[2]
    assert "returned nothing" in model.answers[3]
    assert (made, run.status, list(ledger.run()["groups"].values())) == (["reserve", "confirm"], "completed", ["whole"])


def test_a_group_is_planned_before_its_first_write_and_not_begun_with_bad_arguments(converse, log, ledger):
    seen = []

    def reserve(count: int):
        seen.append(len(ledger.steps()))

    @log.tool
    def charge(amount: float, memo: str = ""):
        seen.append(len(ledger.steps()))

    turns = [[("reserve", {"count": 1}), ("charge", {"amount": amount})] for amount in ("lots", 5)]
    with log.run("r") as run:
        model = converse([reserve, charge], turns, parallel="all_or_nothing")
    assert "arguments of charge do not fit" in model.answers[0]
    assert (seen, ledger.states(), run.status) == ([2, 2], ["committed"] * 2, "completed")


def test_a_write_with_bad_arguments_fails_and_is_no_orphan(framework, log, ledger):
    def reserve(count: int):
        return count

    with log.run("r") as run:
        framework.converse(log, [reserve], [[("reserve", {"count": count})] for count in ("many", 2)])
    failed = (
        [] if framework.__name__.endswith("pydantic_ai") else ["failed"]
    )  # It validates before the ledger is asked.
    assert (ledger.states(), run.status) == ([*failed, "committed"], "completed")


def test_a_repeated_batch_makes_only_the_call_that_failed(framework, log, ledger):
    made = []

    @log.tool(failed_if=lambda result: result == "busy")
    def reserve(sku: str):
        made.append(sku)
        return "busy" if sku == "a" and made.count("a") == 1 else "held"

    turn = [("reserve", {"sku": sku}) for sku in "abc"]
    with log.run("r") as run:
        framework.converse(log, [reserve], [turn, turn], parallel="all_or_nothing")
    assert (sorted(made), ledger.states(), run.status) == (list("aabc"), ["committed"] * 3, "completed")


def test_a_halt_gets_through_the_framework(converse, log, ledger):
    made = []

    def reserve(sku: str):
        made.append(sku)

    with pytest.raises(Stopped, match="budget"), log.run("r", budget={"steps": 1}):
        converse([reserve], [[("reserve", {"sku": "a"})], [("reserve", {"sku": sku}) for sku in "bc"]])
    assert (made, ledger.run()["reason"]) == (["a"], "halted")


def test_a_hold_in_a_tool_gets_through_the_framework(framework, log):
    def ask():
        run.hold("waiting for oncall")

    with log.run("r") as run:
        framework.converse(log, [ask], [[("ask", {})]], reads=["ask"])
    assert run.status == "held"


@pytest.mark.parametrize(("error", "state"), [(TimeoutError, "orphaned"), (Refused, "failed")])
def test_a_write_that_raises_is_never_committed(framework, log, ledger, error, state):
    def charge():
        raise error

    with log.run("r"):
        try:
            model = framework.converse(log, [charge], [[("charge", {})]])
        except error:
            assert not framework.__name__.endswith("openai_agents")
        else:
            assert "error occurred" in model.answers[0]
    assert ledger.states() == [state]


def test_redacted_fields_of_an_undecorated_tool_stay_in_the_process(framework, agent_env, ledger):
    log = Afterlog(redact=["token"], **{name[9:].lower(): value for name, value in agent_env.items()})

    def sign_in():
        return {"token": "s3cret", "user": "oncall"}

    with log.run("r"):
        model = framework.converse(log, [sign_in], [[("sign_in", {})]])
    assert "s3cret" in model.answers[0]
    wait_for(lambda: ledger.states() == ["committed"])
    assert ledger.steps()[0]["result"] == {"token": "[redacted]", "user": "oncall"}


def test_an_agent_does_nothing_outside_a_run_or_with_bad_options(framework, log):
    with pytest.raises(NoRun):
        framework.converse(log, [], [])
    with pytest.raises(TypeError, match="not one string"):
        framework.converse(log, [], [], reads="look")
    with pytest.raises(ValueError, match="all_or_nothing"):
        framework.converse(log, [], [], parallel="all")


@pytest.mark.parametrize(
    ("module", "snippets"),
    [("with_langchain", one) for one in manual.editions("docs/how-to/langchain.md", "python").values()]
    + [("with_openai_agents", one) for one in manual.editions("docs/how-to/openai-agents.md", "python").values()]
    + [("with_pydantic_ai", one) for one in manual.editions("docs/how-to/pydantic-ai.md", "python").values()],
)
def test_the_pages_snippets_run(module, snippets, agent_env, project, monkeypatch):
    framework = importlib.import_module(f"tests.client.adapters.{module}")
    for name, value in agent_env.items():
        monkeypatch.setenv(name, value)
    turns = [[("find_order", {"order": "1042"})], [("charge", {"order": "1042", "amount": 18400, "memo": "Thanks"})]]
    exec("\n".join(snippets["python"]), {"model": framework.scripted(turns)})
    steps = project.viewer.get("/runs/order-1042/steps").json["items"]
    assert [(step["effect"], step["state"]) for step in steps] == [("read", "committed"), ("write", "committed")]


@pytest.mark.parametrize("verdict", ["approve", "deny"])
def test_an_agent_parks_and_its_model_hears_of_a_denial_and_a_limit(converse, log, project, ledger, verdict):
    project.set_gate("large", tool="refund", when="args.amount > 100", then="approve")
    project.set_gate("no-mail", tool="mail", then="limit", max=0, per=60, reason="The provider is down.")
    made = []

    def refund(amount: int):
        made.append(amount)
        return "Refunded."

    def mail():
        made.append("mail")

    turns = [[("refund", {"amount": 20})], [("refund", {"amount": 500})], [("mail", {})]]
    with pytest.raises(NeedsApproval), log.run("r", approval_wait=0):
        converse([refund, mail], turns)
    project.decide(*project.pending(), verdict, "Too much.")
    with log.run("r", approval_wait=0) as run:
        _, large, limited = converse([refund, mail], turns).answers

    assert (made, run.status) == ([20, 500] if verdict == "approve" else [20], "completed")
    assert large.endswith("Refunded." if verdict == "approve" else "They said: Too much.")
    assert "The provider is down." in limited


def test_a_woken_model_that_makes_only_the_approved_call_is_not_asked_if_it_means_an_earlier_one(
    converse, log, project
):
    project.set_gate("large", tool="refund", when="args.amount > 100", then="approve")
    made = []

    def refund(amount: int):
        made.append(amount)

    small, large = [("refund", {"amount": 20})], [("refund", {"amount": 500})]
    with pytest.raises(NeedsApproval), log.run("r", approval_wait=0):
        converse([refund], [small, large])
    project.decide(*project.pending(), "approve")
    with log.run("r", approval_wait=0):
        converse([refund], [large])

    assert made == [20, 500]


def test_an_approved_call_that_may_have_been_made_in_other_words_is_not_made_unasked(converse, log, project, ledger):
    project.set_gate("large", tool="refund", when="args.amount > 100", then="approve")
    made = []

    def refund(amount: int):
        made.append(amount)

    with pytest.raises(NeedsApproval), log.run("r", approval_wait=0):
        converse([refund], [[("refund", {"amount": 101})]])
    project.decide(*project.pending(), "approve")
    with suppress(KeyError), log.run("r"):
        converse([refund], [[("refund", {"amount": 100})]])
        raise KeyError
    ledger.approve("resume")
    with log.run("r"):
        (answer,) = converse([refund], [[("refund", {"amount": 101})]]).answers

    assert (made, "(similar)" in answer) == ([100], True)


def test_gates_see_the_arguments_that_an_undecorated_tool_would_get(converse, log, project, ledger):
    project.set_gate("force", tool="drop", when="args.force == true || 1 in args.tables", then="deny")
    made = []

    def drop(tables: set[int], force: bool, token: str = "sk-default"):
        made.append(tables)

    calls = [{"tables": [2], "force": "true"}, {"tables": [3], "force": 1}, {"tables": ["1"], "force": False}]
    calls += [{"tables": ["5"], "force": "no"}]
    with log.run("r"):
        answers = converse([drop], [[("drop", args)] for args in calls]).answers

    assert made == [{5}]
    assert "sk-default" not in str(ledger.events())
    assert ["(denied)" in answer and "could not" not in answer for answer in answers] == [True] * 3 + [False]


@pytest.mark.extended
def test_calls_that_the_first_releases_client_recorded_as_the_model_wrote_them_are_not_made_again(spawn, ledger):
    source = """
        import sys
        from afterlog_client import Afterlog
        from tests.client.adapters.with_langchain import converse

        def pay(order: str, amount: int = 5):
            print("paid")

        def drop(table: int):
            print("dropped")

        log = Afterlog("tester")
        with log.run("r"):
            converse(log, [pay, drop], [[("pay", {"order": "a"})], [("drop", {"table": "7"})]])
            assert sys.argv[1:]
    """
    before = spawn(source, PYTHONPATH=f"{ROOT / 'tests/released/client-1.zip'}:{ROOT}").communicate()[0]
    ledger.approve("resume")
    after = spawn(source, "finish", PYTHONPATH=str(ROOT)).communicate()[0]
    assert (before.split(), after, ledger.run()["status"]) == (["paid", "dropped"], "", "completed")


@pytest.mark.parametrize("options", [{}, {"context": True}], ids=["by default", "turned on"])
def test_messages_are_sent_only_if_that_is_turned_on(converse, log, ledger, options):
    def look(sku: str):
        return "in stock"

    @log.tool(redact=["card"])
    def pay(card: str):
        return "paid"

    turns = [
        ["Paying with 4242-4242.", ("look", {"sku": "a"}), ("pay", {"card": "4242-4242"})],
        [("look", {"sku": "b"})],
    ]
    with log.run("r"):
        converse([look, pay], turns, reads=["look"], **options)
    first = {"user_message": "Go.", "model_message": "Paying with [redacted]."}
    expected = [first, first, {"user_message": "Go."}] if options else [None] * 3
    assert [step["context"] for step in ledger.steps()] == expected
