"""Which step an intent is, when it names none. tests/differential tries the same rules with whole programs."""

import pytest

from tests.support.asks import ask, crash, do
from tests.support.desk import said
from tests.support.stored import payloads

MODEL = {"by_model": True}


def test_only_a_managed_run_has_its_steps_named(desk):
    answer = ask(desk.observed(), "charge")
    assert (said(answer), "`step` is required" in answer["detail"]) == ("invalid_event", True)


@pytest.mark.parametrize(
    ("fields", "answer"),
    [
        ({}, "stop repeated"),
        ({"repeat": "reuse"}, "done"),
        ({"repeat": "execute"}, "go"),
        ({"key": "k"}, "done"),
        (MODEL, "go"),
        (MODEL | {"effect": "irreversible"}, "stop repeated"),
        (MODEL | {"effect": "irreversible", "repeat": "execute"}, "go"),
        ({"effect": "read"}, "go"),
    ],
    ids=str,
)
def test_the_same_call_straight_after_one_that_was_seen(run, fields, answer):
    do(run, "restart", **fields)
    do(run, "check", effect="read")
    assert said(ask(run, "restart", **fields)) == answer


def test_a_refusal_names_its_remedies(run):
    do(run, "restart")
    detail = ask(run, "restart")["detail"]
    assert all(remedy in detail for remedy in ("repeat=", "key=", "run.scope"))


@pytest.mark.parametrize(("between", "answer"), [(["ok"], "go"), (["ok", "error"], "stop repeated")])
def test_a_write_is_new_after_another_unless_something_failed(run, between, answer):
    do(run, "switch_on")
    for number, outcome in enumerate(between):
        do(run, "switch_off", {"n": number}, outcome)
    again = ask(run, "switch_on")
    assert said(again) == answer
    assert ("repeat" in run.step(again["step"])["flags"]) == (answer == "go")


@pytest.mark.parametrize("other", [{"scope": ["b"]}, {"hidden": "b"}, {"args": {"n": 2}}], ids=str)
def test_what_makes_two_calls_unlike(run, other):
    first = {"scope": ["a"], "hidden": "a", "args": {"n": 1}}
    assert do(run, "credit", **first) != do(run, "credit", **first | other)


@pytest.mark.parametrize("field", ["hidden", "origin", "mention"])
def test_a_digest_of_the_whole_arguments_is_not_kept(run, field):
    do(run, "sign_in", {"user": "oncall"}, **{field: "digest-of-a-password"})
    stored = str([run.records, payloads()])
    assert ("oncall" in stored, "digest-of-a-password" in stored) == (True, False)


def test_after_a_crash_the_nth_alike_call_is_the_nth_alike_step(run):
    steps = [do(run, "click", {"x": 100}, repeat="execute") for _ in range(2)]
    crash(run)
    answers = [ask(run, "click", {"x": 100.0}, repeat="execute") for _ in range(3)]
    assert ([said(one) for one in answers], [one["step"] for one in answers[:2]]) == (["done", "done", "go"], steps)


def test_a_failed_or_orphaned_write_is_tried_as_the_same_step(run):
    failed, orphan = do(run, "reserve", outcome="error"), do(run, "charge", outcome="unknown")
    assert (said(ask(run, "charge")), ask(run, "reserve")["step"]) == ("stop orphaned", failed)
    run.repair(orphan, "applied", result="ch_1")
    assert ask(run, "charge")["result"] == "ch_1"


@pytest.mark.parametrize("args", [{"order": 1, "amount": 5, "memo": None}, {"order": 1}], ids=str)
def test_an_argument_that_was_added_or_removed_stops_the_call(run, args):
    do(run, "charge", {"order": 1, "amount": 5})
    crash(run)
    assert (said(ask(run, "charge", args)), said(ask(run, "charge", args | {"order": 2}))) == (
        "stop args_changed",
        "go",
    )


def test_an_origin_finds_its_step_in_any_turn(desk):
    run = desk.managed(turn=1)
    step = do(run, "mail", origin="call-1")
    assert ask(run, "mail", origin="call-1")["step"] == step
    run.finish("idle")
    run.start(turn=2)
    assert (said(ask(run, "mail", origin="call-2")), said(ask(run, "mail", origin="call-1"))) == ("go", "done")


def test_an_origin_does_not_answer_a_call_with_other_secrets(desk):
    run = desk.managed()
    do(run, "mail", origin="call-1", hidden="ann")
    assert said(ask(run, "mail", origin="call-1", hidden="bob")) == "stop args_changed"
    assert said(ask(run, "mail", origin="call-1", hidden="ann")) == "done"


def test_a_reworded_call_is_shown_the_earlier_one_and_may_be_made_from_the_next_message(run):
    do(run, "mail", {"text": "Hello"}, **MODEL)
    crash(run)
    shown, beside, later = (ask(run, "mail", {"text": "Hi"}, batch=batch, **MODEL) for batch in "aab")
    assert (said(shown), shown["args"], shown["result"]) == ("stop similar", {"text": "Hello"}, "of mail")
    assert (said(beside), said(later)) == ("stop similar", "go")


def test_a_model_is_told_when_its_call_was_answered_from_an_earlier_one(run):
    do(run, "next_page", **MODEL)
    crash(run)
    assert "Asking again will repeat it" in ask(run, "next_page", **MODEL)["detail"]
    assert said(ask(run, "next_page", **MODEL)) == "go"


def test_a_recall_corrects_what_was_seen(run):
    step = do(run, "set", {"to": "open"}, **MODEL)
    do(run, "set", {"to": "locked"}, origin="second", **MODEL)
    run.send("recall", lost=[step])
    assert said(ask(run, "set", {"to": "open"}, **MODEL)) == "done"
    crash(run)
    run.send("recall", seen=[{"tool": "set", "args": {"to": "open"}}, {"origin": "second"}])
    assert said(ask(run, "set", {"to": "open"}, **MODEL)) == "go"


def test_calls_inside_a_write_are_unseen_when_that_is_tried_again(run):
    outer = ask(run, "deploy")
    inner = do(run, "restart", scope=[outer["step"]])
    run.tell(outer["step"], "error", 1)
    assert said(ask(run, "deploy")) == "go"
    again = ask(run, "restart", scope=[outer["step"]])
    assert (said(again), again["step"]) == ("done", inner)


def test_a_plan_names_its_entries_in_their_order(run):
    entries = [{"tool": "click"}, {"tool": "click"}, {"tool": "mail", "after_entries": [1]}]
    steps = run.send("plan", steps=entries)["steps"]
    assert (len(set(steps)), said(ask(run, "mail"))) == (3, "stop order")
    assert do(run, "click") == steps[0]
    crash(run)
    assert run.send("plan", steps=entries)["steps"] == steps


def test_a_program_that_goes_on_from_its_own_state_is_found_to_have_diverged(run):
    do(run, "set", {"to": "open"})
    do(run, "set", {"to": "locked"})
    crash(run)
    assert said(ask(run, "set", {"to": "open"})) == "done"
    run.finish()
    assert run.status == "interrupted diverged"
    run.resume()
    run.finish()
    assert run.status == "completed"


def test_a_call_that_now_succeeds_after_its_fallback_was_made_is_a_divergence(run):
    do(run, "pay_by_card", outcome="error")
    do(run, "send_invoice")
    crash(run)
    do(run, "pay_by_card")
    run.finish()
    assert run.status == "interrupted diverged"


def test_a_paused_call_leaves_the_run_waiting_and_is_made_in_whichever_turn(desk):
    run = desk.managed(turn=1)
    step = do(run, "refund", outcome="paused")
    run.finish("waiting")
    assert (run.status, run.state(step)) == ("idle waiting", "planned")
    run.start(turn=2)
    assert do(run, "refund") == step
    run.finish()
    assert run.status == "completed"


@pytest.mark.parametrize(("writes", "status"), [(0, "idle"), (1, "interrupted failed")])
def test_a_chat_turn_that_fails_needs_a_person_only_if_it_wrote(desk, writes, status):
    run = desk.managed(turn=1, on_exit="idle")
    for _ in range(writes):
        do(run, "mail")
    run.finish("failed")
    assert run.status == status
    if writes:
        assert run.resume()["on_exit"] == "idle"


def test_an_intent_that_is_sent_again_makes_no_second_step(run):
    first, second = (ask(run, "click", id="request-1", repeat="execute") for _ in range(2))
    assert (said(second), second["step"], second["try"], second["id"]) == ("go", first["step"], 1, "request-1")


def test_a_call_makes_as_many_queries_however_many_like_it_came_before(run, django_assert_max_num_queries):
    def queries():
        with django_assert_max_num_queries(100) as made:
            do(run, "click", repeat="execute")
        return len(made)

    counts = [queries() for _ in range(30)]
    assert counts[-1] == counts[2]
