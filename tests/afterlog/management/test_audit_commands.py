"""`seal`, `export` and `verify` as an operator and an auditor run them."""

import gzip
import io
import json
import subprocess
import sys
from pathlib import Path

import pytest
from django.core.management import CommandError, call_command

from ledger.models import Project
from tests.support import manual
from tests.support.desk import Clock, Desk
from tests.support.receivers import Hook
from tests.support.server import Installation
from tests.support.waiting import wait_for


def afterlog(*arguments):
    printed = io.StringIO()
    try:
        call_command(*map(str, arguments), stdout=printed)
    except CommandError as error:
        return f"{printed.getvalue()}exit {error.returncode}: {error}"
    return printed.getvalue()


@pytest.fixture
def files(db, settings, tmp_path, monkeypatch):
    settings.AFTERLOG_HOME = tmp_path
    monkeypatch.chdir(tmp_path)
    Desk(Project.objects.create(slug="shop"), Clock()).managed("bestellung-ü").do("charge", args={"cents": 18400})
    Path("export").write_text(afterlog("export", "--project", "shop"))
    Path("seal").write_text(afterlog("seal", "--project", "shop"))


def rewritten(text, **style):
    return "".join(json.dumps(json.loads(line), **style) + "\n" for line in text.splitlines())


def test_files_as_people_keep_them_give_the_same_verdict(files):
    clean = afterlog("verify", "--file", "export", "--seal", "seal")
    assert clean.startswith("Project shop is intact: 4 events in 2 chains")
    ways = [
        lambda text: gzip.compress(text.encode()),
        lambda text: text.replace("\n", "\r\n").encode("utf-16"),
        lambda text: text.replace("\n", "\n\n").strip().encode("utf-8-sig"),
        lambda text: rewritten(text, indent=2, sort_keys=True, ensure_ascii=False).encode(),
        lambda text: json.dumps(list(map(json.loads, text.splitlines())), indent=2).encode(),
    ]
    for way in ways:
        for name in ("export", "seal"):
            Path(f"kept-{name}").write_bytes(way(Path(name).read_text()))
        assert afterlog("verify", "--file", "kept-export", "--seal", "kept-seal") == clean


def test_a_mistake_is_named(files):
    export, seal = Path("export").read_text(), Path("seal").read_text()
    Path("edited").write_text(export.replace("18400", "184"))
    Path("short").write_text(export[:-300])
    Path("newer").write_text(export.replace('"v":1', '"v":2', 1))
    Path("quoted").write_text(export.replace('"v":1', '"v":"1"', 1))
    Path("damaged").write_text(seal.replace('"number\\":', '"number\\":1'))
    Path("empty").touch()
    for arguments, said in {
        "verify --file edited": "Run bestellung-ü, seq 2: Its payload was changed",
        "verify --file short": "cut short",
        "verify --file newer": "version 2",
        "verify --file quoted": "not a version number",
        "verify --file empty": "does not begin as an export",
        "verify --file absent": "Cannot read absent",
        "verify --file seal": "Give it as --seal",
        "verify --file export --project other": "not an export of project other",
        "verify --seal export": "Give it as --file",
        "verify --seal damaged": "does not match its hash",
        "verify --seal empty": "There is no seal in empty",
        "verify --seal seal --project other": "seals given are of project shop",
        "verify --project other": "There is no project 'other'. There are: shop",
        "export --project shop --run other": "has no run other",
        "seal --project shop --key-lost": "goes with --rotate",
    }.items():
        printed = afterlog(*arguments.split())
        assert (said in printed, "exit 1" in printed) == (True, True), printed


@pytest.mark.extended
@manual.runs("docs/how-to/audit.md", "sh")
def test_beat_seals_and_copies_and_the_manual_works_as_pasted(snippets, start_server, tmp_path):
    with Hook() as hook:
        elsewhere = {"AFTERLOG_SEAL_FOLDER": tmp_path / "seals", "AFTERLOG_SEAL_URL": hook.url}
        server = start_server(AFTERLOG_SEAL_SECONDS=0.5, **elsewhere)
        key = server.quick_cli("key", "create", "--project", "shop", "--role", "agent")
        agent = type(server.anonymous)(server.anonymous.base, key)
        assert agent.post("/intents", {"run": "order-7", "step": "mail", "tool": "send"}).status == 200
        wait_for(lambda: any("order-7" in message["data"]["text"] for message in hook.messages))
    (tmp_path / "body").write_text(json.dumps(hook.messages[-1]))

    script = "".join(snippets["sh"])
    env = server.env | {"PATH": f"{Path(sys.executable).parent}:{server.env['PATH']}"}
    printed = subprocess.check_output(["sh", "-eu", "-c", script], env=env, cwd=tmp_path, text=True)
    assert (printed.count("Project shop is intact"), printed.count("Run order-7 of project shop is intact")) == (2, 1)

    auditor = Installation(tmp_path / "auditor", {"DATABASE_URL": "sqlite:////nowhere/at/all"})
    held = ("--seal", tmp_path / "body", *sorted((tmp_path / "seals/shop").glob("0*.json"))[:1])
    with auditor.spawn("verify", "--file", "-", *held, stdin=subprocess.PIPE) as process:
        said, complaint = process.communicate((tmp_path / "shop.jsonl").read_text())
    assert (process.returncode, "kept elsewhere" in said) == (0, True), said + complaint
    assert "is intact" in server.quick_cli("verify", "--seal", str(tmp_path / "seals"))


def test_a_projects_export_cut_down_to_one_run_says_that_it_is_one_runs(files):
    heading, *lines, end = map(json.loads, Path("export").read_text().splitlines())
    kept = [heading | {"run": "bestellung-ü"}, *(line for line in lines if line.get("run") != "/project")]
    Path("one").write_text(json.dumps([*kept, end | {"events": 3}]))
    said = afterlog("verify", "--file", "one", "--seal", "seal")
    assert said.startswith("Run bestellung-ü of project shop is intact: 3 events")
    assert "other runs were not checked" in said
