"""The console by keyboard alone, with its scripts and without them."""

import json
import re

import pytest
from playwright.sync_api import expect

from dashboard.run_page.waterfall import WINDOW
from tests.support import scenes
from tests.support.scenes import call, send
from tests.support.waiting import wait_for

pytestmark = pytest.mark.extended

MAX_TABS = 120


@pytest.fixture
def project(server):
    return server.new_project()


@pytest.fixture
def base(project):
    return f"{project.server.url}/p/{project.name}"


def tab_to(page, target):
    expect(target).to_be_visible()
    for _ in range(MAX_TABS):
        if target.and_(page.locator(":focus")).count():
            return
        page.keyboard.press("Tab")
    raise AssertionError(f"Tab never reaches {target}")


@pytest.mark.parametrize("scripted", [True, False], ids=["by shortcuts", "by Tab without JavaScript"])
def test_every_decision_is_made_by_keyboard_alone(browser, project, base, scripted):
    scenes.interrupted(project.agent)
    # The ledger asks once by itself, and a person can ask again only when that has been answered.
    probe = wait_for(lambda: project.agent.post("/actions/claim", {"agent": "shop"}).text)
    project.agent.post(f"/actions/{json.loads(probe)['data']['action']}/result", {"outcome": "unknown"})
    scenes.interrupted(project.agent, "other")
    scenes.repair(project.operator, "other")
    send(project.agent, {"type": "start", "run": "busy"}, *call("busy", "reserve", attempt=1))

    with browser.new_context(java_script_enabled=scripted) as context:
        page = context.new_page()

        def decide(run, key, opener, field, recorded):
            page.goto(f"{base}/runs/{run}")
            if scripted:
                page.keyboard.press(key)
            elif key != "s":  # The blocking step's form is on the page already.
                if key in "mc":
                    tab_to(page, page.get_by_label("More decisions"))
                    page.keyboard.press("Enter")
                tab_to(page, page.get_by_role("link", name=opener))
                page.keyboard.press("Enter")
                page.locator(".sheet h1").wait_for()
            if key == "s":
                if scripted:
                    expect(page.get_by_label("It happened")).to_be_focused()
                tab_to(page, page.get_by_label("It happened"))
                page.keyboard.press("ArrowDown")
            tab_to(page, page.get_by_role("textbox", name=field, exact=True))
            page.keyboard.type(f"Pressed {key}")
            page.keyboard.press("Enter")
            expect(page.locator(".toasts")).to_have_text(recorded)

        page.goto(project.link())
        decide("order", "a", re.compile("^Ask "), "Reason", "The probe will be sent.")
        decide("order", "s", "", "How do you know?", "Repair recorded.")
        decide("order", "r", "Resume…", "Reason", "Resume approved.")
        decide("other", "u", "Undo…", "Reason", "Undo approved.")
        decide("busy", "h", "Pause…", "Reason", "Paused.")
        decide("busy", "m", "Add a note…", "Note", "Note added.")
        decide("busy", "c", "Close as it is…", "Reason", "Closed.")

    statuses = {run: project.viewer.get(f"/runs/{run}").json["status"] for run in ("order", "other", "busy")}
    assert statuses == {"order": "resuming", "other": "compensating", "busy": "closed"}
    assert scenes.steps_of(project.viewer, "order")["charge"]["state"] == "failed"


def test_in_a_long_run_the_orphan_is_one_key_away_and_the_view_stays_in_the_address(page, project, base):
    outcomes = {WINDOW + 60: "unknown"}
    for first in (0, WINDOW):
        numbers = range(first, first + WINDOW)
        send(project.agent, *(e for n in numbers for e in call("long", f"s{n}", f"t{n}", outcomes.get(n, "ok"))))
    page.goto(project.link())
    current, press = page.locator(".step[aria-current]"), page.keyboard.press
    for key in "nos":
        page.goto(f"{base}/runs/long?start=0&step=s0")
        expect(page.locator(".step[data-state=orphaned]")).to_have_count(0)
        press(key)
        expect(current).to_have_attribute("data-state", "orphaned")
        expect(page.locator("#panel")).to_contain_text("may or may not")
        expect(current if key != "s" else page.get_by_label("It happened")).to_be_in_viewport()

    for key in "jjk":
        press(key)
    expect(current).to_have_attribute("data-tool", f"t{WINDOW + 61}")
    press("+")
    expect(page.locator("#zoom")).to_contain_text("200%")
    press("f")
    page.keyboard.type("t29")
    expect(page.locator("#found")).to_contain_text("11 steps matching")
    expect(page).to_have_url(f"{base}/runs/long?find=t29&zoom=2&step=s{WINDOW + 61}")
    page.locator("#minimap a").first.click()
    expect(current).to_have_attribute("data-tool", "t0")
    expect(page.get_by_label("Find within the run")).to_have_value("")


def test_rows_are_walked_selected_and_opened_and_the_keys_explain_themselves(page, project, base):
    for agent in ("packer", "mailer"):
        scenes.interrupted(project.agent, f"of-{agent}", agent)
    page.goto(project.link())
    page.goto(f"{base}/")
    press = page.keyboard.press
    expect(page.locator("#hints")).to_contain_text("j k move", use_inner_text=True)
    press("?")
    expect(page.get_by_role("dialog", name="Keys")).to_contain_text("Next or previous problem")
    page.get_by_label("Use these keys").uncheck()
    press("Escape")
    press("j")
    expect(page.locator("[data-row]:focus-within")).to_have_count(0)
    press("?")
    page.get_by_label("Use these keys").check()
    press("Escape")

    for key in "jjx":
        press(key)
    expect(page.locator("[data-row]").nth(1).locator("[data-select]")).to_be_checked()
    press("k")
    press("Enter")
    expect(page.locator(".facts")).to_contain_text("of-packer")
    page.wait_for_load_state()
    press("/")
    page.keyboard.type("of-mailer\n")
    expect(page.locator("[data-row]")).to_have_count(1)


def test_updates_stop_while_paused_or_hidden_and_then_catch_up(page, project, base):
    send(project.agent, *call("order", "first"))
    page.goto(project.link())
    page.clock.install()
    page.goto(f"{base}/runs/order")
    page.evaluate("() => { const real = fetch; window.asked = 0; window.fetch = (...a) => (asked++, real(...a)) }")
    hide = "hidden => Object.defineProperty(document, 'hidden', {value: hidden, configurable: true})"
    switches = {"paused": lambda _: page.keyboard.press("l"), "hidden": lambda on: page.evaluate(hide, on)}
    for name, switch in switches.items():
        switch(True)
        asked = page.evaluate("asked")
        send(project.agent, *call("order", name, name))
        page.clock.run_for(10_000)
        assert page.evaluate("asked") == asked
        switch(False)
        expect(page.locator(f".step[data-tool={name}]")).to_be_visible()
