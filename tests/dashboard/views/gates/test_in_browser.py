"""The whole way of an approval: a real LangChain agent, an alert, a phone, and the shop's own count."""

import os
import subprocess
import sys

import pytest
from playwright.sync_api import expect

from tests.client.ledger import Ledger
from tests.support.manual import ROOT
from tests.support.receivers import Hook
from tests.support.waiting import wait_for

pytestmark = pytest.mark.extended

AGENT = """
import sys, threading
from afterlog_client import Afterlog, NeedsApproval
from tests.client.adapters.with_langchain import converse

log, ended = Afterlog("support", approval_wait=0.5), threading.Event()

def refund(order: str, amount: int) -> str:
    with open("shop", "a") as shop:
        print(order, amount, file=shop)
    return "Refunded."

@log.resume
def work(run_id, brief=None):
    with log.run(run_id):
        print(*converse(log, [refund], [[("refund", {"order": "1042", "amount": 500})]]).answers)
    ended.set()

try:
    log.serve(stop=ended) if sys.argv[1] == "serve" else work("r")
except NeedsApproval:
    print("parked")
"""


@pytest.mark.parametrize(
    ("verdict", "shop", "told"), [("Approve", "1042 500\n", "Refunded."), ("Deny", "", "They said: I rang them")]
)
def test_a_large_refund_waits_for_a_verdict_from_a_phone(server, page, tmp_path, verdict, shop, told):
    project = server.new_project()
    project.set_gate("large-refunds", tool="refund", when="args.amount > 100", then="approve")
    env = {"AFTERLOG_URL": server.url, "AFTERLOG_KEY": project.bound("support").key, "AFTERLOG_SPOOL": str(tmp_path)}
    env |= {"PYTHONPATH": str(ROOT), "LANGSMITH_TRACING": "false"}
    (tmp_path / "shop").touch()

    def process(mode):
        command = [sys.executable, "-c", AGENT, mode]
        return subprocess.check_output(command, env=os.environ | env, cwd=tmp_path, text=True, timeout=120).strip()

    with Hook() as hook:
        server.quick_cli("alert", "add", "--project", project.name, "--url", hook.url)
        assert (process("work"), Ledger(project).run()["status"]) == ("parked", "held")
        alert = wait_for(lambda: hook.messages)[0]
    page.set_viewport_size({"width": 390, "height": 800})
    page.goto(project.link())
    page.goto(alert["message"].splitlines()[-1])
    expect(page.locator(".request")).to_contain_text("500")
    expect(page.get_by_role("button", name=verdict)).to_be_in_viewport()
    assert page.evaluate("document.documentElement.scrollWidth") == 390

    page.get_by_label("Reason").click()
    page.keyboard.type("I rang them")
    page.get_by_role("button", name=verdict).click()

    expect(page.locator(".request")).to_contain_text(project.users["operator"])
    assert process("serve").endswith(told)
    assert ((tmp_path / "shop").read_text(), Ledger(project).run()["status"]) == (shop, "completed")
