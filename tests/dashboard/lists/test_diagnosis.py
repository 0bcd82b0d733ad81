import pytest

from ledger.core.rules.recovery import decisions
from ledger.decisions import single
from tests.support.pages import words
from tests.support.scenes import call


@pytest.fixture
def diagnosis(operator):
    return lambda: words(operator.get("/p/shop/runs/order"), 'id="diagnosis"', "</p>")


def approve(site, kind):
    digest = single.preview(site.run(), kind).digest
    single.approve(site.run(), "oncall", "Checked", kind, "all", digest)


def test_a_killed_agent(site, diagnosis):
    site.kill()
    assert diagnosis() == (
        "The agent went silent during charge. 2 writes stand (reserve, label), 1 may or may not have happened "
        "and 1 step never started. Settle that step, then resume or undo."
    )


def test_an_agent_that_died_before_any_write_is_safe_to_resume(site, diagnosis):
    site.begin(writes=())
    site.lapse()
    assert diagnosis() == ("The agent went silent. No write stands and 2 steps never started. It is safe to resume.")


@pytest.mark.parametrize(
    ("outcome", "opening"),
    [
        ("failed", "The agent failed: Out of tokens."),
        ("halted", "The agent halted: Out of tokens."),
        ("ok", "The agent finished with work still open."),
    ],
)
def test_an_agent_that_stopped_half_way(site, diagnosis, outcome, opening):
    site.begin(writes=["reserve"])
    site.finish(outcome, reason="Out of tokens")
    assert diagnosis() == (
        f"{opening} 1 write stands (reserve) and 2 steps never started. Resume to finish the work, or undo it."
    )


def test_a_hold_gives_its_cause_and_deadline(site, diagnosis):
    site.begin()
    site.send({"type": "hold", "run": "order", "attempt": 1, "reason": "Rate limited", "seconds": 9000})
    assert diagnosis().startswith("The agent is waiting: Rate limited.")
    assert diagnosis().endswith("needs a person in 2 h.")


def test_a_receipt_against_a_repair_is_a_conflict(site, diagnosis):
    site.kill()
    single.decide(site.run(), decisions.repair, "oncall", "Not at the bank", "charge", "not_applied")
    site.send({"type": "receipt", "run": "order", "step": "charge", "outcome": "ok"})
    assert diagnosis().startswith("The evidence about charge conflicts.")


def test_a_refused_undo_names_the_step_and_the_error(site, diagnosis):
    site.begin()
    site.finish("failed")
    approve(site, "compensate")
    assert diagnosis().startswith("Its undo has not been sent: no executor is listening.")
    site.execute()
    site.execute("error", "403 from the depot")
    assert diagnosis().startswith("The undo of reserve failed: 403 from the depot. 1 write stands (reserve), 1 was")


def test_an_approved_resume_waits_for_an_agent(site, diagnosis):
    site.begin()
    site.lapse()
    approve(site, "resume")
    assert diagnosis().startswith("The run may go on, and waits for an agent to start it.")


def test_a_live_run_with_an_effect_in_doubt_says_so_first(site, diagnosis):
    site.send(*call("order", "charge", outcome="unknown"))
    assert diagnosis().startswith("charge is in doubt: the agent could not tell how the call ended.")


def test_an_error_in_a_log_is_only_what_the_log_reports(site, diagnosis):
    finish = {"type": "finish", "run": "order", "outcome": "ok"}
    site.send(*call("order", "charge", outcome="error", from_log=True), finish)
    assert diagnosis() == "The log holds 1 tool call. No write stands and the log reports 1 error."
