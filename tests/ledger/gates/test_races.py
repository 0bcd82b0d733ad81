"""Limits and stops under load, through a real server. On PostgreSQL it has two web processes."""

import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support import backend
from tests.support.scenes import send
from tests.support.waiting import wait_for

RACERS = 50
pytestmark = pytest.mark.extended


@pytest.fixture(scope="module")
def server(running_server):
    with running_server(AFTERLOG_WEB_PROCESSES=2 if backend.ON_POSTGRES else 1) as own:
        yield own


@pytest.mark.parametrize("has_keys", [False, True])
def test_fifty_racers_for_a_limit_of_twenty_get_exactly_twenty(server, has_keys):
    project, start = server.new_project(), threading.Barrier(RACERS)
    project.set_gate("twenty", then="limit", max=20, per=3600)
    project.set_gate("wider", then="limit", max=1000, per=3600, sum="args.amount")

    def race(number):
        intent = {"type": "intent", "run": f"r{number}", "step": "s", "tool": "refund", "args": {"amount": 1}}
        start.wait()
        (answer,) = send(project.agent, intent | {"key": f"k{number}" if has_keys else None})
        return answer.get("reason") or answer["decision"]

    with ThreadPoolExecutor(RACERS) as pool:
        assert Counter(pool.map(race, range(RACERS))) == {"go": 20, "limit": 30}
    assert [gate["used"] for gate in project.viewer.get("/gates").json["items"]] == [20, 20]


def test_under_load_no_write_is_granted_after_a_stop_and_none_is_orphaned(server):
    project, granted = server.new_project(), []
    project.set_gate("wide", then="limit", max=100_000, per=3600)

    def work(number):
        run = {"run": f"r{number}", "attempt": 1}
        send(project.agent, {"type": "start", "run": run["run"], "agent": "mailer"})
        for step in map(str, range(1000)):
            (answer,) = send(project.agent, run | {"type": "intent", "step": step, "tool": "mail"})
            if answer["decision"] != "go":
                break
            granted.append(number)
            send(project.agent, run | {"type": "receipt", "step": step, "outcome": "ok"})
        send(project.agent, run | {"type": "finish", "outcome": "halted"})

    with ThreadPoolExecutor(RACERS) as pool:
        working = pool.map(work, range(RACERS))
        wait_for(lambda: len(granted) > 2 * RACERS)
        assert project.operator.post("/stops", {"agent": "mailer", "reason": "Enough"}).status == 200
        (at_the_answer,) = project.viewer.get("/gates").json["items"]
        list(working)

    assert at_the_answer["used"] == len(granted)  # Not even a call that was already on its way.
    assert {run["reason"] for run in project.viewer.get("/runs").json["items"]} == {"stopped"}
    steps = project.viewer.get("/steps", tool="mail", limit=1000).json["items"]
    assert {step["state"] for step in steps} == {"committed"}


@pytest.mark.postgres_only
def test_a_stop_is_not_answered_while_a_write_that_knew_nothing_of_it_is_uncommitted(server):
    import psycopg

    project = server.new_project()
    with psycopg.connect(server.env["DATABASE_URL"]) as write, ThreadPoolExecutor(1) as pool:
        write.execute("SELECT ledger_gates_version(id) FROM ledger_project WHERE slug = %s", [project.name])
        stopping = pool.submit(project.operator.post, "/stops", {"reason": "Enough"})
        waiting = "SELECT 1 FROM pg_locks WHERE locktype = 'advisory' AND NOT granted"
        wait_for(lambda: write.execute(waiting).fetchall())
        assert not stopping.done()
        write.commit()
        assert stopping.result().status == 200
