"""The answers to an intent, in the order in which the rules try them."""

import pytest

from tests.support.desk import UNDO, said


@pytest.mark.parametrize("kind", ["intent", "plan", "finish", "hold", "checkpoint", "budget"])
def test_an_ended_attempt_is_fenced_and_changes_nothing(run, kind):
    run.do("charge")
    run.finish("handoff")
    run.start()
    fields = {
        "intent": {"step": "charge"},
        "plan": {"steps": [{"step": "mail", "tool": "mail"}]},
        "finish": {"outcome": "ok"},
        "checkpoint": {"state": 1},
        "budget": {"budget": {"steps": 0}},
    }
    assert said(run.send(kind, attempt=1, **fields.get(kind, {}))) == "stop fenced"
    assert run.records[-1]["changes"] == {}
    assert run.status == "active"


def test_a_disputed_step_is_stopped_even_with_other_arguments(run):
    run.do("charge", result=1)
    run.tell("charge", result=2)
    assert said(run.ask("charge", args={"cents": 5})) == "stop disputed"


@pytest.mark.parametrize("outcome", [None, "ok", "unknown"])
@pytest.mark.parametrize("change", [{"tool": "refund"}, {"args": {"cents": 6}}, {"key": "other"}])
def test_a_step_that_may_have_happened_cannot_change(run, outcome, change):
    run.ask("charge", args={"cents": 5})
    if outcome:
        run.tell("charge", outcome)
    assert said(run.ask("charge", **change)) == "stop args_changed"


def test_a_failed_step_may_be_retried_with_other_arguments(run):
    run.do("charge", "error", args={"cents": 5})
    assert run.ask("charge", args={"cents": 6})["try"] == 2
    assert run.step("charge")["args"] == {"cents": 6}


def test_a_committed_step_is_done_whatever_is_reworded_outside_match(run):
    run.do("mail", result="m_1", args={"to": "cus_81", "n": 1, "text": "Hello"}, match=["to", "n"])
    answer = run.ask("mail", args={"text": "Hi", "n": 1.0, "to": "cus_81"})
    assert (said(answer), answer["result"], answer["args"]["text"]) == ("done", "m_1", "Hello")


def test_a_run_that_is_over_still_resolves_its_steps_but_grants_none(desk):
    run = desk.observed()
    run.do("charge")
    run.finish()
    assert said(run.ask("charge")) == "done"
    assert said(run.ask("mail")) == "stop completed"


def test_a_running_step_is_waited_for_and_nothing_is_stored(run):
    run.ask("charge")
    seq = run.row.seq
    answer = run.ask("charge")
    assert (said(answer), answer["status"], run.row.seq) == ("wait running", "deferred", seq)
    assert answer["retry_after"] > 0


def test_a_step_whose_key_is_being_undone_is_waited_for(desk, run):
    run.do("charge", key="k", undo=UNDO)
    run.finish()
    run.approve()
    assert said(desk.managed("other").ask("charge", key="k")) == "wait compensating"


@pytest.mark.parametrize(
    ("fields", "answer"), [({}, "stop orphaned"), ({"idempotent": True}, "go"), ({"effect": "read"}, "go")]
)
def test_an_orphan_is_granted_again_only_if_it_is_repeatable(run, fields, answer):
    run.do("charge", "unknown", **fields)
    assert said(run.ask("charge")) == answer


def test_an_orphan_cannot_be_called_idempotent_afterwards(run):
    run.do("charge", "unknown")
    assert said(run.ask("charge", idempotent=True)) == "stop orphaned"


@pytest.mark.parametrize(
    ("orphan", "fields", "answer"),
    [
        ("cus_81", {"resource": "cus_81"}, "stop orphaned"),
        ("cus_81", {}, "stop orphaned"),
        (None, {"resource": "cus_82"}, "stop orphaned"),
        ("cus_81", {"resource": "cus_82"}, "go"),
        ("cus_81", {"resource": "cus_81", "tool": "mail"}, "go"),
        ("cus_81", {"resource": "cus_81", "effect": "read"}, "go"),
    ],
)
def test_an_orphan_cannot_be_repeated_under_a_new_step_id(run, orphan, fields, answer):
    run.do("charge", "unknown", resource=orphan)
    assert said(run.ask("again", **({"tool": "charge"} | fields))) == answer


def test_what_an_operator_undid_needs_an_approved_resume(desk, run):
    run.do("keep")
    run.do("charge", undo=UNDO)
    run.finish("idle")
    run.approve(scope=["charge"])
    desk.undo_all()
    run.start()
    assert said(run.ask("charge")) == "stop undone"
    run.finish("halted")
    run.resume()
    assert said(run.ask("charge")) == "go"


@pytest.mark.parametrize(
    ("fields", "answer"),
    [({}, "stop group_failed"), ({"effect": "read"}, "go"), ({"group": "g"}, "go"), ({"undoes": "reserve"}, "go")],
)
def test_a_broken_group_stops_every_new_write_that_does_not_mend_it(run, fields, answer):
    run.do("reserve", group="g")
    run.do("charge", "error", group="g")
    assert said(run.ask("next", **fields)) == answer


def test_a_step_follows_those_that_it_comes_after(run):
    run.plan(reserve={}, charge={"after": ["reserve"]})
    assert said(run.ask("charge")) == "stop order"
    run.ask("reserve")
    assert said(run.ask("charge")) == "wait order"
    assert said(run.ask("mail", after=["reserve", "absent"])) == "stop order"
    run.tell("reserve")
    assert said(run.ask("charge")) == "go"


def test_only_an_undisputed_write_that_stands_can_be_undone(run):
    run.do("look", effect="read")
    run.do("doubted", result=1)
    run.tell("doubted", result=2)
    run.ask("slow")
    answers = [said(run.ask("undo", undoes=target)) for target in ("absent", "look", "doubted", "slow")]
    assert answers == ["stop order", "stop order", "stop order", "wait order"]


def test_a_second_undo_of_one_write_waits_for_the_first(run):
    run.do("charge")
    run.ask("refund", undoes="charge")
    assert said(run.ask("credit", undoes="charge")) == "wait order"
    run.tell("refund", "unknown")
    assert said(run.ask("credit", undoes="charge")) == "stop order"
    run.tell("refund")
    assert run.state("charge") == "compensated"
    assert said(run.ask("credit", undoes="charge")) == "stop order"


def test_a_step_that_the_budget_cannot_cover_is_stopped_with_advice(desk):
    answer = desk.managed(budget={"tokens": 100}).ask("charge", estimate={"tokens": 91})
    assert said(answer) == "stop budget"
    assert "checkpoint" in answer["detail"]


def test_the_idempotency_key_changes_only_after_a_failure_or_an_undo(run):
    first = run.do("charge", "unknown", idempotent=True)["idempotency_key"]
    run.repair("charge", "not_applied")
    assert run.do("charge", "error")["idempotency_key"] == first
    second = run.do("charge")["idempotency_key"]
    run.do("refund", undoes="charge")
    assert len({first, second, run.ask("charge")["idempotency_key"]}) == 3


def test_a_recorded_intent_gets_no_decision_and_is_never_fenced(run):
    run.finish("failed")
    answer = run.ask("charge", record=True)
    assert (answer["status"], said(answer), run.state("charge")) == ("recorded", "", "running")


def test_a_step_recorded_outside_any_lease_times_out(desk, run):
    run.finish("handoff")
    run.start()
    desk.wait(61)
    run.ask("charge", record=True, attempt=1)
    desk.wait(61)
    assert run.state("charge") == "orphaned timeout"


def test_a_new_step_needs_a_tool_and_a_managed_run_an_attempt(run):
    assert said(run.ask("charge", tool=None)) == "invalid_event"
    assert said(run.ask("charge", attempt=None)) == "attempt_required"
    assert run.row.seq == 1
