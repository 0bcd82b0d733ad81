"""A backlog for an executor that hangs holds up nobody else, and does not grow in the broker."""

import json
import os
import signal

import pytest

from tests.support.executor import Order, PushExecutor
from tests.support.receivers import Hook
from tests.support.records import roll_back
from tests.support.scenes import call, send
from tests.support.waiting import wait_for

pytestmark = pytest.mark.extended

FOR_GOOD = 600
BACKLOG = 60  # More than the worker has threads.


@pytest.fixture
def server(start_server):
    return start_server(AFTERLOG_ACTION_LEASE=FOR_GOOD, AFTERLOG_DELIVERY_TIMEOUT=FOR_GOOD)


def pile_up(project, executor):
    project.add_executor("hung", executor.url)
    for run in (f"hung-{number}" for number in range(BACKLOG)):
        write = call(run, "set", "set", attempt=1, undo={"tool": "unset", "args": {}}, resource=run)
        ending = {"type": "finish", "run": run, "attempt": 1, "outcome": "ok"}
        send(project.agent, {"type": "start", "run": run, "agent": "hung"}, *write, ending)
    roll_back(project.operator, agent="hung")


def deliveries_in(broker):
    messages = map(json.loads, broker.lrange("celery", 0, -1))
    return [one["body"] for one in messages if one["headers"]["task"] == "ledger.tasks.deliver"]


def test_other_undos_and_an_alert_go_while_an_executor_hangs(server):
    project = server.new_project()
    with Hook() as hung, Hook() as channel:
        hung.delay = FOR_GOOD
        pile_up(project, hung)
        wait_for(lambda: len(hung.messages) >= 4)
        server.quick_cli("alert", "add", "--project", project.name, "--url", channel.url)
        orders = Order(project), Order(server.new_project())
        wait_for(lambda: channel.messages)
        for order in orders:
            with PushExecutor(order.project):
                order.approve()
                assert order.ending()["status"] == "compensated"
        assert len(hung.messages) == 4


@pytest.mark.postgres_only
def test_no_message_waits_twice_in_redis(server):
    import redis

    project = server.new_project()
    project.assert_a_silent_agent_is_noticed("before")
    worker = wait_for(lambda: server.pids().get("worker"))
    with Hook() as executor, redis.Redis.from_url(server.redis.url) as broker:
        executor.reply = b'{"outcome": "ok"}'
        os.kill(worker, signal.SIGSTOP)
        try:
            wait_for(lambda: broker.llen("celery"))  # So the worker's last request for a message is over.
            pile_up(project, executor)
            wait_for(lambda: len(set(deliveries_in(broker))) == BACKLOG, 120)
            project.assert_a_silent_agent_is_noticed("one-sweep")
            project.assert_a_silent_agent_is_noticed("another")
            assert len(deliveries_in(broker)) == BACKLOG
        finally:
            os.kill(worker, signal.SIGCONT)
        wait_for(lambda: len(executor.messages) == BACKLOG)
