from ledger.gates import changes
from ledger.reads.figures import gate_use
from tests.support.desk import said


def test_the_window_slides_and_a_refusal_says_when_the_call_would_fit(desk):
    desk.gate(then="limit", max=2, per=100)
    desk.observed("first").do("a")
    desk.wait(40)
    run = desk.observed()
    run.do("b")

    refusal = run.ask("c")

    assert (said(refusal), refusal["retry_after"]) == ("stop limit", 60)
    desk.wait(59)
    assert said(run.ask("c")) == "stop limit"
    desk.wait(1)
    assert [said(run.ask(name)) for name in "cd"] == ["go", "stop limit"]


def test_a_total_is_kept_for_each_value_however_it_is_spelled(desk, run):
    desk.gate(then="limit", max=0.3, per=60, sum="args.amount", by="args.customer")
    calls = [(7, 0.1), ("7", 0.2), (8, 0.3), (7.0, 0.01), (9, 0.31)]
    answers = [run.ask(f"s{n}", args={"customer": who, "amount": much}) for n, (who, much) in enumerate(calls)]
    assert [said(one) for one in answers] == ["go"] * 3 + ["stop limit"] * 2
    assert "alone is over" in answers[-1]["detail"]


def test_only_a_certain_failure_is_given_back_and_late_evidence_takes_it_again(desk, run):
    desk.gate(then="limit", max=1, per=600)
    run.do("failed", "error")
    run.do("unknown", "unknown")
    assert said(run.ask("next")) == "stop limit"
    run.repair("unknown", "not_applied")
    assert gate_use.used(desk.project.gates.get()) == 0
    run.tell("unknown", number=1)
    assert gate_use.used(desk.project.gates.get()) == 1


def test_calls_in_one_request_count_against_each_other(desk):
    desk.gate(then="limit", max=2, per=60)
    answers = desk.send(*({"type": "intent", "run": f"r{n}", "step": "s", "tool": "t"} for n in range(4)))
    assert [said(one) for one in answers] == ["go", "go", "stop limit", "stop limit"]


def test_a_call_that_one_limit_refuses_takes_nothing_from_another(desk, run):
    desk.gate("wide", then="limit", max=2, per=60)
    desk.gate("narrow", tool="mail", then="limit", max=0, per=60)
    assert [said(run.ask(name)) for name in ("mail", "a", "b", "c")] == ["stop limit", "go", "go", "stop limit"]


def test_a_longer_window_counts_the_calls_that_came_before_it(desk):
    run = desk.observed()
    desk.gate(then="limit", max=2, per=10)
    for name in "abc":
        run.do(name)
        desk.wait(20)
    desk.gate(then="limit", max=3, per=600)
    assert said(run.ask("d")) == "stop limit"


def test_refusals_are_one_incident_and_the_record_needs_no_gate(desk):
    desk.gate(then="limit", max=1, per=3600)
    for number in range(4):
        desk.observed(f"r{number}").ask("s")
    assert [one.refusals for one in gate_use.reached(desk.project)] == [3]
    desk.wait(3601)
    assert gate_use.reached(desk.project) == []
    changes.remove_gate(desk.project, "admin", "gate", "Done")  # The fixture then replays every event.
