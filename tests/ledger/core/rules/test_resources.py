"""A resource's versions and history, and the writes that missed a change to it."""

import pytest

from ledger.audit.rebuild import rebuild
from ledger.models import Attempt, Step
from ledger.reads import resources
from tests.support.desk import UNDO, said

READ, WRITE = {"effect": "read", "resource": "x"}, {"resource": "x", "undo": UNDO}
CAREFUL = WRITE | {"on_stale": "stop"}


@pytest.fixture
def other(desk):
    yield desk.managed("other")
    assert rebuild(check=True) == []


def missed(run, step):
    return Step.objects.get(run=run.row, name=step).missed


def history(desk, most=100, beyond=None, latest_first=False):
    return resources.history(
        desk.project, resources.print_of(desk.project, "x"), most, beyond, latest_first=latest_first
    )


def test_a_lost_update_is_flagged_and_counts_as_a_conflict(run, other):
    run.do("read", **READ)
    other.do("write", **WRITE)
    run.do("write", **WRITE)
    assert (run.step("write")["flags"], missed(run, "write"), missed(other, "write")) == (["stale"], "other/write", "")
    assert Attempt.objects.get(run=run.row).conflicts == 1


def test_a_careful_write_is_stopped_until_a_fresh_read_has_answered(run, other):
    run.do("read", **READ)
    other.do("write", **WRITE)
    assert said(run.ask("write", **CAREFUL)) == "stop stale"
    run.do("broken", "error", **READ)
    assert said(run.ask("write", **CAREFUL)) == "stop stale"
    run.do("again", **READ)
    run.do("write", **CAREFUL)
    run.do("more", **CAREFUL)


@pytest.mark.parametrize(("outcome", "answer"), [("ok", "stop stale"), ("unknown", "stop stale"), ("error", "go")])
@pytest.mark.parametrize("granted", ["before", "after"])
def test_a_write_that_was_running_at_the_read_or_came_after_it_counts_unless_it_failed(
    run, other, granted, outcome, answer
):
    if granted == "before":
        other.ask("write", **WRITE)
    run.do("read", **READ)
    if granted == "after":
        other.ask("write", **WRITE)
    other.tell("write", outcome)
    assert said(run.ask("write", **CAREFUL)) == answer


def test_an_undo_since_the_read_makes_a_write_stale(desk, run, other):
    other.do("write", **WRITE)
    other.finish()
    run.do("read", **READ)
    other.approve()
    desk.undo_all()
    assert said(run.ask("write", **CAREFUL)) == "stop stale"


def test_a_write_that_commutes_or_follows_no_read_of_its_attempt_is_never_stale(run, other):
    run.do("read", **READ)
    other.do("write", **WRITE)
    run.do("add", commutes=True, **CAREFUL)
    run.finish("failed")
    run.resume()
    run.do("blind", **CAREFUL)


def test_a_read_that_is_replayed_after_a_resume_is_as_old_as_it_was(run, other):
    run.do("read", **READ)
    run.finish("failed")
    other.do("write", **WRITE)
    run.resume()
    assert (said(run.ask("read", **READ)), said(run.ask("write", **CAREFUL))) == ("done", "stop stale")


def test_one_request_sees_its_own_writes(desk, run, other):
    def events(task, step, **fields):
        about = {"run": task.name, "attempt": 1, "step": step}
        return {"type": "intent", "tool": step} | about | fields, {"type": "receipt", "outcome": "ok"} | about

    answers = desk.send(
        *events(run, "read", **READ), *events(other, "write", **WRITE), events(run, "write", **CAREFUL)[0]
    )
    assert said(answers[-1]) == "stop stale"


def test_the_history_has_every_try_and_undo_with_its_version_in_pages(desk, run, other):
    other.do("read", result=0, **READ)
    run.do("write", args=1, **WRITE)
    run.finish()
    run.approve()
    desk.undo_all()
    run.resume()
    run.do("write", args=2, **WRITE)
    other.do("write", args=3, **WRITE)
    other.finish()
    other.approve()
    desk.undo_all()
    whole = history(desk)
    assert [(one.kind, one.version, one.args) for one in whole.touches] == [
        *(("read", 0, None), ("write", 1, 1), ("undo", 2, None)),
        *(("write", 3, 2), ("write", 4, 3), ("undo", 5, None)),
    ]
    assert (whole.version, whole.touches[-1].call) == (5, UNDO)
    for latest_first in (False, True):
        page = history(desk, 1, None, latest_first)
        seen = page.touches
        while page.has_more:
            page = history(desk, 1, seen[-1].at, latest_first)
            seen += page.touches
        assert seen == whole.touches[:: -1 if latest_first else 1]
