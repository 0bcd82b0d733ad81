import json

from ledger.audit.erase import erase_run
from ledger.models import Payload, Run, Step
from tests.support import messes
from tests.support.pages import words

ERASE = "/p/shop/runs/order/erase"
CONFIRMED = {"reason": "Request 4412", "understood": "on"}


def test_only_an_admin_erases_and_only_after_confirming(site, operator):
    site.kill(title="A private title")
    admin = site.person("admin")
    assert ERASE in admin.get("/p/shop/runs/order").text
    assert ERASE not in operator.get("/p/shop/runs/order").text
    assert operator.post(ERASE, CONFIRMED).status_code == 403
    assert "only a person can check or reverse" in words(admin.get(ERASE))
    assert "Tick the box" in words(admin.post(ERASE, {"reason": "Request 4412"}))
    assert not site.run().erased_seq
    assert "A private title" not in admin.post(ERASE, CONFIRMED, follow=True).text


def test_an_erased_run_and_its_steps_say_who_erased_them(site, operator):
    site.begin()
    site.send({"type": "budget", "run": "order", "attempt": 1, "budget": {"tokens": 500}})
    site.person("admin").post(ERASE, CONFIRMED)
    page = words(operator.get("/p/shop/runs/order?step=reserve"))
    assert "This run's values were erased by admin-of-shop at" in page
    assert "admin-of-shop erased the values of the run: Request 4412" in page
    assert "Its arguments and result were erased by admin-of-shop at" in page
    assert "The budget was changed" in page
    assert "Any that it declared was erased" in page
    site.send({"type": "receipt", "run": "order", "step": "new", "tool": "new", "outcome": "ok", "result": "fresh"})
    assert "step-erased" not in operator.get("/p/shop/runs/order?step=new").text


def test_retention_is_off_until_an_admin_sets_it_and_each_change_is_recorded(site):
    admin, form = site.person("admin"), {"do": "save", "allow_auto_resume": "on", "pickup_seconds": 900}
    form["erase_after"] = 30
    assert site.project.retention_days is None
    statuses = [admin.post("/p/shop/settings/rules", form | {"retention_days": n}).status_code for n in (0, 30, "")]
    assert statuses == [422, 302, 302]
    changes = Payload.objects.filter(run=Run.objects.get(name="/project")).order_by("-seq")[:2]
    assert [json.loads(one.text)["content"] for one in changes] == [{"retention_days": None}, {"retention_days": 30}]


def test_the_pages_of_troubled_runs_still_open_once_they_are_erased(site, operator):
    for mess in (messes.rename, messes.halt, messes.empty_answer):
        mess(site)
    site.kill()
    site.send({"type": "conflict", "run": "order", "attempt": 1, "cause": "stale", "sources": {"stock": 4}})
    site.lapse()
    site.lapse("rename")
    pages = ["", "runs", "audit", "abort-budget"]
    for run in Run.objects.of(site.project):
        erase_run(run, "admin", "Asked")
        steps = Step.objects.filter(run=run).order_by("position")[:4]
        pages += [f"runs/{run.name}{part}" for part in ("/undo", "/resume", *(f"?step={one.name}" for one in steps))]
    assert [page for page in pages if operator.get(f"/p/shop/{page}", follow=True).status_code != 200] == []
