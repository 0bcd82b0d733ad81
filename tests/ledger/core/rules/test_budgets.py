import pytest

from ledger.models import Attempt, Step
from tests.support.desk import said


@pytest.mark.parametrize("unit", ["tokens", "cost", "seconds"])
def test_a_step_with_no_estimate_is_stopped_once_usage_reaches_the_reserve(desk, unit):
    run = desk.managed(budget={unit: 100})
    assert run.do("a", usage={unit: 89})["remaining"] == {unit: 1}
    assert said(run.ask("b", usage={unit: 1})) == "stop budget"
    assert getattr(run.row, unit) == 90
    assert run.send("checkpoint", state={"at": "b"})["status"] == "recorded"


def test_an_estimate_looks_ahead_and_spends_nothing(desk):
    run = desk.managed(budget={"tokens": 100, "reserve": 0})
    run.do("a", estimate={"tokens": 100})
    assert run.do("b", estimate={"tokens": 100})["remaining"] == {"tokens": 100}


def test_a_limit_on_steps_counts_grants_and_keeps_no_reserve(desk):
    run = desk.managed(budget={"steps": 2})
    run.do("a")
    assert said(run.ask("a")) == "done"
    run.do("b")
    assert said(run.ask("c")) == "stop budget"


def test_a_group_is_not_opened_unless_all_of_it_fits(desk):
    run = desk.managed(budget={"tokens": 100})
    run.plan(**{name: {"group": "g", "estimate": {"tokens": 31}} for name in "abc"})
    assert said(run.ask("a")) == "stop budget"
    run.finish("halted")
    run.resume(budget={"tokens": 93, "reserve": 0})
    assert said(run.ask("a")) == "go"


def test_a_lowered_budget_halts_at_the_next_boundary_and_never_stops_an_undo(run):
    run.plan(a={"group": "g"}, b={"group": "g"}, c={})
    run.do("a")
    run.send("budget", budget={"steps": 0})
    run.do("b", "error")
    run.do("b")
    assert said(run.ask("c")) == "stop budget"
    assert said(run.ask("undo", undoes="b")) == "go"


def test_each_attempt_has_a_budget_of_its_own(desk):
    run = desk.managed(budget={"tokens": 100}, usage={"tokens": 95})
    run.finish("handoff")
    assert run.start(budget={"tokens": 100})["remaining"] == {"tokens": 90}
    run.finish("handoff")
    assert "remaining" not in run.start()


def test_usage_that_names_a_started_step_belongs_to_that_step(run):
    run.do("charge")
    run.send("usage", step="charge", usage={"tokens": 7})
    run.send("usage", step="absent", usage={"tokens": 2})
    assert (Step.objects.get().tokens, Attempt.objects.get().loose_tokens, run.row.tokens) == (7, 2, 9)
