"""What a released version stored must open, whole, in this one. Mend the code or add a migration, never the fixture."""

import gzip
import json
import subprocess
from pathlib import Path

import pytest

from tests.released.make import SEAL_KEYS
from tests.support import backend, outsider
from tests.support.caller import Caller
from tests.support.forgery import verify_export
from tests.support.waiting import wait_for

FOLDERS = sorted(Path(__file__).parent.glob(f"format-*/{'postgres' if backend.ON_POSTGRES else 'sqlite'}"))
each_format = pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: folder.parent.name)


def as_far_as(known, now):
    """`now`, without the fields that were added since."""
    if isinstance(known, dict) and isinstance(now, dict):
        return {name: as_far_as(known[name], now[name]) for name in known if name in now}
    if isinstance(known, list) and isinstance(now, list) and len(known) == len(now):
        return [as_far_as(*pair) for pair in zip(known, now, strict=True)]
    return now


def events(export):
    return [line for line in map(json.loads, export.splitlines()) if line["kind"] == "event"]


def restored(folder, tmp_path, database_env):
    """The environment for a copy of its database."""
    data = gzip.decompress((folder / "database.gz").read_bytes())
    if backend.ON_POSTGRES:
        url = database_env()["DATABASE_URL"]
        psql = [backend.postgres_folder() / "psql", "-qX", "-v", "ON_ERROR_STOP=1", url]
        subprocess.run(psql, input=b"DROP SCHEMA public CASCADE; CREATE SCHEMA public;\n" + data, check=True)
    else:
        (tmp_path / "old.sqlite3").write_bytes(data)
        url = f"sqlite:///{tmp_path / 'old.sqlite3'}"
    keys = {"AFTERLOG_SEAL_KEYS": SEAL_KEYS[1]} | ({"AFTERLOG_SECRET_KEY": "k" * 64} if backend.ON_POSTGRES else {})
    return {"DATABASE_URL": url} | keys


def assert_gates_and_resources_go_on(agent):
    asked = [
        {"tool": "refund", "args": {"cents": 700}},
        {"tool": "delete"},
        {"tool": "edit", "resource": "terms"},
        {"tool": "publish"},
    ]
    sent = [{"run": one["tool"], "step": "s"} | one for one in asked]
    results = agent.post("/intents", sent).json["results"]
    assert [result.get("reason") for result in results] == ["approval", "denied", None, "stopped"]
    assert agent.get("/runs/edit/steps").json["items"][0]["resource_version"] == 5  # After two writes and their undos.


def test_the_first_format_is_among_them():
    assert FOLDERS[0].parent.name == "format-1"


@each_format
def test_its_export_verifies(folder):
    export, seal = (folder / "export.jsonl").read_text(), (folder / "seal.json").read_text()
    found = verify_export(export, seal)
    assert (found.problems, found.caveats, found.events) == ([], [], len(events(export)))
    assert outsider.verify(export, [seal]) == (True, {})


@each_format
def test_its_database_opens_verifies_and_goes_on(folder, tmp_path, database_env, start_server):
    server = start_server(**restored(folder, tmp_path, database_env))  # It ends with `rebuild --check`.
    known = json.loads((folder / "answers.json").read_text())
    agent, admin = (Caller(server.anonymous.base, known["keys"][role]) for role in ("agent", "admin"))
    for path, answer in known["answers"].items():
        assert as_far_as(answer, admin.get(path).json) == answer

    wait_for(lambda: not admin.get("/overview").json["behind"])
    figures = admin.get("/overview", since=0).json["totals"]
    runs = admin.get("/runs").json["items"]
    assert figures["writes"] >= figures["undos"] == sum(run["counts"]["compensated"] for run in runs) > 0
    orphaned = {run["run"] for run in admin.get("/runs", had="orphans").json["items"]}
    assert orphaned >= {run["run"] for run in runs if run["counts"]["orphaned"]} > set()

    asked = [
        {"step": "mail", "tool": "mail", "key": "welcome:cus_82", "args": {"to": "cus_82"}},
        {"step": "ship", "tool": "ship", "key": "ship:1"},
        {"step": "reserve", "tool": "reserve", "key": "reserve:2"},
    ]
    results = agent.post("/intents", [{"run": "later"} | one for one in asked]).json["results"]
    assert [result["decision"] for result in results] == ["done", "stop", "go"]
    if "/gates" in known["answers"]:
        assert_gates_and_resources_go_on(agent)
    now = events(server.quick_cli("export", "--project", "shop"))
    assert [event for event in events((folder / "export.jsonl").read_text()) if event not in now] == []
    assert "is intact" in server.quick_cli("verify", "--seal", str(folder / "seal.json"))
