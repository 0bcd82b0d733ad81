"""What the data folder gives away: its files' modes, and the secrets in its database."""

import sqlite3
import stat
from contextlib import closing

import pytest
from django.db import connection

from afterlog.doctor import background_work
from ledger.alerts import channels
from ledger.core.errors import BadConfiguration
from ledger.delivery import executors
from ledger.models import Channel, Executor
from tests.support.pages import Site, words
from tests.support.server import Installation, Server

URL = "http://127.0.0.1:1/s3cret"
SIGNING = "whsec_czNjcmV0czNjcmV0czNjcmV0"
READ = (
    "from ledger.models import *; print([(e.url, e.secret) for e in Executor.objects.all()], Channel.objects.get().url)"
)


def open_to_others(home):
    return [path.name for path in home.rglob("*") if path.exists() and stat.S_IMODE(path.stat().st_mode) & 0o077]


def test_secrets_are_encrypted_and_another_key_is_named_and_loses_nothing(db, settings):
    site, key = Site(), settings.SECRET_KEY
    secret = executors.register(site.project, "shop", URL, "test")
    channels.add(site.project, URL, "test")
    with connection.cursor() as cursor:
        cursor.execute("SELECT e.url, e.secret, c.url FROM ledger_executor e, ledger_channel c")
        stored = str(cursor.fetchone())
    assert ("s3cret" in stored, secret in stored) == (False, False)

    settings.SECRET_KEY = "another"
    with pytest.raises(BadConfiguration, match="AFTERLOG_SECRET_KEY"):
        executors.ping(site.project, "shop", "test")
    assert "AFTERLOG_SECRET_KEY" in str(channels.send_test(Channel.objects.get(), "test"))
    assert ["AFTERLOG_SECRET_KEY" in str(one) for one in background_work.addresses()] == [True, True]
    assert "another secret key" in words(site.person("admin").get("/p/shop/settings/executors"))
    Executor.objects.get().save()

    settings.SECRET_KEY = key
    assert (Executor.objects.get().url, Executor.objects.get().secret, Channel.objects.get().url) == (URL, secret, URL)


@pytest.mark.extended
@pytest.mark.sqlite_only
def test_an_old_installation_and_its_backup_come_out_private_and_encrypted(tmp_path):
    old, restored = Installation(tmp_path / "old", {}), Installation(tmp_path / "restored", {})
    old.home.mkdir(0o755)
    old.cli("migrate", "ledger", "0012")
    assert open_to_others(old.home) == []
    file = old.home / "afterlog.sqlite3"
    with closing(sqlite3.connect(file)) as database, database:
        database.executescript(f"""
            INSERT INTO ledger_project (id, slug, secret, pickup_seconds, allow_auto_resume, second_person, trace_url,
                gates_version, created_at) VALUES (1, 'shop', '00', 900, 1, 0, '', '', '2026-01-01 00:00:00');
            INSERT INTO ledger_executor (project_id, agent, url, secret)
                VALUES (1, 'a', '{URL}', '{SIGNING}'), (1, 'b', '', '');
            INSERT INTO ledger_channel (project_id, url, service, label, name, remind_minutes, last_error)
                VALUES (1, '{URL}', 'Webhook', '', '', 0, '');
        """)
    file.chmod(0o644)
    old.cli("backup", tmp_path / "backup.zip")
    old.run("backup", tmp_path / "keyless.zip", AFTERLOG_SECRET_KEY="elsewhere")

    old.cli("seal", "--project", "shop")
    assert "Set AFTERLOG_SECRET_KEY" in restored.run("restore", tmp_path / "keyless.zip").stderr
    restored.cli("restore", tmp_path / "backup.zip")

    for one in (old, restored):
        assert open_to_others(one.home) == []
        stored = b"".join(path.read_bytes() for path in one.home.iterdir())
        assert (b"s3cret" in stored, SIGNING.encode() in stored) == (False, False)
        assert one.cli("shell", "-v", "0", "-c", READ) == f"{[(URL, SIGNING), ('', '')]} {URL}"


@pytest.mark.extended
@pytest.mark.sqlite_only
def test_a_running_server_keeps_its_files_private_in_an_open_folder(tmp_path):
    server = Server(tmp_path / "home", {})
    server.home.mkdir(0o755)
    server.start()
    try:
        assert (server.home / "afterlog.sqlite3-wal").exists()
        assert open_to_others(server.home) == []
    finally:
        server.stop()


@pytest.mark.postgres_only
def test_a_shared_database_is_not_encrypted_under_one_machines_own_key(installation):
    import psycopg

    installation.cli("migrate", "ledger", "0012")
    with psycopg.connect(installation.env["DATABASE_URL"]) as database:
        database.execute(f"""
            INSERT INTO ledger_project (id, slug, secret, pickup_seconds, allow_auto_resume, second_person, trace_url,
                gates_version, created_at) VALUES (1, 'shop', '00', 900, TRUE, FALSE, '', '', now());
            INSERT INTO ledger_executor (project_id, agent, url, secret) VALUES (1, 'a', '{URL}', '{SIGNING}');
        """)
    refused = installation.run("seal", "--project", "shop")
    assert ("Set AFTERLOG_SECRET_KEY" in refused.stderr, "Traceback" in refused.stderr) == (True, False)
    assert installation.run("seal", "--project", "shop", AFTERLOG_SECRET_KEY="k" * 64).returncode == 0
