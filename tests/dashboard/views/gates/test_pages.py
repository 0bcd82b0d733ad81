import pytest

from ledger.accounts import api_keys
from ledger.core.gates.definitions import Gate
from ledger.gates import changes
from ledger.models import Approval
from tests.support.pages import hidden, words
from tests.support.scenes import call

DRAFT = {"name": "large", "tool": "refund", "when": "args.amount > 100", "then": "approve", "reason": "The rule"}


@pytest.fixture
def admin(site):
    return site.person("admin")


def ask(site, run, **args):
    site.begin(run, writes=["reserve"])
    return site.send({"type": "intent", "run": run, "attempt": 1, "step": "r", "tool": "refund", "args": args})[0]


def verdict(client, kind, *approvals):
    chosen = [f"{one.id}:{one.digest}" for one in approvals]
    return client.post("/p/shop/approvals/decide", {"request": chosen, "verdict": kind, "reason": "I checked"})


def test_a_draft_is_tried_on_past_writes_before_it_is_saved(site, admin):
    for number, args in enumerate(({"amount": 50}, {"amount": 500}, {"sum": 1})):
        site.send(*call(f"r{number}", "s", "refund", args=args))

    tried = words(admin.post("/p/shop/gates/edit", DRAFT | {"do": "try"}))

    assert "It would have asked for approval 2 times in the last 3 writes" in tried
    assert "In 1 of those, it had no answer" in tried
    assert not site.project.gates.exists()
    admin.post("/p/shop/gates/edit", DRAFT | {"do": "save"})
    ask(site, "order", amount=500)
    listed = words(admin.get("/p/shop/gates"))
    assert "a person must approve calls of refund by any agent where args.amount > 100, within 1 day" in listed
    assert "1 sent for approval" in listed


def test_a_condition_that_does_not_parse_is_shown_with_its_position_and_nothing_typed_is_lost(site, admin):
    response = admin.post("/p/shop/gates/edit", DRAFT | {"do": "save", "when": "args.amount > > 1"})
    assert (response.status_code, site.project.gates.count()) == (422, 0)
    assert "does not parse at line 1, column 15" in words(response)
    assert 'value="The rule"' in response.text


def test_a_save_does_not_silently_replace_another_admins_change(site, admin):
    changes.set_gate(site.project, "lead", Gate(**DRAFT))
    seen = hidden(admin.get("/p/shop/gates/edit?name=large"), "seen")
    changes.set_gate(site.project, "lead", Gate(**DRAFT | {"then": "deny"}))
    response = admin.post("/p/shop/gates/edit?name=large", DRAFT | {"do": "save", "seen": seen})
    assert "nothing was saved. It is now: Then = deny." in words(response)
    assert site.project.gates.get().definition.then == "deny"


def test_the_page_shows_a_limits_use_and_where_an_unbound_key_could_pass(site, operator):
    changes.set_gate(site.project, "lead", Gate(name="few", agent="pack*", then="limit", max=2, per=3600, reason="r"))
    api_keys.create_key(site.project, "agent", "lead", agent="packer")
    site.begin()
    site.send({"type": "intent", "run": "order", "attempt": 1, "step": "charge"})

    listed = words(operator.get("/p/shop/gates"))

    assert "2 counted, 1 held back 2 of 2 used" in listed
    assert "bound to no agent" not in listed
    assert "few" in words(operator.get("/p/shop/"))
    api_keys.create_key(site.project, "agent", "lead")
    assert "1 key is bound to no agent" in words(operator.get("/p/shop/gates"))


def test_the_inbox_shows_requests_as_text_and_several_are_decided_together(site, operator, admin):
    changes.set_gate(site.project, "lead", Gate(**DRAFT))
    for run in "abc":
        ask(site, run, amount=500, memo="<script>alert(1)</script>", password="hunter2")
    first, *others = Approval.objects.order_by("asked_at")

    inbox = operator.get("/p/shop/")

    assert [part for part in ("500", "<script>alert", "args.amount > 100", "reserve") if part not in words(inbox)] == []
    assert "<script>alert" not in inbox.text
    assert "hunter2" not in inbox.text
    assert verdict(operator, "deny", first).status_code == 302
    late = verdict(admin, "approve", first, *others)
    assert (late.status_code, "operator-of-shop denied this request" in words(late)) == (409, True)
    assert [one.state for one in Approval.objects.order_by("asked_at")] == ["denied", "approved", "approved"]
    for page in ("runs/a", "audit", "report?run=a"):
        response = operator.get(f"/p/shop/{page}", follow=True)
        assert all(word in response.text for word in ("denied", "refund", "I checked")), page


@pytest.mark.parametrize(("agent", "is_warned"), [("pakcer", True), ("pack*", False), ("", False)])
def test_a_stop_for_an_unknown_agent_is_made_with_a_warning(site, operator, agent, is_warned):
    site.begin(writes=())
    made = operator.post("/p/shop/gates/stop", {"agent": agent, "reason": "Wrong labels"}, follow=True)
    assert (site.project.stops.count(), "Check its spelling" in made.text) == (1, is_warned)


def test_a_stop_is_on_every_page_and_lifting_it_leads_to_its_runs(site, operator):
    operator.post("/p/shop/gates/stop", {"agent": "packer", "reason": "Wrong labels"})
    site.begin(writes=())
    site.send({"type": "intent", "run": "order", "attempt": 1, "step": "charge"})
    site.finish("halted")
    for page in ("", "runs", "runs/order", "audit"):
        banner = words(operator.get(f"/p/shop/{page}"), "<body", "<main")
        assert all(word in banner for word in ("operator-of-shop", "packer", "Wrong labels")), page

    lifted = operator.post(f"/p/shop/gates/lift?stop={site.project.stops.get().id}", {"reason": "Mended"}, follow=True)

    assert "1 run met a stop" in words(lifted)
    assert "Resume" in words(lifted)
    assert "Wrong labels" not in words(lifted, "<body", "<main")
