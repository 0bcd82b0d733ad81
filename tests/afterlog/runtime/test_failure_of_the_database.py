import pytest

from tests.support import backend
from tests.support.caller import Caller
from tests.support.executor import Order, PushExecutor, Reply
from tests.support.waiting import wait_for

pytestmark = pytest.mark.postgres_only


@pytest.fixture
def database():
    """A PostgreSQL that no other test uses, as this one stops it."""
    service = backend.Postgres()
    yield service
    service.close()


def test_a_database_restart_strands_no_run_and_needs_no_other_restart(database, start_server):
    server = start_server(DATABASE_URL=database.new_database())
    project = server.new_project()
    order = Order(project)
    with PushExecutor(project) as executor:
        executor.replies["charge"] = [Reply(202)]  # No result follows, so only a sweep can send it again.
        order.approve()
        wait_for(lambda: executor.deliveries_of("charge"))
        processes = server.pids()

        database.stop()
        try:
            assert project.viewer.get("/runs").status == 503
        finally:
            database.start()

        wait_for(lambda: len(executor.undone) == 3)
        assert order.ending()["status"] == "compensated"
    assert executor.undone == ["ship", "charge", "reserve"]
    project.assert_a_silent_agent_is_noticed("silent")
    assert server.pids() == processes


def test_the_service_comes_back_after_the_database_and_the_broker_restart(database, start_server):
    server = start_server(DATABASE_URL=database.new_database())
    project = server.new_project()
    project.assert_a_silent_agent_is_noticed("before")
    database.stop()
    server.redis.stop()
    try:
        assert Caller(server.url).get("/healthz").status == 503
    finally:
        database.start()
        server.redis.start()
    project.assert_a_silent_agent_is_noticed("after")
