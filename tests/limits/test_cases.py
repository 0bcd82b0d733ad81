import sys

import pytest

from tests.limits.capped import attempt, capped, web_process
from tests.limits.cases import CASES

pytestmark = [
    pytest.mark.extended,
    pytest.mark.skipif(sys.platform != "linux", reason="It needs Linux's prlimit and /proc"),
]


@pytest.fixture(scope="module")
def server(running_server):
    """The cap counts what each thread's heap has ever mapped, so with several threads it is reached by chance.

    The limit on CPU time is lifted, or the largest requests would be refused on a slow machine.
    """
    with running_server("web", AFTERLOG_WEB_THREADS=1, AFTERLOG_MAX_SECONDS=600) as private:
        yield private


@pytest.fixture(scope="module")
def pid(server):
    with capped(found := web_process(server)):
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
