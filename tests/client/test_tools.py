import inspect
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import UTC, datetime

import pytest

from afterlog_client import Afterlog, NoRun, Refused, Stopped, current_step


class Declined(Exception):
    pass


class ToolRuntime:
    """Named like a framework's context object."""


@dataclass
class Charge:
    id: str
    at: datetime


def test_importing_the_client_loads_nothing_slow():
    script = "import sys, afterlog_client; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert "afterlog_client" in loaded
    assert not {"urllib3", "asyncio", "django", "ssl", "concurrent.futures"} & set(loaded)
    packages = {name.partition(".")[0] for name in loaded if not name.startswith("_")}
    assert packages - sys.stdlib_module_names <= {"afterlog_client", "sitecustomize"}


def test_an_adapter_whose_framework_is_missing_names_its_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "agents", None)
    monkeypatch.delitem(sys.modules, "afterlog_client.adapters.openai_agents", raising=False)
    with pytest.raises(ImportError, match=r"afterlog-client\[openai-agents\]"):
        Afterlog().openai_agents(object())


def test_a_tool_keeps_its_face_and_never_executes_outside_a_run():
    sent = []

    @Afterlog().tool
    def send(to: str, urgent: bool = False) -> None:
        """Send it."""
        sent.append(to)

    assert inspect.isfunction(send)
    assert (send.__name__, send.__doc__) == ("send", "Send it.")
    assert str(inspect.signature(send)) == "(to: str, urgent: bool = False) -> None"
    with pytest.raises(NoRun, match=r"log\.run"):
        send("cus_81")
    assert sent == []


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"key": "charge:{ordr}"}, "key names 'ordr'"),
        ({"match": ["ordr"]}, "match names 'ordr'"),
        ({"match": "order"}, "list of names"),
        ({"redact": "card"}, "list of names"),
        ({"effect": "delete"}, "effect must be"),
        ({"title": "{card}", "redact": ["card"]}, "would reveal"),
        ({"not_applied": [Declined]}, "tuple of exception classes"),
    ],
)
def test_a_wrong_declaration_fails_when_the_tool_is_defined(options, complaint):
    with pytest.raises((TypeError, ValueError), match=complaint):
        Afterlog().tool(**options)(lambda order, card: None)


def test_a_generator_cannot_be_a_tool():
    def pages():
        yield 1

    with pytest.raises(TypeError, match="generator"):
        Afterlog().tool(pages)


def test_a_later_attempt_gets_the_stored_result_as_its_annotated_type(log, ledger):
    keys = []

    @log.tool(key="charge:{order}", match=["order", "amount"], title="{amount} for {order}")
    def charge(order: str, amount: int, memo: str = "thanks") -> list[Charge]:
        keys.append(current_step().idempotency_key)
        return [Charge("ch_1", datetime.now(UTC))]

    with log.run("r", turn="1", on_exit="idle"):
        first = charge("1042", 18400)
    with log.run("r", turn="2", on_exit="idle"):
        assert charge("1042", 18400) == first

    [step] = ledger.steps()
    assert keys == [step["idempotency_key"]]
    assert step["args"] == {"order": "1042", "amount": 18400, "memo": "thanks"}
    assert (step["state"], step["title"]) == ("committed", "18400 for 1042")


def test_the_same_call_after_another_write_is_a_new_step_and_replays_as_one(log, ledger):
    done = []

    @log.tool
    def shell(command):
        done.append(command)
        return len(done)

    def session():
        with log.run("r", turn="1", on_exit="idle"):
            return [shell(command) for command in ("edit a", "test", "edit b", "test")]

    assert session() == session() == [1, 2, 3, 4]
    assert done == ["edit a", "test", "edit b", "test"]
    assert ledger.states() == ["committed"] * 4


def test_the_same_request_in_a_new_turn_is_executed_again(log):
    sent = []
    send = log.tool(name="send")(lambda to: sent.extend([to]))
    for turn in ("m1", "m2"):
        with log.run("r", turn=turn, on_exit="idle"):
            send("cus_81")
    assert sent == ["cus_81", "cus_81"]


def test_a_retry_after_an_unknown_outcome_keeps_its_key_even_past_another_write(log):
    keys = []

    @log.tool(idempotent=True)
    def upload(name):
        keys.append(current_step().idempotency_key)
        if len(keys) == 1:
            raise TimeoutError

    with log.run("r") as run:
        with pytest.raises(TimeoutError):
            upload("a")
        run.call("note", {}, lambda: None)
        upload("a")
    assert keys[0] == keys[1]
    assert run.status == "completed"


def test_a_read_is_executed_afresh_unless_an_earlier_attempt_planned_and_made_it(log):
    numbers = iter(range(10))
    look = log.tool(name="look", effect="read")(lambda what: next(numbers))
    for expected in ([0, 1, 2, 3], [4, 5, 2, 6]):
        with log.run("r", turn=1, on_exit="idle") as run:
            run.plan([look.step("planned")])
            assert [look("clock"), look("clock"), look("planned"), look("planned")] == expected
        assert run.status == "idle"


@pytest.mark.parametrize(
    ("options", "error", "state"),
    [
        ({"not_applied": (Declined,)}, Declined, "failed"),
        ({"not_applied": (Declined,)}, TimeoutError, "orphaned"),
        ({}, Refused, "failed"),
        ({}, KeyboardInterrupt, "orphaned"),
        ({"effect": "read"}, TimeoutError, "failed"),
    ],
)
def test_an_exception_propagates_and_is_a_failure_only_if_that_is_known(log, ledger, options, error, state):
    @log.tool(**options)
    def attempt():
        raise error("no luck")

    with pytest.raises(error), log.run("r"):
        attempt()
    assert ledger.states() == [state]
    assert "no luck" in str(ledger.steps()[0]["error"])
    assert (ledger.run()["status"], ledger.run()["reason"]) == ("interrupted", "failed")


def test_a_result_that_reports_failure_is_returned_and_may_be_retried(log, ledger):
    answers = iter([{"error": "busy"}, {"id": 7}])
    create = log.tool(name="create", failed_if=lambda result: "error" in result)(lambda: next(answers))
    with log.run("r"):
        assert create() == {"error": "busy"}
        assert create() == {"id": 7}
    assert [(step["state"], step["try"]) for step in ledger.steps()] == [("committed", 2)]


def test_other_arguments_under_the_same_key_are_an_error_that_the_agent_can_catch(log):
    charged = []
    charge = log.tool(name="charge", key="charge:{order}")(lambda order, amount: charged.append(amount))
    with log.run("r") as run:
        charge("1042", 100)
        with pytest.raises(Stopped) as stop:
            charge("1042", 200)
    assert (stop.value.reason, charged, run.status) == ("args_changed", [100], "completed")
    assert stop.value.detail


def test_context_arguments_are_left_out_and_other_objects_cannot_identify_a_call(log, ledger):
    class Mailer:
        @log.tool(omit=["session"])
        def send(self, to, runtime: ToolRuntime, session, **headers):
            return to

    with log.run("r"):
        Mailer().send("cus_81", ToolRuntime(), object(), urgent=True)
        with pytest.raises(TypeError, match="after a restart"):
            Mailer().send(object(), ToolRuntime(), None)
    assert [step["args"] for step in ledger.steps()] == [{"to": "cus_81", "urgent": True}]


def test_redacted_values_never_cross_the_network(relayed_log, relay, ledger):
    @relayed_log.tool(redact=["card", "token"], not_applied=Declined)
    def pay(order, card):
        if order == 2:
            raise Declined(f"card {card} was declined")
        return {"auth": {"token": "tok_secret"}, "echo": f"paid by {card}"}

    pay.undo(lambda step: None)

    def agent():
        with relayed_log.run("r"):
            assert pay(1, "4242424242424242")["auth"] == {"token": "tok_secret"}
            pay(2, "4242424242424242")

    with pytest.raises(Declined):
        agent()
    assert ledger.states() == ["committed", "failed"]
    assert b"[redacted]" in relay.sent
    assert b"4242424242424242" not in relay.sent
    assert b"tok_secret" not in relay.sent


def test_a_thread_pool_needs_bind(log, ledger):
    double = log.tool(name="double")(lambda number: number * 2)
    with log.run("r") as run, ThreadPoolExecutor(4) as pool:
        with pytest.raises(NoRun, match="bind"):
            pool.submit(double, 1).result()
        assert list(pool.map(run.bind(double), range(8))) == [0, 2, 4, 6, 8, 10, 12, 14]
    assert ledger.states() == ["committed"] * 8


def test_a_result_that_the_ledger_cannot_take_does_not_lose_the_receipt(log, ledger):
    deep = []
    for _ in range(150):
        deep = [deep]
    with log.run("r") as run:
        run.call("deep", {}, lambda: deep)
        run.call("huge", {}, lambda: "x" * 17 * 2**20)
        run.call("odd", {}, lambda: ["\x00\ud800", 2**70, object()])
    assert ledger.states() == ["committed"] * 3
    assert ledger.steps()[2]["result"][:2] == ["\x00\ud800", 2**70]
    assert run.status == "completed"
