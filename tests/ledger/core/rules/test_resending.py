"""An `id` makes any request safe to send twice."""

import pytest

from tests.support.desk import said


def test_a_resent_intent_gets_the_same_grant_while_its_try_runs(run):
    first = run.ask("charge", id="r1")
    assert run.ask("charge", id="r1") == first | {"status": "duplicate"}
    assert run.row.seq == first["seq"]


@pytest.mark.parametrize(
    ("outcome", "answer"), [("ok", "done"), ("error", "stop try_ended"), ("unknown", "stop orphaned")]
)
def test_a_resent_intent_is_decided_afresh_once_its_try_is_over(run, outcome, answer):
    run.ask("charge", id="r1")
    run.tell("charge", outcome)
    assert said(run.ask("charge", id="r1")) == answer
    assert run.step("charge")["try"] == 1


def test_a_resent_intent_does_not_share_a_later_try(run):
    run.ask("charge", id="r1")
    run.tell("charge", "error")
    run.ask("charge", id="r2")
    assert said(run.ask("charge", id="r1")) == "wait running"


def test_an_intent_that_waited_may_be_granted_under_the_same_id(run):
    run.ask("reserve")
    assert said(run.ask("charge", id="r1", after=["reserve"])) == "wait order"
    run.tell("reserve")
    assert said(run.ask("charge", id="r1", after=["reserve"])) == "go"


def test_an_id_with_other_content_is_rejected_within_its_run_only(desk, run):
    run.ask("charge", id="r1")
    assert said(run.ask("mail", id="r1")) == "id_reused"
    assert said(desk.managed("other").ask("mail", id="r1")) == "go"


def test_a_resent_start_keeps_its_attempt_until_that_ends(desk):
    run = desk.managed(id="s1")
    assert run.start(id="s1")["attempt"] == 1
    run.finish("handoff")
    assert said(run.start(id="s1")) == "stop fenced"
    assert run.status == "resuming"


def test_a_resent_finish_is_a_duplicate_and_is_not_fenced(run):
    run.finish(id="f1")
    again = run.finish(id="f1")
    assert (again["status"], said(again), again["run_status"]) == ("duplicate", "", "completed")


def test_usage_that_is_sent_twice_in_one_request_counts_once(desk):
    event = {"type": "usage", "run": "order", "id": "u1", "usage": {"tokens": 7}}
    assert [answer["status"] for answer in desk.send(event, event)] == ["recorded", "duplicate"]
    assert desk.observed().row.tokens == 7
