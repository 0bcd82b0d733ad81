"""The ledger's own stall is held against no agent."""

import sqlite3
import time
from contextlib import closing

import pytest

from tests.support.scenes import send
from tests.support.waiting import wait_for

LEASE = 4


@pytest.mark.extended
@pytest.mark.sqlite_only
def test_a_lease_starts_anew_after_the_write_lock_was_held_for_all_of_it(server):
    project = server.new_project()
    send(project.agent, *({"type": "start", "run": run, "lease": LEASE} for run in ("alive", "dead")))
    with closing(sqlite3.connect(server.home / "afterlog.sqlite3", 30, isolation_level=None)) as other:
        other.execute("BEGIN IMMEDIATE")
        (until,) = other.execute("SELECT max(lease_until) FROM ledger_run WHERE name = 'alive'").fetchone()
        wait_for(lambda: time.time() > until + 1)

    def the_silent_one_has_lapsed():
        assert project.agent.post("/runs/alive/heartbeat", {"attempt": 1}).json["decision"] == "go"
        return project.viewer.get("/runs/dead").json["reason"] == "lease_expired"

    wait_for(the_silent_one_has_lapsed)
    assert [event["type"] for event in project.viewer.get("/runs/alive/events").json["items"]] == ["start"]
