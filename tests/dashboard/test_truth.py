"""Cases in which a page once said what was not so."""

import re

import pytest

from ledger import append
from ledger.accounts import members, projects
from ledger.core.errors import Refused
from ledger.core.rules import decisions, erasure
from ledger.decisions import rollbacks, selection, single
from ledger.delivery import actions
from ledger.models import Action
from ledger.reads import proposals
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
    for page in ("?step=w0", "/resume", "/undo", "/close"):
        assert note in words(operator.get(RUN + page), 'aria-label="Notes"', "</section>")
    assert words(operator.get(RUN)).count(note) == 2  # In the timeline too.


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
