"""`afterlog doctor`, on a ledger that is well and on one that is broken in each way."""

import socket
import time

import pytest
from django.core.management import call_command
from django.db import connection

from afterlog.doctor.run_checks import examine
from afterlog.runtime.migrate import make_private
from ledger.alerts import channels
from ledger.audit import seal_copies, seals
from ledger.db import liveness
from ledger.delivery import executors
from ledger.models import Action, Check
from tests.support.backend import ON_POSTGRES, free_port
from tests.support.pages import Site
from tests.support.server import Installation

# The tests' own PostgreSQL runs without fsync, and the disk is not ours to judge.
GIVEN = {"disk", "durability"} if ON_POSTGRES else {"disk"}


@pytest.fixture
def site(db, settings, tmp_path):
    settings.AFTERLOG_HOME = tmp_path
    site = Site()
    site.begin()
    seals.seal(site.project)
    for part in (liveness.SWEEP, liveness.WEB):
        liveness.beat(time.time() + 600, part)
    return site


def faults():
    found = [(check, finding) for check, finding in examine() if finding.grade == "fault" and check not in GIVEN]
    assert all(finding.mend and "The check failed" not in finding.text for _, finding in found), found
    return {check: f"{finding.text} {finding.mend}" for check, finding in found}


@pytest.fixture(autouse=True)
def private_database(django_db_setup):
    """Django made the tests' database, where a command of Afterlog's would have."""
    make_private()


def test_a_sound_ledger_has_no_fault_and_the_doctor_writes_nothing(site):
    statements = []
    with connection.execute_wrapper(lambda run, sql, *rest: statements.append(sql) or run(sql, *rest)):
        assert faults() == {}
    assert {sql.split()[0] for sql in statements} <= {"SELECT", "PRAGMA"}


def test_each_fault_is_named_with_its_mend(site, settings, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/s3cret"
        executors.register(site.project, "packer", url, "admin")
        assert faults() == {}
        settings.AFTERLOG_ALLOWED_NETWORKS = []
        (tmp_path / "seal-keys").chmod(0o644)
        settings.AFTERLOG_SEAL_FOLDER = tmp_path / "not" / "mounted"
        seal_copies.send_all()
        Check.objects.create(project=site.project, checked_at=time.time(), problems=["Run order is cut short."])
        numbers = {"seq": 1, "position": 0, "created_at": 1, "due_at": 1, "tries": 0, "over": 0}
        Action.objects.create(id="a", run=site.run(), type="resume", open=True, uncertain=False, **numbers)
        liveness.beat(time.time() - 100)
        with connection.cursor() as cursor:
            cursor.execute(
                "DROP TRIGGER ledger_payload_kept ON ledger_payload"
                if ON_POSTGRES
                else "DROP TRIGGER ledger_payload_no_update"
            )
        found = faults()
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()
    expected = {
        "folder": "chmod 600",
        "triggers": "ledger_payload",
        "processes": "Start `afterlog beat`",
        "actions": "a resume of shop/order",
        "outgoing": "AFTERLOG_ALLOWED_NETWORKS",
        "seals": "Cannot write to",
        "verification": "cut short",
    }
    assert found.keys() == expected.keys()
    assert all(words in found[check] for check, words in expected.items()), found
    assert "s3cret" not in str(found)


def test_a_lost_seal_key_a_dead_worker_and_a_forbidden_channel_are_told(site, settings, tmp_path):
    channels.add(site.project, "http://127.0.0.1:1/s3cret", "admin")
    settings.AFTERLOG_ALLOWED_NETWORKS = []
    (tmp_path / "seal-keys").unlink()
    liveness.beat(time.time() - 100)
    (tmp_path / "broker").mkdir()
    (tmp_path / "broker" / "one.sweep.msg").touch()
    found = faults()
    assert "--key-lost" in found["seals"]
    assert "no worker takes them" in found["processes"]
    assert "Channel" in found["outgoing"]


def test_a_database_that_a_later_version_migrated_stops_commands_but_not_the_doctor(site):
    with connection.cursor() as cursor:
        cursor.execute("INSERT INTO django_migrations (app, name, applied) VALUES ('ledger', '0099_x', '2030-01-01')")
    assert faults().keys() == {"migrations"}
    with pytest.raises(Exception, match=r"older than its database, which has the migration ledger\.0099_x"):
        call_command("rebuild", "--check")


def test_postgresql_that_could_lose_a_commit_or_keeps_another_time_is_a_fault(site, monkeypatch):
    late = time.time() + 60
    monkeypatch.setattr("time.time", lambda: late)
    if ON_POSTGRES:
        connection.cursor().execute("SET LOCAL synchronous_commit = off")
    said = " ".join(finding.text for _, finding in examine() if finding.grade == "fault")
    assert all((words in said) == ON_POSTGRES for words in ("fsync is off", "synchronous_commit is off", "differ by"))


def test_the_doctor_neither_makes_nor_migrates_a_database(installation):
    done = installation.run("doctor")
    assert (done.returncode, done.stderr) == (1, "")
    assert ("The database lacks" if ON_POSTGRES else "There is no database") in done.stdout
    assert not list(installation.home.glob("*.sqlite3"))


def test_the_doctor_goes_on_when_the_database_and_the_broker_are_both_away(tmp_path):
    away = {
        "DATABASE_URL": f"postgres://afterlog:s3cret@127.0.0.1:{free_port()}/afterlog",
        "CELERY_BROKER_URL": f"redis://:s3cret@127.0.0.1:{free_port()}/0",
    }
    done = Installation(tmp_path / "home", away).run("doctor")
    assert (done.returncode, done.stderr) == (1, "")
    assert [line.split()[1] for line in done.stdout.splitlines() if line.startswith("fault")] == ["database", "broker"]
    assert "s3cret" not in done.stdout
