"""What has gone wrong for users of agent frameworks, workflow engines and trace viewers."""

from ledger.delivery import actions, webhooks
from ledger.models import Event, Step
from ledger.reads import queries, serializers
from tests.support.desk import PROBE, UNDO, said
from tests.support.executor import PushExecutor


def test_a_task_retry_does_not_send_the_payment_again(desk, run):
    run.do("pay", key="pay:order-7", result="ch_1")
    for retry in (run, desk.managed("retry")):
        answer = retry.ask("pay", key="pay:order-7")
        assert (said(answer), answer["result"]) == ("done", "ch_1")


def test_a_slow_tool_is_not_dispatched_again_while_it_runs(desk, run):
    run.ask("export")
    for _ in range(10):
        desk.wait(50)
        run.heartbeat()
    assert said(run.ask("export")) == "wait running"
    assert "lapse" not in [record["type"] for record in run.records]


def test_resuming_after_a_pause_repeats_no_earlier_call(run):
    run.do("reserve")
    run.do("charge")
    run.pause()
    run.resume()
    assert [said(run.ask(name)) for name in ("reserve", "charge", "mail")] == ["done", "done", "go"]


def test_a_call_whose_result_was_not_written_does_not_vanish(desk, run):
    run.ask("charge")
    desk.wait(61)
    assert run.state("charge") == "orphaned lease_expired"
    run.tell("charge", attempt=None, result="ch_1")
    assert (run.state("charge"), run.step("charge")["result"]) == ("committed", "ch_1")


def test_a_call_left_with_no_result_does_not_keep_the_agent_from_loading_again(desk, run):
    run.ask("charge", probe=PROBE)
    run.ask("mail")
    desk.wait(61)
    assert [step["step"] for step in run.brief["unknown"]] == ["charge", "mail"]
    desk.execute("applied")
    run.repair("mail", "not_applied")
    assert run.resume()["brief"]["totals"] == {"done": 1, "unknown": 0, "undone": 0, "remaining": 1}


def test_a_second_process_cannot_adopt_a_live_run(desk, run):
    second = desk.observed()
    assert said(second.start()) == "wait active"
    desk.wait(61)
    second.resume()
    assert (said(run.ask("charge")), said(second.ask("charge"))) == ("stop fenced", "go")


def test_after_the_third_of_five_undos_fails_each_has_its_state_and_only_the_rest_run(desk, run):
    for name in "abcde":
        run.do(name, undo=UNDO)
    run.finish()
    run.approve()
    for outcome in ("ok", "ok", "error"):
        desk.execute(outcome)
    statuses = [action["status"] for action in run.actions("compensate")]
    assert statuses == ["succeeded", "succeeded", "failed", "cancelled", "cancelled"]
    run.approve()
    assert (desk.undo_all(), run.status) == (["c", "b", "a"], "compensated")


def test_a_message_that_the_broker_delivers_twice_runs_its_job_once(desk, monkeypatch):
    run = desk.managed(agent="checkout")
    run.do("charge", undo=UNDO)
    run.finish()
    run.approve()
    (undo,) = run.actions("compensate")
    push = webhooks.push

    def push_while_the_second_message_arrives(*arguments):
        monkeypatch.setattr(webhooks, "push", push)
        actions.deliver(undo["id"])
        return push(*arguments)

    monkeypatch.setattr(webhooks, "push", push_while_the_second_message_arrives)
    with PushExecutor(desk) as executor:
        actions.deliver(undo["id"])
        actions.deliver(undo["id"])
    assert (len(executor.deliveries), run.status) == (1, "compensated")


def test_one_approval_does_not_release_several_waiting_starts(desk, run):
    run.finish("failed")
    run.approve("resume")
    assert [said(desk.observed().start()) for _ in range(3)] == ["go", "wait active", "wait active"]


def test_an_operator_can_enter_the_outcome_of_a_stuck_step(run):
    run.do("charge", "unknown")
    seq = run.repair("charge", "applied", result="ch_1")
    decision = serializers.decision(queries.entries(Event.objects.filter(seq=seq))[0])
    assert [decision[name] for name in ("actor", "reason", "verdict")] == ["oncall", "Asked the bank", "applied"]
    assert run.ask("charge")["result"] == "ch_1"


def test_a_nul_in_a_tools_output_does_not_cost_the_batch(desk):
    outputs = {"a": "before", "b": "bin\0ary", "c": "after"}
    receipt = {"type": "receipt", "run": "order", "tool": "cat", "outcome": "ok"}
    desk.send(*(receipt | {"step": name, "result": output} for name, output in outputs.items()))
    assert {name: desk.observed().step(name)["result"] for name in outputs} == outputs


def test_steps_with_one_timestamp_keep_the_order_in_which_they_came(desk):
    intent = {"type": "intent", "run": "order", "tool": "edit", "at": 1_700_000_000}
    desk.send(*(intent | {"step": name} for name in "cab"), intent | {"step": "d", "at": 1_600_000_000})
    for order in ("position", "rank"):
        assert [step.name for step in Step.objects.order_by(order)] == list("cabd")
