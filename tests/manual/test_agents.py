"""The snippets with which an agent records its calls."""

import json
import re
import shutil
import subprocess

import pytest

from afterlog.demo.shop.caller import ask
from tests.client.ledger import Ledger
from tests.support import manual
from tests.support.shop import running_shop
from tests.support.waiting import wait_for


def statuses(project):
    return {run["run"]: run["status"] for run in project.viewer.get("/runs").json["items"]}


@manual.runs("README.md", "sh", "python")
def test_the_quickstart_works_as_pasted(snippets, terminal):
    (terminal.folder / "agent.py").write_text("\n".join(snippets["python"]))
    del terminal.env["AFTERLOG_KEY"]

    printed = terminal.sh(*snippets["sh"], "python agent.py")

    assert "/link/" in printed
    assert re.findall(r'"decision": ?"(\w+)"', printed) == ["go", "done"]
    assert printed.count("charging 18400") == 1


@manual.runs("client/README.md", "python")
def test_the_clients_readme_charges_once(snippets, terminal, project):
    assert terminal.python(*snippets["python"]) == "charging 7\n"
    assert statuses(project) == {"order-7": "completed"}


@manual.runs("docs/how-to/guard-tools.md", "python")
def test_the_guide_to_guarding_tools_runs_as_one_script(snippets, terminal, project):
    terminal.python(*snippets["python"])
    assert (
        statuses(project).items()
        >= {
            "order-1042": "completed",
            "order-1043": "completed",
            "tidy-1": "completed",
            "chat-7": "idle",
            "report-3": "resuming",
        }.items()
    )


@manual.runs("docs/how-to/see-why.md", "python")
def test_the_refund_has_its_messages_without_the_card(snippets, terminal, project):
    terminal.python(*snippets["python"])
    (step,) = Ledger(project, "ticket-7").steps()
    assert step["context"]["user_message"].endswith("Please refund it to [redacted].")
    assert step["context"]["model_message"].startswith("The carrier lost")


@manual.runs("docs/concepts/same-call.md", "python")
def test_the_calls_that_are_said_to_run_again_do(snippets, terminal, project):
    terminal.python(*snippets["python"])
    assert statuses(project) == {"twice-1": "completed", "bonus-1": "completed"}


@pytest.mark.skipif(not shutil.which("node"), reason="Node is not installed")
@manual.runs("docs/how-to/write-a-client.md", "js")
def test_the_javascript_client_resumes_a_run_and_repeats_nothing(snippets, terminal, project):
    for name, source in zip(("afterlog.mjs", "agent.mjs"), snippets["js"], strict=True):
        (terminal.folder / name).write_text(source)
    ledger = Ledger(project, "order-1042")

    with pytest.raises(subprocess.CalledProcessError) as failed:
        terminal.sh("FAIL=1 node agent.mjs")
    assert "needs_approval" in terminal.sh("node agent.mjs 2>&1 || true")
    ledger.approve("resume")

    printed = [failed.value.output, terminal.sh("node agent.mjs"), terminal.sh("node agent.mjs")]
    assert printed == ["charging\nshipping\n", "mailing\n", ""]
    assert (ledger.states(), ledger.run()["status"]) == (["committed"] * 3, "completed")


@manual.runs("docs/how-to/change-many-files.md", "python")
def test_the_rename_reaches_every_file(snippets, terminal, project):
    terminal.python(*snippets["python"])
    assert statuses(project) == {"rename-1": "completed"}
    assert [path.read_text() for path in terminal.folder.glob("*.py")] == ["order_total\n"] * 3


@manual.runs("docs/how-to/check-a-batch.md", "python")
def test_the_incomplete_batch_stops_the_purchase_until_it_is_mended(snippets, terminal, project):
    assert "group_failed" in terminal.python(*snippets["python"])
    assert statuses(project) == {"restock-7": "completed"}


@manual.runs("docs/how-to/hold-a-run.md", "python")
def test_the_held_run_is_woken_and_answers(snippets, terminal, project):
    assert "Yes, on Saturdays" in terminal.python(*snippets["python"])
    assert statuses(project) == {"question-1": "completed"}


@manual.runs("docs/how-to/gates.md", "sh", "python")
@pytest.mark.extended
def test_the_large_refund_waits_for_its_approval_and_is_made_once(snippets, terminal, project):
    (terminal.folder / "support.py").write_text(snippets["python"][0])

    printed = terminal.sh(*snippets["sh"])

    assert re.findall(r"^(refunded \d+|waiting at)", printed, re.MULTILINE) == [
        "refunded 20",
        "waiting at",
        "refunded 500",
    ]
    assert statuses(project) == {"ticket-7": "completed"}
    changes = [item["change"] for item in project.viewer.get("/decisions", type="config").json["items"]]
    assert changes[:2] == ["stop_lifted", "stop_made"]


@manual.runs("docs/how-to/stale-writes.md", "python")
def test_the_stale_write_is_flagged_and_then_stopped(snippets, terminal, project):
    assert "has changed this resource" in terminal.python(*snippets["python"])
    assert [step["flags"] for step in Ledger(project, "bonus-1").steps() if step["effect"] == "write"] == [["stale"]]
    assert set(statuses(project).values()) == {"completed"}


@manual.runs("docs/how-to/roll-back-a-deploy.md", "python", "sh", "text")
@pytest.mark.extended
def test_the_rollback_restores_all_but_the_mended_price(snippets, terminal, project):
    (terminal.folder / "pricing.py").write_text(snippets["python"][0])
    terminal.env["OPERATOR_KEY"] = project.keys["operator"]
    assert terminal.sh(*snippets["sh"]).endswith(snippets["text"][0])


@manual.runs("docs/how-to/undo-without-an-executor.md", "sh")
def test_the_requests_find_a_charge_and_refund_it(snippets, terminal, project, tmp_path, monkeypatch):
    with running_shop(tmp_path) as shop:
        terminal.env |= {"ADMIN_KEY": project.keys["admin"], "PAY_URL": shop.url, "PAY_TOKEN": shop.token}
        terminal.sh(*snippets["sh"])
        monkeypatch.setenv("SHOP_URL", shop.url)
        intent = {"type": "intent", "run": "r", "step": "s", "tool": "charge", "args": {"order": 7}}
        key = project.agent.post("/events", [intent]).json["results"][0]["idempotency_key"]
        ask("charge", key, order=7, customer="cus_17", amount=900)
        project.agent.post("/events", {"type": "receipt", "run": "r", "step": "s", "outcome": "unknown"})
        project.agent.post("/events", {"type": "finish", "run": "r", "outcome": "failed"})

        ledger = Ledger(project)
        wait_for(lambda: ledger.states() == ["committed"])
        ledger.approve("compensate")
        ledger.reaches("compensated")
        assert shop.column("SELECT amount FROM payments ORDER BY id") == [900, -900]


@manual.runs("docs/how-to/send-once.md", "python")
def test_both_runs_that_want_the_email_complete(snippets, terminal, project):
    terminal.python(*snippets["python"])
    assert statuses(project) == {"morning": "completed", "evening": "completed"}


@manual.runs("docs/how-to/abort-budget.md", "python", "sh", "json")
def test_the_abort_budget_is_the_one_that_is_shown(snippets, terminal):
    terminal.python(*snippets["python"])
    assert json.loads(terminal.sh(*snippets["sh"])) == json.loads(snippets["json"][0])


@pytest.mark.extended
@manual.runs("docs/how-to/drills.md", "python", "text")
def test_the_drill_passes_and_prints_the_table_that_is_shown(snippets, terminal, project):
    terminal.env["AFTERLOG_OPERATOR_KEY"] = project.keys["operator"]
    assert terminal.python(*snippets["python"]).endswith(snippets["text"][0])


@manual.runs("docs/how-to/opentelemetry.md", "sh", "python")
def test_the_trace_becomes_a_run(snippets, terminal, project):
    (terminal.folder / "traced.py").write_text("\n".join(snippets["python"]))

    terminal.sh(*snippets["sh"], "python traced.py")

    (run,) = project.viewer.get("/runs").json["items"]
    assert (run["agent"], run["title"], run["status"]) == ("travel", "Book a seat for cus_81", "idle")
    (step,) = project.viewer.get(f"/runs/{run['run']}/steps").json["items"]
    assert (step["tool"], step["args"], step["state"]) == ("book_seat", {"seat": "4C"}, "committed")


@manual.runs("docs/reference/api.md", "sh")
def test_what_curl_writes_it_reads_back(snippets, terminal):
    written, read = (json.loads(terminal.sh(snippet)) for snippet in snippets["sh"])

    assert written["results"][0]["decision"] == "go"
    assert [step["result"] for step in read["items"]] == [{"charge": "ch_1"}]


@manual.runs("docs/reference/protocol.md", "jsonl")
def test_the_protocols_four_events_complete_a_run(snippets, project):
    events = [json.loads(line) for line in snippets["jsonl"][0].splitlines()]

    start, intent, *_ = project.agent.post("/events", events).json["results"]

    assert (start["decision"], start["attempt"], intent["decision"], intent["try"]) == ("go", 1, "go", 1)
    assert statuses(project) == {"order-9": "completed"}
