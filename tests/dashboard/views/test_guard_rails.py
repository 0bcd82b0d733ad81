import re

import pytest

from ledger import append
from ledger.core.rules.recovery import decisions
from ledger.decisions import single
from ledger.models import Run
from tests.support import messes
from tests.support.messes import attempt
from tests.support.pages import words
from tests.support.scenes import call

PARTS = {"diagnosis": "</p>", "rows": "</ol>", "panel": "</aside>"}


@pytest.fixture
def read(operator):
    def part(run, name, **query):
        return words(operator.get(f"/p/shop/runs/{run}", query), f'id="{name}"', PARTS.get(name, "</section>"))

    return part


def receipt(step="charge", outcome="ok", run="order", **fields):
    return {"type": "receipt", "run": run, "step": step, "outcome": outcome, **fields}


def test_a_rename_that_was_cut_off_names_its_files_and_undoes_to_the_boundary(site, operator, read):
    messes.rename(site)
    site.lapse("rename")
    assert "It changed 3 of 7 files: a.py, b.py, c.py; 5 steps never started." in read("rename", "diagnosis")
    assert "a.py, b.py, c.py" in words(operator.get("/p/shop/"))
    assert "partial 3 of 7 committed" in read("rename", "rows")
    assert 'aria-current="true">Back to the last safe boundary' in operator.get("/p/shop/runs/rename/undo").text


def test_the_panel_shows_an_edit_as_a_diff_and_what_a_step_comes_after(site, read):
    messes.rename(site)
    diff = read("rename", "diff", step="a.py")
    assert "5-from config import parse_config5+from config import load_config" in diff
    assert "Start-up" not in diff
    assert "committed step 3, edit_file c.py ○ planned step 4" in read("rename", "after", step="tests")


def test_a_call_with_a_path_is_not_taken_for_a_file(site, read):
    site.send(
        *call("order", "a", "post", args={"path": "/charges"}), {"type": "finish", "run": "order", "outcome": "failed"}
    )
    assert "1 write stands (post)" in read("order", "diagnosis")


def test_a_halt_says_what_was_refused_spent_and_saved(site, read):
    messes.halt(site)
    rows = read("small-budget", "rows")
    assert "Attempt 1 started · budget 2,000 tokens" in rows
    assert "Stopped step 1, edit_file: the budget could not cover its whole group" in rows
    assert "640 of 2,000 tokens spent · checkpoint saved" in rows
    assert "halted at a safe boundary, with 640 of 2,000 tokens spent" in read("small-budget", "diagnosis")


def test_a_halt_that_repeats_the_ledgers_refusal_gives_only_the_shortfall(site, read):
    messes.rename(site, done=0, budget={"tokens": 2000})
    [refusal] = attempt(site, "rename", {"type": "intent", "step": "a.py"})
    site.finish("halted", "rename", reason=refusal["detail"])
    assert "boundary: it needs 3,500 of its budget of tokens, and 1,800 is left. No" in read("rename", "diagnosis")


def test_a_shortfall_is_told_though_the_agent_gives_no_reason_until_a_step_is_granted(site, read):
    for run in ("short", "mended"):
        ask = {"type": "intent", "run": run, "attempt": 1, "step": "draft", "tool": "draft"}
        site.send({"type": "start", "run": run, "budget": {"cost": 1, "reserve": 0}}, ask | {"estimate": {"cost": 2.5}})
        if run == "mended":
            site.send(*call(run, "draft", attempt=1))
        site.finish("halted", run)
    assert "it needs 2.5 of its budget of cost, and 1.0 is left" in read("short", "diagnosis")
    assert "it needs" not in read("mended", "diagnosis")


def test_an_earlier_try_that_missed_its_expectation_is_drawn_as_failed(site, operator):
    for rates in ([], [4]):
        site.send(*call("order", "look", effect="read", expect=messes.RATES, result={"rates": rates}))
    assert re.findall(r'class="try (\w+)', operator.get("/p/shop/runs/order").text) == ["failed", "committed"]


def test_an_empty_answer_is_shown_beside_what_was_expected(site, read):
    messes.empty_answer(site)
    assert "Group lists is broken: get_rates (south) did not answer as expected: /rates" in read("rates", "diagnosis")
    assert "Stopped publish, 2 times: a group was broken" in read("rates", "rows")
    assert "minItems" in read("rates", "part-expect")
    assert read("rates", "part-result") == "What came status200rates[]"


def test_the_timeline_draws_the_plan_against_what_happened(site, read):
    messes.stray(site)
    rows = read("stray", "rows")
    for told in (
        "usd changed",
        "add_coupon unplanned",
        "skipped gift_wrap",
        "Conflict: Stock moved · it had read sku:4 at 7 · the agent chose to read again",
        "Budget changed to 1,000 tokens",
        "Held: The daily quota is used up · for up to 10 min, until",
    ):
        assert told in rows
    assert read("stray", "departures", step="charge").endswith("cents 900 1400")


@pytest.mark.parametrize("ending", ["expired", "failed"])
def test_a_hold_waits_in_the_inbox_until_it_needs_a_person(site, operator, ending):
    messes.stray(site)
    waiting = words(operator.get("/p/shop/"), 'id="held"', "</section>")
    assert "The daily quota is used up. It goes on when released, or needs a person in 9 min." in waiting
    if ending == "expired":
        Run.objects.filter(name="stray").update(held_until=1)
        append.heartbeat(site.project, "stray", 99)
    else:
        site.send({"type": "release", "run": "stray", "ready": False})
    assert "The daily quota is used up" in words(operator.get("/p/shop/"), 'id="waited"', "</section>")


@pytest.mark.parametrize(
    ("outcome", "cause", "line"),
    [("handoff", "handed over", "handed the run over"), ("failed", "nothing in doubt", "Cleared to resume by itself")],
)
def test_a_run_that_goes_on_without_approval_says_why(site, read, outcome, cause, line):
    site.begin(resume="auto")
    site.finish(outcome)
    assert f"{cause}, so the run goes on by itself" in read("order", "diagnosis")
    assert line in read("order", "rows")


def test_a_probe_shows_its_answer_and_can_be_asked_again(site, read):
    site.send(*call("order", "charge", outcome="unknown", agent="packer", probe={"tool": "find"}))
    assert "A probe is waiting" in read("order", "panel")
    site.execute("unknown", "The bank is down")
    assert "Probe: no clear answer: The bank is down Ask again…" in read("order", "panel")


def test_a_late_receipt_against_a_repair_names_who_said_otherwise(site, read):
    site.kill()
    single.decide(site.run(), decisions.repair, "oncall", "Not at the bank", "charge", "not_applied")
    site.send(receipt())
    assert "A late receipt says that it happened, after oncall had found that it did not." in read("order", "panel")
    assert "Late receipt for try 1: ok" in read("order", "panel")


@pytest.mark.parametrize(
    ("events", "why"),
    [
        ([*call("order", "charge", result=1), receipt(result=2)], "Two receipts give different results"),
        ([*call("order", "charge"), receipt(outcome="error")], "a receipt said that it did not happen"),
        (
            [*call("order", "charge", outcome="error"), *call("order", "charge"), receipt(**{"try": 1})],
            "try 1 happened after all",
        ),
        (
            [*call("order", "charge"), *call("order", "refund", undoes="charge"), receipt(result=2)],
            "came after its undo",
        ),
        ([*call("order", "charge", key="k"), receipt(run="twin", tool="charge", key="k")], "a step of twin that ran"),
    ],
)
def test_a_dispute_says_what_conflicts(site, read, events, why):
    site.send(*events)
    assert why in read("order", "panel", step="charge")


def test_a_reused_step_links_to_its_source_and_is_disputed_when_that_is_undone(site, operator, read):
    site.send(*call("first", "mail", "mail", key="welcome:81"), call("second", "again", "mail", key="welcome:81")[0])
    assert 'href="/p/shop/runs/first?step=mail"' in operator.get("/p/shop/runs/second", {"step": "again"}).text
    assert read("second", "panel", step="again").count("was not executed") == 1
    site.send(*call("first", "recall", "recall", undoes="mail"))
    assert "a step of first had done this, but that step then became compensated" in read("second", "panel")


@pytest.mark.parametrize("field", ["key", "resource"])
@pytest.mark.parametrize(("outcome", "word"), [("ok", "Yes."), ("error", "No."), ("unknown", "Unknown.")])
def test_the_search_box_says_whether_it_was_done_already(site, operator, field, outcome, word):
    site.send(*call("order", "mail", "send_mail", outcome, **{field: "welcome:81"}))
    answer = words(operator.get("/p/shop/runs", {"q": "welcome:81"}), 'id="answer"', "</section>")
    assert answer.startswith(f"Was welcome:81 done already? {word}")
    assert "send_mail in order" in answer
    assert "s ago" in answer


def test_what_was_undone_or_only_read_was_not_done_and_what_was_never_seen_gets_no_verdict(site, operator):
    site.send({"type": "start", "run": "order"})
    attempt(
        site,
        "order",
        *call("order", "charge", resource="cus_81"),
        *call("order", "refund", undoes="charge"),
        *call("order", "look", resource="cus_82", effect="read"),
    )
    for asked, why in (("cus_81", "was undone"), ("cus_82", "only read")):
        answer = words(operator.get("/p/shop/runs", {"q": asked}), 'id="answer"', "</section>")
        assert "already? No." in answer
        assert why in answer
    assert "already? No." not in words(operator.get("/p/shop/runs", {"q": "cus_83"}))
    assert 'id="answer"' not in operator.get("/p/shop/runs", {"q": "order"}).text
