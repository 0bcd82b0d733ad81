"""Denials and stops, and which calls meet them."""

import pytest

from ledger import append
from ledger.core.unit_of_work import Sender
from ledger.reads import incidents
from tests.support.desk import UNDO, said


def test_a_denial_gives_the_gates_reason_and_the_agent_goes_on(desk, run):
    desk.gate("no-drops", tool="drop_*", then="deny", reason="Ask the database team.")

    first, again = (run.ask("a", tool="drop_table", id="once") for _ in range(2))

    assert (said(first), first["gate"]) == ("stop denied", "no-drops")
    assert "Ask the database team." in first["detail"] == again["detail"]
    run.do("b", tool="select")
    run.finish()
    assert run.status == "completed"


def test_a_gate_that_names_a_tool_applies_whatever_the_call_says_of_itself(desk, run):
    run.do("made")
    desk.gate(tool="wire", then="deny")
    assert {said(run.ask("a", tool="wire", **more)) for more in ({"effect": "read"}, {"undoes": "made"})} == {
        "stop denied"
    }


def test_a_gate_that_names_no_tool_applies_to_writes(desk, run):
    desk.gate(then="deny")
    assert [said(run.ask(effect, effect=effect)) for effect in ("read", "write")] == ["go", "stop denied"]


def test_a_stored_result_meets_no_gate_or_stop(desk, run):
    run.do("mail", key="welcome")
    desk.gate(then="deny")
    desk.stop()
    assert said(desk.observed("other").ask("mail", key="welcome")) == "done"


def test_a_gate_goes_by_the_first_agent_and_by_the_planned_arguments(desk, run):
    desk.gate(agent="sho?", when="args.amount > 100", then="deny")
    run.plan(large={"args": {"amount": 500}})
    run.finish("handoff")
    run.start(agent="someone-else")
    assert said(run.ask("large", agent="someone-else")) == "stop denied"


def test_a_denial_comes_before_a_limit_and_that_before_one_request_for_all(desk, run):
    desk.gate("a", then="approve")
    desk.gate("b", then="approve")
    desk.gate("c", then="limit", max=0, per=60, when="args.n > 1")
    desk.gate("d", then="deny", when="args.n > 2")
    answers = [run.ask(f"s{n}", args={"n": n}) for n in (3, 2, 1)]
    assert [said(one) for one in answers] == ["stop denied", "stop limit", "wait approval"]
    assert [record["facts"]["gates"] for record in run.records if record["type"] == "request"] == [["a", "b"]]


@pytest.mark.parametrize(
    ("terms", "expected"),
    [
        ({"then": "approve", "when": "args.amount > 1"}, "wait approval"),
        ({"then": "deny", "when": "args.amount > 1"}, "stop denied"),
        ({"then": "limit", "max": 9, "per": 9, "sum": "args.debt"}, "stop denied"),
        ({"then": "limit", "max": 9, "per": 9, "by": "args.customer"}, "stop denied"),
    ],
)
def test_a_gate_fails_closed(desk, run, terms, expected):
    desk.gate(**terms)
    assert said(run.ask("a", args={"debt": -5})) == expected


def test_a_stop_makes_no_orphan_and_its_runs_wait_for_a_person_as_one_incident(desk):
    runs = [desk.managed(name, agent=name, resume="auto") for name in ("one", "two")]
    runs[0].ask("under-way")
    stop = desk.stop()

    assert {said(run.ask("next")) for run in runs} == {"stop stopped"}
    assert said(runs[0].ask("look", effect="read")) == said(runs[0].heartbeat()) == "go"
    runs[0].tell("under-way"), runs[0].tell("look"), runs[0].finish()
    desk.wait(61)  # The other dies.
    desk.lift(stop)
    desk.wait(600)

    assert [run.status for run in runs] == ["interrupted stopped"] * 2
    assert runs[0].state("under-way") == "committed"
    assert [incident.runs for incident in incidents.current(desk.project)] == [2]
    runs[0].resume()
    runs[0].do("next"), runs[0].finish()
    assert runs[0].status == "completed"


def test_a_stopped_run_without_attempts_does_not_come_back_by_itself(desk):
    run = desk.observed()
    desk.stop(), run.ask("a"), run.finish()
    run.send("usage", usage={"tokens": 1}), run.finish()
    assert run.status == "interrupted stopped"


def test_an_undo_that_a_person_approved_passes_a_stop(desk, run):
    run.do("charge", undo=UNDO), run.finish("failed")
    desk.stop(tool="take_back"), desk.gate(then="deny")
    run.approve()
    assert desk.undo_all() == ["charge"]


def test_a_write_that_never_asked_is_flagged_and_counts_but_an_imported_one_does_not(desk):
    desk.gate(then="limit", max=2, per=60)
    old = {"type": "receipt", "run": "old", "step": "a", "tool": "t", "outcome": "ok"}
    append.submit(desk.project, "importer", [old], Sender(imports=True))
    run = desk.observed()
    run.ask("told", record=True)
    run.do("asked")
    run.tell("reported", tool="t")

    assert ["ungated" in run.step(name)["flags"] for name in ("told", "asked", "reported")] == [True, False, True]
    assert said(run.ask("more")) == "stop limit"
    assert "ungated" not in desk.observed("old").step("a")["flags"]
