"""A recovery ends, and repeats no effect, whatever dies or is lost on the way."""

import os
import signal
from contextlib import contextmanager

import pytest

from tests.support.executor import ACT_THEN_HANG, Order, PushExecutor
from tests.support.waiting import wait_for

pytestmark = pytest.mark.extended


@pytest.fixture(scope="module")
def server(running_server):
    # A test has this long to kill the worker while the executor hangs, and then waits as long for the next try.
    with running_server(AFTERLOG_ACTION_LEASE=6, AFTERLOG_DELIVERY_TIMEOUT=6) as private:
        yield private


@contextmanager
def worker_dead(server):
    """SIGKILL the worker, and keep the supervisor from replacing it until the block ends."""
    worker = wait_for(lambda: server.pids().get("worker"))
    server.process.send_signal(signal.SIGSTOP)
    try:
        os.kill(worker, signal.SIGKILL)
        wait_for(lambda: "worker" not in server.pids())
        yield
    finally:
        server.process.send_signal(signal.SIGCONT)


def reach_the_middle_of_the_refund(order, executor):
    executor.replies["charge"] = [ACT_THEN_HANG]
    order.approve()
    wait_for(lambda: executor.deliveries_of("charge"))


def assert_each_step_was_undone_once(order, executor, refund_deliveries):
    assert order.ending()["status"] == "compensated"
    assert order.states() == ["compensated"] * 3
    assert executor.undone == ["ship", "charge", "reserve"]
    refunds = executor.deliveries_of("charge")
    assert len(refunds) == refund_deliveries
    assert len({refund.identity for refund in refunds}) == 1
    assert "No differences" in order.project.server.quick_cli("rebuild", "--check")


def test_a_worker_killed_during_an_undo_is_followed_by_one_that_uses_the_same_keys(server, order, executor):
    reach_the_middle_of_the_refund(order, executor)
    os.kill(server.pids()["worker"], signal.SIGKILL)
    assert_each_step_was_undone_once(order, executor, refund_deliveries=2)


def test_a_recovery_whose_first_message_is_deleted_still_runs(server, order, executor):
    with worker_dead(server):
        order.approve()
        wait_for(server.lose_messages)
        assert not executor.deliveries
    assert_each_step_was_undone_once(order, executor, refund_deliveries=1)


def test_a_recovery_survives_a_killed_worker_and_then_a_deleted_message(server, order, executor):
    reach_the_middle_of_the_refund(order, executor)
    with worker_dead(server):
        wait_for(server.lose_messages)
        assert order.states() == ["committed", "compensating", "compensated"]
    assert_each_step_was_undone_once(order, executor, refund_deliveries=2)


def test_a_recovery_carries_on_after_the_whole_service_is_killed(server, order, executor):
    reach_the_middle_of_the_refund(order, executor)
    server.kill()
    server.start()
    assert_each_step_was_undone_once(order, executor, refund_deliveries=2)


def test_a_lapse_is_noticed_while_a_slow_executor_holds_the_whole_worker(start_server):
    server = start_server(AFTERLOG_WORKER_THREADS=1, AFTERLOG_ACTION_LEASE=600, AFTERLOG_DELIVERY_TIMEOUT=600)
    order = Order(server.new_project())
    with PushExecutor(order.project) as executor:
        reach_the_middle_of_the_refund(order, executor)
        order.project.assert_a_silent_agent_is_noticed("silent")
        assert order.action("charge")["status"] == "leased"
