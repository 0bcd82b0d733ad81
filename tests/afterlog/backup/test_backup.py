"""Backups of a real server under writes, and what a restore makes of them."""

import itertools
import json
import os
import sqlite3
import stat
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from zipfile import ZipFile

import pytest
from django.core.management import CommandError

from afterlog.backup import archive
from tests.support import backend, manual
from tests.support.scenes import call, interrupted, recover, repair, send, steps_of
from tests.support.server import Installation, Server
from tests.support.waiting import wait_for

BACK_UP, RESTORE, DUMP, LOAD = range(4)  # The order of the snippets in the manual.
KEY = ("key", "create", "--project", "shop", "--role", "agent")


def follow_the_docs(script, installation, folder, **env):
    programs = [Path(sys.executable).parent, backend.postgres_folder(), installation.env["PATH"]]
    env = installation.env | env | {"PATH": os.pathsep.join(map(str, filter(None, programs)))}
    return subprocess.check_output(["sh", "-eu", "-c", script], env=env, cwd=folder, text=True)


def refused(installation, *arguments):
    done = installation.run(*arguments)
    assert done.returncode == 1
    assert "Traceback" not in done.stderr
    return done.stderr


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    """An installation whose seal keys come from the environment, and its backup."""
    folder = tmp_path_factory.mktemp("small")
    installation = Installation(folder / "home", {"AFTERLOG_SEAL_KEYS": "7" * 64})
    installation.cli(*KEY)
    installation.file = folder / "backup.zip"
    installation.said = installation.cli("backup", installation.file)
    return installation


@pytest.mark.sqlite_only
@pytest.mark.extended
@manual.runs("docs/how-to/backup.md", "sh")
def test_a_backup_made_under_writes_restores_to_a_server_that_works(snippets, start_server, tmp_path):
    server = start_server()
    project = server.new_project()
    interrupted(project.agent)
    repair(project.operator)
    assert recover(project.operator, "order", "compensate").status == 202
    (tmp_path / "before.json").write_text(server.quick_cli("seal", "--project", project.name))
    project.link()
    written, stop = [], threading.Event()

    def write():
        for number in itertools.takewhile(lambda _: not stop.is_set(), itertools.count()):
            send(project.agent, *call("busy", f"s{number}", key=f"charge:{number}", result=number))
            written.append(f"s{number}")

    with ThreadPoolExecutor() as pool:
        writer = pool.submit(write)
        try:
            wait_for(lambda: written)
            before = set(written)
            follow_the_docs(snippets["sh"][BACK_UP], server, tmp_path)
            during = len(written)
            wait_for(lambda: len(written) > during + 1)
        finally:
            stop.set()
        writer.result()
    (tmp_path / "after.json").write_text(server.quick_cli("seal", "--project", project.name))
    restored = Server(tmp_path / "restored", {})

    said = follow_the_docs(snippets["sh"][RESTORE], restored, tmp_path)

    assert stat.S_IMODE((tmp_path / "afterlog.zip").stat().st_mode) == 0o600
    assert "Stopped 2 unfinished runs" in said
    assert "is intact" in said
    for name in ("secret", "seal-keys"):
        assert (restored.home / name).read_text() == (server.home / name).read_text()
        assert stat.S_IMODE((restored.home / name).stat().st_mode) == 0o600
    restored.start()
    try:
        agent = replace(project.agent, base=restored.anonymous.base)
        kept = steps_of(agent, "busy")
        assert before <= kept.keys() < set(written)
        assert {step["state"] for step in kept.values()} == {"committed"}
        wait_for(lambda: agent.get("/overview").json["totals"]["writes"] == len(kept) + 1)
        admin = replace(project.admin, base=agent.base)
        assert send(agent, call("early", "s", key="charge:lost")[0])[0]["reason"] == "stopped"
        (placed,) = admin.get("/stops").json["items"]
        assert admin.send("DELETE", f"/stops/{placed['stop']}").status == 200
        (again,) = agent.post("/events", call("new", "s", key="charge:0")[0]).json["results"]
        assert (again["decision"], again["result"]) == ("done", 0)
        assert agent.post("/actions/claim", {"agent": "shop"}).status == 204
        assert steps_of(agent, "order")["reserve"]["reason"] == "undo_unknown"
        assert json.loads(restored.quick_cli("seal", "--project", project.name))
        assert "is intact" in restored.quick_cli("verify", "--seal", str(tmp_path / "before.json"))
        assert "No differences" in restored.quick_cli("rebuild", "--check")
    finally:
        restored.stop()
    lost = restored.run("verify", "--seal", tmp_path / "after.json")
    assert (lost.returncode, "busy" in lost.stdout) == (1, True)
    with closing(sqlite3.connect(restored.home / "afterlog.sqlite3")) as database:
        assert database.execute("SELECT count(*) FROM ledger_signinlink").fetchone() == (0,)
        assert database.execute("SELECT count(*) FROM ledger_event WHERE record LIKE '%\"restored\"%'").fetchone() == (
            1,
        )
        with pytest.raises(sqlite3.IntegrityError, match="append-only"):
            database.execute("DELETE FROM ledger_event")


@pytest.mark.extended
@pytest.mark.sqlite_only
def test_a_backup_replaces_a_file_only_when_told_and_never_invents_a_database(small, tmp_path):
    file = tmp_path / "taken.zip"
    file.write_text("precious")

    assert "--overwrite" in refused(small, "backup", file)
    assert "would be lost with it" in refused(small, "backup", small.home / "backup.zip")
    assert "no database" in refused(Installation(tmp_path / "wrong", {}), "backup", file, "--overwrite")
    assert file.read_text() == "precious"

    small.cli("backup", file, "--overwrite")
    assert archive.read(file).files.keys() == {"afterlog.sqlite3", "secret"}
    assert {path.name for path in tmp_path.iterdir()} == {"taken.zip", "wrong"}


@pytest.mark.extended
@pytest.mark.sqlite_only
def test_a_failed_restore_can_be_repeated_and_a_finished_one_cannot(small, tmp_path):
    target, cut = Installation(tmp_path / "home", {}), tmp_path / "cut.zip"
    cut.write_bytes(small.file.read_bytes()[:-100])

    assert "cut short" in refused(target, "restore", cut)
    said = target.cli("restore", small.file)
    before = (target.home / "afterlog.sqlite3").read_bytes()

    assert "AFTERLOG_SEAL_KEYS comes from the environment" in small.said
    assert "AFTERLOG_SEAL_KEYS is not in the backup" in said
    assert "never overwrites" in refused(target, "restore", small.file)
    assert (target.home / "afterlog.sqlite3").read_bytes() == before
    assert {path.name for path in target.home.iterdir()} == {"afterlog.sqlite3", "secret", "migrate.lock"}


@pytest.mark.extended
@pytest.mark.sqlite_only
@pytest.mark.parametrize(
    ("change", "why"),
    [
        (lambda files, manifest: files.update(secret=b"other"), "its secret is not the one"),
        (lambda files, manifest: files.pop("secret"), "cut short or damaged"),
        (lambda files, manifest: manifest.update(format=2, files=None), "newer Afterlog"),
        (lambda files, manifest: manifest.update(kind="browser-extension"), "is not a file that"),
        (lambda files, manifest: manifest["files"].update({"../outside": ""}), "is not a file that"),
    ],
)
def test_a_changed_or_foreign_archive_is_refused(small, tmp_path, change, why):
    with ZipFile(small.file) as original:
        files = {name: original.read(name) for name in original.namelist()}
    manifest = json.loads(files.pop("manifest.json"))
    change(files, manifest)
    with ZipFile(tmp_path / "changed.zip", "w") as changed:
        for name, content in ({"manifest.json": json.dumps(manifest)} | files).items():
            changed.writestr(name, content)

    with pytest.raises(CommandError, match=why):
        archive.read(tmp_path / "changed.zip", tmp_path)
    with pytest.raises(CommandError, match="is not a file that"):
        archive.read(small.home / "afterlog.sqlite3")


@pytest.mark.postgres_only
@manual.runs("docs/how-to/backup.md", "sh")
def test_the_documented_dump_and_restore_keep_the_record_the_keys_and_the_triggers(
    snippets, installation, postgres, tmp_path
):
    import psycopg

    log = tmp_path / "log.jsonl"
    log.write_text("\n".join(map(json.dumps, [*call("order", "a"), call("order", "b")[0]])))
    installation.cli("import", "--project", "shop", log)
    (tmp_path / "seal.json").write_text(installation.cli("seal", "--project", "shop"))
    assert "pg_dump" in refused(installation, "backup", tmp_path / "backup.zip")
    url = postgres.new_database()
    restored = Installation(tmp_path / "restored", {"DATABASE_URL": url})

    follow_the_docs(snippets["sh"][DUMP], installation, tmp_path)
    said = follow_the_docs(snippets["sh"][LOAD], restored, tmp_path)

    assert "Stopped 1 unfinished run" in said
    assert "is intact" in restored.cli("verify", "--seal", tmp_path / "seal.json")
    assert restored.cli("seal", "--project", "shop")
    for statement in ("UPDATE ledger_event SET actor = ''", "DELETE FROM ledger_event", "TRUNCATE ledger_event"):
        with psycopg.connect(url) as database, pytest.raises(psycopg.IntegrityError, match="append-only"):
            database.execute(statement)
