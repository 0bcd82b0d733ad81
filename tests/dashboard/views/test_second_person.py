import pytest
from django.test import Client

from ledger.accounts import api_keys, projects, users
from ledger.core.rules.recovery import decisions
from ledger.decisions import single
from ledger.models import Action, Event
from tests.support.pages import hidden, words

RUN = "/p/shop/runs/order"
UNDO = f"{RUN}/undo"


@pytest.fixture(autouse=True)
def stopped(site):
    projects.set_rules(site.project, "test", second_person=True)
    site.begin()
    site.finish("failed")


def approve(person, url=UNDO):
    return person.post(url, {"digest": hidden(person.get(url), "digest"), "reason": "Cancelled by cus_81"})


def undos():
    return list(Action.objects.filter(type="compensate").values_list("step", flat=True))


def test_an_undo_starts_when_a_second_person_approves_the_same_plan(site, operator):
    admin, before = site.person("admin"), single.preview(site.run(), "compensate").digest
    assert "needs two people" in words(operator.get(UNDO))
    approve(operator, f"{UNDO}?scope=steps&pick=1")
    assert (site.run().status, site.run().needs_attention, undos()) == ("interrupted", True, [])
    assert single.preview(site.run(), "compensate").digest == before
    assert "Your undo is waiting for a second person" in words(operator.get(RUN))
    assert "operator-of-shop approved an undo, and is waiting for you" in words(admin.get(RUN))
    assert "operator-of-shop approved exactly this: Cancelled by cus_81" in words(admin.get(UNDO))

    approve(admin)
    assert (site.run().status, len(undos())) == ("compensating", 1)
    assert site.execute()["step"]["step"] == "reserve"
    page = words(admin.get(RUN))
    assert "confirmed 1 undo" in page
    assert "is waiting for" not in page


def test_nobody_is_their_own_second_person_even_through_a_key(site, operator):
    key = api_keys.create_key(site.project, "operator", "test", users.ensure_user("operator-of-shop"))
    approval = {"kind": "compensate", "digest": hidden(operator.get(UNDO), "digest"), "reason": "Sure"}
    api = Client(headers={"Authorization": f"Bearer {key}"})
    first, again = (api.post("/api/v1/runs/order/recoveries", approval, "application/json") for _ in range(2))
    assert (first.status_code, first.json()["proposed_by"]) == (202, "operator-of-shop")
    assert (again.status_code, again.json()["code"]) == (409, "same_person")
    assert "Someone else must confirm" in words(approve(operator))
    assert (Event.objects.filter(type="proposal").count(), undos()) == (1, [])


def test_approving_another_plan_is_a_first_approval(site, operator):
    admin = site.person("admin")
    approve(operator, f"{UNDO}?scope=steps&pick=1")
    assert "yours would replace it" in words(admin.get(f"{UNDO}?scope=all"))
    approve(admin, f"{UNDO}?scope=all")
    assert (site.run().proposed_by, undos()) == ("admin-of-shop", [])


def test_a_first_approval_does_not_survive_a_change_to_the_run(site, operator):
    admin = site.person("admin")
    approve(operator)
    seen = hidden(admin.get(UNDO), "digest")
    single.decide(site.run(), decisions.repair, "lead", "Released it at the depot", "reserve", "undone")
    assert "The last to act was lead" in words(admin.post(UNDO, {"digest": seen, "reason": "Agreed"}))
    assert not site.run().awaits_second
    approve(admin)
    assert (site.run().proposed_by, undos()) == ("admin-of-shop", [])


def test_a_resume_needs_one_person(site, operator):
    approve(operator)
    approve(operator, f"{RUN}/resume")
    assert (site.run().status, site.run().awaits_second) == ("resuming", False)
