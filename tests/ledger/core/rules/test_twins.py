"""With `across_runs`, a call that has had no answer stands in the way of the same call in the agent's other runs."""

import pytest

from tests.support.desk import UNDO, said


def ask(run, **fields):
    call = {"tool": "charge", "args": {"order": 7}, "by_model": True, "across_runs": True, "undo": UNDO}
    return run.send("intent", **call | fields)


def made(run, outcome="ok", **receipt):
    grant = ask(run)
    assert said(grant) == "go"
    if outcome:
        run.tell(grant["step"], outcome, grant["try"], result="ch_1", **receipt)
    return grant["step"]


@pytest.mark.parametrize(
    ("outcome", "seen", "answer"),
    [
        (None, None, "wait running"),
        ("unknown", None, "stop orphaned"),
        ("ok", False, "done"),
        ("ok", None, "go"),
        ("error", None, "go"),
        ("paused", None, "go"),
    ],
)
def test_what_became_of_the_call_decides_for_a_later_run(desk, run, outcome, seen, answer):
    made(run, outcome, seen=seen)
    assert said(ask(desk.managed("next"))) == answer


@pytest.mark.parametrize(
    ("start", "change"), [({"agent": "other"}, {}), ({}, {"args": {"order": 8}}), ({}, {"across_runs": None})]
)
def test_another_agent_or_another_call_is_not_held_up(desk, run, start, change):
    made(run, "unknown")
    assert said(ask(desk.managed("next", **start), **change)) == "go"


def test_a_lost_result_is_given_once_and_the_next_call_is_a_new_one(desk, run):
    source = made(run, seen=False)
    second = desk.managed("second")
    answer = ask(second, id="once")
    assert (answer["result"], "made earlier" in answer["detail"]) == ("ch_1", True)
    assert ask(second, id="once")["result"] == "ch_1"
    step = second.step(answer["step"])
    assert (step["flags"], step["result"], step["source"]) == (["reused"], "ch_1", {"run": "order", "step": source})
    assert said(ask(desk.managed("third"))) == "go"


def test_a_result_that_is_lost_a_second_time_is_given_again(desk, run):
    made(run, seen=False)
    second = desk.managed("second")
    second.send("recall", lost=[ask(second)["step"]])
    assert ask(desk.managed("third"))["result"] == "ch_1"
    assert said(ask(desk.managed("fourth"))) == "go"


@pytest.mark.parametrize(("verdict", "answer"), [("applied", "done"), ("not_applied", "go")])
def test_a_verdict_on_an_orphan_decides_for_a_later_run(desk, run, verdict, answer):
    step = made(run, None)
    desk.wait(61)
    later = desk.managed("next")
    assert said(ask(later)) == "stop orphaned"
    run.repair(step, verdict)
    assert said(ask(later)) == answer


def test_closing_a_run_settles_nothing_and_the_refusal_brings_it_back(desk, run):
    made(run, "unknown")
    run.finish()
    run.close()
    assert not run.row.needs_attention
    assert said(ask(desk.managed("next"))) == "stop orphaned"
    assert run.row.needs_attention


def test_undoing_a_call_whose_result_was_handed_over_disputes_the_step_that_took_it(desk, run):
    made(run, seen=False)
    run.finish()
    second = desk.managed("second")
    taken = ask(second)["step"]
    run.approve()
    desk.undo_all()
    assert second.state(taken) == "committed disputed"


def test_a_lost_result_that_was_undone_is_not_given(desk, run):
    made(run, seen=False)
    run.finish()
    run.approve()
    desk.undo_all()
    assert said(ask(desk.managed("next"))) == "go"


@pytest.mark.parametrize(("continues", "answer"), [(1, "go"), (None, "done"), (7, "done")])
def test_an_attempt_that_continues_the_last_has_seen_what_that_had(run, continues, answer):
    made(run)
    run.finish("idle")
    run.start(continues=continues)
    assert said(ask(run)) == answer


def test_a_lost_result_is_not_passed_off_as_new_once_its_resource_has_been_written(desk, run):
    grant = ask(run, resource="order:7")
    run.tell(grant["step"], seen=False)
    later = desk.managed("next")
    later.do("correct", resource="order:7")
    assert [said(ask(later, resource="order:7")) for _ in range(2)] == ["stop similar", "go"]
