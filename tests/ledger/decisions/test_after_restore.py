from ledger.decisions import after_restore
from tests.support.desk import UNDO, said


def settle():
    return after_restore.settle("shell:root", "2026-03-14 09:30:00 UTC")


def test_a_run_at_work_is_paused_and_its_running_step_is_in_doubt(desk, run):
    done = desk.managed("done")
    done.finish()
    run.ask("charge")

    assert settle() == 1

    assert (run.status, run.state("charge")) == ("interrupted paused", "orphaned no_receipt")
    assert said(run.ask("mail")).startswith("stop")
    assert done.records[-1]["type"] == "finish"


def test_an_approved_undo_is_not_sent_again_and_its_outcome_is_unknown(desk, run):
    run.do("reserve", undo=UNDO)
    run.do("charge", undo=UNDO)
    run.finish("failed")
    run.approve()

    settle()
    desk.wait(120)

    assert desk.claim() is None
    assert (run.state("reserve"), run.state("charge")) == ("committed", "orphaned undo_unknown")
    assert run.row.needs_attention


def test_no_run_resumes_on_an_old_approval_or_by_itself(desk):
    approved = desk.managed("approved")
    approved.finish("failed")
    approved.approve("resume")
    lapsed = desk.managed("lapsed", auto_resume=True)
    doubtful = desk.managed("doubtful", auto_resume=True)
    doubtful.ask("charge")
    desk.wait(3600, sweep=False)

    assert settle() == 3
    doubtful.tell("charge")
    desk.wait(3600)

    assert desk.claim() is None
    for task in (approved, lapsed, doubtful):
        assert task.row.status == "interrupted"
        assert said(task.start()) == "wait needs_approval"
    lapsed.resume()
