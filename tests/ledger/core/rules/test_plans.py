import pytest

from tests.support.desk import UNDO, said


def test_an_intent_inherits_what_its_plan_declared(run):
    run.plan(charge={"args": {"cents": 5}, "undo": UNDO, "group": "g"})
    run.do("charge", tool=None)
    step = run.step("charge")
    assert [step[name] for name in ("tool", "args", "undo", "group")] == ["charge", {"cents": 5}, UNDO, "g"]


@pytest.mark.parametrize(
    ("steps", "naming"),
    [
        ([("a", []), ("a", [])], "twice"),
        ([("a", []), ("b", ["absent"])], "absent"),
        ([("a", ["b"]), ("b", ["a"])], "cycle"),
        ([("a", ["a"])], "cycle"),
    ],
)
def test_a_bad_plan_is_rejected_whole(run, steps, naming):
    answer = run.send("plan", steps=[{"step": name, "tool": "edit", "after": after} for name, after in steps])
    assert (said(answer), run.row.steps) == ("bad_plan", 0)
    assert naming in answer["detail"]


def test_a_cycle_through_an_earlier_plan_is_rejected(run):
    run.plan(a={}, b={"after": ["a"]}, c={"after": ["b"]})
    assert said(run.plan(a={"after": ["c"]})) == "bad_plan"


def test_a_later_plan_revises_only_what_has_not_started(run):
    run.plan(a={"args": 1}, b={"args": 1, "group": "g"})
    run.do("a")
    run.plan(a={"args": 2}, b={"args": 2}, c={})
    assert (run.step("a")["args"], run.step("b")["args"], run.row.planned, run.groups) == (1, 2, 2, {})


def test_departures_from_the_plan_are_flagged(run):
    run.plan(kept={"args": {"sku": 4}}, altered={"args": {"sku": 4}})
    run.ask("kept", args={"sku": 4, "note": "The plan left this out"})
    run.ask("altered", args={"sku": 5})
    run.ask("extra")
    run.ask("look", effect="read")
    flags = [run.step(name)["flags"] for name in ("kept", "altered", "extra", "look")]
    assert flags == [[], ["changed"], ["unplanned"], []]
    assert run.step("altered")["planned_args"] == {"sku": 4}


def test_a_plan_warns_of_an_irreversible_step_that_can_run_too_early(run):
    charge, mail = {"group": "g", "undo": UNDO}, {"group": "g", "effect": "irreversible"}
    (warning,) = run.plan(charge=charge, mail=mail)["warnings"]
    assert "irreversible step mail" in warning
    check = {"effect": "read", "after": ["charge"]}
    assert "warnings" not in run.plan(charge=charge, check=check, mail=mail | {"after": ["check"]})


def test_a_plan_warns_of_a_grouped_write_with_no_undo(run):
    (warning,) = run.plan(charge={"group": "g"}, alone={})["warnings"]
    assert "(charge) has no `undo`" in warning


def test_a_plan_warns_of_a_group_that_the_budget_cannot_cover(desk):
    member = {"group": "g", "undo": UNDO, "estimate": {"tokens": 50}}
    (warning,) = desk.managed(budget={"tokens": 100}).plan(a=member, b=member)["warnings"]
    assert "cannot cover group g" in warning


def test_a_plan_over_the_limit_is_rejected(run, settings):
    settings.AFTERLOG_MAX_PLAN_STEPS = 2
    assert said(run.plan(a={}, b={}, c={})) == "too_large"
