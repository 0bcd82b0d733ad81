"""Every page on a phone, also with large text. Addresses come from the URL patterns, as they do for axe-core."""

from pathlib import Path

import pytest
from django.urls import reverse
from playwright.sync_api import expect

from tests.dashboard.test_accessibility import addresses, fill
from tests.support import scenes

pytestmark = [pytest.mark.extended, pytest.mark.timeout(900)]

FAULTS = Path(__file__).with_name("layout_faults.js").read_text()
WIDTHS, TEXT_SCALES = (344, 390, 430), (1, 1.5)


def faults(page):
    """Each fault, with the widths and sizes of text at which it shows."""
    found = {}
    for width in WIDTHS:
        page.set_viewport_size({"width": width, "height": 800})
        for scale in TEXT_SCALES:
            for fault in page.evaluate(FAULTS, scale):
                found.setdefault(fault, []).append(f"{width}@{scale:.0%}")
    return found


@pytest.fixture(autouse=True)
def without_polls(page):
    """One would take the large text back."""
    page.add_init_script("Object.defineProperty(document, 'hidden', {value: true})")


def test_on_a_phone_every_menu_and_button_is_on_the_screen_and_nothing_overlaps(page, server):
    project, found, seen = server.new_project(), {}, set()

    def check(name):
        seen.add(name)
        for fault, where in faults(page).items():
            found.setdefault(fault, f"{name.removeprefix(server.url)} at {' '.join(where)}: {fault}")

    def visit(path):
        answer = page.request.get(server.url + path)
        assert answer.status < 500, path
        is_page = answer.headers.get("content-type", "").startswith("text/html") and answer.status != 405
        if is_page and answer.url not in seen:
            page.goto(answer.url)
            check(answer.url)

    page.goto(project.link("admin"))
    visit(f"/p/{project.name}/start")
    for path in addresses(project, fill(project)):
        visit(path)
    for key in "um?":
        page.goto(f"{server.url}/p/{project.name}/runs/order")
        page.keyboard.press(key)
        expect(page.get_by_role("dialog")).to_be_visible()
        check(f"the dialog of {key}")
    page.context.clear_cookies()
    seen.discard(server.url + reverse("sign-in"))
    visit(reverse("sign-in"))

    assert not found, "\n".join(found.values())
    assert len(seen) > 20


@pytest.mark.parametrize(
    ("selector", "style", "fault"),
    [
        ("#more > div", {"right": "300px"}, "Add a note… is off the screen"),
        ("#more", {"marginLeft": "400px"}, "··· is off the screen"),
        (".step .badge", {"translate": "80px"}, "overlaps"),
        ("#diagnosis", {"width": "70px"}, '"agent" is broken'),
    ],
)
def test_a_planted_fault_is_caught(page, server, selector, style, fault):
    project = server.new_project()
    scenes.interrupted(project.agent)
    page.goto(project.link())
    page.goto(f"{server.url}/p/{project.name}/runs/order")
    assert faults(page) == {}
    page.locator(selector).first.evaluate("(element, style) => Object.assign(element.style, style)", style)
    assert any(fault in one for one in faults(page))


def test_the_time_axis_of_a_short_run_has_room_for_its_labels(page, server):
    project = server.new_project()
    events = [
        {"type": kind, "run": "short", "step": step, "tool": step, "at": 1_700_000_000 + at} | more
        for step, began, ended in (("reserve", 0, 0.021), ("ship", 18, 18.032))
        for kind, at, more in (("intent", began, {}), ("receipt", ended, {"outcome": "ok"}))
    ]
    scenes.send(project.agent, *events)
    page.goto(project.link())
    page.goto(f"{server.url}/p/{project.name}/runs/short")
    for width in (680, 1100, 1200):
        page.set_viewport_size({"width": width, "height": 800})
        expect(page.locator("#axis text", has_text="+32 ms")).to_be_visible()
        assert page.evaluate(FAULTS, 1) == []
