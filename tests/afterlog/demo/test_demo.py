"""The whole loop, in a browser, on the real demo. What counts is what ends up in the shop's own database."""

import re
import sqlite3
from contextlib import closing

import pytest
from playwright.sync_api import expect

from tests.support.caller import Caller
from tests.support.server import Installation
from tests.support.waiting import wait_for

pytestmark = pytest.mark.extended


class Demo:
    def __init__(self, server):
        self.server = server
        self.starts = 1

    def printed(self, label):
        def latest():
            found = re.findall(rf"^  {label} +(\S+)\n", self.server.output, re.MULTILINE)
            return len(found) == self.starts and found[-1]

        return wait_for(latest)

    @property
    def operator(self):
        return Caller(self.server.anonymous.base, (self.server.home / "demo-operator.key").read_text().strip())

    def restart(self):
        self.server.stop()
        self.server.start()
        self.starts += 1

    def run(self, name):
        return Caller(self.server.anonymous.base, self.printed("Agent key")).get(f"/runs/{name}").json

    def reaches(self, name, status):
        wait_for(lambda: self.run(name).get("status") == status, message=f"{name} is {status}")

    def shop(self, query, *values):
        with closing(sqlite3.connect(self.server.home / "shop.sqlite3")) as db:
            return db.execute(query, values).fetchall()

    def payments(self, order):
        return [amount for (amount,) in self.shop("SELECT amount FROM payments WHERE order_id = ? ORDER BY id", order)]

    def stock(self, *skus):
        return [dict(self.shop("SELECT sku, available FROM stock"))[sku] for sku in skus]

    def requests(self, order):
        """What the shop was asked to change, in order, and how often each request came again."""
        return self.shop(
            "SELECT operation, args ->> 'sku', repeats FROM requests WHERE order_id = ? ORDER BY id", order
        )


@pytest.fixture(scope="module")
def demo(running_server):
    with running_server("demo", first_start=True) as server:
        yield Demo(server)


def open_from_inbox(page, demo, order, link=None):
    demo.reaches(f"order-{order}", "interrupted")
    page.goto(link or demo.server.quick_cli("user", "link", "--user", "oncall"))
    page.get_by_role("link", name=f"Fulfil order {order}").click()


def steps(page, state):
    return page.locator(f".step[data-state={state}]")


def mark_the_charge_repaired(page):
    panel = page.locator("#panel")
    panel.get_by_role("radio", name="It happened").check()
    panel.get_by_label("How do you know?").fill("The shop lists the charge.")
    panel.get_by_role("button", name="Mark repaired").click()
    expect(steps(page, "orphaned")).to_have_count(0)


def approve(page, *links, button):
    for link in links:
        page.get_by_role("link", name=link).first.click()
    expect(page.get_by_role("button", name=button)).to_be_visible()
    page.get_by_role("textbox", name="Reason").fill("Checked against the shop.")
    page.get_by_role("button", name=button).click()


def test_the_killed_run_is_repaired_and_resumed_with_exactly_one_charge(demo, page):
    open_from_inbox(page, demo, 1042, demo.printed("Sign in"))
    expect(steps(page, "orphaned")).to_have_attribute("data-tool", "charge_card")
    expect(steps(page, "committed")).to_have_count(8)
    expect(steps(page, "failed")).to_have_attribute("data-tool", "apply_coupon")
    expect(steps(page, "planned")).to_have_count(3)
    assert demo.payments(1042) == [18400]

    mark_the_charge_repaired(page)
    approve(page, "Resume…", button="Approve resume")

    expect(page.locator("#status")).to_contain_text("completed", ignore_case=True)
    assert demo.payments(1042) == [18400]
    assert demo.requests(1042) == [
        ("set_ticket", None, 0),
        ("reserve", "SKU-77", 0),
        ("reserve", "SKU-12", 0),
        ("charge", None, 0),
        ("book_courier", None, 0),
        ("send_mail", None, 0),
        ("set_ticket", None, 0),
    ]
    demo.server.quick_cli("rebuild", "--check")


def test_a_run_that_failed_half_way_is_undone_newest_first(demo, page):
    open_from_inbox(page, demo, 1044)
    assert (demo.stock("SKU-40", "SKU-58"), demo.payments(1044)) == ([149, 299], [13400])

    approve(page, "Undo…", "Everything", button="Approve 4 undos")

    expect(page.locator("#status")).to_contain_text("compensated", ignore_case=True)
    expect(steps(page, "compensated")).to_have_count(4)
    assert (demo.stock("SKU-40", "SKU-58"), demo.payments(1044)) == ([150, 300], [13400, -13400])
    undos = [request[:2] for request in demo.requests(1044)[4:]]
    assert undos == [("refund", None), ("release", "SKU-58"), ("release", "SKU-40"), ("set_ticket", None)]
    demo.server.quick_cli("rebuild", "--check")

    page.goto(demo.printed("The shop"))
    expect(page.locator("#payments tr", has_text="Order 1044").first).to_contain_text("refund")


def test_other_agents_finish_back_out_and_keep_running(demo):
    demo.reaches("order-1043", "completed")
    demo.reaches("order-1045", "completed")
    demo.reaches("stocktake-1", "active")
    assert demo.payments(1043) == [3060]
    assert (demo.payments(1045), demo.stock("SKU-63")) == ([], [250])


def test_the_examples_leave_a_run_in_every_other_status(demo):
    for name, status in {
        "rename-2": "interrupted",
        "rename-3": "compensated",
        "rename-4": "compensating",
        "rename-5": "resuming",
        "restock-3": "closed",
        "question-1": "idle",
        "question-3": "held",
        "invoice-1-evening": "completed",
    }.items():
        demo.reaches(name, status)
    assert demo.shop("SELECT count(*) FROM mail WHERE subject LIKE 'Invoice 1:%'") == [(1,)]


def test_a_large_refund_waits_for_a_person_and_a_runaway_is_limited_and_stopped(demo):
    demo.reaches("claim-2", "held")
    demo.reaches("offers-1", "interrupted")
    assert demo.shop("SELECT paid FROM claims ORDER BY id") == [(2500,), (0,)]
    assert demo.shop("SELECT count(*) FROM mail WHERE subject LIKE 'Offer %'") == [(5,)]
    assert demo.run("offers-1")["reason"] == "stopped"

    (request,) = demo.operator.get("/approvals", state="pending").json["items"]
    demo.operator.post(
        f"/approvals/{request['approval']}", {"verdict": "approve", "digest": request["digest"], "reason": "Due"}
    )

    demo.reaches("claim-2", "completed")
    assert demo.shop("SELECT paid FROM claims ORDER BY id") == [(2500,), (50_000,)]
    (refund,) = (one for one in demo.operator.get("/runs/claim-2/steps").json["items"] if one["effect"] != "read")
    assert refund["context"]["model_message"] == "The claim is for 500.00, so I will refund that amount."


def test_the_bad_deploy_is_rolled_back_but_for_the_price_that_was_mended(demo):
    demo.reaches("reprice-1-fix", "completed")
    assert [cents < 1000 for (cents,) in demo.shop("SELECT cents FROM prices ORDER BY item")] == [
        True,
        False,
        True,
        True,
    ]

    plan = demo.operator.post("/rollbacks/previews", {"label": "deploy=v1.0"}).json
    assert sorted(item["action"] for item in plan["items"]) == ["overwritten"] * 3 + ["undo"] * 9
    approval = {"label": "deploy=v1.0", "digest": plan["digest"], "reason": "Dollars for cents"}
    rollback = demo.operator.post("/rollbacks", approval).json["rollback"]

    wait_for(lambda: demo.operator.get(f"/rollbacks/{rollback}").json["status"] != "running")
    assert dict(demo.shop("SELECT * FROM prices")) == {"chair": 24000, "desk": 49900, "shelf": 9000, "stool": 7000}


def test_a_stale_write_loses_points_unless_its_run_asked_to_be_stopped(demo):
    demo.reaches("points-1-careless", "completed")
    demo.reaches("points-2-careful", "completed")
    assert demo.shop("SELECT points FROM members ORDER BY id") == [(110,), (160,)]
    assert demo.operator.get("/runs/points-1-careless/steps").json["items"][-1]["flags"] == ["stale"]


def test_the_killed_renewal_is_probed_and_refunded_by_requests(demo, page):
    order = wait_for(lambda: re.findall(r"renewal-(\d+): SIGKILL", demo.server.output))[0]
    demo.reaches(f"renewal-{order}", "interrupted")
    page.goto(demo.server.quick_cli("user", "link", "--user", "oncall"))
    page.get_by_role("link", name=f"Renew a subscription, order {order}").click()
    expect(steps(page, "committed")).to_have_count(1)

    approve(page, "Undo…", button="Approve 1 undo")

    demo.reaches(f"renewal-{order}", "compensated")
    assert demo.payments(order) == [900, -900]


def test_a_second_start_kills_another_agent_whose_charge_can_be_refunded(demo, page):
    wait_for(lambda: "order-1042: SIGKILL" in demo.server.output)
    before = demo.stock("SKU-77", "SKU-12")
    demo.restart()
    killed = wait_for(lambda: re.findall(r"order-(\d+): SIGKILL", demo.server.output)[1:])[0]
    open_from_inbox(page, demo, killed, demo.printed("Sign in"))

    mark_the_charge_repaired(page)
    approve(page, "Undo…", button="Approve 3 undos")

    expect(steps(page, "compensated")).to_have_count(3)
    assert (demo.stock("SKU-77", "SKU-12"), demo.payments(killed)) == (before, [18400, -18400])


def test_without_a_data_folder_the_demo_keeps_out_of_the_usual_one(tmp_path):
    with Installation(tmp_path, {"AFTERLOG_HOME": "", "XDG_DATA_HOME": tmp_path}).spawn("demo", "--port", 0) as process:
        try:
            wait_for((tmp_path / "afterlog-demo" / "shop.sqlite3").exists)
        finally:
            process.terminate()
            process.communicate()
    assert not (tmp_path / "afterlog" / "afterlog.sqlite3").exists()
