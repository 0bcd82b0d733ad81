"""`web`, `worker` and `beat`, started at once on an empty database. On PostgreSQL each has its own data folder."""

import json
import os
import signal
import socket
from contextlib import ExitStack

import pytest

from tests.support import backend
from tests.support.caller import Caller
from tests.support.executor import RUN, Order, PushExecutor, Reply
from tests.support.processes import alive, family
from tests.support.samples import samples
from tests.support.scenes import call, send
from tests.support.server import Installation, Server
from tests.support.waiting import wait_for

CANARY = "canary-4111-1111-1111-1111"
SETTINGS = {
    "AFTERLOG_LOG_FORMAT": "json",
    "AFTERLOG_LOG_LEVEL": "DEBUG",
    "AFTERLOG_METRICS_TOKEN": f"scraper-{CANARY}",
    "AFTERLOG_SEAL_KEYS": "5e" * 32,
    "AFTERLOG_SECRET_KEY": "7a" * 32,
    "AFTERLOG_WEB_PROCESSES": 2,
    "AFTERLOG_DELIVERY_TIMEOUT": 60,
    "AFTERLOG_ACTION_LEASE": 60,
}


@pytest.fixture
def web(tmp_path, database_env):
    """With `worker` and `beat`, the other two commands' processes. All three write to its `output`."""
    with ExitStack() as stack:
        env = SETTINGS | database_env()
        if backend.ON_POSTGRES:
            redis = backend.Redis()
            stack.callback(redis.stop)
            env |= {"CELERY_BROKER_URL": redis.url, "AFTERLOG_ALLOWED_NETWORKS": "127.0.0.0/8"}
        web = Server(tmp_path / "home", env, "web")
        log = stack.enter_context((tmp_path / "home.log").open("a"))
        for name in ("worker", "beat"):
            own = {"AFTERLOG_HOME": str(tmp_path / name)} if backend.ON_POSTGRES else {}
            setattr(web, name, stack.enter_context(web.spawn(name, env=own, stdout=log, stderr=log)))
            stack.callback(getattr(web, name).terminate)
        stack.callback(web.stop)
        web.start()
        yield web


def refuses_connections(web):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", web.port)) != 0


def assert_counts_outlive_the_processes_that_made_them(web, project):
    def scrape():
        return samples(Caller(web.url, SETTINGS["AFTERLOG_METRICS_TOKEN"]).get("/metrics").text)

    before = scrape()
    for turn in range(2):
        for step in range(5):
            send(project.agent, *call("counted", f"step-{turn}-{step}", args={"card": CANARY}, result=CANARY))
        if turn == 0:
            doomed = family(web.pids()["web"])
            for pid in doomed:
                os.kill(pid, signal.SIGKILL)
            wait_for(lambda: not alive(doomed))  # noqa: B023
    rises = {
        "afterlog_events_total{recorded}": 20,
        "afterlog_decisions_total{go}": 10,
        "afterlog_requests_total{POST,/api/v1/events,200}": 10,
        "afterlog_request_duration_seconds_count{/api/v1/events}": 10,
    }
    after = scrape()
    assert {name: after[name] - before[name] for name in rises} == rises


def assert_sigterm_lets_a_delivery_finish(web, order):
    with PushExecutor(order.project) as executor:
        executor.replies["ship"] = [Reply(body={"outcome": "ok", "result": CANARY}, acts=True, waits=True)]
        order.approve()
        wait_for(lambda: executor.deliveries)
        order.project.assert_a_silent_agent_is_noticed("while-a-delivery-hangs")
        children = family(web.worker.pid)
        web.worker.terminate()
        wait_for(lambda: len(alive(children)) < len(children))  # the sweeper, which had nothing in hand
        assert web.worker.poll() is None
        executor.closing.set()
        assert web.worker.wait() == 0
    assert order.states() == ["committed", "compensating", "compensated"]
    assert order.action("charge")["tries"] == 0
    assert [delivery.step for delivery in executor.deliveries] == ["ship"]


def assert_sigterm_lets_a_request_finish(web, project):
    body = json.dumps(call("last", "charge")).encode()
    head = f"POST /api/v1/events HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {project.keys['agent']}\r\n"
    with socket.create_connection(("127.0.0.1", web.port), timeout=60) as slow, slow.makefile("rb") as answer:
        slow.sendall(f"{head}Expect: 100-continue\r\nContent-Length: {len(body)}\r\n\r\n".encode())
        assert b"100" in answer.readline()
        web.process.terminate()
        wait_for(lambda: refuses_connections(web))
        slow.sendall(body)
        rest = answer.read()
    assert b"200 OK" in rest
    assert rest.count(b'"recorded"') == 2
    assert web.process.wait() == 0


@pytest.mark.extended
def test_the_parts_start_together_count_and_log_discreetly_and_finish_their_work_on_sigterm(web):
    """One story, since its seven processes are dear to start."""
    project = web.new_project()
    order, link = Order(project), project.link()
    assert_counts_outlive_the_processes_that_made_them(web, project)
    assert Caller(link).get("").status < 400
    assert project.agent.post("/events", {"type": CANARY, "run": "bad"}).status == 422
    with socket.create_connection(("127.0.0.1", web.port)) as garbled:
        garbled.sendall(f"GET /{CANARY} {CANARY}\r\n\r\n".encode())
        assert b"400" in garbled.recv(100)
    assert_sigterm_lets_a_delivery_finish(web, order)
    assert_sigterm_lets_a_request_finish(web, project)
    web.beat.terminate()
    assert web.beat.wait() == 0

    for secret in (CANARY, link.rpartition("/")[2], "whsec_", "5e5e5e", *project.keys.values()):
        assert secret not in web.output
    lines = [json.loads(line) for line in web.output.splitlines()]
    assert {"gunicorn.error", "afterlog.request"} <= {line["logger"] for line in lines}
    assert not [line for line in lines if "traceback" in line]
    written = next(line for line in lines if line.get("run") == "counted")
    assert (written["project"], written["route"], written["status"]) == (project.name, "/api/v1/events", 200)
    assert written["request_id"]
    assert written["duration_ms"] > 0
    assert [line["run"] for line in lines if "action" in line] == [RUN]


@pytest.mark.parametrize(
    ("given", "named"),
    [
        ({"DATABASE_URL": "postgres://afterlog@127.0.0.1:1/afterlog"}, "CELERY_BROKER_URL is not"),
        ({"CELERY_BROKER_URL": "redis://127.0.0.1:1/0"}, "DATABASE_URL is not"),
    ],
)
def test_a_set_up_that_would_only_seem_to_work_is_refused_in_a_sentence(tmp_path, given, named):
    done = Installation(tmp_path / "home", given).run("worker")
    (line,) = done.stderr.splitlines()
    assert done.returncode == 1
    assert named in line
