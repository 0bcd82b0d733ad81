"""Intents that name no step, in a run with steps that their sender did name."""

from itertools import product

import pytest

from ledger import append
from ledger.audit.rebuild import rebuild
from ledger.core.errors import Forbidden
from ledger.core.rules.matching import named_steps
from ledger.core.unit_of_work import Sender
from ledger.db.store import DatabaseStore
from tests.support.asks import ask, crash, do
from tests.support.desk import PROBE, said


def test_a_step_that_its_sender_named_is_found_by_its_call(run):
    run.do("s1", tool="charge", args={"order": 1})
    run.do("s2", tool="restart", args={})
    crash(run)
    assert ask(run, "charge", {"order": 1}, hidden="anything")["step"] == "s1"
    assert said(ask(run, "restart", scope=["web"])) == "stop args_changed"


@pytest.fixture
def long_named(run, monkeypatch):
    """A run of 35 steps that their sender named, which is more than three transactions take up."""
    monkeypatch.setattr(named_steps, "_ADOPTED_AT_ONCE", 10)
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
    assert (len(loaded), max(loaded)) == (4, 10 + 3)  # With both attempts, and the last commit.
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
    assert said(desk.send(head | {"type": "receipt", "step": "lost", "outcome": "ok", "seen": True}, call)[1]) == "go"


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


OTHER = CHARGE | {"args": {"order": 2}}


def gave_up_its_key(run, look):
    run.plan(s1=CHARGE | {"key": "old"})
    look()
    run.do("s1", **OTHER, key="new")
    return said(ask(run, "refund", undoes_key="old")), said(ask(run, **CHARGE, key="old"))


def followed_a_named_entry(run, look):
    _, name = run.send("plan", steps=[{"step": "s1", "tool": "ship"}, {"tool": "charge"}])["steps"]
    look()
    run.do(name, **CHARGE)
    crash(run)
    return said(ask(run, **CHARGE))


def was_paused_in_an_earlier_turn(run, look):
    run.do("s1", "paused", **CHARGE)
    look()
    run.tell("s1", "ok", 1)
    crash(run, turn="second")
    return said(ask(run, **CHARGE))


def was_repaired_in_an_earlier_turn(run, look):
    run.plan(s1=CHARGE)
    look()
    run.finish("failed")
    run.repair("s1", "applied")
    run.resume(turn="second")
    return said(ask(run, **CHARGE))


def was_made_in_a_later_turn(run, look):
    (name,) = run.send("plan", steps=[CHARGE])["steps"]
    look()
    crash(run, turn="second")
    run.do(name, **CHARGE)
    crash(run)
    return said(ask(run, **CHARGE))


def came_before_a_failure(run, look):
    run.plan(s1=CHARGE, s2=OTHER)
    look()
    run.do("s1", **CHARGE)
    run.do("s2", **OTHER)
    run.do("s3", "error")
    return said(ask(run, **CHARGE))


def was_seen_by_the_attempt_that_this_continues(run, look):
    run.do("s1", **CHARGE)
    look()
    run.finish("idle")
    run.start(continues=1)
    return said(ask(run, **CHARGE, repeat="execute"))


def was_replayed_by_name(run, look):
    run.do("s1", **CHARGE)
    crash(run)
    look()
    run.ask("s1", **CHARGE)
    return said(ask(run, **CHARGE, repeat="execute"))


def never_reached_its_caller(run, look):
    run.ask("s1", **CHARGE, record=True)
    look()
    run.tell("s1", "ok", 1, seen=False)
    return said(ask(run, **CHARGE, by_model=True))


def is_disputed(run, look):
    run.tell("s1", **CHARGE)
    look()
    run.tell("s1", "error", 1)
    return said(ask(run, **CHARGE, by_model=True))


def was_first_told_of_as_a_read(run, look):
    run.tell("s1", **CHARGE, effect="read")
    look()
    run.ask("s1", **CHARGE, effect="write", record=True)
    crash(run)
    return said(ask(run, **CHARGE))


def is_paused_until_the_next_turn(run, look):
    run.do("s1", "paused", **CHARGE)
    look()
    run.finish("waiting")
    run.start(turn="second")
    return do(run, **CHARGE), said(run.ask("s1", **CHARGE))


def ended_its_pause_by_a_receipt(run, look):
    run.plan(s1=CHARGE)
    look()
    run.do("s1", "paused", **CHARGE)
    run.tell("s1", "ok", 1)
    crash(run, turn="second")
    return said(ask(run, **CHARGE))


def came_before_a_failure_and_its_fallback(run, look):
    run.do("s1", **CHARGE)
    look()
    run.do("s2", "error")
    do(run, "fall_back")
    return said(ask(run, **CHARGE))


def came_before_a_failure_that_was_tried_again(run, look):
    run.do("s1", **CHARGE)
    run.plan(s2={})
    look()
    run.do("s2", "error")
    run.do("s2")
    return said(ask(run, **CHARGE))


def came_after_a_failure_and_before_another_write(run, look):
    run.do("s0", "error")
    run.do("s1", **CHARGE)
    look()
    run.do("s2")
    return said(ask(run, **CHARGE))


def came_before_a_dispute_of_an_earlier_write(run, look):
    run.do("s0")
    look()
    run.ask("s1", **CHARGE)
    run.tell("s0", "error", 1)
    return said(ask(run, **CHARGE))


def came_before_a_later_dispute_of_an_earlier_write(run, look):
    run.do("s0")
    run.ask("s1", **CHARGE)
    look()
    run.tell("s0", "error", 1)
    return said(ask(run, **CHARGE))


def came_before_a_doubt_that_a_probe_settled(run, look):
    run.do("s1", **CHARGE)
    run.plan(s2={})
    look()
    run.do("s2", "unknown", probe=PROBE)
    run.desk.execute("applied")
    return said(ask(run, **CHARGE))


def came_before_an_error_that_was_taken_back(run, look):
    run.do("s1", **CHARGE)
    run.plan(s2={})
    look()
    run.tell("s2", "error")
    run.tell("s2", "ok", 1)
    return said(ask(run, **CHARGE))


def ended_its_pause_in_the_next_turn(run, look, end=lambda run: run.tell("s1", "ok", 1)):
    run.do("s1", "paused", **CHARGE)
    look()
    run.finish("waiting")
    run.start(turn="second")
    end(run)
    crash(run, turn="second")
    return said(ask(run, **CHARGE))


def had_its_pause_repaired_in_the_next_turn(run, look):
    def repair(run):
        run.tell("s1", "unknown", 1)
        run.repair("s1", "applied")

    return ended_its_pause_in_the_next_turn(run, look, repair)


def was_skipped_in_its_pause_and_made_all_the_same(run, look):
    run.do("s1", "paused", **CHARGE)
    look()
    run.tell("s1", "skipped", 1)
    run.tell("s1", "ok", 1)
    crash(run, turn="second")
    return said(ask(run, **CHARGE))


def was_planned_first_and_made_last(run, look):
    run.plan(s1=CHARGE)
    look()
    for number in range(12):
        run.tell(f"edit-{number}", tool="edit")
    run.do("s1", **CHARGE)
    return said(ask(run, **CHARGE))


@pytest.mark.parametrize("early", [True, False])
@pytest.mark.parametrize(
    ("history", "answer"),
    [
        (gave_up_its_key, ("stop order", "go")),
        (followed_a_named_entry, "done"),
        (was_paused_in_an_earlier_turn, "go"),
        (was_repaired_in_an_earlier_turn, "go"),
        (was_made_in_a_later_turn, "done"),
        (came_before_a_failure, "stop repeated"),
        (was_seen_by_the_attempt_that_this_continues, "go"),
        (was_replayed_by_name, "go"),
        (never_reached_its_caller, "done"),
        (is_disputed, "stop disputed"),
        (was_first_told_of_as_a_read, "done"),
        (is_paused_until_the_next_turn, ("s1", "done")),
        (ended_its_pause_by_a_receipt, "go"),
        (ended_its_pause_in_the_next_turn, "done"),
        (had_its_pause_repaired_in_the_next_turn, "done"),
        (came_before_a_failure_and_its_fallback, "stop repeated"),
        (came_before_a_failure_that_was_tried_again, "stop repeated"),
        (came_after_a_failure_and_before_another_write, "go"),
        (came_before_a_dispute_of_an_earlier_write, "stop repeated"),
        (came_before_a_later_dispute_of_an_earlier_write, "stop repeated"),
        (came_before_a_doubt_that_a_probe_settled, "stop repeated"),
        (came_before_an_error_that_was_taken_back, "stop repeated"),
        (was_skipped_in_its_pause_and_made_all_the_same, "go"),
        (was_planned_first_and_made_last, "stop repeated"),
    ],
)
def test_the_answer_is_the_same_whenever_a_step_was_taken_up(desk, monkeypatch, history, answer, early):
    monkeypatch.setattr(named_steps, "_ADOPTED_AT_ONCE", 10)
    run = desk.managed(turn="first")
    assert history(run, lambda: early and do(run, "look", effect="read")) == answer


def test_a_paused_call_that_is_planned_anew_is_not_taken_for_a_named_one(run):
    do(run, **CHARGE, key="order", outcome="paused")
    run.finish("waiting")
    run.start()
    run.send("plan", steps=[OTHER | {"key": "order"}])
    assert not run.row.has_named


@pytest.mark.parametrize("turn", ["first", "second"])
@pytest.mark.parametrize("end", [lambda run, step: run.tell(step, "ok", 1), lambda run, step: run.do(step, **CHARGE)])
def test_a_paused_call_is_replayed_in_the_turn_in_which_it_was_ended_by_name(desk, end, turn):
    run = desk.managed(turn="first")
    step = do(run, **CHARGE, scope=["web"], outcome="paused")
    run.finish("waiting")
    run.start(turn=turn)
    end(run, step)
    crash(run, turn=turn)
    assert said(ask(run, **CHARGE, scope=["web"])) == "done"


def paused(run, how):
    if how == "unnamed":
        return do(run, **CHARGE, outcome="paused")
    if how != "only told of":
        run.ask("s1", **CHARGE, record=how == "recorded")
    run.tell("s1", "paused", 1, **CHARGE)
    return "s1"


in_each_way = pytest.mark.parametrize("how", ["unnamed", "named", "recorded", "only told of"])


@in_each_way
@pytest.mark.parametrize("first", [None, "first"])
def test_a_call_whose_pause_a_receipt_has_ended_is_wholly_of_that_turn(desk, how, first):
    run = desk.managed(turn=first)
    step = paused(run, how)
    run.finish("waiting")
    run.start(turn="second")
    run.tell(step, "ok", 1)
    if how == "only told of":
        run.ask(step, **CHARGE, record=True)  # Its receipts overtook it.
    crash(run, turn="second")
    assert said(ask(run, "charge", CHARGE["args"] | {"note": "new"})) == "stop args_changed"
    assert said(ask(run, **CHARGE)) == "done"


@in_each_way
@pytest.mark.parametrize(
    ("attempts", "told", "answer"),
    [
        (1, {"seen": True}, "go"),
        (1, {}, "done"),
        (2, {"seen": True, "attempt": 2}, "go"),
        (2, {"seen": True, "attempt": None}, "done"),
    ],
)
def test_a_call_that_paused_is_seen_if_the_present_attempt_says_so(desk, how, attempts, told, answer):
    run = desk.managed(turn="first")
    step = paused(run, how)
    if attempts == 2:
        run.finish("waiting")
        run.start(turn="second")
    run.tell(step, "ok", 1, **told)
    assert said(ask(run, **CHARGE, repeat="execute")) == answer


def test_steps_that_pause_out_of_their_order_replay_to_the_same_rows(run):
    run.ask("a")
    run.do("b", "paused")
    run.do("b")
    run.do("c", "paused", undoes="b")
    run.repair("c", "not_applied")
    run.tell("a", "paused", 1)
    run.tell("c", "ok", 1)
    assert rebuild(check=True) == []


def test_the_end_of_an_old_pause_is_no_sign_that_the_program_has_gone_on(desk):
    run = desk.managed(turn="first")
    step = do(run, "mail", outcome="paused")
    run.finish("waiting")
    run.start(turn="second")
    do(run, **CHARGE)
    run.tell(step, "ok", 1)
    assert said(ask(run, **CHARGE)) == "stop repeated"


def test_a_paused_call_that_is_made_by_name_in_the_next_turn_is_alike_whatever_is_hidden(desk):
    run = desk.managed(turn="first")
    step = do(run, **CHARGE, hidden="one", outcome="paused")
    run.finish("waiting")
    run.start(turn="second")
    run.do(step, **CHARGE)
    crash(run, turn="second")
    assert said(ask(run, **CHARGE, hidden="another")) == "done"
