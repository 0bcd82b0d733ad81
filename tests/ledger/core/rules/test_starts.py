"""The answer to a `start`, for each status that it can find."""

import pytest

from tests.support.desk import UNDO, said


def test_a_new_run_gets_its_first_attempt_and_a_brief(desk):
    run = desk.observed()
    answer = run.start(title="An order", labels={"customer": "cus_81"})
    assert (said(answer), answer["attempt"], answer["lease"], answer["brief"]["done"]) == ("go", 1, 60, [])
    assert (run.row.title, run.row.managed) == ("An order", True)


@pytest.mark.parametrize(
    ("outcome", "answer", "attempt"),
    [
        ("handoff", "go", 2),
        ("idle", "go", 2),
        ("failed", "wait needs_approval", 1),
        ("halted", "wait needs_approval", 1),
    ],
)
def test_the_way_an_attempt_finished_decides_the_next_start(run, outcome, answer, attempt):
    run.finish(outcome)
    assert (said(run.start()), run.row.attempt) == (answer, attempt)


def test_an_active_observed_run_becomes_managed(desk):
    run = desk.observed()
    run.do("charge")
    assert [step["step"] for step in run.start()["brief"]["done"]] == ["charge"]
    assert (run.row.managed, run.row.lease) == (True, 60)


def test_a_rival_waits_and_does_not_keep_the_lease_alive(desk, run):
    desk.wait(40)
    answer = run.start()
    assert (said(answer), answer["status"]) == ("wait active", "deferred")
    desk.wait(21)
    assert run.status == "interrupted lease_expired"


def test_a_held_run_is_waited_for(run):
    run.send("hold")
    assert said(run.start()) == "wait held"


def test_a_run_being_undone_is_waited_for_and_then_stops_a_start(desk, run):
    run.do("charge", undo=UNDO)
    run.finish()
    run.approve()
    assert said(run.start()) == "wait compensating"
    desk.undo_all()
    assert said(run.start()) == "stop compensated"


def test_a_completed_run_gives_its_result(run):
    run.finish(result={"total": 12})
    answer = run.start()
    assert (said(answer), answer["result"]) == ("done", {"total": 12})


def test_a_closed_run_stops_a_start(run):
    run.finish("failed")
    run.close()
    assert said(run.start()) == "stop closed"
