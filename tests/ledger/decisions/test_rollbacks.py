"""One plan across runs, carried out by an executor that pulls."""

import pytest

from ledger.audit.rebuild import rebuild
from ledger.core.errors import Excessive, Invalid, Missing, Refused
from ledger.core.rules.recovery import rollbacks as rules
from ledger.db.store import ReadOnlyStore
from ledger.decisions import after_restore, bulk, rollbacks, selection, single
from ledger.decisions.selection import Selection
from ledger.delivery import turns
from ledger.models import Rollback, Step
from ledger.reads import rollbacks as reads
from tests.support.desk import OPERATOR, UNDO, said


@pytest.fixture(autouse=True)
def _replays(desk):
    yield
    assert rebuild(check=True) == []


def wrote(desk, name, finish=True, **resources):
    """A run with a step for each resource, which may be given as its fields."""
    run = desk.managed(name)
    for step, more in resources.items():
        run.do(step, **{"tool": "set", "undo": UNDO} | (more if isinstance(more, dict) else {"resource": more}))
    if finish:
        run.finish()
    return run


def review(desk, **chosen):
    return selection.review(desk.project, Selection(**chosen or {"agent": "shop"}))


def listed(desk, **chosen):
    return ", ".join(f"{write.action} {write.reference}" for write in review(desk, **chosen).plan.writes)


def approve(desk, actor=OPERATOR, **chosen):
    found = review(desk, **chosen)
    return rollbacks.approve(desk.project, actor, "A bad deploy", found, found.plan.digest)


def claimed(desk):
    """Every undo that may go now, by its "run/step"."""
    return {f"{action['run']}/{action['step']['step']}": action for action in iter(desk.claim, None)}


def drain(desk):
    order = []
    while batch := claimed(desk):
        order.append(sorted(batch))
        for action in batch.values():
            desk.report(action, "ok")
    return order


def progress(rollback):
    rollback.refresh_from_db()
    return reads.status(rollback), [item.progress for item in reads.items(rollback)]


def test_a_resource_is_undone_newest_first_across_runs_and_others_go_beside_it(desk):
    runs = [wrote(desk, "a", s="x"), wrote(desk, "b", s="x"), wrote(desk, "c", s="y")]
    rollback = approve(desk)
    assert {run.status for run in runs} == {"compensating"}
    assert drain(desk) == [["b/s", "c/s"], ["a/s"]]
    assert ({run.status for run in runs}, progress(rollback)) == ({"compensated"}, ("done", ["undone"] * 3))


def test_the_ledgers_order_holds_although_a_servers_clock_was_behind(desk):
    wrote(desk, "a", s="x")
    desk.clock.now -= 5
    wrote(desk, "b", s="x")
    assert listed(desk) == "undo b/s, undo a/s"


def test_a_write_with_no_resource_keeps_its_order_with_its_tool(desk):
    wrote(desk, "a", s="x")
    wrote(desk, "b", s="y")
    wrote(desk, "c", s={})
    wrote(desk, "d", s={"tool": "other"})
    assert "no_resource" in [warning.code for warning in review(desk).warnings]
    approve(desk)
    assert drain(desk) == [["c/s", "d/s"], ["a/s", "b/s"]]


def test_writes_that_commute_neither_order_nor_overwrite_each_other(desk):
    counter = {"resource": "x", "commutes": True}
    for name, fields in {"a": counter, "b": "x", "c": counter, "d": counter, "e": counter}.items():
        wrote(desk, name, s=fields)
    assert listed(desk, runs=["a", "c"]) == "undo c/s, overwritten a/s"
    assert listed(desk, runs=["b"]) == "overwritten b/s"
    approve(desk)
    assert drain(desk) == [["c/s", "d/s", "e/s"], ["b/s"], ["a/s"]]


def test_an_overwritten_write_is_left_and_its_run_says_how_much_was_undone(desk):
    run = wrote(desk, "a", s="x", t="y")
    wrote(desk, "mend", s="y")
    assert listed(desk, runs=["a"]) == "overwritten a/t, undo a/s"
    rollback = approve(desk, runs=["a"])
    assert (drain(desk), progress(rollback)) == ([["a/s"]], ("done", ["left", "undone"]))
    assert (run.status, run.row.partly_undone) == ("completed", True)
    run.repair("t", "undone")
    assert run.status == "compensated"


def test_a_later_write_that_failed_or_was_undone_overwrites_nothing(desk):
    wrote(desk, "a", s="x")
    desk.managed("failed").do("s", "error", resource="x")
    wrote(desk, "undone", s="x").approve()
    drain(desk)
    assert listed(desk, runs=["a"]) == "undo a/s"


def test_naming_a_write_covers_only_the_later_writes_that_were_there(desk):
    wrote(desk, "a", s="x", t="y")
    wrote(desk, "mend", s="x", t="y")
    named = {"runs": ["a"], "overwrite": [{"run": "a", "step": step} for step in "st"]}
    rollback = approve(desk, **named)
    wrote(desk, "since", s="x")
    assert (drain(desk), progress(rollback)) == ([["a/t"]], ("incomplete", ["undone", "overwritten"]))


def test_a_write_that_an_undo_has_gone_over_would_bring_the_bad_value_back(desk):
    first = wrote(desk, "a", s="x")
    wrote(desk, "b", s="x")
    first.approve()
    drain(desk)
    (write,) = review(desk, runs=["b"]).plan.writes
    assert (write.action, write.why, write.because) == ("overwritten", "later_undo", "a/s")


def test_a_write_waits_for_an_undo_of_its_resource_and_then_overwrites_the_rest(desk):
    wrote(desk, "a", s="y", t="x")
    rollback = approve(desk)
    undo, late = desk.claim(), desk.managed("late")
    assert said(late.ask("s", resource="x")) == "wait compensating"
    late.do("t", resource="y")
    desk.report(undo, "ok")
    assert said(late.ask("s", resource="x")) == "go"
    assert (desk.claim(), progress(rollback)) == (None, ("incomplete", ["undone", "overwritten"]))


def test_a_failure_stops_only_what_must_follow_and_approving_again_goes_on(desk):
    runs = [wrote(desk, "a", s="z", t="x"), wrote(desk, "b", s="x"), wrote(desk, "c", s="y")]
    rollback = approve(desk)
    first = claimed(desk)
    desk.report(first["b/s"], "error")
    desk.report(first["c/s"], "ok")
    assert progress(rollback) == ("incomplete", ["undone", "failed", "stopped", "stopped"])
    assert [run.status for run in runs] == ["interrupted recovery_failed"] * 2 + ["compensated"]
    again = approve(desk, rollback=rollback.id)
    assert (drain(desk), progress(again)[0]) == ([["b/s"], ["a/t"], ["a/s"]], "done")


@pytest.mark.parametrize("trouble", ["active", "in doubt"])
def test_a_blocked_write_stops_what_must_follow_it(desk, trouble):
    wrote(desk, "a", s="z", t="x", u="y")
    busy = wrote(desk, "b", finish=False, s="x")
    if trouble == "in doubt":
        busy.tell("s", "error")
        busy.finish("failed")
    status = busy.status
    assert listed(desk) == "blocked b/s, undo a/u, blocked a/t, blocked a/s"
    rollback = approve(desk)
    assert (drain(desk), progress(rollback)[0], busy.status) == ([["a/u"]], "incomplete", status)


def test_a_pause_lets_the_undo_in_flight_end_and_the_rest_can_go_on(desk):
    runs = [wrote(desk, "a", s="x", t="x"), wrote(desk, "b", s="x")]
    rollback = approve(desk)
    undo = desk.claim()
    rollbacks.pause(rollback, OPERATOR, "Wait")
    desk.report(undo, "ok")
    assert (desk.claim(), progress(rollback)) == (None, ("paused", ["undone", "stopped", "stopped"]))
    assert runs[0].status == "interrupted paused"
    runs[0].approve(scope=["t"])
    assert (drain(desk), runs[0].status) == ([["a/t"]], "completed")


def test_the_sweep_gives_a_turn_that_was_missed(desk, monkeypatch):
    wrote(desk, "a", s="x")
    wrote(desk, "b", s="x")
    approve(desk)
    monkeypatch.setattr(turns, "after", lambda *args: None)
    assert drain(desk) == [["b/s"]]
    desk.wait(1)
    assert drain(desk) == [["a/s"]]


def test_an_approval_that_broke_off_sends_nothing_and_frees_its_runs(desk, monkeypatch):
    runs = [wrote(desk, "a", s="x"), wrote(desk, "b", s="y")]
    join = rules.join
    monkeypatch.setattr(rollbacks, "_PIECE", 1)
    monkeypatch.setattr(
        rules, "join", lambda work, name, part, *more: join(work, name, part, *more) / (part.run == "b")
    )
    with pytest.raises(ZeroDivisionError):
        approve(desk)
    Rollback.objects.update(phase="starting", moved_at=0)  # As if its process had been killed.
    assert (desk.claim(), runs[1].status) == (None, "compensating")
    desk.wait(1)
    assert (desk.claim(), [run.status for run in runs]) == (None, ["completed", "interrupted recovery_failed"])


def test_a_run_that_moves_during_the_approval_is_left_out_and_stops_what_follows(desk):
    wrote(desk, "a", s="x")
    moved = wrote(desk, "b", s="x")
    found = review(desk)
    moved.close()
    rollback = rollbacks.approve(desk.project, OPERATOR, "Why", found, found.plan.digest)
    assert (desk.claim(), progress(rollback), moved.status) == (None, ("incomplete", ["stopped"] * 2), "closed")


def test_the_digest_covers_the_call_and_is_approved_once(desk):
    run = desk.managed("a")
    run.ask("s", undo=UNDO)
    run.finish("failed")
    run.repair("s", "applied")
    before = review(desk)
    run.tell("s", undo={"tool": "other"})
    with pytest.raises(Refused, match="changed"):
        rollbacks.approve(desk.project, OPERATOR, "Why", review(desk), before.plan.digest)
    found = review(desk)
    rollbacks.approve(desk.project, OPERATOR, "Why", found, found.plan.digest)
    with pytest.raises(Refused, match="already"):
        rollbacks.approve(desk.project, OPERATOR, "Why", found, found.plan.digest)


def test_a_second_person_confirms_or_declines_what_the_first_saw(desk):
    desk.project.second_person = True
    desk.project.save()
    run = wrote(desk, "a", s="x")
    wrote(desk, "mend", s="x")
    chosen = {"runs": ["a"], "overwrite": [{"run": "a", "step": "s"}]}
    rollbacks.pause(approve(desk, **chosen), "lead", "No")
    first = approve(desk, **chosen)
    assert (progress(first)[0], desk.claim(), run.status) == ("proposed", None, "completed")
    with pytest.raises(Refused, match="Someone else"):
        approve(desk, **chosen)
    assert approve(desk, "lead", rollback=first.id).id == first.id
    assert (drain(desk), progress(first)) == ([["a/s"]], ("done", ["undone"]))


def test_runs_that_are_approved_together_are_one_plan(desk):
    for name in "abc":
        wrote(desk, name, s="x", t="y")
    wrote(desk, "mend", t="y")
    previews = bulk.preview(desk.project, "compensate", [bulk.Choice(name) for name in "abc"])
    assert [[item.action for item in one.steps] for one in previews] == [["overwritten", "undo"]] * 3
    choices = [bulk.Choice(name, "all", one.digest) for name, one in zip("abc", previews, strict=True)]
    assert {one.verdict for one in bulk.approve(desk.project, OPERATOR, "Why", "compensate", choices)} == {"approved"}
    assert drain(desk) == [["c/s"], ["b/s"], ["a/s"]]


def test_a_restore_stops_a_rollback_and_doubts_each_runs_next_undo(desk):
    runs = [wrote(desk, "a", s="x"), wrote(desk, "b", s="x")]
    approve(desk)
    after_restore.settle(OPERATOR, None)
    desk.wait(1)
    assert (desk.claim(), [run.state("s") for run in runs]) == (None, ["orphaned undo_unknown"] * 2)


def test_a_selection_goes_by_the_time_of_the_write(desk):
    run = wrote(desk, "a", finish=False, early="x")
    since = desk.clock.time()
    run.do("late", tool="set", undo=UNDO)
    run.do("other", undo=UNDO)
    run.finish(labels={"deploy": "7"})
    assert listed(desk, since=since, tool="set", label="deploy=7") == "undo a/late"
    assert listed(desk, until=since) == "undo a/early"


def test_a_selection_that_is_empty_unknown_or_too_large_says_so(desk, monkeypatch):
    wrote(desk, "a", s="x", t="y")
    assert [warning.code for warning in review(desk, agent="nobody").warnings] == ["nothing_selected"]
    with pytest.raises(Refused, match="matches no write"):
        approve(desk, runs=[])
    with pytest.raises(Invalid, match="Select"):
        review(desk, overwrite=[])
    with pytest.raises(Missing, match="no run b"):
        review(desk, runs=["a", "b"])
    monkeypatch.setattr(selection, "MOST_WRITES", 1)
    with pytest.raises(Excessive, match="more than 1 writes"):
        review(desk)


def overlapping(desk, ended=None):
    """`b` is granted before the ledger has the receipt of `a`, which by its own word ended at this time."""
    slow = desk.managed("a")
    slow.ask("s", tool="set", undo=UNDO, resource="x")
    wrote(desk, "b", s="x")
    slow.tell("s", at=ended)
    slow.finish()


def test_a_write_that_may_have_landed_before_one_that_stays_is_left_alone_unless_named(desk):
    overlapping(desk)
    assert listed(desk, runs=["b"]) == "overwritten b/s"
    assert desk.observed("b").preview().warnings[0].code == "later_write"
    approve(desk, runs=["b"], overwrite=[{"run": "b", "step": "s"}])
    assert list(claimed(desk)) == ["b/s"]


def test_undoing_two_writes_that_overlapped_says_that_their_order_is_not_known(desk):
    overlapping(desk)
    assert (listed(desk), review(desk).warnings[0].code) == ("undo b/s, undo a/s", "overlap")


def test_a_receipt_that_only_arrived_late_is_no_overlap(desk):
    overlapping(desk, ended=desk.clock.now)
    assert listed(desk, runs=["b"]) == "undo b/s"
    assert "overlap" not in [one.code for one in review(desk).warnings]


def test_going_on_with_a_rollback_leaves_what_has_been_done_again_since(desk):
    redone, _ = wrote(desk, "a", s="x"), wrote(desk, "b", s="y")
    rollback, undos = approve(desk), claimed(desk)
    desk.report(undos["a/s"], "ok")
    desk.report(undos["b/s"], "error", error="It is locked")
    redone.resume()
    redone.do("s", tool="set", undo=UNDO, resource="x")
    redone.finish()
    assert listed(desk, rollback=rollback.id) == "undo b/s"
    assert list(reads.errors(reads.items(rollback)).values()) == ["It is locked"]


def test_a_first_approval_that_left_a_write_alone_is_not_confirmed_by_one_that_overwrites(desk):
    desk.project.second_person = True
    desk.project.save()
    run, _ = wrote(desk, "a", s="x", t="y"), wrote(desk, "mend", s="x")
    choices = [bulk.Choice("a", "all", run.preview().digest)]
    bulk.approve(desk.project, "first", "Why", "compensate", choices)
    assert [one["action"] for one in single.proposal(run.row)["preview"]["steps"]] == ["undo", "overwritten"]
    assert run.preview().proposed_by is None

    bulk.approve(desk.project, "second", "Why", "compensate", choices)
    assert drain(desk) == [["a/t"]]


def test_a_plan_reads_no_write_from_before_its_own(desk):
    wrote(desk, "old", **{f"s{number}": "stock" for number in range(30)})
    run = wrote(desk, "a", s="order:1", t="stock")
    floors = {step.resource: step.place for step in Step.objects.filter(run=run.row)}
    assert len(ReadOnlyStore(desk.project.pk, (), ()).all_marks(floors)) <= 3


def test_an_approval_that_no_run_takes_is_still_recorded(desk):
    wrote(desk, "a", finish=False, s="x")
    assert reads.reason(approve(desk)) == "A bad deploy"
