import socket
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.limits.capped import attempt, capped, web_process
from tests.limits.cases import CASES
from tests.support.waiting import wait_for

SLOW_CLIENTS = 16

pytestmark = [
    pytest.mark.extended,
    pytest.mark.skipif(sys.platform != "linux", reason="It needs Linux's prlimit and /proc"),
]


@pytest.fixture(scope="module")
def server(running_server):
    """The limit on CPU time is lifted, or the largest requests would be refused on a slow machine."""
    with running_server("web", AFTERLOG_MAX_SECONDS=600) as private:
        yield private


@pytest.fixture(scope="module")
def pid(server):
    """Slow clients leave it with many threads, which take the cases in turn. Each must reuse what the last freed."""
    threads = Path(f"/proc/{(found := web_process(server))}/task")
    with ExitStack() as stack:
        for _ in range(SLOW_CLIENTS):
            stack.enter_context(socket.create_connection(("127.0.0.1", server.port))).sendall(b"GET /healthz")
        wait_for(lambda: len([*threads.iterdir()]) >= SLOW_CLIENTS)
    with capped(found):
        yield found


@pytest.fixture(scope="module")
def untouched(server):
    return server.new_project()


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_under_a_cap_on_memory_a_request_is_taken_or_told_its_limit(server, pid, untouched, case):
    refused = case.status != 200 and not case.before()
    project = untouched if refused else server.new_project()

    cost = attempt(case, project, pid)

    assert (cost.status, case.says in cost.text) == (case.status, True), cost.text[:500]
    assert untouched.viewer.get("/runs").json["items"] == []
