"""Approved actions, posted by the real worker to an executor that verifies each signature."""

import pytest

from tests.support.executor import ACT_THEN_HANG, RUN, Order, PushExecutor, Reply
from tests.support.waiting import wait_for

NEWEST_FIRST = ["ship", "charge", "reserve"]
STOPPED_AT_THE_CHARGE = ["committed", "committed", "compensated"]


def assert_a_person_is_needed(order):
    run = order.ending()
    assert (run["status"], run["reason"], run["needs_attention"]) == ("interrupted", "recovery_failed", True)


def assert_the_charge_is_unknown(order):
    assert_a_person_is_needed(order)
    assert order.states() == ["committed", "orphaned", "compensated"]
    assert order.step("charge")["reason"] == "undo_unknown"


def test_undos_arrive_signed_and_newest_first(order, executor):
    order.approve()
    assert order.ending()["status"] == "compensated"
    assert order.states() == ["compensated"] * 3
    assert [delivery.step for delivery in executor.deliveries] == executor.undone == NEWEST_FIRST
    first = executor.deliveries[0]
    assert (first.path, first.data["run"], first.data["agent"]) == ("/actions", RUN, "checkout")
    assert first.data["call"] == {"tool": "undo_ship", "args": {"order": 1}}
    assert first.headers["webhook-id"] == first.data["action"]
    assert first.data["idempotency_key"] != first.data["step"]["idempotency_key"]


def test_a_resume_brings_the_brief_and_is_proven_only_by_a_start(order, executor):
    order.approve("resume")
    [delivery] = wait_for(lambda: executor.deliveries)
    assert delivery.type == "resume"
    assert {step["step"] for step in delivery.data["brief"]["done"]} == set(NEWEST_FIRST)
    wait_for(lambda: order.action(None)["status"] == "delivered")
    assert order.ending()["status"] == "resuming"
    order.project.agent.post("/events", {"type": "start", "run": RUN, "agent": "checkout"})
    assert order.action(None)["status"] == "succeeded"


def test_an_accepted_undo_holds_back_the_next_until_its_result_is_posted(order, executor):
    executor.replies["ship"] = [Reply(202, acts=True)] * 8
    order.approve()
    wait_for(lambda: order.action("ship")["status"] == "delivered")
    assert executor.undone == ["ship"]
    action = executor.deliveries[0].data["action"]
    assert order.project.agent.post(f"/actions/{action}/result", {"outcome": "ok"}).status == 200
    assert order.ending()["status"] == "compensated"
    assert executor.undone == NEWEST_FIRST


@pytest.mark.extended
@pytest.mark.parametrize(
    "first", [Reply(500, acts=True), Reply(202, acts=True), ACT_THEN_HANG], ids=["500", "202-then-silence", "timeout"]
)
def test_an_undo_with_no_outcome_yet_is_sent_again_under_the_same_keys(order, executor, first):
    executor.replies["charge"] = [first]
    order.approve()
    assert order.ending()["status"] == "compensated"
    once, again = executor.deliveries_of("charge")
    assert once.identity == again.identity
    assert executor.undone == NEWEST_FIRST
    assert order.action("charge")["tries"] == 2


@pytest.mark.extended
def test_retry_after_is_honoured(order, executor):
    executor.replies["ship"] = [Reply(429, headers={"Retry-After": 3})]
    order.approve()
    assert order.ending()["status"] == "compensated"
    once, again = executor.deliveries_of("ship")
    assert again.at - once.at >= 3


@pytest.mark.parametrize("refusal", [Reply(403), Reply(body={"outcome": "error"})], ids=["403", "error"])
def test_a_refused_undo_stops_the_rest_and_approving_again_repeats_nothing(order, executor, refusal):
    executor.replies["charge"] = [refusal]
    order.approve()
    assert_a_person_is_needed(order)
    assert order.states() == STOPPED_AT_THE_CHARGE
    order.approve()
    assert order.ending()["status"] == "compensated"
    assert [delivery.step for delivery in executor.deliveries] == ["ship", "charge", "charge", "reserve"]
    refused, accepted = executor.deliveries_of("charge")
    assert refused.data["idempotency_key"] != accepted.data["idempotency_key"]


def test_a_redirect_is_not_followed(order, executor):
    executor.replies["charge"] = [Reply(307, headers={"Location": f"{executor.url}/elsewhere"})]
    order.approve()
    assert_a_person_is_needed(order)
    assert [delivery.path for delivery in executor.deliveries] == ["/actions", "/actions"]
    assert "307" in order.action("charge")["last_error"]


def test_a_200_with_no_outcome_is_final_and_unknown(order, executor):
    executor.replies["charge"] = [Reply(body={"received": True})]
    order.approve()
    assert_the_charge_is_unknown(order)
    assert len(executor.deliveries_of("charge")) == 1


def test_an_error_after_a_lost_answer_does_not_prove_that_the_undo_failed(order, executor):
    executor.replies["charge"] = [Reply(500, acts=True), Reply(body={"outcome": "error"})]
    order.approve()
    assert_the_charge_is_unknown(order)


@pytest.mark.extended
def test_a_failing_executor_gets_eight_tries_and_then_a_person_is_asked(order, executor):
    executor.replies["charge"] = [Reply(500)] * 9
    order.approve()
    assert_the_charge_is_unknown(order)
    deliveries = executor.deliveries_of("charge")
    assert len(deliveries) == 8
    assert len({delivery.identity for delivery in deliveries}) == 1
    action = order.action("charge")
    assert (action["status"], action["tries"]) == ("failed", 8)
    assert "500" in action["last_error"]


@pytest.mark.extended
def test_loopback_is_not_called_once_the_allowed_networks_leave_it_out(start_server):
    server = start_server(AFTERLOG_ALLOWED_NETWORKS="192.0.2.0/24")
    server.env["AFTERLOG_ALLOWED_NETWORKS"] = "127.0.0.0/8"  # for the command that registers the executor
    order = Order(server.new_project())
    with PushExecutor(order.project) as executor:
        order.approve()
        assert_a_person_is_needed(order)
    assert not executor.deliveries
    assert order.states() == ["committed"] * 3
    assert "AFTERLOG_ALLOWED_NETWORKS" in order.action("ship")["last_error"]
