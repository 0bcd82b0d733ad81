import hashlib
import json

import pytest

from ledger.core.rules.recovery import decisions
from ledger.decisions import single
from tests.support.desk import said

ODD = "a\0b\ud800c"


@pytest.mark.parametrize("value", [ODD, {ODD: [ODD]}, 2**64 + 1, -(10**400), 0.1, "", False], ids=range(7))
def test_a_value_comes_back_exactly(run, value):
    run.do("call", args=value, result=value, expect={"not": {"type": "null"}})
    run.send("checkpoint", state=value)
    answer = run.ask("call", args=value)
    assert said(answer) == "done"
    assert json.dumps([answer["args"], answer["result"], run.brief["checkpoint"]]) == json.dumps([value] * 3)


def test_odd_text_is_taken_wherever_text_is(desk):
    run = desk.managed(title=ODD, policy=ODD, labels={"customer": ODD})
    run.do("call", title=ODD, key=ODD, resource=ODD, args={ODD: 1}, match=[ODD], expect={"properties": {ODD: {}}})
    assert run.send("conflict", cause=ODD, sources={ODD: ODD})["status"] == "recorded"
    run.finish("failed", reason=ODD)
    single.decide(run.row, decisions.note, "oncall", ODD, for_agent=True)
    assert run.step("call")["key"] == run.brief["notes"][0]["text"] == ODD
    assert said(desk.managed("other").ask("call", key="a\0b\ud801c")) == "go"


def test_integers_that_one_float_would_stand_for_are_different_arguments(run):
    run.do("charge", args={"account": 2**63, "share": 1.0})
    assert said(run.ask("charge", args={"account": 2**63 + 1, "share": 1.0})) == "stop args_changed"


def test_nan_and_infinity_are_kept_as_text_with_a_warning(run):
    run.ask("call")
    assert "NaN" in run.tell("call", result=[float("nan"), float("-inf")])["warnings"][0]
    assert run.step("call")["result"] == ["NaN", "-Infinity"]


def test_an_oversize_result_keeps_its_receipt_head_and_digest(run, settings):
    settings.AFTERLOG_MAX_VALUE = 5000
    result = "x" * 6000
    run.do("call", result=result)
    step, answer = run.step("call"), run.ask("call")
    assert (said(answer), answer["result"], answer["result_missing"]) == ("done", None, True)
    assert step["result_sha256"] == hashlib.sha256(json.dumps(result).encode()).hexdigest()
    assert step["result_head"] == json.dumps(result)[:4096]
    assert run.tell("call", result=result)["status"] == "duplicate"


def test_oversize_arguments_and_state_are_rejected(run, settings):
    settings.AFTERLOG_MAX_VALUE = 5000
    assert said(run.ask("call", args="x" * 6000)) == said(run.send("checkpoint", state="x" * 6000)) == "too_large"


@pytest.mark.parametrize("name", ["", "x" * 201, "a\nb", "a\0", "\ud800", "a/b", True, ["a"]], ids=range(8))
def test_a_bad_run_id_costs_no_other_event(desk, name):
    bad, good = desk.send(*({"type": "start", "run": one} for one in (name, 7)))
    assert (said(bad), said(good), good["run"]) == ("invalid_event", "go", "7")
    assert "`run`" in bad["detail"]


@pytest.mark.parametrize("at", ["2027-01-15T09:00:00+01:00", 1_800_000_000, 1_800_000_000_000])
def test_an_agents_time_is_read_in_three_forms(run, at):
    run.ask("call", at=at)
    assert run.step("call")["started_at"] == "2027-01-15T08:00:00.000000Z"


def test_an_unknown_field_is_named_and_has_no_effect(run):
    assert "idempotant" in run.ask("call", idempotant=True)["warnings"][0]
    assert run.step("call")["idempotent"] is False


def test_what_is_left_of_a_budget_stays_a_whole_number(desk):
    assert (
        repr(desk.observed().start(budget={"tokens": 1000, "steps": 5})["remaining"]) == "{'tokens': 900, 'steps': 5}"
    )
