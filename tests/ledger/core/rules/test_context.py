import json
import time

import pytest

from ledger.audit import erase, retention
from ledger.core.protocol.context import CUT, LONGEST_MESSAGE
from ledger.models import Project
from ledger.reads import queries, serializers
from tests.support import stored
from tests.support.desk import PROBE, UNDO, said

ASKED = {"user_message": "Refund order 7.", "model_message": "It is eligible."}
OTHER = {"user_message": "Try again.", "model_message": "Trying."}
TRACED = {"trace_id": "t1", "span_id": "s1"}


def copies(text):
    return sum(payload.count(text) for payload in stored.payloads())


def test_a_step_has_the_context_of_its_latest_try_and_a_replay_leaves_that(run):
    run.do("pay", "error", context=OTHER)
    run.do("pay", context=ASKED | TRACED)
    assert said(run.ask("pay", context=OTHER | {"trace_id": "t2"})) == "done"
    run.do("bare")
    assert said(run.ask("bare", context=OTHER)) == "done"
    assert (run.step("pay")["context"], run.step("bare")["context"]) == (ASKED | TRACED, None)


def test_it_has_no_say_in_which_call_an_intent_is(run):
    call = {"tool": "pay", "args": {"order": 7}, "key": "order:7", "id": "first"}
    first = run.send("intent", **call, context=ASKED)
    again = run.send("intent", **call, context=OTHER)
    assert (said(again), again["status"], again["try"]) == ("go", "duplicate", 1)
    run.tell(first["step"], result="paid")
    run.finish("handoff")
    run.start()
    replayed = run.send("intent", **call | {"id": "second"}, context=OTHER)
    assert (said(replayed), replayed["step"], replayed["result"]) == ("done", first["step"], "paid")


def test_an_approval_shows_it_and_holds_whatever_is_said_next(desk):
    desk.gate(tool="pay", then="approve")
    run = desk.managed()
    asked = run.ask("pay", args={"cents": 5}, context=ASKED)
    assert run.step("pay")["context"] == ASKED
    assert run.ask("pay", args={"cents": 5}, context=OTHER)["approval"] == asked["approval"]
    desk.decide(asked)
    assert said(run.ask("pay", args={"cents": 5}, context=OTHER)) == "go"


def test_a_long_message_is_cut_with_a_mark_and_stored_once(desk):
    run, context = desk.observed(), {"user_message": "Opening words. " + "é" * 2_000_000}
    run.do("first", context=context)
    intent = {"type": "intent", "run": run.name, "tool": "t", "record": True}
    short = {"user_message": context["user_message"][:20_000]}
    desk.send(*(intent | {"step": f"s{number}", "context": short} for number in range(200)))
    kept = run.step("s199")["context"]["user_message"]
    assert (len(kept), kept[-len(CUT) :], copies("Opening words")) == (LONGEST_MESSAGE, CUT, 1)


@pytest.mark.parametrize("odd", ["text", 5, [], {"user": "ann"}, {"user_message": ["a"]}, {"trace_id": "\0"}])
def test_an_odd_context_is_kept_aside_and_never_refused(run, odd):
    answer = run.ask("pay", context=odd)
    assert (said(answer), run.step("pay")["context"]) == ("go", None)
    assert "`sent_context`" in answer["warnings"][0]
    assert queries.content(run.row, answer["seq"])["sent_context"] == odd


def test_any_character_survives(run):
    run.do("pay", context={"user_message": "a\0\ud800😀"})
    assert run.step("pay")["context"] == {"user_message": "a\0\ud800😀"}


def test_late_words_fill_only_what_is_missing_and_wake_no_run(desk):
    run = desk.observed()
    run.ask("pay", context={"user_message": ASKED["user_message"]})
    run.tell("pay", context={"user_message": "Later."})
    run.finish("idle")
    assert run.send("context", step="pay", context=OTHER | {"model_message": "It is eligible."})["status"] == "recorded"
    assert run.send("context", step="pay", context=OTHER)["status"] == "duplicate"
    assert said(run.send("context", step="nothing", context=OTHER)) == "invalid_event"
    assert (run.step("pay")["context"], run.status) == (ASKED, "idle")


def test_an_erased_message_stays_erased_while_its_turn_goes_on(run):
    run.do("pay", context=ASKED | TRACED)
    run.do("bare")
    erase.erase_run(run.row, "oncall", "Asked for")
    run.send("context", step="bare", context=OTHER)
    run.do("mail", context=ASKED | {"model_message": "Now the mail."})
    assert [copies(text) for text in (*ASKED.values(), *OTHER.values())] == [0, 0, 0, 0]
    assert [run.step(name)["context"] for name in ("pay", "mail")] == [TRACED, {"model_message": "Now the mail."}]


def test_retention_takes_it_and_another_run_keeps_its_own_copy(desk):
    desk.clock.now = time.time() - 2 * retention.DAY
    old, live = desk.managed("old"), desk.managed("live")
    old.do("pay", context=ASKED)
    live.do("pay", context=ASKED)
    old.finish()
    Project.objects.update(retention_days=1)
    desk.clock.now = time.time()
    assert retention.apply() == 1
    assert (old.step("pay")["context"], live.step("pay")["context"]) == (None, ASKED)


def test_no_brief_executor_or_record_has_the_words(desk, run):
    run.do("pay", undo=UNDO, probe=PROBE, context=ASKED)
    run.finish()
    run.approve()
    assert "order 7" not in json.dumps([run.brief, desk.claim(), run.records])


def test_a_run_has_the_trace_of_its_latest_start_or_else_the_first_that_it_heard_of(desk):
    run, observed = desk.managed(context=TRACED), desk.observed("seen")
    run.do("pay", context={"trace_id": "inner"})
    assert said(run.start(context={"trace_id": "refused"})).startswith("wait")
    assert run.row.trace_id == "t1"
    run.finish("handoff")
    run.start(context={"trace_id": "t2", "span_id": "s2"})
    observed.do("a", context=TRACED)
    observed.do("b", context={"trace_id": "t3"})
    found = serializers.runs([run.row, observed.row])
    assert [(one["trace_id"], one["span_id"]) for one in found] == [("t2", "s2"), ("t1", None)]
