import pytest

from ledger import tasks
from ledger.models import HttpRequest, Rollback
from tests.support.pages import hidden, words
from tests.support.scenes import call

PLAN, REQUEST = "/p/shop/rollbacks/new", "/p/shop/settings/undos/request"
UNDO = {"tool": "put_back", "args": {"n": 1}}


def wrote(site, run, resource="x", **fields):
    site.send({"type": "start", "run": run, "agent": "packer"})
    site.send(*call(run, "s", "put", **{"attempt": 1, "resource": resource, "undo": UNDO} | fields))
    site.finish("ok", run)


def approve(person, address, **fields):
    return person.post(address, {"digest": hidden(person.get(address), "digest"), "reason": "Bad deploy"} | fields)


@pytest.mark.parametrize(
    ("query", "said"),
    [("agent=nobody", "matches no write"), ("since=noon", "Enter a valid date"), ("rollback=rb_1", "no rollback")],
)
def test_a_selection_that_is_wrong_says_so_and_offers_no_approval(site, operator, query, said):
    wrote(site, "a")
    page = operator.get(f"{PLAN}?{query}")
    assert said in words(page)
    assert "digest" not in page.text


def test_ticked_rows_are_the_selection_and_sending_the_form_twice_is_one_rollback(site, operator):
    for run in "abc":
        wrote(site, run, run)
    address = f"{PLAN}?run={site.run('a').pk}&run={site.run('c').pk}"
    form = {"digest": hidden(operator.get(address), "digest"), "reason": "Bad deploy"}
    assert operator.post(address, form).url == operator.post(address, form).url
    assert [site.run(run).status for run in "abc"] == ["compensating", "completed", "compensating"]
    assert Rollback.objects.count() == 1


def test_a_plan_that_changed_is_shown_again_with_the_reason_kept(site, operator):
    wrote(site, "a")
    digest = hidden(operator.get(f"{PLAN}?tool=put"), "digest")
    wrote(site, "b")
    page = operator.post(f"{PLAN}?tool=put", {"digest": digest, "reason": "Bad deploy"})
    assert (page.status_code, hidden(page, "reason"), site.run("a").status) == (409, "Bad deploy", "completed")


def test_a_failure_is_first_on_the_page_and_the_run_that_it_stopped_says_why(site, operator):
    wrote(site, "a")
    wrote(site, "b")
    url = approve(operator, f"{PLAN}?agent=packer").url
    assert "No executor is listening for packer" in words(operator.get(url))
    site.execute("error", "The row is locked")
    page = words(site.person("viewer").get(url))
    assert "incomplete" in page
    assert page.index("The row is locked") < page.index("It comes after a write")
    assert "The undo of put was not sent. It comes after" in words(operator.get("/p/shop/runs/a"))


def test_a_paused_rollback_goes_on_with_the_rest(site, operator):
    wrote(site, "a")
    url = approve(operator, f"{PLAN}?agent=packer").url
    operator.post(f"{url}/pause", {"reason": "Wait"})
    assert "Go on with the rest" in words(operator.get(url))
    assert "Go on undoing" in words(operator.get("/p/shop/runs/a"))


def test_one_runs_undo_needs_a_tick_for_each_write_that_it_overwrites(site, operator):
    wrote(site, "a")
    wrote(site, "b")
    assert approve(operator, "/p/shop/runs/a/undo").status_code == 409
    assert approve(operator, "/p/shop/runs/a/undo", overwrite="s").status_code == 302
    assert site.execute()["run"] == "a"


def test_a_lost_update_is_no_green_yes_and_leads_to_the_write_that_was_missed(site, operator):
    site.send({"type": "start", "run": "a"}, *call("a", "read", "get", attempt=1, effect="read", resource="x"))
    wrote(site, "b")
    site.send(*call("a", "s", "put", attempt=1, resource="x"))
    search = operator.get("/p/shop/runs?q=x")
    assert 'class="answer card stack tight tone-doubt"' in search.text
    assert "It missed put in b" in words(operator.get("/p/shop/runs/a?step=s"))
    assert "Stale: it missed a write of b" in words(operator.get("/p/shop/resources/x"))
    assert "stale write" in words(operator.get("/p/shop/abort-budget"))


def test_a_request_is_tried_on_a_real_step_and_its_header_is_never_shown(site):
    admin = site.person("admin")
    wrote(site, "a", undo=None, args={"sku": "a/b"})
    form = {"subject": "put", "method": "POST", "headers": "Authorization: Bearer hunter2hunter2", "reason": "Why"}
    wrong = admin.post(REQUEST, form | {"url": "https://shop.example/{args.id}", "do": "try"})
    assert "None of the last 1 steps has a value for {args.id}" in words(wrong)
    assert "That one has {args.sku}" in words(wrong)
    assert "hunter2" not in wrong.text
    assert not HttpRequest.objects.exists()
    assert "no blank" in words(admin.post(REQUEST, form | {"url": "https://{args.sku}.example/"}))

    admin.post(REQUEST, form | {"url": "https://shop.example/{args.sku}"})
    saved = admin.get(f"{REQUEST}?kind=undo&subject=put")
    assert "POST https://shop.example/a%2Fb" in words(saved)
    assert "Saved: Authorization" in words(saved)
    assert "POST https://shop.example/a%2Fb" in words(admin.get(f"{PLAN}?tool=put"))
    admin.post("/p/shop/settings/undos", {"do": "delete", "request": "undo put"})
    tasks.retain()
    assert list(HttpRequest.objects.values_list("current", "headers")) == [(False, "")]
