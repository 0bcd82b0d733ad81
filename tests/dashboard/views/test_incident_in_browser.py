"""From an alert to a decision, on the real server."""

import pytest
from playwright.sync_api import expect

from tests.support.receivers import Hook
from tests.support.scenes import call, recover, send
from tests.support.waiting import wait_for

PHONE = {"viewport": {"width": 390, "height": 844}, "has_touch": True, "is_mobile": True}
# Counts taps across page loads, so that the test cannot leave one out.
COUNT_TAPS = "addEventListener('touchend', () => { sessionStorage.taps = Number(sessionStorage.taps ?? 0) + 1 }, true)"


def at_work(run, mid_write, agent="billing"):
    """An agent that has read an invoice, and will never be heard from again."""
    steps = [{"step": "read", "tool": "get_invoice", "effect": "read"}, {"step": "charge", "tool": "charge_card"}]
    return [
        {"type": "start", "run": run, "agent": agent, "lease": 1},
        {"type": "plan", "run": run, "attempt": 1, "steps": steps},
        *call(run, "read", "get_invoice", attempt=1),
        *([{"type": "intent", "run": run, "attempt": 1, "step": "charge", "tool": "charge_card"}] if mid_write else []),
    ]


def runs(project, **query):
    return {run["run"] for run in project.viewer.get("/runs", limit=1000, **query).json["items"]}


@pytest.mark.extended
def test_a_deploy_that_kills_200_runs_is_one_alert_one_row_and_two_taps(server, browser):
    project = server.new_project()
    names = [f"invoice-{number}" for number in range(200)]
    mid_write = set(names[::20])
    with Hook() as pager, browser.new_context(**PHONE) as phone:
        server.quick_cli("alert", "add", "--project", project.name, "--url", pager.url)
        send(project.agent, *(event for name in names for event in at_work(name, name in mid_write)))
        wait_for(lambda: pager.messages and len(runs(project, status="interrupted")) == 200)
        page = phone.new_page()
        page.goto(project.link())
        expect(page.locator("[data-row]")).to_have_count(1)
        expect(page.locator("#unknown")).to_contain_text("200 runs of billing")

        page.add_init_script(COUNT_TAPS)
        page.goto(pager.messages[0]["message"].split()[-1])
        approve = page.get_by_role("button", name="Resume 190 runs")
        expect(approve).to_be_in_viewport(ratio=1)
        assert page.evaluate("document.documentElement.scrollWidth") == 390
        page.get_by_label("Reason").tap()
        page.keyboard.type("The deploy is over")
        approve.tap()

        expect(page.get_by_role("heading", level=1)).to_have_text("10 runs of billing went silent")
        assert page.evaluate("sessionStorage.taps") == "2"
        expect(page.get_by_text("charge_card may or may not have happened")).to_have_count(10)
        assert runs(project, status="resuming") == set(names) - mid_write
        assert runs(project, needs_attention="true") == mid_write
        assert len(pager.messages) == 1


@pytest.mark.extended
def test_selected_rows_are_resumed_by_keyboard_without_javascript(server, browser):
    project = server.new_project()
    for name, agent in (("a", "billing"), ("b", "billing"), ("c", "mailer"), ("d", "sorter")):
        send(project.agent, *at_work(name, False, agent))
    wait_for(lambda: len(runs(project, status="interrupted")) == 4)
    with browser.new_context(java_script_enabled=False) as context:
        page = context.new_page()
        page.goto(project.link())
        for row in ("2 runs of billing", "c"):
            page.get_by_label(f"Select {row}", exact=True).press("Space")
        page.get_by_role("button", name="Review selected").press("Enter")
        page.get_by_label("Reason").fill("The deploy is over")
        page.keyboard.press("Enter")
        expect(page.get_by_text("Resume approved for 3 runs.")).to_be_attached()
    assert runs(project, status="resuming") == {"a", "b", "c"}


@pytest.mark.extended
def test_a_tick_follows_its_row_into_an_incident_and_the_button_counts_what_is_left_in(server, page):
    project = server.new_project()
    send(project.agent, *at_work("a", False))
    page.goto(project.link())
    page.get_by_label("Select a", exact=True).check()
    send(project.agent, *(event for name in "bcd" for event in at_work(name, name == "d")))
    expect(page.get_by_label("Select 4 runs of billing")).to_be_checked()

    page.get_by_role("button", name="Review selected").click()
    expect(page.get_by_role("button", name="Resume 3 runs")).to_be_visible()
    for name in "ab":
        page.get_by_label(f"Leave out {name}").check()
    page.get_by_label("Reason").fill("The deploy is over")
    page.get_by_role("button", name="Resume 1 run", exact=True).click()
    expect(page.get_by_text("Resume approved for 1 run.")).to_be_attached()


@pytest.mark.extended
def test_a_name_that_is_put_on_an_incident_appears_on_anothers_open_page(server, page, browser):
    project = server.new_project()
    send(project.agent, *at_work("a", False))
    page.goto(project.link())
    with browser.new_context() as context:
        other = context.new_page()
        other.goto(project.link("admin"))
        other.get_by_role("link", name="a", exact=True).click()
        expect(other.get_by_role("button", name="I'm on it")).to_be_visible()
        page.get_by_role("button", name="I'm on it").click()
        expect(other.locator("#membership")).to_contain_text(f"{project.users['operator']} is on it")
        other.get_by_role("button", name="Take over").click()
        expect(page.locator("[data-row]")).to_contain_text(f"{project.users['admin']} is on it")


@pytest.mark.extended
def test_going_back_leaves_out_the_same_run_when_another_has_left_the_incident(server, page):
    project = server.new_project()
    send(project.agent, *(event for name in "abc" for event in at_work(name, False)))
    wait_for(lambda: len(runs(project, status="interrupted")) == 3)
    page.goto(project.link())
    page.get_by_role("link", name="Review 3").click()
    page.get_by_label("Leave out b").check()
    page.get_by_role("link", name="c", exact=True).click()
    page.wait_for_url("**/runs/c")
    recover(project.operator, "a", "resume")
    page.go_back()
    expect(page.get_by_role("button", name="Resume 1 run", exact=True)).to_be_visible()
    expect(page.get_by_label("Leave out b")).to_be_checked()
