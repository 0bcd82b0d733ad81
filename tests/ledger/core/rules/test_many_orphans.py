import pytest

from tests.support.costs import measured
from tests.support.desk import AGENT, PROBE, said


def send(run, kind, numbers, **fields):
    about = {"type": kind, "run": run.name, "agent": AGENT, "attempt": run.attempt, "tool": "charge"}
    return run.desk.send(*(about | {"step": f"s{n}", "resource": f"{run.name}:{n}"} | fields for n in numbers))


def with_orphans(desk, number):
    run = desk.managed(f"run{number}")
    send(run, "intent", range(number), probe=PROBE)
    send(run, "receipt", range(number), outcome="unknown")
    assert run.row.blocking == number
    return run


@pytest.mark.parametrize(
    ("intent", "answer"),
    [
        ({"step": "new", "tool": "mail"}, "go"),
        ({"step": "new", "tool": "charge", "resource": "another"}, "go"),
        ({"step": "new", "tool": "charge"}, "stop orphaned"),
        ({"tool": "mail", "args": {}}, "go"),
    ],
)
def test_an_intent_costs_the_same_with_ten_times_the_orphans(desk, intent, answer):
    costs = []
    for number in (20, 200):
        run = with_orphans(desk, number)
        run.do("handed", "deferred")
        run.send("intent", tool="warm", args={})  # The first unnamed call of a run reads its named steps, once.
        with measured() as cost:
            granted = run.send("intent", **intent)
        assert said(granted) == answer
        costs.append(cost)
        if answer == "go":
            run.tell(granted["step"], "error")  # So that the next run does not meet it on its resource.
    few, many = costs
    assert many.rows <= few.rows
    assert many.instructions <= 1.1 * few.instructions


@pytest.mark.parametrize("together", [True, False])
def test_late_receipts_for_ten_times_the_probed_steps_cost_ten_times_as_much(desk, together):
    costs = []
    for number in (10, 100):
        run = with_orphans(desk, number)
        with measured() as cost:
            for numbers in [range(number)] if together else [[n] for n in range(number)]:
                send(run, "receipt", numbers, outcome="ok")
        costs.append(cost)
        assert [one["status"] for one in run.actions("probe")] == ["cancelled"] * number
    few, many = costs
    assert many.rows <= 10 * few.rows
    assert many.instructions <= 10.5 * few.instructions


def test_the_orphan_in_the_way_is_found_behind_those_that_the_same_request_settles(desk):
    run = with_orphans(desk, 12)
    about = {"run": run.name, "agent": AGENT, "attempt": run.attempt}
    settle = [about | {"type": "receipt", "step": f"s{n}", "outcome": "ok"} for n in range(12)]
    ask = about | {"type": "intent", "step": "new", "tool": "charge"}
    *_, stopped, _, granted = desk.send(*settle[:11], ask, settle[11], ask)
    assert (said(stopped), said(granted)) == ("stop orphaned", "go")
    assert "step s11" in stopped["detail"]
