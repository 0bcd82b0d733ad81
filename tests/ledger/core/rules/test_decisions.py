"""Pausing, closing and repairing."""

import pytest

from ledger.core.errors import Invalid, Missing, Refused
from ledger.core.rules.recovery import decisions
from ledger.decisions import single
from ledger.models import Step
from tests.support.desk import UNDO, said


def test_a_pause_ends_the_attempt_and_is_never_resumed_automatically(desk):
    run = desk.managed(resume="auto")
    run.ask("look", effect="read")
    run.pause()
    assert (run.status, run.state("look")) == ("interrupted paused", "orphaned no_receipt")
    assert said(run.heartbeat()) == "stop fenced"
    with pytest.raises(Refused, match="oncall"):
        run.pause()


def test_a_paused_hold_is_not_woken_by_its_release(run):
    run.send("hold")
    run.pause()
    run.send("release")
    assert run.status == "interrupted paused"


def test_a_pause_cancels_a_resume(desk, run):
    run.finish("handoff")
    run.pause()
    assert (desk.claim(), said(run.start())) == (None, "wait needs_approval")


def test_an_active_run_cannot_be_closed(run):
    with pytest.raises(Refused, match="Pause it"):
        run.close()


def test_closing_accepts_an_orphan_until_new_evidence_comes(run):
    run.do("reserve")
    run.do("charge", "unknown")
    run.finish("failed")
    run.close()
    assert (run.status, run.row.needs_attention) == ("closed", False)
    run.tell("reserve", "error")
    assert (run.status, run.row.needs_attention) == ("closed", True)
    run.close()
    assert not run.row.needs_attention


@pytest.mark.parametrize(
    ("verdict", "state"), [("applied", "committed"), ("not_applied", "failed"), ("undone", "compensated")]
)
def test_a_repair_settles_a_step_and_its_dispute(run, verdict, state):
    run.do("charge")
    run.tell("charge", "error")
    run.repair("charge", verdict)
    assert (run.state("charge"), run.step("charge")["flags"], run.row.needs_attention) == (state, ["repaired"], False)


def test_a_repair_needs_a_reason_a_verdict_and_a_step_at_rest(run):
    run.ask("charge")
    with pytest.raises(Invalid, match="`reason`"):
        single.decide(run.row, decisions.repair, "oncall", " ", "charge", "applied")
    with pytest.raises(Invalid, match="`verdict`"):
        run.repair("charge", "maybe")
    with pytest.raises(Missing):
        run.repair("absent\0", "applied")
    with pytest.raises(Refused, match="running"):
        run.repair("charge", "applied")


def test_a_repair_of_a_step_that_changed_since_it_was_seen_is_refused(run):
    run.do("charge", "unknown")
    seen = Step.objects.get().changed_seq
    run.tell("charge")
    with pytest.raises(Refused, match="changed since"):
        run.repair("charge", "not_applied", seen=seen)


@pytest.mark.parametrize("verdict", ["not_applied", "undone"])
def test_taking_a_write_from_a_completed_run_interrupts_it(run, verdict):
    run.do("charge")
    run.finish()
    run.repair("charge", verdict)
    single.decide(run.row, decisions.note, "oncall", "Looking into it")
    assert run.status == "interrupted incomplete"


def test_leaving_a_write_in_a_compensated_run_interrupts_it(desk, run):
    run.do("charge", undo=UNDO)
    run.finish()
    run.approve()
    desk.undo_all()
    run.repair("charge", "applied")
    assert run.status == "interrupted incomplete"


def test_an_undo_found_not_applied_puts_its_write_back_in_doubt(run):
    run.do("charge")
    run.do("refund", undoes="charge")
    run.repair("refund", "not_applied")
    assert run.state("charge") == "committed disputed"
