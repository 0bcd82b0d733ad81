"""Writes a small ledger as this version stores it, for every later version to open.

    TEST_BACKEND=sqlite python -m tests.released.make format-4
    TEST_BACKEND=postgres python -m tests.released.make format-4

Add a folder for each release that changes the format or the tables. Never make a released one again.
"""

import gzip
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import django

from ledger.core.rules.recovery import decisions
from tests.support import backend

SEAL_KEYS = ("0a" * 32, "0b" * 32)  # The old one, and the one that it handed over to. They sign nothing else.


def write_history():
    from django.conf import settings

    from ledger.accounts import projects
    from ledger.audit import seals
    from ledger.audit.erase import erase_run
    from ledger.decisions import single
    from ledger.delivery import actions
    from tests.support.desk import PROBE, UNDO, Desk

    desk = Desk(projects.ensure_project("shop", "oncall"), time)
    done = desk.managed("completed", title="Bestellung für 🙂", labels={"tier": 1}, budget={"tokens": 9000})
    done.plan(charge={"group": "order", "undo": UNDO}, mail={"group": "order", "after": ["charge"]})
    done.do("charge", key="charge:1", args={"cents": 2**64, "note": "a\0b\ud800"}, result={"rate": 0.1})
    done.do("mail", effect="irreversible", resource="cus_81", usage={"tokens": 120, "cost": 0.002})
    done.send("checkpoint", state={"page": 2})
    done.finish(result="sent")
    seals.seal(desk.project)

    undone = desk.managed("compensated", lease=1)
    undone.send("conflict", cause="stale read", action="reread")
    undone.do("reserve", key="reserve:1", undo=UNDO)
    undone.ask("charge", undo=UNDO)
    while undone.status == "active":
        actions.sweep()
    undone.repair("charge", "applied", result={"id": "ch_2"})
    undone.approve()
    desk.undo_all()

    stuck = desk.managed("interrupted")
    stuck.ask("charge", key="charge:1", args={"cents": 2**64, "note": "a\0b\ud800"})
    stuck.do("ship", "unknown", key="ship:1")
    stuck.plan(mail={"probe": PROBE})
    stuck.finish("failed", reason="The carrier timed out")
    single.decide(stuck.row, decisions.note, "oncall", "Asked the carrier")

    erased = desk.managed("erased", labels={"customer": "cus_82"})
    erased.do("mail", key="welcome:cus_82", args={"to": "cus_82"})
    erased.finish()
    erase_run(erased.row, "oncall", "The customer asked")
    write_gates(desk)
    write_rollback(desk)
    settings.AFTERLOG_SEAL_KEYS = SEAL_KEYS[::-1]
    seals.rotate("oncall")
    return desk.project


def write_gates(desk):
    """Nothing is left waiting, as that would expire."""
    desk.gate("large-refunds", tool="refund", when="args.cents > 100", then="approve", expires=10)
    desk.gate("no-deletes", tool="delete", then="deny")
    desk.gate("few-texts", tool="text", then="limit", max=5, per=60)
    desk.stop(tool="publish")
    gated = desk.managed("gated")
    desk.decide(gated.ask("approved", tool="refund", args={"cents": 500}))
    gated.do("approved", tool="refund", args={"cents": 500})
    desk.decide(gated.ask("denied", tool="refund", args={"cents": 900}), approved=False)
    assert gated.ask("denied", tool="refund", args={"cents": 900})["reason"] == "denied"
    assert gated.ask("delete")["reason"] == "denied"
    gated.do("text")
    gated.finish()


def write_rollback(desk):
    """Two runs write to one resource, with long values, and a third's write to another stands."""
    from ledger.decisions import rollbacks, selection

    for name in ("first", "second"):
        run, page = desk.managed(name), {"path": "terms.md", "text": f"The {name} draft. " * 60}
        undo = {"tool": "restore", "args": page}
        run.do("edit", resource="terms", args=page, undo=undo, result=page, context={"user_message": "Mend the terms"})
        run.finish()
    review = selection.review(desk.project, selection.Selection(tool="edit"))
    rollbacks.approve(desk.project, "oncall", "A bad deploy", review, review.plan.digest)
    assert desk.undo_all() == ["edit", "edit"]
    standing = desk.managed("standing")
    grant = standing.send("intent", tool="price", resource="prices", args={"table": "9.99 " * 200})
    standing.tell(grant["step"], result={"table": "8.99 " * 200})
    standing.finish()


def lasting(fields):
    """Without the server's address, or how much of a limit is used just now."""
    return {name: value for name, value in fields.items() if name not in ("url", "used")}


def write_folder(folder):
    from django.test import Client

    from afterlog.runtime.migrate import migrate
    from ledger.accounts import api_keys, users
    from ledger.audit import seals
    from ledger.audit.export import export

    migrate()
    project = write_history()
    keys = {
        "agent": api_keys.create_key(project, "agent", "oncall", None),
        "admin": api_keys.create_key(project, "admin", "oncall", users.ensure_user("oncall")),
    }
    (folder / "export.jsonl").write_text("".join(export(project, "oncall")))
    (folder / "seal.json").write_text(seals.seal(project, whole=True).line + "\n")
    client = Client(headers={"Authorization": f"Bearer {keys['admin']}", "Host": "localhost"})
    answers = {}
    paths = ["/gates", "/stops", "/approvals", "/resources/terms", "/resources/prices"]
    paths += (f"/rollbacks/{one['rollback']}" for one in client.get("/api/v1/rollbacks").json()["items"])
    for run in client.get("/api/v1/runs").json()["items"]:
        paths += (f"/runs/{run['run']}{part}" for part in ("", "/steps", "/actions"))
    for path in paths:
        answer = client.get(f"/api/v1{path}")
        assert answer.status_code == 200, path
        answers[path] = json.loads(answer.content, object_hook=lasting)
    (folder / "answers.json").write_text(json.dumps({"keys": keys, "answers": answers}) + "\n")


def main(name):
    folder = Path(__file__).parent / name / ("postgres" if backend.ON_POSTGRES else "sqlite")
    folder.mkdir(parents=True)
    postgres = backend.Postgres() if backend.ON_POSTGRES else None
    with tempfile.TemporaryDirectory() as home:
        url = postgres.new_database() if postgres else ""
        os.environ.update(AFTERLOG_HOME=home, DATABASE_URL=url, AFTERLOG_SEAL_KEYS=SEAL_KEYS[0], CELERY_BROKER_URL="")
        os.environ["DJANGO_SETTINGS_MODULE"] = "afterlog.settings"
        try:
            django.setup()
            write_folder(folder)
            django.db.connection.close()
            if postgres:
                data = subprocess.check_output([backend.postgres_folder() / "pg_dump", "--no-owner", url])
            else:
                data = Path(home, "afterlog.sqlite3").read_bytes()
            (folder / "database.gz").write_bytes(gzip.compress(data, mtime=0))
        finally:
            if postgres:
                postgres.close()


if __name__ == "__main__":
    main(sys.argv[1])
