import pytest

from ledger import append
from ledger.models import Event, Project
from tests.support.logs import lines, states

STEPS = [
    {"type": "intent", "step": "a", "tool": "charge"},
    {"type": "usage", "usage": {"tokens": 5}},
    {"type": "usage", "usage": {"tokens": 5}},
    {"type": "receipt", "step": "a", "outcome": "ok"},
    {"type": "finish", "outcome": "ok"},
]


@pytest.mark.parametrize("managed", [False, True])
def test_a_longer_copy_settles_the_orphan_and_adds_only_what_is_new(run_import, managed):
    events = [{"type": "start"}, *(event | {"attempt": 1} for event in STEPS)] if managed else STEPS
    events = [event | {"run": "r"} for event in events]

    [cut] = run_import(lines(events[:-2])).runs
    assert (states(cut), cut["status"]) == ({"a": "orphaned"}, "interrupted")
    [run] = run_import(lines(events)).runs
    stored = Event.objects.count()

    assert (states(run), run["status"], run["usage"]["tokens"]) == ({"a": "committed"}, "completed", 10)
    assert run_import(events, {"events": events}).runs == [run]
    assert Event.objects.count() == stored


def test_a_rejected_event_is_numbered_and_no_file_can_decide_for_a_person(run_import):
    repair = {"type": "repair", "step": "a", "verdict": "applied"}

    outcome = run_import(lines(event | {"run": "r"} for event in (STEPS[0], repair, STEPS[1])))

    assert "Line 2: `type` must be one of" in outcome.errors
    assert (states(outcome.runs[0]), outcome.runs[0]["usage"]["tokens"]) == ({"a": "orphaned"}, 5)


def test_a_live_agent_keeps_its_lease(run_import):
    run_import(lines([STEPS[0] | {"run": "other"}]))
    append.submit(Project.objects.get(slug="logs"), "key:agent", [STEPS[0] | {"run": "r"}])

    [run] = run_import(lines([STEPS[1] | {"run": "r"}])).runs

    assert (states(run), run["status"]) == ({"a": "running"}, "active")
