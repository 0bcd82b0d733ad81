"""A rollback ends with the right values, under the same idempotency keys, whichever part is killed in its middle."""

import os
import signal
from contextlib import ExitStack, closing, suppress

import pytest

from tests.support import backend
from tests.support.processes import family
from tests.support.records import GOOD, Records, ending, roll_back
from tests.support.waiting import wait_for

pytestmark = pytest.mark.extended

MIDDLE = "run-2/2"


@pytest.fixture(scope="module")
def server(running_server):
    with ExitStack() as stack:
        database = stack.enter_context(closing(backend.Postgres())) if backend.ON_POSTGRES else None
        env = {"DATABASE_URL": database.new_database()} if database else {}
        private = stack.enter_context(running_server(AFTERLOG_ACTION_LEASE=6, AFTERLOG_DELIVERY_TIMEOUT=6, **env))
        private.database = database
        yield private


def kill_the_worker(server, records):
    os.kill(server.pids()["worker"], signal.SIGKILL)
    records.release.set()


def kill_the_broker(server, records):
    """The held undo ends while there is no broker to take the message for the next."""
    failures = server.output.count("The broker did not take")
    server.redis.stop()
    try:
        records.release.set()
        wait_for(lambda: server.output.count("The broker did not take") > failures)
        assert records.values != GOOD
    finally:
        server.redis.start()


def kill_the_database(server, records):
    """The worker hears that the held undo has succeeded, and has nowhere to store that."""
    failures = server.output.count("ledger.tasks.deliver")
    server.database.crash()
    try:
        records.release.set()
        wait_for(lambda: server.output.count("ledger.tasks.deliver") > failures)
    finally:
        server.database.start()


def kill_every_process_and_lose_the_messages(server, records):
    """With SQLite and a folder of messages, these processes are the database and the broker."""
    server.process.send_signal(signal.SIGSTOP)
    for pid in family(server.process.pid):
        with suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)
    server.kill()
    server.lose_messages()
    records.release.set()
    server.start()


@pytest.mark.parametrize(
    "kill",
    [
        kill_the_worker,
        pytest.param(kill_the_broker, marks=pytest.mark.postgres_only),
        pytest.param(kill_the_database, marks=pytest.mark.postgres_only),
        kill_every_process_and_lose_the_messages,
    ],
)
def test_a_rollback_ends_with_the_right_values_under_the_same_keys(server, kill):
    project = server.new_project()
    with Records(project) as records:
        records.spoil([f"run-{number}" for number in range(6)], steps=5)
        records.holds = MIDDLE
        rollback = roll_back(project.operator, agent="bad").json["rollback"]
        wait_for(lambda: MIDDLE in records.keys)
        assert 1 < len(records.keys) < 30

        kill(server, records)

        assert ending(project.viewer, rollback)["status"] == "done"
        records.assert_restored()
    assert len(records.keys[MIDDLE]) >= (1 if kill is kill_the_broker else 2)
    assert "No differences" in server.quick_cli("rebuild", "--check")
