"""What was typed, and the reader's place, on the real server."""

import pytest
from playwright.sync_api import expect

from tests.support import scenes

pytestmark = pytest.mark.extended


@pytest.fixture
def project(server, page):
    project = server.new_project()
    page.goto(project.link("admin"))
    return project


def visit(page, project, path):
    page.goto(f"{project.server.url}/p/{project.name}/{path}")


def halted(project, writes, outcome="ok"):
    calls = [scenes.call("r", f"s{n}", f"t{n}", outcome, attempt=1, undo={"tool": "u"}) for n in range(writes)]
    intents, receipts = zip(*calls, strict=True)
    finish = {"type": "finish", "run": "r", "attempt": 1, "outcome": "halted"}
    scenes.send(project.agent, {"type": "start", "run": "r"}, *intents, *receipts, finish)


def test_a_tick_in_choose_steps_keeps_the_reason_the_scroll_and_the_focus(page, project):
    halted(project, 30)
    visit(page, project, "runs/r")
    page.keyboard.press("u")
    page.get_by_label("Reason").fill("Wrong prices")
    page.get_by_role("link", name="Choose steps").click()
    for picked, number in enumerate((3, 2), 1):
        page.locator(f"#pick-{number}").check()
        expect(page.get_by_role("button", name=f"Approve {picked} undo")).to_be_visible()
        expect(page.get_by_label("Reason")).to_have_value("Wrong prices")
        expect(page.locator(f"#pick-{number}")).to_be_focused()
        expect(page.locator(f"#pick-{number}")).to_be_in_viewport()

    page.get_by_role("link", name="Cancel").click()
    expect(page.locator("#dialog")).to_be_empty()
    page.keyboard.press("u")
    expect(page.get_by_label("Reason")).to_have_value("")


@pytest.mark.parametrize("in_dialog", [True, False])
def test_settling_one_blocker_keeps_the_reason_typed_for_the_next(page, project, in_dialog):
    halted(project, 2, "unknown")
    visit(page, project, "runs/r" if in_dialog else "runs/r/resume")
    if in_dialog:
        page.keyboard.press("r")
    blockers = page.locator(".blocker")
    for number, reason in ((1, "The bank has it"), (0, "The shop has it")):
        blockers.nth(number).get_by_label("It happened").check()
        blockers.nth(number).get_by_label("How do you know?").fill(reason)
    blockers.first.get_by_role("button", name="Mark repaired").click()
    expect(blockers).to_have_count(1)
    expect(blockers.get_by_label("How do you know?")).to_have_value("The bank has it")


def test_zooming_while_offline_leaves_the_page_and_its_form(page, project):
    scenes.interrupted(project.agent)
    visit(page, project, "runs/order?step=charge")
    page.get_by_label("How do you know?").fill("Asked the bank")
    page.context.set_offline(True)
    with page.expect_event("requestfailed", lambda request: "zoom=2" in request.url):
        page.get_by_label("Zoom in").click()
    expect(page.locator("#pulse")).to_have_text("Offline")
    page.context.set_offline(False)
    expect(page.locator("#pulse")).to_have_text("Live")
    expect(page.get_by_label("How do you know?")).to_have_value("Asked the bank")


@pytest.mark.parametrize("in_new_tab", [False, True])
@pytest.mark.parametrize("in_dialog", [False, True])
def test_a_form_sent_after_the_session_ended_is_there_again_after_signing_in(page, project, in_dialog, in_new_tab):
    scenes.interrupted(project.agent)
    visit(page, project, "runs/order?step=charge&zoom=2")
    if in_dialog:
        page.keyboard.press("m")
        page.get_by_label("Tell the agent too").check()
    else:
        page.get_by_label("It did not happen").check()
    field = "dialog [name=reason]" if in_dialog else "[name=reason]"
    page.locator(field).fill("Asked the bank")
    page.context.clear_cookies(name="afterlog_session")
    page.keyboard.press("Enter")
    page.wait_for_url(lambda url: "/sign-in?" in url)

    page = page.context.new_page() if in_new_tab else page
    page.goto(project.link("admin"))
    expect(page.locator("[name=reason]")).to_have_value("Asked the bank")
    assert in_dialog or "zoom=2" in page.url
    page.locator("[name=reason]").press("Enter")
    expect(page.get_by_text("Note added." if in_dialog else "Repair recorded.")).to_be_attached()
    assert page.evaluate("localStorage.getItem('afterlog-drafts')") is None


def test_an_open_dialog_can_be_sent_after_signing_in_again_in_another_tab(page, project):
    scenes.interrupted(project.agent)
    visit(page, project, "runs/order")
    page.keyboard.press("m")
    page.get_by_label("Note", exact=True).fill("Asked the bank")
    page.context.new_page().goto(project.link("admin"))
    page.get_by_role("button", name="Add the note").click()
    expect(page.get_by_text("nothing was changed. Send it again.")).to_be_visible()
    page.get_by_role("button", name="Add the note").click()
    expect(page.get_by_text("Note added.")).to_be_attached()


def test_a_setting_that_was_edited_and_left_does_not_come_back(page, project):
    visit(page, project, "settings/rules")
    page.get_by_label("A second person").check()
    page.get_by_role("link", name="Keys").click()
    page.go_back()
    page.wait_for_load_state()
    expect(page.get_by_label("A second person")).not_to_be_checked()


def test_a_live_page_leads_to_the_latest_step_and_tells_a_removed_member(page, browser, project):
    scenes.send(project.agent, *scenes.call("r", "first"))
    with browser.new_context() as context:
        viewer = context.new_page()
        viewer.goto(project.link("viewer"))
        visit(viewer, project, "runs/r")
        scenes.send(project.agent, *(event for n in range(400) for event in scenes.call("r", f"s{n}", f"t{n}")))
        viewer.get_by_role("link", name="Go to the latest").click()
        expect(viewer.locator("[data-tool=t399]")).to_be_in_viewport()

        visit(page, project, "settings/members")
        page.locator("summary", has_text=f"Remove {project.users['viewer']}").click()
        page.locator("details[open] button").click()
        expect(viewer.locator("#pulse")).to_have_text("No access")
