import pytest

from tests.support.desk import said


def test_a_held_run_outlasts_its_lease_and_wakes_once(desk, run):
    assert run.send("hold", reason="No tokens left today")["run_status"] == "held"
    desk.wait(600)
    assert (run.status, run.row.needs_attention, said(run.ask("a"))) == ("held", False, "stop fenced")
    assert [run.send("release", attempt=None)["run_status"] for _ in range(3)] == ["resuming"] * 3
    assert len(run.actions("resume")) == 1
    assert run.start()["brief"]["why"] == "Attempt 1 was held for 600 s: No tokens left today."


@pytest.mark.parametrize(("given", "seconds"), [(None, 1800), (30, 30)])
def test_a_hold_that_is_never_released_needs_a_person(desk, run, given, seconds):
    run.send("hold", seconds=given)
    desk.wait(seconds - 1)
    assert run.status == "held"
    desk.wait(2)
    run.send("release")
    assert (run.status, run.row.needs_attention) == ("interrupted hold_expired", True)


def test_a_release_that_is_not_ready_fails_the_hold(run):
    run.send("hold")
    run.send("release", ready=False)
    assert run.status == "interrupted hold_failed"


def test_a_hold_orphans_a_running_write_and_that_fails_its_release(run):
    run.ask("charge")
    run.send("hold")
    run.send("release")
    assert (run.state("charge"), run.status) == ("orphaned no_receipt", "interrupted hold_failed")


def hold_and_release(run):
    run.start()
    run.send("hold")
    return run.send("release")["run_status"]


def test_the_third_hold_in_a_row_that_commits_nothing_fails(desk):
    run = desk.observed()
    assert [hold_and_release(run) for _ in range(3)] == ["resuming", "resuming", "interrupted"]


def test_a_commit_starts_the_count_of_holds_again(desk):
    run = desk.observed()
    hold_and_release(run)
    hold_and_release(run)
    run.start()
    run.do("charge")
    assert [hold_and_release(run) for _ in range(3)] == ["resuming"] * 3
