"""The run list and the Overview in Chromium, with the worker counting."""

import re
import time

import pytest
from playwright.sync_api import expect

from tests.support import scenes
from tests.support.scenes import call, send

pytestmark = pytest.mark.extended

OFF_SCREEN = """() => [...document.querySelectorAll("main :is(a, button, input, select, td, th, summary)")]
    .filter((one) => one.checkVisibility() && !one.closest(".unseen"))
    .filter((one) => one.getBoundingClientRect().right > innerWidth).map((one) => one.outerHTML.slice(0, 120))"""


@pytest.fixture(scope="module")
def project(server):
    project = server.new_project()
    for number in range(24):
        labels = {"customer": f"customer-number-{number}", "deploy": "v1.0"}
        events = call(f"order-{number}", "pay", agent="billing", labels=labels, run_title="Renew a subscription " * 3)
        send(project.agent, *(event | {"at": time.time() - number * 3600} for event in events))
    scenes.interrupted(project.agent, "stuck")
    return project


@pytest.fixture
def base(page, project):
    page.goto(project.link())
    page.set_viewport_size({"width": 1440, "height": 900})
    return f"{project.server.url}/p/{project.name}"


def test_twenty_rows_fit_a_laptop_and_nothing_leaves_a_narrow_screen(page, base):
    page.set_viewport_size({"width": 1366, "height": 768})
    page.goto(f"{base}/runs")
    expect(page.locator("#starts a").first).to_be_visible()
    expect(page.locator("[data-row]").nth(19)).to_be_in_viewport(ratio=1)
    cut = "(name) => name.lastChild.getBoundingClientRect().right > name.getBoundingClientRect().right + 1"
    assert not page.locator("[data-row] .name").nth(5).evaluate(cut)  # A long title leaves room for the id.
    page.set_viewport_size({"width": 344, "height": 800})
    for address in ("runs", "runs?since=2020-01-01T00:00&had=writes", "overview", "abort-budget"):
        page.goto(f"{base}/{address}")
        assert page.evaluate(OFF_SCREEN) == []


def test_the_form_agrees_with_the_rows_after_going_back(page, base):
    page.goto(f"{base}/runs?agent=billing")
    page.get_by_label("Agent", exact=True).select_option("shop")
    page.get_by_role("button", name="Search").click()
    expect(page.locator("[data-row]")).to_have_count(1)
    page.go_back()
    expect(page.locator("[data-row]")).to_have_count(24)
    expect(page.get_by_label("Agent", exact=True)).to_have_value("billing")

    # Playwright's Chromium keeps no page alive for Back, so this is the event that a browser's would get.
    page.get_by_label("Agent", exact=True).select_option("shop")
    page.evaluate("dispatchEvent(new PageTransitionEvent('pageshow', {persisted: true}))")
    expect(page.get_by_label("Agent", exact=True)).to_have_value("billing")


def test_the_keyboard_walks_a_chart_opens_a_bar_and_ticks_its_runs(page, base):
    page.goto(f"{base}/overview?within=week")
    expect(page.get_by_role("link", name="25 writes", exact=True)).to_be_visible()
    bars = page.locator("#writes .bars a")
    bars.first.focus()
    page.keyboard.press("Tab")
    assert page.locator("#writes :focus").count() == 0
    bars.first.focus()
    page.keyboard.press("ArrowRight")
    expect(bars.nth(1)).to_be_focused()
    expect(bars.nth(1)).to_have_attribute("aria-label", re.compile("^6 writes"))
    page.keyboard.press("Enter")
    expect(page.locator("[data-row]")).to_have_count(6)

    page.keyboard.press("j")
    page.keyboard.press("x")
    expect(page.locator("[data-select]:checked")).to_have_count(1)
    page.get_by_label("Tick every run on this page").press("Space")
    page.keyboard.press("b")
    expect(page.get_by_text("the 6 ticked runs")).to_be_visible()


def test_a_tick_stays_with_its_run_when_going_back_finds_a_new_run_above_it(server, page):
    project = server.new_project()
    for name in "abc":
        send(project.agent, *call(name, "pay"))
    page.goto(project.link())
    page.goto(f"{server.url}/p/{project.name}/runs")
    page.get_by_label("Select b", exact=True).check()
    page.get_by_role("button", name="Undo these").click()
    expect(page.get_by_role("heading", name="Plan a rollback")).to_be_visible()
    send(project.agent, *call("d", "pay"))
    page.go_back()
    expect(page.locator("[data-row]")).to_have_count(4)
    expect(page.get_by_label("Select b", exact=True)).to_be_checked()
    expect(page.locator("[data-select]:checked")).to_have_count(1)


@pytest.mark.parametrize(
    ("address", "field", "button"), [("audit", "Run", "Filter"), ("rollbacks/new?agent=billing", "Tool", "Update")]
)
def test_other_filters_agree_with_their_page_after_going_back(page, base, address, field, button):
    page.goto(f"{base}/{address}")
    page.get_by_role("textbox", name=field, exact=True).fill("narrower")
    page.get_by_role("button", name=button).click()
    page.wait_for_url(re.compile("narrower"))
    page.go_back()
    expect(page.get_by_role("textbox", name=field, exact=True)).to_have_value("")


def test_choosing_a_period_drops_the_dates(page, base):
    page.goto(f"{base}/runs?since=2020-01-01T00:00&until=2020-01-02T00:00")
    page.get_by_label("Started", exact=True).select_option("hour")
    page.get_by_role("button", name="Search").click()
    expect(page.locator("[data-row]")).to_have_count(25)
