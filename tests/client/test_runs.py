import threading
from contextlib import suppress

import pytest

from afterlog_client import Afterlog, AlreadyDone, Busy, Halted, NeedsApproval, Rejected, Stopped
from tests.support.waiting import wait_for


def enter(log, **options):
    with log.run("r", **options) as run:
        return run


def test_a_missing_address_or_key_is_named(monkeypatch):
    monkeypatch.delenv("AFTERLOG_URL", raising=False)
    with pytest.raises(ValueError, match="AFTERLOG_URL"):
        Afterlog(key="al_1").run("r")


def test_a_chat_turn_needs_its_id():
    with pytest.raises(ValueError, match="turn="):
        Afterlog().run("r", on_exit="idle")


def test_a_wrong_key_is_rejected_and_not_retried(server, tmp_path):
    with pytest.raises(Rejected) as rejection:
        enter(Afterlog(url=server.url, key="al_wrong", spool=tmp_path))
    assert rejection.value.status == 401


def test_a_completed_run_gives_its_result_instead_of_another_attempt(log, ledger):
    with log.run("r", title="Fulfil") as run:
        run.result = {"shipped": True}
    assert (run.status, run.url, ledger.run()["title"]) == ("completed", ledger.run()["url"], "Fulfil")
    with pytest.raises(AlreadyDone) as done:
        enter(log)
    assert done.value.result == {"shipped": True}


def test_a_run_id_may_hold_any_printable_text(log):
    with log.run("заказ 7?#%") as run:
        run.call("note", {}, lambda: 1)
        assert run.step(run.declare("note", {})).result == 1


def test_a_live_run_is_busy(log):
    with log.run("r"), pytest.raises(Busy, match="active"):
        enter(log)


def test_an_interrupted_run_waits_for_approval_and_is_then_briefed(log, ledger):
    def crash():
        with log.run("r") as run:
            run.call("reserve", {"sku": "SKU-77"}, lambda: "held")
            run.checkpoint({"page": 3})
            raise RuntimeError("out of memory")

    with pytest.raises(RuntimeError):
        crash()
    with pytest.raises(NeedsApproval) as refusal:
        enter(log)
    assert refusal.value.url == ledger.run()["url"]

    briefs = []
    approval = threading.Thread(target=ledger.approve, args=["resume"])
    approval.start()
    run = enter(log, wait=60, on_resume=briefs.append)
    approval.join()
    assert (run.attempt, briefs, run.brief.checkpoint) == (2, [run.brief], {"page": 3})
    assert [(step.tool, step.result) for step in run.brief.done] == [("reserve", "held")]
    assert "reserve" in run.brief.text


@pytest.mark.extended
def test_heartbeats_keep_a_tool_running_for_longer_than_the_lease(relayed_log, relay, ledger):
    def slow():
        wait_for(lambda: relay.sent.count(b"/heartbeat") >= 5)
        return ledger.run()["status"], ledger.states()

    with relayed_log.run("r", lease=2) as run:
        assert run.call("slow", {}, slow) == ("active", ["running"])


def test_a_paused_agent_is_halted_past_any_except_exception(log, ledger):
    done = []

    def agent():
        with log.run("r") as run:
            ledger.decide("pause")
            with suppress(Exception):
                run.call("send", {}, lambda: done.append("sent"))
            done.append("went on")

    with pytest.raises(Stopped) as stop:
        agent()
    assert (stop.value.reason, done) == ("fenced", [])


def test_a_swallowed_halt_does_not_complete_the_run(log, ledger):
    def time_out():
        raise TimeoutError

    def agent():
        with log.run("r") as run:
            for _ in range(2):
                with suppress(TimeoutError, Halted):
                    run.call("charge", {}, time_out)

    with pytest.raises(Stopped, match="orphaned"):
        agent()
    assert (ledger.run()["status"], ledger.steps()[0]["try"]) == ("interrupted", 1)


def test_a_budget_stop_halts_the_run(log, ledger):
    def agent():
        with log.run("r", budget={"tokens": 1000}) as run:
            run.usage(tokens=950)
            run.call("edit", {}, pytest.fail)

    with pytest.raises(Stopped, match="budget"):
        agent()
    assert ledger.run()["reason"] == "halted"


def test_a_plan_is_matched_by_the_real_calls_and_a_skip_closes_the_rest(log, ledger):
    charge = log.tool(name="charge", key="charge:{order}", title="{amount}")(lambda order, amount: amount)
    shell = log.tool(name="shell")(lambda command: command)
    with log.run("r") as run:
        with run.group("checkout"):
            paid = charge.step("1042", estimate={"tokens": 5})
        mail = shell.step("mail", after=paid)
        steps = run.plan([shell.step("test"), paid, shell.step("test"), mail])
        assert ledger.states() == ["planned"] * 4
        shell("test")
        charge("1042", 100)
        shell("test")
        run.skip(mail)
    assert [step["step"] for step in ledger.steps()] == steps
    assert ledger.states() == ["committed", "committed", "committed", "skipped"]
    assert (ledger.steps()[1]["group"], ledger.steps()[3]["after"]) == ("checkout", [steps[1]])
    assert run.status == "completed"


def test_a_planned_call_needs_the_arguments_that_identify_it():
    charge = Afterlog().tool(name="charge", match=["order", "amount"])(lambda order, amount, memo: None)
    with pytest.raises(TypeError, match="needs amount"):
        charge.step("1042")


def test_a_step_that_failed_twice_can_be_skipped(log, ledger):
    book = log.tool(name="book", failed_if=lambda result: True)(lambda: None)
    with log.run("r") as run:
        book()
        book()
        run.skip(book.step())
    assert ledger.states() == ["skipped"]


def test_an_agent_undoes_its_own_write_by_its_key(log, ledger):
    reserve = log.tool(name="reserve", key="reserve:{sku}")(lambda sku: None)
    release = log.tool(name="release", undoes="reserve:{sku}")(lambda sku: None)
    with log.run("r"):
        reserve("SKU-77")
        release("SKU-77")
    assert ledger.states() == ["compensated", "committed"]


def test_parallel_calls_overlap_and_answer_in_order(log, ledger):
    together = threading.Barrier(3, timeout=60)

    @log.tool
    def fetch(number):
        together.wait()
        return number

    with log.run("r") as run:
        assert run.parallel(fetch.step(number) for number in range(3)) == [0, 1, 2]
    assert list(ledger.run()["groups"].values()) == ["whole"]


@pytest.mark.parametrize("check", [{"failed_if": lambda rows: not rows}, {"expect": {"minItems": 1}}])
def test_parallel_never_returns_a_part(log, check):
    search = log.tool(name="search", effect="read", **check)(lambda word: [*word])
    with log.run("r") as run, pytest.raises(Stopped, match="group_failed"):
        run.parallel(search.step("a"), search.step(""), search.step("b"))
    assert run.status == "interrupted"


def test_a_hold_is_recorded_before_its_callback_and_a_release_resumes_it(log, ledger):
    seen = []
    with log.run("r", on_hold=seen.append) as run:
        run.hold("no credit", then=lambda: seen.append(ledger.run()["status"]))
        seen.append("went on")
    assert (seen, run.status) == (["held", "no credit"], "held")

    log.release("r")
    assert "no credit" in enter(log).brief.text


def test_usage_and_conflicts_reach_the_ledger(log, ledger):
    with log.run("r") as run:
        run.usage(tokens=120, cost=0.5)
        run.conflict("stale read", action="reread", sources={"file:a": 3}, usage={"tokens": 30})
    assert [event["type"] for event in ledger.events()] == ["start", "usage", "conflict", "finish"]
    assert ledger.run()["usage"]["tokens"] == 150


def test_a_budget_that_is_lifted_leaves_nothing_remaining(log):
    with log.run("r", budget={"steps": 5}) as run:
        assert run.remaining == {"steps": 5}
        run.budget()
        assert run.remaining is None


def test_a_note_reaches_the_agent_only_if_it_is_marked_for_it(log, ledger):
    with pytest.raises(KeyError), log.run("r"):
        raise KeyError
    ledger.decide("notes", reason="This customer is a fraudster.")
    ledger.decide("notes", reason="Use the other warehouse.", for_agent=True)
    ledger.approve("resume")
    with log.run("r") as run:
        assert ("fraudster" in str(run.brief), "other warehouse" in run.brief.text) == (False, True)
