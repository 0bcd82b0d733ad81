"""The decisions as a browser without JavaScript makes them."""

import pytest

from ledger.models import Event
from ledger.reads import queries
from tests.support.pages import hidden, words
from tests.support.scenes import call

RUN = "/p/shop/runs/order"
REPAIR = f"{RUN}/repair?step=charge"


def approve(operator, url, reason="Checked"):
    return operator.post(url, {"digest": hidden(operator.get(url), "digest"), "reason": reason}, follow=True)


@pytest.fixture
def failed(site):
    site.begin(writes=["reserve", "label", "book"])
    site.finish("failed")


def test_a_repair_then_a_resume_put_the_person_and_reasons_in_the_timeline(site, operator):
    site.kill()
    page = operator.get(RUN)
    assert " checked" not in page.text
    form = {"verdict": "applied", "reason": "Seen at the bank", "result": '{"id": 7}', "seen": hidden(page, "seen")}
    operator.post(REPAIR, form)
    assert queries.outcome(site.step("charge"))["result"] == {"id": 7}

    assert "mail" in words(operator.get(f"{RUN}/resume"), 'id="executed"', "</section>")
    timeline = words(approve(operator, f"{RUN}/resume", "Stock is fine"), 'id="rows"', "</ol>")
    assert site.run().status == "resuming"
    assert "operator-of-shop marked step 3, charge, as having happened: Seen at the bank" in timeline
    assert "operator-of-shop approved a resume: Stock is fine" in timeline


@pytest.mark.parametrize(
    ("form", "problem"),
    [
        ({"reason": "Seen at the bank"}, "Choose what happened."),
        ({"verdict": "applied", "reason": "Seen at the bank", "result": '{"id": 7'}, "starts like JSON"),
    ],
)
def test_a_bad_repair_says_why_and_keeps_what_was_typed(site, operator, form, problem):
    site.kill()
    response = operator.post(REPAIR, form)
    assert response.status_code == 422
    assert problem in words(response)
    assert hidden(response, "reason") == "Seen at the bank"
    assert site.step("charge").state == "orphaned"


def test_a_repair_of_a_step_that_changed_meanwhile_is_refused(site, operator):
    site.kill()
    seen = hidden(operator.get(RUN), "seen")
    site.send({"type": "receipt", "run": "order", "step": "charge", "outcome": "ok"})
    response = operator.post(REPAIR, {"verdict": "not_applied", "reason": "Not at the bank", "seen": seen})
    assert response.status_code == 409
    assert "it is now committed" in words(response)
    assert " checked" not in response.text
    assert site.step("charge").state == "committed"


@pytest.mark.parametrize("page", ["repair", "probe", "pause", "close", "note", "resume", "undo"])
def test_every_decision_needs_a_reason(failed, operator, page):
    before = Event.objects.count()
    response = operator.post(f"{RUN}/{page}?step=charge", {"reason": "  ", "verdict": "applied", "digest": "0"})
    assert response.status_code == 422
    assert "Give a reason" in words(response)
    assert Event.objects.count() == before


def test_a_blocker_is_settled_in_the_preview_which_then_offers_approval(site, operator):
    site.kill()
    blocked = operator.get(f"{RUN}/undo")
    assert "Settle this first" in words(blocked)
    assert 'name="digest"' not in blocked.text
    form = {"verdict": "applied", "reason": "Seen", "back": hidden(blocked, "back")}
    assert "Approve 3 undos" in words(operator.post(REPAIR, form, follow=True))


def test_a_repair_returns_only_to_its_own_run(site, operator):
    site.kill()
    response = operator.post(REPAIR, {"verdict": "applied", "reason": "Seen", "back": "//example.invalid/"})
    assert response.url == f"{RUN}?step=charge"


def test_a_stale_approval_shows_the_new_plan_and_approves_nothing(site, failed, operator):
    digest = hidden(operator.get(f"{RUN}/undo"), "digest")
    site.send({"type": "receipt", "run": "order", "step": "charge", "outcome": "ok"})
    response = operator.post(f"{RUN}/undo", {"digest": digest, "reason": "Cancelled"})
    assert (response.status_code, site.run().status) == (409, "interrupted")
    assert "This is the new plan" in words(response)
    assert "Approve 4 undos" in words(response)
    operator.post(f"{RUN}/undo", {"digest": hidden(response, "digest"), "reason": hidden(response, "reason")})
    assert site.run().status == "compensating"


@pytest.mark.parametrize(
    ("query", "undone"),
    [
        ("", ["book", "label", "reserve"]),
        ("?scope=since&pick=2", ["book", "label"]),
        ("?scope=steps&pick=1&pick=3", ["book", "reserve"]),
    ],
)
def test_the_undos_that_run_are_those_previewed_in_that_order(site, failed, operator, query, undone):
    preview = words(operator.get(f"{RUN}/undo{query}"), 'id="executed"', "</section>").split()
    assert [word for word in preview if word.endswith("(sku=4)")] == [f"un{name}(sku=4)" for name in undone]
    assert f"0 of {len(undone)} done" in words(approve(operator, f"{RUN}/undo{query}"))
    assert [site.execute()["call"]["tool"] for _ in undone] == [f"un{name}" for name in undone]
    assert f"{len(undone)} of {len(undone)} done" in words(operator.get(RUN))


def test_a_broken_group_is_undone_back_to_the_safe_boundary_by_default(site, operator):
    undo = {"tool": "release"}
    site.send(
        *call("order", "ticket", "ticket", undo=undo),
        *call("order", "reserve", "reserve", undo=undo, group="checkout"),
        *call("order", "charge", outcome="error", group="checkout"),
        {"type": "finish", "run": "order", "outcome": "failed"},
    )
    preview = operator.get(f"{RUN}/undo")
    assert "Approve 1 undo" in words(preview)
    assert "stands ticket" in words(preview, 'id="left"', "</section>")


def test_progress_shows_an_undos_last_error_and_next_try(site, failed, operator):
    approve(operator, f"{RUN}/undo")
    site.execute("unknown", "The depot timed out")
    progress = words(operator.get(RUN), 'id="progress"', "</section>")
    assert "The depot timed out" in progress
    assert "next try in" in progress


def test_trying_again_offers_only_the_rest_of_what_was_chosen(site, failed, operator):
    approve(operator, f"{RUN}/undo?scope=since&pick=2")
    site.execute()
    site.execute("error", "The depot is shut")
    again = operator.get(f"{RUN}/undo")
    assert "unlabel" in words(again, 'id="executed"', "</section>")
    assert "Approve 1 undo" in words(again)
    assert "Approve 2 undos" in words(operator.get(f"{RUN}/undo?scope=all"))


def test_a_run_is_paused_noted_and_closed(site, operator):
    site.begin()
    for page in ("pause", "note", "close"):
        response = operator.post(f"{RUN}/{page}", {"reason": f"My {page}"}, follow=True)
        assert f"My {page}" in words(response)
    assert site.run().status == "closed"


def test_the_second_of_two_people_is_told_who_was_first(site, failed, operator):
    digest = hidden(operator.get(f"{RUN}/resume"), "digest")
    approve(site.person("admin"), f"{RUN}/undo")
    response = operator.post(f"{RUN}/resume", {"digest": digest, "reason": "Go on"})
    assert response.status_code == 409
    assert "admin-of-shop" in words(response)


def test_a_probe_can_be_asked_for(site, operator):
    site.send(*call("order", "charge", outcome="unknown", agent="packer", probe={"tool": "find_charge"}))
    site.execute("unknown")
    assert "Ask again" in words(operator.get(RUN))
    operator.post(f"{RUN}/probe?step=charge", {"reason": "The bank is back"})
    site.execute("applied")
    assert "Probe: it happened → committed" in words(operator.get(f"{RUN}?step=charge"))


def test_an_undo_that_is_too_long_to_show_links_to_the_whole(site, operator):
    site.send(*call("order", "save", agent="packer", undo={"tool": "restore", "args": {"old": "x" * 900 + "end"}}))
    site.send({"type": "finish", "run": "order", "outcome": "failed"})
    whole = f"{RUN}/value?step=save&amp;part=undo"
    assert [whole in operator.get(page).text for page in (f"{RUN}?step=save", f"{RUN}/undo")] == [True, True]
    assert "xend" in operator.get(whole.replace("&amp;", "&")).text
