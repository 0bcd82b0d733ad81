"""The database, the broker's folder and the log share one disk, which fills up under a running server."""

import sys
import tempfile
from contextlib import ExitStack
from secrets import token_hex

import pytest
from django.db import connection, transaction

from ledger.accounts import api_keys
from tests.limits.disks import ROOM, small_disk
from tests.support import backend, scenes, spans
from tests.support.caller import Caller
from tests.support.pages import Site
from tests.support.server import Server
from tests.support.session import signed_in
from tests.support.waiting import wait_for

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="It needs Linux's tmpfs or prlimit")

BATCH = 4


@pytest.fixture
def disk():
    with small_disk() as made:
        yield made


@pytest.fixture
def cramped(disk, database_env, monkeypatch):
    with ExitStack() as stack:
        env = {}
        if backend.ON_POSTGRES and disk.is_real:
            monkeypatch.setattr(tempfile, "tempdir", str(disk.folder))
            postgres = backend.Postgres()
            stack.callback(postgres.close)
            env["DATABASE_URL"] = postgres.new_database()
        server = Server(disk.folder / "home", env | {"TMPDIR": disk.folder})
        stack.callback(server.stop)
        server.start()
        yield server


def batch(number):
    receipt = {"type": "receipt", "run": "r", "tool": "t", "outcome": "ok"}
    # Random, or PostgreSQL would compress it to nothing.
    return [receipt | {"id": f"{number}.{n}", "step": f"{number}.{n}", "result": token_hex(8000)} for n in range(BATCH)]


@pytest.mark.extended
def test_a_full_disk_gets_503_loses_nothing_and_needs_no_restart(disk, cramped):
    project = cramped.new_project()
    scenes.interrupted(project.agent)
    person = signed_in(project, "operator")
    pages = f"{cramped.url}/p/{project.name}"
    processes = cramped.pids()
    acknowledged, refused = [], []

    for leaving in (ROOM, 0):
        disk.fill(cramped, leaving)
        while (answer := project.agent.post("/events", events := batch(token_hex(4)))).status == 200:
            acknowledged += events
            assert len(acknowledged) < 2000
        refused += events
        scenes.assert_problem(answer, 503, "unavailable", "full")
        assert answer.headers["Retry-After"] == "1"

    # Each is too large for whatever room is left inside the database's own files.
    trace = spans.export(spans.tool(1, args=token_hex(400_000)))
    assert Caller(cramped.url, project.keys["agent"]).post("/v1/traces", trace).status == 503
    for size in (400_000, 2_000_000):  # The larger goes to a temporary file first.
        log = f'{{"type": "checkpoint", "run": "uploaded", "state": "{token_hex(size)}"}}'
        page = person.post(f"{pages}/upload", files={"log": ("log.json", log)})
        assert (page.status_code, "a disk is full" in page.text) == (503, True)
    assert project.viewer.get("/runs/order").json["status"] == "interrupted"
    assert person.get(f"{pages}/runs/order").status_code == 200
    with_disk_full = scenes.steps_of(project.viewer, "r")

    disk.make_room(cramped)

    assert acknowledged
    assert {name: step["result"] for name, step in with_disk_full.items()} == {
        event["step"]: event["result"] for event in acknowledged
    }
    assert {run["run"] for run in project.viewer.get("/runs").json["items"]} == {"order", "r"}
    assert {result["status"] for result in scenes.send(project.agent, *refused)} == {"recorded"}
    assert {result["status"] for result in scenes.send(project.agent, *acknowledged)} == {"duplicate"}
    project.assert_a_silent_agent_is_noticed("silent")
    wait_for(lambda: not list(cramped.home.glob("broker/*.draft")))
    assert cramped.pids() == processes
    cramped.quick_cli("verify")
    cramped.quick_cli("rebuild", "--check")


def test_a_database_that_has_turned_read_only_gets_503(db, client):
    key = api_keys.create_key(Site().project, "agent", "test")
    on_postgres = connection.vendor == "postgresql"
    with transaction.atomic(), connection.cursor() as cursor:
        cursor.execute("SET LOCAL transaction_read_only = on" if on_postgres else "PRAGMA query_only = on")
        answer = client.post("/api/v1/events", batch(1), "application/json", headers={"Authorization": f"Bearer {key}"})
        if not on_postgres:
            cursor.execute("PRAGMA query_only = off")
        transaction.set_rollback(True)
    assert (answer.status_code, answer.json()["code"]) == (503, "unavailable")
