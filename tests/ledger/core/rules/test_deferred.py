"""A step that was handed to something outside the agent runs on while its run waits."""

import pytest

from ledger.core.rules.recovery import planner
from ledger.models import Step
from tests.support.desk import UNDO, said


def waiting(desk, **fields):
    run = desk.managed()
    run.do("ship", "deferred", **fields)
    run.finish("waiting")
    return run


@pytest.mark.parametrize(("outcome", "state"), [("ok", "committed"), ("error", "failed")])
def test_it_outlasts_any_number_of_waits_and_takes_its_outcome_from_a_later_attempt(desk, outcome, state):
    run = waiting(desk)
    desk.wait(86_400)
    run.start()
    run.finish("waiting")
    assert (run.status, run.state("ship")) == ("idle waiting", "running")
    run.start()
    run.tell("ship", outcome, 1)
    run.finish()
    assert (run.status, run.state("ship"), run.step("ship")["flags"]) == ("completed", state, [])


@pytest.mark.parametrize("end", ["ok", "idle", "failed", "handoff", "lapse"])
def test_any_other_end_of_an_attempt_leaves_it_in_doubt(desk, end):
    run = waiting(desk)
    run.start()
    desk.wait(3_600) if end == "lapse" else run.finish(end)
    assert (run.status.split()[0], run.step("ship")["state"]) == ("interrupted", "orphaned")


def test_a_step_that_was_not_deferred_is_orphaned_by_a_wait(desk):
    run = desk.managed()
    run.do("ship", "deferred")
    run.ask("charge")
    run.finish("waiting")
    assert (run.status, run.step("charge")["state"]) == ("interrupted incomplete", "orphaned")
    run.repair("charge", "applied")
    assert (run.status, run.state("ship")) == ("idle waiting", "running")


def test_its_own_run_cannot_make_it_again_in_any_words_and_another_waits_for_its_key(desk):
    run = desk.managed()
    run.do("ship", "deferred", key="ship:1")
    assert said(run.ask("ship", key="ship:1")) == "stop deferred"
    run.do("beside", tool="ship")
    run.finish("waiting")
    assert said(desk.managed("other").ask("ship", key="ship:1")) == "wait running"
    run.start()
    assert (said(run.ask("reworded", tool="ship")), said(run.ask("mail"))) == ("stop deferred", "go")


def test_its_timeout_still_holds(desk):
    run = waiting(desk, timeout=600)
    desk.wait(601)
    assert (run.state("ship"), run.row.needs_attention) == ("orphaned timeout", True)


def test_it_blocks_an_undo_until_a_person_says_what_became_of_it(desk):
    run = waiting(desk, undo=UNDO)
    assert "running" in [blocker.code for blocker in run.preview().blockers]
    run.repair("ship", "applied")
    assert (run.step("ship")["state"], list(run.preview().blockers)) == ("committed", [])


def test_closing_its_run_leaves_it_in_doubt(desk):
    run = waiting(desk)
    run.close()
    assert run.state("ship") == "orphaned no_receipt"


def test_with_no_intent_it_is_in_doubt(run):
    run.tell("ship", "deferred", tool="ship")
    assert run.state("ship") == "orphaned unknown_outcome"


def test_undoing_the_other_writes_does_not_make_its_run_compensated(desk):
    run = desk.managed()
    run.do("charge", undo=UNDO)
    run.do("ship", "deferred")
    run.finish("waiting")
    run.approve(scope=["charge"])
    desk.undo_all()
    assert (run.status, run.state("charge"), run.state("ship")) == ("idle waiting", "compensated", "running")


def test_a_rollback_is_told_that_it_is_in_doubt(desk):
    row = waiting(desk, undo=UNDO).row
    write = planner.write_of(row.name, Step.objects.get(run=row), row.status, {}, from_log=False)
    assert (write.action, write.why) == ("blocked", "in_doubt")


def test_a_resume_does_not_promise_to_run_it(desk):
    run = desk.managed()
    run.do("ship", "deferred")
    run.ask("charge")
    run.finish("waiting")
    preview = run.preview("resume")
    assert preview.steps == []
    assert ("deferred", "ship") in [(warning.code, warning.step) for warning in preview.warnings]


def test_it_is_still_deferred_when_a_silent_agent_comes_back(desk):
    run = desk.managed()
    run.do("ship", "deferred")
    desk.wait(3_600)
    assert run.state("ship") == "orphaned lease_expired"
    run.finish("waiting")
    assert (run.status, run.state("ship")) == ("idle waiting", "running")
