"""Erasing on a running server, and looking for the values everywhere afterwards."""

import random
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from tests.support import backend, manual, stored
from tests.support.scenes import assert_problem, send
from tests.support.visitor import Visitor
from tests.support.waiting import wait_for

pytestmark = pytest.mark.extended


def files_holding(server, value):
    found = []
    for path in server.home.rglob("*"):
        try:
            if value.encode() in stored.readable(path.read_bytes()):
                found.append(path.name)
        except (IsADirectoryError, FileNotFoundError):  # Messages come and go.
            continue
    return found


def fill(project, customers, steps):
    """Rows of many sizes that lie between other customers' and grow, so that SQLite moves them between pages."""
    chance, events = random.Random(6), []
    for number in range(steps):
        for run, mark in customers.items():
            step = {"run": run, "step": f"s{number}", "tool": "charge"}
            text = mark * (chance.choice([1, 3, 10, 30]) if number % 20 else 2_000)
            told = {"key": f"{mark}{number}", "resource": mark, "undo": {"tool": "refund", "args": mark}}
            events += [
                {"type": "intent", **step, **told, "args": {"to": mark}, "run_title": f"{mark} {number}"},
                {"type": "receipt", **step, "outcome": "unknown", "error": text, "labels": {"customer": mark}},
                {"type": "receipt", **step, "outcome": "ok", "result": text * 2},
            ]
    for phase in (events[::3], events[1::3], events[2::3]):  # Within one request, a row is written only once.
        chance.shuffle(phase)
        send(project.agent, *phase)
    send(project.agent, *({"type": "finish", "run": run, "outcome": "ok"} for run in customers))


def shell(server, code):
    return server.cli("shell", "--no-imports", "-c", code)


def test_after_an_erasure_the_values_are_in_no_file_page_answer_or_export(server):
    project, gone, kept = server.new_project(), "to-be-forgotten.", "to-be-remembered."
    fill(project, {"order": gone, "other": kept}, 200)
    visitor = Visitor(project)

    def shown():
        pages = ["", "runs", "runs/order", "runs/order?step=s3", "runs/order/undo", "audit", "audit.csv"]
        paths = ["/runs", "/steps?tool=charge", "/decisions"]
        paths += [f"/runs/order{part}" for part in ("", "/steps", "/events", "/brief", "/actions")]
        return "".join(
            [*(visitor.page(page).words for page in pages), *(project.viewer.get(path).text for path in paths)]
        )

    assert gone in shown()
    assert backend.ON_POSTGRES or files_holding(server, gone)
    printed = server.quick_cli("erase", "--project", project.name, "--label", f"customer={gone}", "--reason", "Asked")
    assert "Erased 601 payloads of 1 run." in printed

    assert files_holding(server, gone) == []
    if backend.ON_POSTGRES:
        for snippets in manual.editions("docs/how-to/erasure.md", "sql").values():
            (sql,) = snippets["sql"]
            shell(server, f"from ledger.db.sql import execute; execute({sql!r})")
    exported = server.cli("export", "--project", project.name)
    for text in (shown(), exported):
        assert gone not in text
        assert kept in text
    assert gone not in server.output
    server.quick_cli("verify", "--project", project.name)
    again = {"run": "next", "step": "s", "tool": "charge", "key": f"{gone}3", "args": {"to": gone}}
    answer = project.agent.post("/intents", again).json["results"][0]
    assert (answer["decision"], answer["result_missing"]) == ("done", True)


def test_the_api_erases_by_run_or_label_and_refuses_what_is_unclear(server):
    project, mark = server.new_project(), "erased-by-the-api."
    fill(project, {"order": mark}, 2)
    body = {"label": f"customer={mark}", "reason": "Asked"}
    for unclear in (body | {"run": "order"}, {"reason": "Asked"}, body | {"dryrun": True}):
        assert_problem(project.admin.post("/erasures", unclear), 422)
    assert_problem(project.admin.post("/erasures", body | {"label": "customer=nobody"}), 404, "not_found")
    items = [{"run": "order", "status": "completed", "payloads": 7, "repeated": False}]
    for dry_run in (True, False):
        assert project.viewer.get("/runs/order").json["erased_by"] is None
        answer = project.admin.post("/erasures", body | {"dry_run": dry_run}).json
        assert answer == {"items": items, "dry_run": dry_run, "pending": None}
    assert project.viewer.get("/runs/order").json["erased_by"] == project.users["admin"]
    assert files_holding(server, mark) == []


@pytest.mark.sqlite_only
def test_a_reader_that_holds_the_log_is_reported_and_the_worker_finishes_the_job(server):
    project, mark = server.new_project(), "held-by-a-reader."
    fill(project, {"order": mark}, 2)
    impatient = f"""
from functools import partial
from django.core.management import call_command
from ledger.audit import sqlite_scrub
sqlite_scrub.clear = partial(sqlite_scrub.clear, patience=0)
call_command("erase", "--project={project.name}", "--run=order", "--reason=Asked")
"""
    database = server.home / "afterlog.sqlite3"
    with closing(sqlite3.connect(database, isolation_level=None, timeout=30)) as reader:
        reader.executescript("BEGIN; SELECT count(*) FROM ledger_payload")
        done = server.run("shell", "-c", impatient)
        assert project.viewer.get("/runs/order").json["erased_at"]
        assert done.returncode == 1
        assert "still reading the old data" in done.stderr
        reader.execute("ROLLBACK")
        reader.execute("UPDATE ledger_residue SET due_at = 0")  # As half a minute later.
    shell(server, "from ledger.tasks import retain; retain.delay()")
    wait_for(lambda: not files_holding(server, mark))


def test_the_worker_applies_the_retention_rule(server):
    project = server.new_project()
    fill(project, {"order": "past-its-time."}, 1)
    shell(
        server,
        f"""
from django.conf import settings
from celery import current_app
from ledger.models import Project
Project.objects.filter(slug="{project.name}").update(retention_days=0)  # Less than the page allows.
current_app.send_task(settings.CELERY_BEAT_SCHEDULE["retain"]["task"])
""",
    )
    wait_for(lambda: project.viewer.get("/runs/order").json["erased_by"] == "afterlog")


@manual.runs("docs/how-to/erasure.md", "sh")
def test_the_documented_commands_run(snippets, server):
    script = "".join(snippets["sh"]).replace("--project crm", f"--project {server.new_project().name}")
    env = server.env | {"PATH": f"{Path(sys.executable).parent}:{server.env['PATH']}", "AFTERLOG_URL": server.url}
    printed = subprocess.check_output(["sh", "-eu", "-c", script], env=env, text=True)
    said = ("Would erase 1 payload of 1 run", "Erased 1 payload of 1 run", "erased already", '"repeated"')
    assert [words for words in said if words not in printed] == []
    assert files_holding(server, "cus_81@example.com") == []
