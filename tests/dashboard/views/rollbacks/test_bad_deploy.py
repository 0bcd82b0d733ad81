"""A bad deploy is rolled back on the real server, by each of the three ways in."""

import pytest
from playwright.sync_api import expect

from tests.support.prices import Records
from tests.support.waiting import wait_for

pytestmark = pytest.mark.extended

RESTORED = {f"sku-{number}": 100 + number for number in range(10)} | {"sku-3": 777}


@pytest.fixture
def records(server):
    with Records(server.new_project()) as records:
        yield records


def approve(page, button):
    page.get_by_label("Reason").fill("v42 wrote bad prices")
    page.get_by_role("button", name=button).click()
    expect(page.locator("#status")).to_contain_text("done", timeout=120_000)


def test_one_approval_from_the_run_list_restores_nine_records_and_says_why_not_the_tenth(records, page):
    records.spoil("ok")
    page.goto(records.project.link())
    page.get_by_role("link", name="Runs", exact=True).click()
    page.get_by_role("link", name="deploy=v42").first.click()
    page.get_by_role("link", name="Undo these…").click()
    expect(page.locator("#sums")).to_contain_text("135 of 150 writes in 50 runs will be undone")
    expect(page.locator("#overwritten")).to_contain_text("price:sku-3 was changed later by a step of by-hand")
    approve(page, "Approve 135 undos")

    assert records.values == RESTORED
    expect(page.locator("#troubles")).to_contain_text("A later write to its resource is not undone")
    page.locator("#troubles").get_by_role("link", name="set_price").first.click()
    expect(page.locator("#status")).to_contain_text("undone")
    page.locator("#handles").get_by_role("link", name="price:sku-3").click()
    expect(page.locator("#history li").first).to_contain_text('"price": 777')

    page.goto(f"{records.project.server.url}/p/{records.project.name}/rollbacks")
    page.get_by_role("link", name="v42 wrote bad prices").click()
    page.get_by_role("link", name="Go on with the rest…").click()
    page.get_by_label("Undo it anyway").check()
    page.locator("#overwritten").get_by_role("button", name="Update the plan").click()
    approve(page, "Approve 15 undos")
    assert records.values["sku-3"] == 103


def test_the_incident_page_leaves_the_same_values(records, page):
    records.spoil("failed")
    page.goto(records.project.link())
    page.get_by_role("link", name="Review 50…").click()
    page.get_by_role("link", name="Undo everything").click()
    approve(page, "Undo 50 runs")
    assert records.values == RESTORED


def test_approving_each_runs_own_preview_through_the_api_leaves_the_same_values(records):
    operator, kind = records.project.operator, {"kind": "compensate"}
    previews = operator.post("/previews", kind | {"runs": records.spoil("failed")}).json["items"]
    runs = [{"run": one["run"], "digest": one["digest"]} for one in previews]
    answers = operator.post("/recoveries", kind | {"runs": runs, "reason": "v42"}).json["items"]
    (rollback,) = {one["rollback"] for one in answers}
    wait_for(lambda: operator.get(f"/rollbacks/{rollback}").json["status"] == "done", timeout=120)
    assert records.values == RESTORED
