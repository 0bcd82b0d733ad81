import subprocess

import pytest
from playwright.sync_api import expect

from dashboard.text import diffs
from tests.client.hook.laptop import PROGRAM
from tests.support.waiting import wait_for


@pytest.fixture
def executor(claude):
    with subprocess.Popen([PROGRAM, "serve"], env=claude.env, cwd=claude.home) as process:
        yield
        process.terminate()
        assert process.wait(timeout=60) == 0


@pytest.mark.extended
def test_edits_undone_from_the_dashboard_restore_the_files(claude, executor, project, ledger, page, tmp_path):
    script, new, notebook = claude.work / "run.sh", claude.work / "new" / "a.txt", tmp_path / "outside.ipynb"
    script.write_bytes(b"one\r\ntwo\r\n")
    script.chmod(0o755)
    notebook.write_bytes(b'{"cells": []}')
    claude.edit("a", "Edit", script, b"1\r\n2\r\n", old_string="one\ntwo", new_string="1\n2")
    claude.edit("b", "MultiEdit", script, b"1\r\nsecond\r\n", edits=[{"old_string": "2", "new_string": "second"}])
    claude.edit("c", "Write", new, b"fresh", content="fresh")
    claude.edit("d", "NotebookEdit", notebook, b'{"cells": ["x"]}', new_source="x", edit_mode="insert")
    claude.begin("denied", "Edit", file_path=str(script), old_string="1", new_string="0")
    claude.fire("Stop")
    ledger.reaches("idle")

    page.goto(project.link())
    page.goto(f"{ledger.run()['url'].rstrip('/')}/undo?scope=all")
    page.get_by_label("Reason").fill("Wrong approach")
    expect(page.get_by_role("button", name="Approve 4 undos")).to_be_enabled()
    page.get_by_role("button", name="Approve 4 undos").click()
    ledger.reaches("compensated")
    assert (script.read_bytes(), script.stat().st_mode & 0o777) == (b"one\r\ntwo\r\n", 0o755)
    assert notebook.read_bytes() == b'{"cells": []}'
    assert not new.parent.exists()
    changed = [[row.text for row in diffs.of(step).rows if row.kind == "added"] for step in ledger.steps()[1:4]]
    assert changed == [["second"], ["fresh"], ['{"cells": ["x"]}']]


@pytest.mark.extended
def test_an_undo_never_costs_a_persons_own_changes(claude, executor, ledger):
    file = claude.work / "a.txt"
    file.write_text("old\n")
    call = claude.begin("a", "Edit", file_path=str(file), old_string="old", new_string="new")
    file.write_text("new\nsaved during the prompt\n")
    claude.fire("PostToolUse", **call, tool_response={"originalFile": "old\nsaved during the prompt\n"})
    claude.fire("Stop")
    ledger.reaches("idle")
    file.write_text("changed later\n")
    ledger.approve("compensate")
    wait_for(lambda: ledger.run()["reason"] == "recovery_failed")
    assert "has changed since" in ledger.actions()[0]["last_error"]
    assert (file.read_text(), ledger.states()) == ("changed later\n", ["committed"])

    file.write_text("new\nsaved during the prompt\n")
    ledger.approve("compensate")
    ledger.reaches("compensated")
    assert file.read_text() == "old\nsaved during the prompt\n"

    # The session goes on, and what it does next can be undone too.
    claude.edit("b", "Write", file, b"again", content="again")
    claude.fire("Stop")
    wait_for(lambda: not claude.waiting())
    assert ledger.states() == ["compensated", "committed"]
    assert (ledger.run()["status"], ledger.run()["reason"]) == ("interrupted", "incomplete")
    ledger.approve("compensate")
    wait_for(lambda: ledger.states() == ["compensated", "compensated"])
    assert file.read_text() == "old\nsaved during the prompt\n"


@pytest.mark.extended
def test_an_undo_that_this_machine_did_not_record_is_refused(claude, executor, project, ledger):
    file = claude.work / "a.txt"
    claude.edit("a", "Write", file, b"mine", content="mine")
    ledger.reaches("active")
    wait_for(lambda: ledger.states() == ["committed"])
    undo = ledger.steps()[0]["undo"]
    undo["args"]["new_folders"] = ["other"]
    project.agent.post("/receipts", {"run": ledger.name, "step": "b", "tool": "Write", "outcome": "ok", "undo": undo})
    claude.fire("Stop")
    ledger.reaches("idle")
    ledger.approve("compensate")
    wait_for(lambda: ledger.run()["reason"] == "recovery_failed")
    assert "did not record" in ledger.actions()[0]["last_error"]
    assert file.read_text() == "mine"


@pytest.mark.extended
def test_edits_that_a_formatter_rewrote_are_undone_but_later_changes_are_kept(claude, executor, ledger):
    first, second = claude.work / "a.py", claude.work / "b.py"
    first.write_text("x = 0\n")
    claude.edit("a", "Write", first, b"x=1", content="x=1")
    first.write_text("x = 1\n")
    claude.edit("b", "Edit", first, b"x = 1+1\n", old_string="1", new_string="1+1")
    first.write_text("x = 1 + 1\n")
    claude.edit("c", "Write", second, b"y=1", content="y=1")
    second.write_text("y = 1\n")
    claude.fire("PostToolBatch", tool_calls=[{"tool_use_id": step} for step in "abc"])
    second.write_text("y = 1  # mine\n")
    claude.fire("Stop")
    ledger.reaches("idle")
    ledger.approve("compensate")
    wait_for(lambda: ledger.run()["reason"] == "recovery_failed")
    assert second.read_text() == "y = 1  # mine\n"

    second.write_text("y = 1\n")
    ledger.approve("compensate")
    ledger.reaches("compensated")
    assert (first.read_text(), second.exists()) == ("x = 0\n", False)
