from django.test import Client

from ledger.accounts import api_keys, users
from ledger.core.gates.definitions import Reach
from ledger.decisions import after_restore
from ledger.gates import changes
from tests.support.desk import UNDO, said
from tests.support.pages import Site


def settle():
    return after_restore.settle("shell:root", "2026-03-14 09:30:00 UTC")


def test_a_run_at_work_is_paused_and_its_running_step_is_in_doubt(desk, run):
    done = desk.managed("done")
    done.finish()
    run.ask("charge")

    assert settle() == 1

    assert (run.status, run.state("charge")) == ("interrupted paused", "orphaned no_receipt")
    assert said(run.ask("mail")).startswith("stop")
    assert done.records[-1]["type"] == "finish"


def test_an_approved_undo_is_not_sent_again_and_its_outcome_is_unknown(desk, run):
    run.do("reserve", undo=UNDO)
    run.do("charge", undo=UNDO)
    run.finish("failed")
    run.approve()

    settle()
    desk.wait(120)

    assert desk.claim() is None
    assert (run.state("reserve"), run.state("charge")) == ("committed", "orphaned undo_unknown")
    assert run.row.needs_attention


def test_no_run_resumes_on_an_old_approval_or_by_itself(desk):
    approved = desk.managed("approved")
    approved.finish("failed")
    approved.approve("resume")
    lapsed = desk.managed("lapsed", auto_resume=True)
    doubtful = desk.managed("doubtful", auto_resume=True)
    doubtful.ask("charge")
    desk.wait(3600, sweep=False)

    assert settle() == 3
    doubtful.tell("charge")
    desk.wait(3600)

    assert desk.claim() is None
    for task in (approved, lapsed, doubtful):
        assert task.row.status == "interrupted"
        assert said(task.start()) == "wait needs_approval"
    lapsed.resume()


def test_every_project_is_stopped_until_an_admin_lifts_that(db):
    shop, bank = Site(), Site("bank")
    earlier = changes.stop(shop.project, "oncall", Reach(reason="A bad deploy"))
    settle()
    settle()
    changes.lift(shop.project, "oncall", earlier.id)

    def asked(site, run):
        return site.send({"type": "intent", "run": run, "step": "s", "tool": "charge", "key": "lost"})[0]["decision"]

    def lift_by_key(role):
        key = api_keys.create_key(bank.project, role, "test", users.ensure_user(role))
        path = f"/api/v1/stops/{bank.project.stops.get().id}"
        return Client(headers={"Authorization": f"Bearer {key}"}).delete(path).status_code

    page, operator = f"/p/shop/gates/lift?stop={shop.project.stops.get().id}", shop.person("operator")
    assert (operator.post(page, {"reason": "Checked"}).status_code, lift_by_key("operator")) == (403, 403)
    assert "An admin can lift it" in operator.get("/p/shop/runs").text
    assert (asked(shop, "a"), asked(bank, "a")) == ("stop", "stop")

    assert (shop.person("admin").post(page, {"reason": "Checked"}).status_code, lift_by_key("admin")) == (302, 200)
    assert (asked(shop, "b"), asked(bank, "b")) == ("go", "go")
