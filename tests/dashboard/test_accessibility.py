"""axe-core over every page, light and dark. Addresses come from the URL patterns, so a new page is checked at once."""

import pytest
from axe_playwright_python.sync_playwright import Axe
from django.urls import reverse
from playwright.sync_api import expect

from dashboard import urls
from tests.dashboard.auth.test_page_access import patterns
from tests.support import scenes
from tests.support.scenes import call, send

pytestmark = [pytest.mark.extended, pytest.mark.timeout(900)]

QUERIES = {"value": "?step=reserve&part=args&window=1", "incident": "?agent=fleet&cause=failed"}
# Pages look different with these than they do bare.
VARIANTS = (
    "runs/busy?step=edit&zoom=2",
    "runs/busy?find=read",
    "runs/undoing",
    "runs/undoing/approved",
    "runs/fleet-1/undo?scope=steps&pick=1",
    "runs/fleet-1/resume",
    "runs/asking",
    "gates/edit?name=few",
    "runs?q=cus_81",
    "runs?had=orphans&had_part=tool:charge&sort=-steps&since=2020-01-01T00:00",
    "runs/nowhere",
    "rollbacks/new?agent=pricer",
    "resources/price:1",
    "settings/undos/request?kind=probe",
)
# Sifted in the browser: sending out axe's whole report takes longer than the checks.
SERIOUS = """async rules => (await axe.run({resultTypes: ["violations"], preload: false, ...rules})).violations
    .filter(({impact}) => impact === "serious" || impact === "critical")
    .map(({id, nodes}) => `${id} at ${nodes[0].html.slice(0, 200)}`)"""


def fill(project):
    """Runs that between them use every colour and every kind of row."""
    for run, agent in (("order", "shop"), ("undoing", "shop"), ("fleet-1", "fleet"), ("fleet-2", "fleet")):
        scenes.interrupted(project.agent, run, agent)
    for run in ("undoing", "fleet-1"):
        scenes.repair(project.operator, run)
    assert scenes.recover(project.operator, "undoing", "compensate").status < 300
    edit = {"args": {"path": "a.py", "old": "one\n", "new": "two\n"}, "group": "edits", "attempt": 1}
    send(
        project.agent,
        {"type": "start", "run": "busy", "lease": 3600},
        {"type": "start", "run": "child", "parent": "busy", "lease": 3600},
        *(e for name in "ab" for e in call("busy", name, "read", effect="read", batch="reads", attempt=1)),
        *call("busy", "coupon", "coupon", "error", attempt=1),
        *call("busy", "edit", "edit_file", **edit),
        {"type": "intent", "run": "busy", "step": "slow", "tool": "slow", "attempt": 1},
    )
    assert project.operator.send("PUT", "/incidents/owner", {"agent": "shop", "cause": "failed"}).status == 200
    project.server.quick_cli("alert", "add", "--project", project.name, "--url", f"{project.server.url}/hook")
    spent = {"usage": {"tokens": 12_000, "cost": 1.25, "seconds": 95}, "attempt": 1}
    send(
        project.agent,
        {"type": "start", "run": "aborted", "agent": "editor", "policy": "restart"},
        *call("aborted", "draft", "draft", attempt=1),
        {"type": "conflict", "run": "aborted", "action": "retry", "cause": "stale page"} | spent,
        {"type": "finish", "run": "aborted", "outcome": "halted"} | spent,
    )
    project.set_gate("large", tool="refund", when="args.amount > 100", then="approve")
    project.set_gate("few", agent="shop", tool="mail", then="limit", max=0, per=3600)
    project.operator.post("/stops", {"agent": "runaway", "reason": "It runs wild"})
    asking = {"type": "intent", "run": "asking", "agent": "shop", "args": {"amount": 500}}
    send(
        project.agent, *(asking | {"step": str(n), "tool": tool} for n, tool in enumerate(["refund", "refund", "mail"]))
    )
    for run in ("price-1", "price-2", "price-3"):
        write = call(run, "s", "set", attempt=1, resource="price:1", undo={"tool": "put_back"})
        start = {"type": "start", "run": run, "agent": "console" if run == "price-2" else "pricer"}
        send(project.agent, start, *write, {"type": "finish", "run": run, "attempt": 1, "outcome": "ok"})
    chosen = {"runs": ["price-1", "price-3"]}
    digest = project.operator.post("/rollbacks/previews", chosen).json["digest"]
    return project.operator.post("/rollbacks", chosen | {"digest": digest, "reason": "Bad deploy"}).json["rollback"]


def addresses(project, rollback):
    for name, parameters in patterns(urls.urlpatterns):
        known = {"project": project.name, "run": "order", "name": rollback}
        # Any other parameter is a token or an id, and then the page is the one that refuses it.
        path = reverse(name, kwargs={one: known.get(one, "0") for one in parameters})
        yield path + QUERIES.get(name, "?step=charge" if "run" in parameters else "")
    yield from (f"/p/{project.name}/{variant}" for variant in VARIANTS)


def test_axe_finds_nothing_serious_on_any_page_light_or_dark(page, server):
    project, axe, found, seen = server.new_project(), Axe(), [], set()

    def check(name):
        seen.add(name)
        page.evaluate(axe.axe_script)
        # Colours are all that the dark scheme changes.
        for scheme, rules in (("light", {}), ("dark", {"runOnly": ["color-contrast", "link-in-text-block"]})):
            page.emulate_media(color_scheme=scheme, reduced_motion="reduce")
            found.extend(f"{name}, {scheme}: {violation}" for violation in page.evaluate(SERIOUS, rules))

    def visit(path):
        answer = page.request.get(server.url + path)
        assert answer.status < 500, path
        is_page = answer.headers.get("content-type", "").startswith("text/html") and answer.status != 405
        if is_page and answer.url not in seen:
            page.goto(answer.url)
            check(answer.url)

    # Polls would only compete with axe for the processor.
    page.add_init_script("Object.defineProperty(document, 'hidden', {value: true})")
    page.goto(project.link("admin"))
    visit(f"/p/{project.name}/start")
    for path in addresses(project, fill(project)):
        visit(path)
    for key in "u?":
        page.goto(f"{server.url}/p/{project.name}/runs/order")
        page.keyboard.press(key)
        expect(page.get_by_role("dialog")).to_be_visible()
        check(f"the dialog of {key}")
    page.set_viewport_size({"width": 390, "height": 800})
    for path in ("", "runs/order"):
        page.goto(f"{server.url}/p/{project.name}/{path}")
        check(f"/{path} on a phone")
    page.context.clear_cookies()
    seen.discard(server.url + reverse("sign-in"))
    visit(reverse("sign-in"))

    assert not found, "\n".join(found)
    assert len(seen) > 20
    page.evaluate("document.querySelector('main').append(document.createElement('button'))")
    check("a page with a planted fault")
    assert "button-name" in found[0]
