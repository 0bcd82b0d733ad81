"""Nothing that an agent adds to an event passes for the ledger's own word."""

import re

from ledger.core.gates.definitions import Gate
from ledger.core.protocol.events import EVENTS, is_known
from ledger.gates import changes
from ledger.models import Attempt, Event, Step
from ledger.reads import brief, queries, serializers
from tests.support.pages import words
from tests.support.scenes import call

FORGED = "forged"
OURS = {"preview", "mismatch", "planned_args", "gates", "result_missing", "result_head", "error_head", "withheld"}
NAMES = OURS | {field.alias or name for model in EVENTS.values() for name, field in model.model_fields.items()}


def test_a_field_of_another_event_or_of_the_ledger_is_kept_and_shown_nowhere(site, operator):
    changes.set_gate(site.project, "admin", Gate(name="g", tool="wire", then="approve", reason="The rule"))
    events = [
        {"type": "start"},
        {"type": "plan", "steps": [{"step": "a", "tool": "charge"}]},
        *call("order", "a", outcome="error", resource="card"),
        {"type": "usage", "step": "a", "usage": {"tokens": 1}},
        {"type": "conflict", "step": "a"},
        {"type": "checkpoint", "state": 1},
        *call("order", "a", resource="card"),
        {"type": "context", "step": "a", "context": {"trace_id": "t"}},
        {"type": "budget", "budget": {"steps": 9}},
        {"type": "intent", "step": "b", "tool": "wire"},
        {"type": "hold"},
        {"type": "release"},
    ]
    for event in events:
        foreign = NAMES - {field.alias or name for name, field in EVENTS[event["type"]].model_fields.items()}
        known = {"run": "order", "attempt": 1} | ({"try": site.step("a").tries} if event["type"] == "receipt" else {})
        [answer] = site.send(dict.fromkeys(foreign, FORGED) | known | event)
        assert "have no effect" in answer["warnings"][0]

    run = site.run()
    pages = ["runs/order?step=a", "runs/order?step=b", "resources/card", "approvals", "audit", "report?run=order"]
    shown = [operator.get(f"/p/shop/{page}") for page in pages]
    assert {page.status_code for page in shown} == {200}
    rows = [*Step.objects.values(), *Attempt.objects.values(), vars(run), brief.brief(run)]
    assert re.findall(f".{{0,60}}{FORGED}", " ".join([*map(words, shown), str(rows)])) == []
    entries = queries.entries(Event.objects.filter(run=run))
    assert FORGED not in str([entry.content for entry in entries])
    assert {serializers.event(entry)["content"]["mismatch"] for entry in entries if entry.type in EVENTS} == {FORGED}


def test_the_marks_of_a_cut_count_only_on_an_event_that_has_such_a_report():
    assert [is_known(kind, "result_head") for kind in ("receipt", "finish", "usage")] == [True, True, False]


def test_a_live_run_with_the_label_source_is_an_ordinary_run(site, operator):
    def page(run):
        return words(operator.get(f"/p/shop/runs/{run}", {"step": "a"}))

    for run, fields in (("live", {}), ("logged", {"from_log": True})):
        site.send(*call(run, "a", outcome="error", labels={"source": "web"}, **fields))
    marks = ("idempotency key", "from a log")
    assert [[mark in page(run) for mark in marks] for run in ("live", "logged")] == [[True, False], [False, True]]
    assert not site.run("live").from_log


def test_an_undo_with_a_url_of_its_own_is_not_taken_for_one_that_an_admin_set(site, operator):
    def preview(run, **more):
        site.send(*call(run, "a", undo={"tool": "refund", **more}), {"type": "finish", "run": run, "outcome": "ok"})
        return words(operator.get(f"/p/shop/runs/{run}/undo")).replace(run, "")

    assert "refund()" in (plain := preview("run-1"))
    assert preview("run-2", url="https://shop.example/") == plain
