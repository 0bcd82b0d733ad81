"""Cases in which a page once said what was not so."""

import re
import time

import pytest

from ledger import append
from ledger.accounts import api_keys, members, projects
from ledger.core.errors import Refused
from ledger.core.gates.definitions import Reach
from ledger.core.rules import erasure
from ledger.core.rules.recovery import decisions
from ledger.decisions import rollbacks, selection, single
from ledger.delivery import actions
from ledger.gates import changes
from ledger.models import Action, Executor
from ledger.reads import proposals
from ledger.reads.figures import overview
from ledger.reads.finding import already_done
from tests.support.pages import hidden, words
from tests.support.scenes import call

RUN, INBOX = "/p/shop/runs/order", "/p/shop/"


def verdict(person, asked, **more):
    found = re.search(r'class="verdict"><b[^>]*>([^<]*)', person.get("/p/shop/runs", {"q": asked} | more).text)
    return found and found[1]


def diagnosis(person):
    return words(person.get(RUN), 'id="diagnosis"', "</p>")


def approve(person, url=f"{RUN}/undo"):
    return person.post(url, {"digest": hidden(person.get(url), "digest"), "reason": "Cancelled"})


def test_a_resource_whose_only_write_undoes_another_or_is_reused_was_written(site, operator):
    site.send(*call("a", "book", "book"), *call("a", "cancel", "cancel", undoes="book", resource="refund:1"))
    site.send(*call("a", "mail", "mail", key="mail:1"))
    site.send({"type": "intent", "run": "b", "step": "mail", "tool": "mail", "key": "mail:1", "resource": "inbox:1"})
    assert (verdict(operator, "refund:1"), verdict(operator, "inbox:1")) == ("Yes.", "Yes.")


def test_a_resource_is_told_by_the_step_that_holds_its_writes_key(site, operator):
    site.send({"type": "start", "run": "order", "agent": "packer"})
    site.send(*call("order", "mail", "mail", attempt=1, key="mail:1", undo={"tool": "recall"}))
    site.finish("ok")
    site.send({"type": "intent", "run": "b", "step": "mail", "tool": "mail", "key": "mail:1", "resource": "inbox:1"})
    approve(operator)
    assert verdict(operator, "inbox:1") == "Unknown."

    site.send(*call("c", "pay", "pay", "unknown", key="pay:1", resource="card:1", idempotent=True))
    site.send(*call("d", "pay", "pay", key="pay:1", idempotent=True))
    assert verdict(operator, "card:1") == "Yes."


@pytest.mark.sqlite_only
def test_a_verdict_that_follows_a_key_reads_steps_by_an_index(site):
    site.send(*call("a", "pay", "pay", "unknown", key="pay:1", resource="card:1"))
    plan = already_done.verdict(site.project, "card:1").steps.explain()
    assert ("(key=?" in plan, "(resource=?" in plan, "SCAN" in plan, "project_id=?" in plan) == (
        True,
        True,
        False,
        False,
    )


def test_the_api_gives_the_searchs_answer(site, client):
    site.send(*call("a", "pay", "pay", key="pay:1"), *call("a", "mail", "mail", "unknown", resource="inbox:1"))
    site.send(*call("b", "book", "book", "error", key="book:1"))

    def ask(asked, project=site.project):
        key = api_keys.create_key(project, "viewer", "test")
        found = client.get("/api/v1/already-done", {"q": asked}, headers={"Authorization": f"Bearer {key}"}).json()
        return found["answer"], found["finding"], found["by"], [step["step"] for step in found["steps"]]

    assert ask("pay:1") == ("yes", "done", "key", ["pay"])
    assert ask("inbox:1") == ("unknown", "doubt", "resource", ["mail"])
    assert ask("book:1") == ("no", "declared", "key", ["book"])
    assert ask("never") == ask("pay:1", projects.ensure_project("other", "test")) == ("unknown", None, None, [])


def test_a_key_that_an_idempotent_retry_committed_is_done_as_an_intent_is_told(site, operator):
    same = {"key": "pay:1", "resource": "card:1", "idempotent": True}
    site.send(*call("a", "pay", "pay", "unknown", **same))
    assert verdict(operator, "pay:1") == "Unknown."
    site.send(*call("b", "pay", "pay", **same))
    assert site.send({"type": "intent", "run": "c", "step": "pay", "tool": "pay", **same})[0]["decision"] == "done"
    assert (verdict(operator, "pay:1"), verdict(operator, "card:1")) == ("Yes.", "Yes.")


def test_there_is_no_verdict_without_a_step_to_show_for_it(site, operator):
    site.send(*call("a", "mail", "mail", args={"to": "a@example.com"}, key="mail:1"))
    assert (verdict(operator, "a@example.com"), verdict(operator, "mail", status="closed")) == (None, None)
    assert "does not say whether it was done" in words(operator.get("/p/shop/runs?q=a@example.com"))
    assert verdict(operator, "mail:1", status="closed") == "Yes."


def test_a_logged_error_proves_nothing_even_after_its_erasure(site, operator):
    events = [*call("order", "push", "push", "error", resource="repo"), {"type": "finish", "run": "order"}]
    append.submit(site.project, "agent", events, from_log=True)
    single.decide(site.run(), erasure.erase, "admin", {"reason": "Asked to"}, {"by": "run"})
    assert verdict(operator, "repo") == "Unknown."


def test_a_resume_lists_the_steps_that_an_undo_to_the_boundary_had_skipped(site, operator):
    edits = [{"step": f"e{n}", "tool": "edit", "group": "g", "args": {"n": n}, "undo": {"tool": "u"}} for n in range(7)]
    site.send({"type": "start", "run": "order", "agent": "packer"})
    site.send({"type": "plan", "run": "order", "attempt": 1, "steps": edits})
    site.send(*(event for n in range(3) for event in call("order", f"e{n}", "edit", attempt=1)))
    site.finish("failed")
    approve(operator)
    for _ in range(3):
        site.execute()
    listed = [(one.action, one.call["args"]["n"]) for one in single.preview(site.run(), "resume").steps]
    assert listed == [("run", n) for n in range(7)]


def test_the_question_about_an_undo_in_doubt_is_about_the_undo(site, operator):
    site.begin(writes=["book"])
    site.finish("failed")
    approve(operator)
    key = site.execute("unknown")["idempotency_key"]
    Action.objects.update(due_at=0, tries=7)
    site.execute("unknown")

    page = operator.get(f"{RUN}/repair?step=book")
    assert "Did its undo go through?" in words(page)
    assert (key in page.text, 'value="not_applied"' in page.text) == (True, False)
    with pytest.raises(Refused, match="it is its undo that is in doubt"):
        single.decide(site.run(), decisions.repair, "oncall", "Never arrived", "book", "not_applied")
    operator.post(f"{RUN}/repair?step=book", {"verdict": "applied", "reason": "The undo never arrived"})
    assert "1 write stands (book)" in diagnosis(operator)
    approve(operator)
    assert site.execute()["idempotency_key"] == key


def test_an_undo_that_no_executor_listens_for_says_so_in_the_inbox(site, operator):
    site.begin()
    site.finish("failed")
    approve(operator)
    for page in (diagnosis(operator), words(operator.get(INBOX))):
        assert re.search("no executor is listening.*Start an executor for packer", page)
    actions.claim(site.project, "packer")
    assert "No run needs a person" in words(operator.get(INBOX))


def test_a_resume_whose_handler_raised_is_in_the_inbox_and_can_be_sent_again(site, operator):
    site.begin()
    site.finish("failed")
    approve(operator, f"{RUN}/resume")
    site.execute("error", "No such image")
    assert re.search("could not be started: No such image.*Try again…", words(operator.get(INBOX)))
    approve(operator, f"{RUN}/resume")
    assert not site.run().needs_attention
    site.execute()
    assert site.send({"type": "start", "run": "order"})[0]["decision"] == "go"


def test_the_failed_resumes_of_an_incident_are_sent_again_together(site, operator):
    for run in "ab":
        site.begin(run)
        site.finish("failed", run)
        approve(operator, f"/p/shop/runs/{run}/resume")
        site.execute("error", "No such image")
    query = "?agent=packer&cause=not_picked_up"
    digests = hidden(operator.get(f"/p/shop/incident{query}"), "digests")
    operator.post(f"/p/shop/incident/approve{query}", {"plan": "resume", "digests": digests, "reason": "Rebuilt"})
    assert {site.execute()["run"] for _ in "ab"} == {"a", "b"}


def test_a_paused_undo_goes_on_with_the_rest_of_what_was_chosen(site, operator):
    site.begin(writes=["flight", "hotel", "car"])
    site.finish("failed")
    chosen = ["hotel", "car"]
    single.approve(
        site.run(), "oncall", "No", "compensate", chosen, single.preview(site.run(), "compensate", chosen).digest
    )
    site.execute()
    operator.post(f"{RUN}/pause", {"reason": "Wait"})
    assert diagnosis(operator).endswith("Go on with the rest of that undo.")
    assert [one.step for one in operator.get(f"{RUN}/undo").context["preview"].steps] == ["hotel"]


@pytest.mark.parametrize("undo", [{"undo": {"tool": "u"}}, {}], ids=["failed", "manual"])
def test_a_run_is_undone_once_its_last_write_is_undone_by_hand(site, operator, undo):
    site.send({"type": "start", "run": "order", "agent": "packer"}, *call("order", "ship", "ship", attempt=1, **undo))
    site.send(*call("order", "pay", "pay", attempt=1, undo={"tool": "u"}))
    site.finish("failed")
    approve(operator)
    for outcome in ("ok", "error") if undo else ("ok",):
        site.execute(outcome)
    operator.post(f"{RUN}/repair?step=ship", {"verdict": "undone", "reason": "Called the van back"})
    assert (site.run().status, site.run().needs_attention) == ("compensated", False)


def test_the_timeline_does_not_blame_an_agent_that_was_stopped(site, operator):
    site.begin()
    changes.stop(site.project, "oncall", Reach(reason="A bad deploy"))
    site.send({"type": "intent", "run": "order", "attempt": 1, "step": "charge", "tool": "charge"})
    site.finish("failed", error="stopped: A bad deploy")
    page = words(operator.get(RUN))
    assert ("The agent ended, after a stop had refused" in page, "The agent failed" in page) == (True, False)


def test_only_a_write_that_was_chosen_for_an_undo_is_owed(site, operator):
    site.send({"type": "start", "run": "order", "agent": "packer"})
    for tool, fields in (("pay", {"undo": {"tool": "u"}}), ("tip", {"undo": {"tool": "u"}}), ("ship", {}), ("log", {})):
        site.send(*call("order", tool, tool, attempt=1, **fields))
    site.finish("failed")

    def undo(*chosen):
        digest = single.preview(site.run(), "compensate", list(chosen)).digest
        single.approve(site.run(), "oncall", "Wrong", "compensate", list(chosen), digest)

    undo("pay")
    site.execute()
    assert "by hand" not in diagnosis(operator)
    assert "has to reverse" not in words(operator.get("/p/shop/report?run=order"), "<body", "</body>")
    undo("ship")
    undo("tip")
    site.execute()
    single.decide(site.run(), erasure.erase, "admin", {"reason": "Asked to"}, {"by": "run"})
    assert "Still owed: reverse ship by hand" in diagnosis(operator)

    approve(operator, f"{RUN}/resume")
    site.send({"type": "start", "run": "order"}, {"type": "finish", "run": "order", "attempt": 2, "outcome": "failed"})
    undo("log")
    assert "Still owed: reverse log by hand" in diagnosis(operator)


def test_an_undo_that_leaves_writes_says_what_is_owed_and_what_stays(site, operator):
    site.send({"type": "start", "run": "order", "agent": "packer"})
    for tool, fields in (("pay", {"undo": {"tool": "u"}}), ("ship", {}), ("mail", {"effect": "irreversible"})):
        site.send(*call("order", tool, tool, attempt=1, **fields))
    site.finish("ok")
    approve(operator)
    site.execute()
    assert diagnosis(operator) == (
        "1 of its 3 writes was undone. 2 writes stand (ship, mail). "
        "Still owed: reverse ship by hand, and mark that as a repair. mail cannot be undone."
    )


def test_a_note_is_whole_and_beside_each_decision(site, operator):
    site.kill(writes=[f"w{number}" for number in range(200)])
    note = ("Возобновлять нельзя. " * 90).strip()
    operator.post(f"{RUN}/note", {"reason": note})
    for page in ("?step=w0", "/resume", "/undo", "/close", "/repair?step=charge"):
        assert note in words(operator.get(RUN + page), 'aria-label="Notes"', "</section>")
    assert words(operator.get(RUN)).count(note) == 2  # In the timeline too.


@pytest.mark.parametrize("page", ["incident?agent=packer&cause=failed", "rollbacks/new?agent=packer"])
def test_a_note_is_beside_a_decision_about_many_runs(site, operator, page):
    for run, agent in (("a", "packer"), ("b", "packer"), ("c", "other")):
        site.begin(run, agent=agent)
        site.finish("failed", run)
    for run in "bc":
        operator.post(f"/p/shop/runs/{run}/note", {"reason": f"Leave {run} alone"})
    assert words(operator.get(INBOX + page), 'aria-label="Notes"', "</section>").endswith("ago on b: Leave b alone")


@pytest.fixture(params=["run", "rollback"])
def proposed(request, site, operator):
    projects.set_rules(site.project, "test", second_person=True)
    site.send({"type": "start", "run": "order", "agent": "packer"})
    site.send(*call("order", "pay", "pay", attempt=1, undo={"tool": "refund"}))
    site.finish("ok")
    url = f"{RUN}/undo" if request.param == "run" else "/p/shop/rollbacks/new?agent=packer"
    approve(operator, url)
    return url


def test_a_first_approval_is_in_the_inbox_with_its_reason_and_can_be_declined(site, proposed):
    admin = site.person("admin")
    inbox = admin.get(INBOX)
    assert re.search("1 undo waits for a second person.*operator-of-shop approved it .*: Cancelled", words(inbox))
    admin.post(re.search(r'href="([^"]*)"[^>]*>Decline…', inbox.text)[1], {"reason": "It was delivered"})
    assert proposals.waiting(site.project) == []
    approve(admin, proposed)
    assert ([one.by for one in proposals.waiting(site.project)], site.run().status) == (["admin-of-shop"], "completed")


@pytest.mark.parametrize(
    "change", [members.remove_member, lambda *who: members.change_role(*who[:2], "viewer", who[2])]
)
def test_a_first_approval_ends_with_its_authors_right_to_decide(site, proposed, change):
    change(site.project, "operator-of-shop", "admin-of-shop")
    approve(site.person("admin"), proposed)
    assert ([one.by for one in proposals.waiting(site.project)], site.run().status) == (["admin-of-shop"], "completed")


def test_a_new_plan_for_the_same_writes_takes_the_place_of_the_one_that_waited(site):
    projects.set_rules(site.project, "test", second_person=True)
    for run in "ab":
        site.send({"type": "start", "run": run}, *call(run, "pay", "pay", attempt=1, undo={"tool": "refund"}))
        site.finish("ok", run)
        review = selection.review(site.project, selection.Selection(tool="pay"))
        latest = rollbacks.approve(site.project, "oncall", "A bad deploy", review, review.plan.digest)
    assert [one.rollback for one in proposals.waiting(site.project)] == [latest]


@pytest.mark.parametrize(
    "address",
    [
        "runs?status=interupted",
        "runs?since=yesterday",
        "runs?agnet=packer",
        "audit?type=undo",
        "overview?since=2026-01-02&until=2026-01-01",
        "abort-budget?within=decade",
    ],
)
def test_a_page_says_which_filter_it_could_not_read(site, operator, address):
    site.begin()
    path, _, query = address.partition("?")
    page = operator.get(INBOX + address)
    assert all(one in words(page, 'id="ignored"', "</p>") for one in query.split("&"))
    assert 'id="undo-these"' not in page.text
    assert 'id="ignored"' not in operator.get(INBOX + path).text


def test_a_period_that_is_yet_to_come_is_not_taken_for_the_present(site):
    later = time.time() + 86_400
    assert overview.overview(site.project, later).axis.since > later - 60


def test_a_search_lists_the_erased_run_that_its_answer_rests_on(site):
    site.send(*call("order", "pay", key="pay:1"), *call("other", "pay", key="pay:2"))
    operator = site.person("admin")
    operator.post(f"{RUN}/erase", {"reason": "Asked", "understood": "on"})
    assert site.step("pay").key_text == ""
    found = operator.get("/p/shop/runs", {"q": "pay:1"})
    assert [entry.run.name for entry, *_ in found.context["rows"]] == ["order"]
    assert "erased the values of the run" in words(operator.get("/p/shop/report?run=order"), "<body", "</body>")


def test_the_timeline_tells_a_write_made_again_after_its_undo_from_one_made_twice(site, operator):
    site.begin(writes=["reserve"])
    site.send(*call("order", "mail", "mail", "error", attempt=1))
    site.finish("failed")
    approve(operator)
    site.execute()
    approve(operator, f"{RUN}/resume")
    site.send({"type": "start", "run": "order"})
    for tool in ("reserve", "mail"):
        intent, receipt = call("order", tool, tool, attempt=2)
        site.send(intent, receipt | {"try": 2})
    page = operator.get(RUN)
    assert (words(page).count("try 2"), words(page).count("try 2, after an undo")) == (2, 1)
    assert page.text.count('class="try compensated') == 1


def test_a_preview_does_not_promise_that_a_read_is_not_repeated(site, operator):
    site.begin()
    site.send(*call("order", "look", "look", attempt=1, effect="read"))
    site.finish("failed")
    kept = words(operator.get(f"{RUN}/resume"), 'id="left"', "</section>")
    assert (kept.count("may be made again"), kept.endswith("a read, which may be made again")) == (1, True)


def test_a_preview_does_not_name_an_executor_that_has_gone_as_the_one_to_carry_it_out(site, operator):
    site.begin()
    site.finish("failed")
    actions.claim(site.project, "packer")
    assert "Carried out by the packer executor" in words(operator.get(f"{RUN}/undo"))
    Executor.objects.update(seen_at=time.time() - 3_600)
    shown = words(operator.get(f"{RUN}/undo"))
    assert ("No executor is listening" in shown, "last seen" in shown, "Carried out" in shown) == (True, True, False)


def test_the_audit_names_a_repaired_step_by_its_tool(site, operator):
    site.send(*call("order", "5e76faa7", "charge", "unknown"))
    operator.post(f"{RUN}/repair?step=5e76faa7", {"verdict": "applied", "reason": "The bank has it"})
    assert "marked step charge of run order" in words(operator.get("/p/shop/audit"))
