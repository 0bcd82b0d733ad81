"""What each outcome does to a step in each state."""

import pytest

from ledger.models import Attempt, Step
from tests.support.desk import UNDO, said

UNKNOWN = "orphaned unknown_outcome"
UNDO_UNKNOWN = "orphaned undo_unknown"
OUTCOMES = ("ok", "error", "unknown", "skipped")
TABLE = {
    "new": ("committed", "failed", UNKNOWN, "skipped"),
    "planned": ("committed", "failed", UNKNOWN, "skipped"),
    "running": ("committed", "failed", UNKNOWN, "running"),
    "failed": ("committed", "failed", UNKNOWN, "skipped"),
    "skipped": ("committed", "failed", UNKNOWN, "skipped"),
    UNKNOWN: ("committed", "failed", UNKNOWN, UNKNOWN),
    "committed": ("committed disputed", "committed disputed", "committed", "committed"),
    "compensating": ("compensating disputed", "compensating", "compensating", "compensating"),
    "compensated": ("compensated disputed", "compensated", "compensated", "compensated"),
    UNDO_UNKNOWN: (f"{UNDO_UNKNOWN} disputed", UNDO_UNKNOWN, UNDO_UNKNOWN, UNDO_UNKNOWN),
}
HAPPENED = ("committed", "compensating", "compensated", UNDO_UNKNOWN)


def bring_to(state, desk, run):
    if state in ("planned", "skipped"):
        run.plan(charge={})
    if state == "skipped":
        run.tell("charge", "skipped")
    if state == "running":
        run.ask("charge")
    if state in ("failed", UNKNOWN):
        run.do("charge", "error" if state == "failed" else "unknown")
    if state in HAPPENED:
        run.do("charge", result="ch_1", undo=UNDO)
    if state in HAPPENED[1:]:
        run.finish()
        run.approve()
    if state == "compensated":
        desk.execute()
    if state == UNDO_UNKNOWN:
        desk.report(desk.execute("unknown"), "error")
    assert state == "new" or run.state("charge") == state


@pytest.mark.parametrize("outcome", OUTCOMES)
@pytest.mark.parametrize("state", TABLE)
def test_a_receipt_is_stored_and_moves_its_step(desk, run, state, outcome):
    bring_to(state, desk, run)
    assert run.tell("charge", outcome, tool="charge", result="ch_2")["status"] == "recorded"
    assert run.state("charge") == TABLE[state][OUTCOMES.index(outcome)]


@pytest.mark.parametrize("state", HAPPENED)
def test_a_known_result_is_a_duplicate(desk, run, state):
    bring_to(state, desk, run)
    assert run.tell("charge", result="ch_1")["status"] == "duplicate"
    assert run.state("charge") == state


def test_a_receipt_must_name_its_try_once_there_were_two(run):
    run.do("charge", "error")
    run.ask("charge")
    assert said(run.tell("charge")) == "try_required"
    assert run.state("charge") == "running"


def test_an_observed_run_takes_a_receipt_for_the_latest_try(desk):
    run = desk.observed()
    run.do("charge", "error")
    run.ask("charge")
    assert run.tell("charge")["state"] == "committed"


def test_ok_for_an_earlier_try_is_a_dispute(run):
    run.do("charge", "error")
    run.do("charge")
    run.tell("charge", number=1)
    assert run.state("charge") == "committed disputed"
    assert run.row.needs_attention


def test_a_receipt_cannot_charge_an_attempt_that_never_was(run):
    run.do("charge", "error")
    run.do("charge")
    run.tell("charge", "error", 1, attempt=9, usage={"tokens": 5})
    assert list(Attempt.objects.values_list("number", "tokens")) == [(1, 5)]


def test_a_late_receipt_settles_an_orphan_and_is_flagged(run):
    run.ask("charge")
    run.finish("failed")
    assert run.state("charge") == "orphaned no_receipt"
    run.tell("charge", attempt=None)
    assert (run.state("charge"), run.step("charge")["flags"]) == ("committed", ["late"])


def test_a_receipt_that_overtakes_its_recorded_intent_is_flagged_until_that_arrives(run):
    assert "no `tool`" in run.tell("charge")["warnings"][0]
    assert run.step("charge")["flags"] == ["no_intent"]
    run.ask("charge", record=True)
    assert [run.step("charge")[name] for name in ("state", "tool", "flags")] == ["committed", "charge", []]


def test_ok_against_a_verdict_of_not_applied_is_committed_and_disputed(run):
    run.do("charge", "unknown")
    run.repair("charge", "not_applied")
    run.tell("charge")
    assert run.state("charge") == "committed disputed"


def test_ok_after_a_verdict_of_applied_only_fills_in_the_result(run):
    run.do("charge", "unknown")
    run.repair("charge", "applied")
    run.tell("charge", result="ch_1")
    assert (run.state("charge"), run.ask("charge")["result"]) == ("committed", "ch_1")


def test_a_receipts_undo_replaces_the_declared_one(desk, run):
    refund = {"tool": "refund", "args": {"charge": "ch_1"}}
    run.ask("charge", undo=UNDO)
    run.tell("charge", undo=refund)
    run.finish()
    run.approve()
    assert desk.claim()["call"] == refund


@pytest.mark.parametrize(("declared", "action"), [(None, "manual"), (UNDO, "undo")])
def test_the_undo_of_an_undone_try_is_not_used_for_the_next(run, declared, action):
    run.ask("charge")
    run.tell("charge", undo={"tool": "refund", "args": {"charge": "ch_1"}})
    run.do("refund", undoes="charge")
    run.do("charge", "unknown", undo=declared)
    run.repair("charge", "applied")
    run.finish()
    assert run.step("charge").get("undo") == declared
    assert [item.action for item in run.preview().steps] == [action]


def test_ok_is_disputed_if_the_verdict_before_it_may_have_rested_on_an_earlier_try(run):
    run.do("charge", "error")
    run.do("charge", "unknown")
    run.tell("charge", number=1)
    run.repair("charge", "applied")
    run.tell("charge", number=2)
    assert run.state("charge") == "committed disputed"


def test_only_the_ledger_can_say_that_a_result_is_missing(run):
    run.ask("charge")
    told = run.tell("charge", result="ch_1", result_missing=True)
    assert "no effect: result_missing" in told["warnings"][0]
    again = run.ask("charge")
    assert (again["result"], "result_missing" in again) == ("ch_1", False)


@pytest.mark.parametrize("name", ["otp", "cvc", "card", "apiKey", "password_hash"])
def test_a_title_leaves_out_whatever_might_be_a_secret(run, name):
    run.do("pay", args={name: "123456", "to": "cus_81"})
    assert Step.objects.get(name="pay").title == "cus_81"
