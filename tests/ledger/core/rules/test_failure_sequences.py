"""Orders of events that a simpler state machine would get wrong."""

import pytest

from tests.support.desk import PROBE, UNDO, said


def test_an_error_on_the_retry_of_an_unknown_write_leaves_it_orphaned_under_the_same_key(run):
    first = run.do("charge", "unknown", idempotent=True)
    run.do("charge", "error")
    assert run.state("charge") == "orphaned unknown_outcome"
    assert run.ask("charge")["idempotency_key"] == first["idempotency_key"]


@pytest.mark.parametrize("outcome", ["error", "skipped"])
def test_the_first_trys_outcome_leaves_the_second_running(run, outcome):
    run.do("charge", "unknown", idempotent=True)
    run.ask("charge")
    run.tell("charge", outcome, 1)
    assert (run.state("charge"), run.step("charge")["try"]) == ("running", 2)


def test_a_run_that_finished_ok_is_not_completed_when_its_write_was_not_applied(run):
    run.do("charge", "unknown")
    run.finish()
    run.repair("charge", "not_applied")
    assert run.status == "interrupted incomplete"
    run.resume()
    assert run.finish()["run_status"] == "completed"


def test_a_stalled_agent_is_fenced_once_its_lapsed_run_is_closed(desk, run):
    desk.wait(61)
    run.close()
    assert (said(run.ask("charge")), run.status) == ("stop fenced", "closed")


def test_a_step_answered_from_a_key_is_disputed_when_its_source_is_compensated(desk, run):
    other = desk.managed("other")
    run.do("charge", key="k", undo=UNDO)
    other.ask("charge", key="k")
    other.finish()
    run.finish()
    run.approve()
    desk.undo_all()
    assert (other.state("charge"), other.row.needs_attention) == ("committed disputed", True)


def test_an_error_on_the_retry_of_a_lost_undo_is_undo_unknown(desk, run):
    run.do("charge", undo=UNDO)
    run.finish()
    run.approve()
    lost = desk.claim()
    desk.wait(61)
    desk.wait(2)
    assert desk.execute("error")["idempotency_key"] == lost["idempotency_key"]
    assert run.state("charge") == "orphaned undo_unknown"


def test_two_undos_of_two_tries_have_different_idempotency_keys(desk, run):
    keys = set()
    for _ in range(2):
        run.do("charge", undo=UNDO)
        run.finish()
        run.approve()
        keys.add(desk.execute()["idempotency_key"])
        run.resume()
    assert len(keys) == 2


def test_an_agent_cannot_undo_a_step_that_failed(run):
    run.do("charge", "error")
    assert said(run.ask("refund", undoes="charge")) == "stop order"


def test_a_resumed_agent_may_read_while_a_group_is_broken(run):
    run.do("charge", "error", group="g")
    run.finish("failed")
    run.resume()
    assert (run.groups, said(run.ask("look", effect="read"))) == ({"g": "broken"}, "go")


def test_a_probe_that_looked_before_the_timeout_settles_nothing_by_answering_after_it(desk, run):
    run.do("charge", "unknown", probe=PROBE, timeout=10)
    early = desk.claim()
    desk.wait(11)
    desk.report(early, "not_applied")
    assert run.state("charge") == "orphaned unknown_outcome"
    desk.execute("applied")
    assert run.state("charge") == "committed"


def test_a_closed_run_needs_attention_again_when_its_orphan_stops_another_run(desk, run):
    run.do("charge", "unknown", key="k")
    run.finish("failed")
    run.close()
    assert not run.row.needs_attention
    assert said(desk.managed("other").ask("charge", key="k")) == "stop orphaned"
    assert (run.status, run.row.needs_attention) == ("closed", True)
