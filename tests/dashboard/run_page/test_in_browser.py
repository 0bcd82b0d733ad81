"""What the pages' scripts add, in Chromium against a real server."""

import subprocess
import sys
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.support import scenes
from tests.support.scenes import call, send


@pytest.fixture
def project(server):
    return server.new_project()


@pytest.fixture
def visit(page, project):
    """Opens a page of the project as an admin. Anything that the content security policy blocks fails the test."""
    blocked = []
    page.on("console", lambda message: "Content Security Policy" in message.text and blocked.append(message.text))
    page.goto(project.link("admin"))
    yield lambda path: page.goto(f"{project.server.url}/p/{project.name}{path}")
    assert not blocked


@pytest.mark.extended
def test_a_live_update_moves_neither_scroll_nor_selection_nor_typing(page, project, visit):
    send(project.agent, *(event for n in range(60) for event in call("order", f"s{n}", f"look{n}", effect="read")))
    send(project.agent, *call("order", "charge", outcome="unknown"))
    visit("/runs/order")
    page.get_by_label("It happened").check()
    reason = page.get_by_label("How do you know?")
    reason.press_sequentially("Seen at the")
    scrolled = page.evaluate("() => (scrollTo(0, 500), scrollY)")

    send(project.agent, *call("order", "other", "refund", outcome="unknown"))
    expect(page.locator(".step[data-tool=refund]")).to_be_attached()
    assert page.evaluate("scrollY") == scrolled == 500
    expect(page.locator(".step[aria-current]")).to_have_attribute("data-tool", "charge")
    page.keyboard.type(" bank")
    expect(reason).to_have_value("Seen at the bank")

    page.get_by_role("button", name="Mark repaired").click()
    expect(page.locator(".step[data-tool=charge]")).to_have_attribute("data-state", "committed")


@pytest.mark.extended
def test_a_half_typed_repair_cannot_overrule_a_receipt_that_arrived_meanwhile(page, project, visit):
    scenes.interrupted(project.agent)
    visit("/runs/order")
    page.get_by_label("It did not happen").check()
    page.get_by_label("How do you know?").fill("Not at the bank")
    send(project.agent, {"type": "receipt", "run": "order", "step": "charge", "outcome": "ok"})
    expect(page.locator("#panel .title")).to_contain_text("committed")
    page.get_by_role("button", name="Mark repaired").click()
    expect(page.get_by_role("alert")).to_contain_text("has changed since you looked")
    expect(page.get_by_label("How do you know?")).to_have_value("Not at the bank")


def test_selecting_a_step_gives_it_an_address_without_a_reload(page, project, visit):
    scenes.interrupted(project.agent)
    visit("/runs/order")
    page.evaluate("window.same = true")
    page.locator(".step[data-tool=reserve]").click()
    expect(page.locator("#panel")).to_contain_text("release(sku=4)")
    assert page.url.endswith("/runs/order?step=reserve")
    assert page.evaluate("window.same")


@pytest.mark.extended
def test_the_dialog_settles_a_blocker_then_approves_the_chosen_undo(page, project, visit):
    scenes.interrupted(project.agent)
    visit("/runs/order")
    page.get_by_role("link", name="Undo…").click()
    dialog = page.get_by_role("dialog")
    dialog.get_by_label("It did not happen").check()
    dialog.get_by_label("How do you know?").fill("Not at the bank")
    dialog.get_by_role("button", name="Mark repaired").click()
    expect(dialog.get_by_role("button", name="Approve 1 undo")).to_be_visible()
    dialog.get_by_role("link", name="Choose steps").click()
    dialog.get_by_role("checkbox").check()
    dialog.get_by_label("Reason").fill("Cancelled")
    dialog.get_by_role("button", name="Approve 1 undo").click()
    expect(page.locator("#progress")).to_contain_text("0 of 1 done")

    action = project.agent.post("/actions/claim", {"agent": "shop"}).json["data"]["action"]
    expect(page.locator("#progress")).to_contain_text("leased")
    project.agent.post(f"/actions/{action}/result", {"outcome": "ok"})
    expect(page.locator("#status")).to_contain_text("compensated")


@pytest.mark.extended
def test_a_page_that_cannot_update_says_so(page, project, visit):
    scenes.interrupted(project.agent)
    visit("/runs/order")
    page.context.set_offline(True)
    expect(page.locator("#pulse")).to_have_text("Offline")
    page.context.set_offline(False)
    expect(page.locator("#pulse")).to_have_text("Live")
    page.context.clear_cookies()
    expect(page.locator("#pulse")).to_have_text("Signed out")


@pytest.mark.extended
def test_on_a_phone_nothing_overflows_and_times_are_local(browser, project):
    scenes.interrupted(project.agent)
    logged = {"title": "title" * 40, "at": 1.7e9, "from_log": True}
    send(project.agent, *call("order" * 30, "step", "tool" * 40, outcome="unknown", **logged))
    options = {"viewport": {"width": 390, "height": 800}, "timezone_id": "Pacific/Auckland", "locale": "en-GB"}
    with browser.new_context(**options) as context:
        page = context.new_page()
        page.goto(project.link())
        for path in ("/", "/runs", "/runs/order/undo", "/runs/order", "/runs/" + "order" * 30):
            page.goto(f"{project.server.url}/p/{project.name}{path}")
            assert page.evaluate("document.documentElement.scrollWidth") == 390, path
        started = page.locator(".trail time").first
        expect(started).to_have_text("15 Nov 2023")
        expect(started).to_have_attribute("title", "2023-11-14 22:13:20 UTC")


@pytest.mark.extended
@pytest.mark.parametrize("snippet", ["curl", "python"])
def test_the_empty_projects_snippets_work_when_pasted_and_the_page_opens_the_run(page, project, visit, snippet):
    visit("/")
    script = page.locator(f"#{snippet}").text_content()
    if snippet == "python":  # With a key made on the page. For curl, the shell makes its own.
        page.get_by_role("button", name="Create an agent key").click()
        expect(page.get_by_text("Keep this key now")).to_be_visible()
        script = f"python - <<'END'\n{script}END"
    env = project.server.env
    env = env | {"PATH": f"{Path(sys.executable).parent}:{env['PATH']}", "AFTERLOG_SPOOL": str(project.server.home)}
    pasted = page.locator("#shell").text_content() + "\n" + script
    subprocess.run(["sh", "-ec", pasted], env=env, check=True, timeout=120)
    expect(page.locator(".step[data-tool=send_email]")).to_have_attribute("data-state", "committed")
