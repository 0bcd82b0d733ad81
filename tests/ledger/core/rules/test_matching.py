"""Which step an intent is, when it names none. tests/differential tries the same rules with whole programs."""

from itertools import product

import pytest

from ledger import append
from ledger.core.errors import Forbidden
from ledger.core.rules.matching import sightings
from ledger.core.unit_of_work import Sender
from ledger.db.store import DatabaseStore
from tests.support.desk import said
from tests.support.stored import payloads

MODEL = {"by_model": True}


def ask(run, tool, args=None, **fields):
    return run.send("intent", tool=tool, args=args or {}, **fields)


def do(run, tool, args=None, outcome="ok", **fields):
    """A call that must be granted. Gives its step."""
    grant = ask(run, tool, args, **fields)
    assert said(grant) == "go", grant
    run.tell(grant["step"], outcome, grant["try"], result=f"of {tool}")
    return grant["step"]


def crash(run, **start):
    run.finish("failed")
    run.resume(**start)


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


def test_a_step_that_its_sender_named_is_found_by_its_call(run):
    run.do("s1", tool="charge", args={"order": 1})
    run.do("s2", tool="restart", args={})
    crash(run)
    assert ask(run, "charge", {"order": 1}, hidden="anything")["step"] == "s1"
    assert said(ask(run, "restart", scope=["web"])) == "stop args_changed"


@pytest.fixture
def long_named(run, monkeypatch):
    """A run of 35 steps that their sender named, which is more than three transactions take up."""
    monkeypatch.setattr(sightings, "_ADOPTED_AT_ONCE", 10)
    for number in range(35):
        run.do(f"s{number}", tool="charge", args={"order": number})
    return run


def test_many_steps_that_their_sender_named_are_taken_up_a_few_in_each_transaction(long_named, monkeypatch):
    def save(store, work):
        loaded.append(len(work.loaded("order")))
        stored(store, work)

    crash(long_named)
    loaded, stored = [], DatabaseStore.save
    monkeypatch.setattr(DatabaseStore, "save", save)
    last = ask(long_named, "charge", {"order": 34})
    assert (said(last), last["step"]) == ("done", "s34")
    assert (len(loaded), max(loaded)) == (4, 10 + 2)  # With both attempts.
    assert [ask(long_named, "charge", {"order": n})["step"] for n in range(34)] == [f"s{n}" for n in range(34)]


def test_they_are_all_taken_up_for_a_call_that_comes_with_its_start(desk, long_named):
    long_named.finish("failed")
    long_named.approve("resume")
    call = {"type": "intent", "run": "order", "attempt": 2, "tool": "charge", "args": {"order": 34}}
    _, answer = desk.send({"type": "start", "run": "order"}, call)
    assert (said(answer), answer["step"]) == ("done", "s34")


def test_none_is_taken_up_for_a_call_that_is_fenced_forbidden_or_rejected(desk, long_named):
    crash(long_named)
    desk.wait(61)
    assert said(long_named.send("intent")) == "invalid_event"
    call = {"type": "intent", "run": "order", "tool": "charge"}
    assert said(desk.send(call | {"attempt": 1})[0]) == "stop fenced"
    with pytest.raises(Forbidden):
        append.submit(desk.project, "key:other", [call | {"attempt": 2}], Sender("other"))
    assert (long_named.row.matched, long_named.status) == (0, "interrupted lease_expired")


def test_they_are_taken_up_as_the_earlier_events_of_a_batch_leave_them(desk, long_named):
    long_named.do("lost", "unknown", tool="charge", args={"order": -1})
    long_named.do("last")
    head = {"run": "order", "attempt": 1}
    call = head | {"type": "intent", "tool": "charge", "args": {"order": -1}, "repeat": "execute"}
    assert said(desk.send(head | {"type": "receipt", "step": "lost", "outcome": "ok"}, call)[1]) == "go"


CHARGE = {"tool": "charge", "args": {"order": 1}}
PLANNED = {
    "as it is made": CHARGE,
    "with no arguments": {"tool": "charge"},
    "with other arguments": CHARGE | {"args": {"order": 2}},
    "with another tool": CHARGE | {"tool": "bill"},
}
MADE = {
    "intent": lambda run: run.do("s1", **CHARGE),
    "record": lambda run: run.tell("s1", number=run.ask("s1", **CHARGE, record=True)["try"]),
    "receipt": lambda run: run.tell("s1", **CHARGE),
    "plan": lambda run: (run.plan(s1=CHARGE), run.do("s1", tool=None)),
}


@pytest.mark.parametrize("then", ["again", "on purpose", "after a crash", "in a new turn"])
@pytest.mark.parametrize(
    ("declared", "made"),
    [*product(PLANNED, MADE), ("in a try that failed", "intent"), ("in a try that failed", "record")],
)
def test_a_named_step_is_found_as_it_was_made_although_it_was_taken_up_before(desk, declared, made, then):
    run = desk.managed(turn="first")
    if declared in PLANNED:
        run.plan(s1=PLANNED[declared])
    else:
        run.do("s1", "error", **CHARGE | {"args": {"order": 2}})
    do(run, "look", effect="read")
    MADE[made](run)
    if then == "after a crash":
        crash(run, turn="first")
    elif then == "in a new turn":
        crash(run, turn="second")
    answer = ask(run, **CHARGE, repeat="execute" if then == "on purpose" else None)
    assert said(answer) == {"again": "stop repeated", "after a crash": "done"}.get(then, "go")


def test_so_is_one_that_the_ledger_named_and_one_that_has_gained_a_key(run):
    (planned,) = run.send("plan", steps=[{"tool": "charge"}])["steps"]
    run.plan(s1={"tool": "ship"})
    do(run, "look", effect="read")
    run.do("s1", tool="ship", key="parcel")
    run.do(planned, **CHARGE)
    assert said(ask(run, **CHARGE)) == "stop repeated"
    assert ask(run, "ship", key="parcel")["step"] == "s1"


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
