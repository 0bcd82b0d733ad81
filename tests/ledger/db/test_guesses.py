"""Writes that are decided from a process's memory must be answered as if they had been decided under the lock."""

import json
import random
import time
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from types import SimpleNamespace
from unittest.mock import patch

import psycopg
import pytest
from django.contrib.auth.models import User
from django.db import connection, transaction
from django.test.utils import CaptureQueriesContext

from ledger import append
from ledger.accounts import api_keys
from ledger.audit import rebuild, seals
from ledger.db.guess import commit, memory
from ledger.db.guess.store import Miss
from ledger.db.pipeline import Transaction
from ledger.db.sql import query
from ledger.models import Attempt, EffectKey, Pointer, Project, Run, Step
from tests.simulation.ledgers import SETTINGS, InDatabase
from tests.simulation.simulation import Simulation
from tests.support.desk import Desk, said
from tests.support.stored import rows_read
from tests.support.waiting import wait_for

pytestmark = pytest.mark.postgres_only
_ids = count()


class Refused(Exception):
    pass


class Process(Desk):
    """It remembers its key, as a web process does, and counts the requests that took the lock."""

    def __init__(self, project, clock, role="agent"):
        super().__init__(project, clock)
        self.token = api_keys.create_key(project, role, "admin")
        self.key, self.locked = api_keys.authenticate(self.token), 0

    def send(self, *events):
        sent = json.loads(json.dumps([{"id": f"event-{next(_ids)}"} | event for event in events]))
        return [answer.fields() for answer in append.submit_with(self.key, sent, self._confirm, list, [])]

    def _confirm(self):
        self.locked += 1
        if (key := api_keys.authenticate(self.token)) is None:
            raise Refused
        self.key = key
        return key


@pytest.fixture(params=["alone", "among others"])
def company(request, monkeypatch):
    monkeypatch.setattr(append, "others_are_writing", lambda: request.param != "alone")


@pytest.fixture
def process(desk, company):
    return Process(desk.project, desk.clock)


@pytest.fixture
def warm(process):
    """A run whose next request is guessed at."""
    run = process.managed()
    run.do("first")
    assert process.locked == 1
    return run


def call(run, **fields):
    return run.send("intent", **{"tool": "edit", "args": {}} | fields)


@pytest.mark.parametrize(
    "fields",
    [
        lambda n: {},
        lambda n: {"key": f"order:{n}", "resource": f"order:{n}"},
        lambda n: {"resource": "the same file"},
        lambda n: {"by_model": True, "origin": f"call_{n}", "context": {"user_message": "Go", "model_message": str(n)}},
        lambda n: {"across_runs": True},
        lambda n: {"effect": "read"},
    ],
)
def test_a_step_with_the_receipt_before_it_takes_one_round_trip(process, fields):
    run, receipts = process.managed(), []
    with CaptureQueriesContext(connection) as statements:
        for number in range(20):
            intent = {"type": "intent", "run": "order", "attempt": 1, "tool": "edit", "args": {"n": number}}
            *_, grant = process.send(*receipts, intent | fields(number))
            receipts = [{"type": "receipt", "run": "order", "step": grant["step"], "outcome": "ok", "result": number}]
    assert (len(statements), run.row.committed, run.row.running) == (0, 19, 1)  # Django sees no pipeline.
    assert rebuild.rebuild(check=True) == []


@pytest.mark.parametrize("change", ["heartbeat", "seal", "rebuild"])
def test_what_changes_a_run_without_an_event_is_not_overwritten(desk, process, warm, change):
    if change == "heartbeat":
        warm.heartbeat()
    elif change == "seal":
        seals.seal(desk.project)
    else:
        Step.objects.update(state="failed")
        assert rebuild.rebuild(check=False)
    assert said(warm.ask("second")) == "go"
    assert (process.locked, warm.row.unsealed) == (2, True)


def test_a_key_that_another_run_has_just_claimed_is_not_granted_again(desk, warm):
    warm.do("mail", "error", key="mail:1")  # So this process has the key's row, which a claim does not change.
    assert said(desk.managed("other").ask("mail", key="mail:1")) == "go"
    assert said(warm.ask("again", tool="mail", key="mail:1")) == "wait running"


def test_a_write_of_another_run_makes_this_one_stale(desk, warm):
    warm.do("look", effect="read", resource="price")
    desk.managed("other").do("set", resource="price")
    assert said(warm.ask("set", resource="price", on_stale="stop")) == "stop stale"


def test_a_write_that_another_run_has_under_way_is_seen(desk, warm):
    desk.managed("other").ask("set", resource="price")
    warm.do("one", resource="price")  # So this process has the resource's latest version.
    warm.ask("two", resource="price")
    assert Step.objects.get(name="two").overlap > 0


def test_a_model_s_reworded_call_meets_the_write_of_an_earlier_attempt(process):
    run = process.managed()
    run.tell(call(run, by_model=True)["step"])
    run.finish("failed")
    run.resume()
    run.send("checkpoint", state=1)
    assert said(call(run, by_model=True, args={"in": "other words"})) == "stop similar"


def test_a_call_across_runs_meets_its_orphaned_twin(desk, process):
    run, other = process.managed(), desk.managed("other")
    other.tell(call(other, across_runs=True)["step"], "unknown")
    assert said(call(run, across_runs=True)) == "stop orphaned"


def test_a_write_that_waited_for_its_run_s_lock_reads_the_time_again(server):
    project, usage = server.new_project(), {"type": "usage", "run": "held-up", "usage": {"tokens": 1}}
    assert project.agent.post("/events", usage | {"id": "1"}).status == 200
    waited = "SELECT 1 FROM pg_stat_activity WHERE wait_event_type = 'Lock' AND query_start < now() - interval '1.1 s'"
    with ThreadPoolExecutor() as pool, psycopg.connect(server.env["DATABASE_URL"], autocommit=True) as watcher:
        with psycopg.connect(server.env["DATABASE_URL"]) as holder:
            holder.execute("SELECT FROM ledger_run WHERE name = 'held-up' FOR UPDATE")
            sent = pool.submit(project.agent.post, "/events", usage | {"id": "2"})
            wait_for(lambda: watcher.execute(waited).rowcount)
            freed_at = time.time()
        assert sent.result().status == 200
        [(written_at,)] = watcher.execute("SELECT updated_at FROM ledger_run WHERE name = 'held-up'")
    assert written_at > freed_at


def test_beside_another_write_guesses_go_in_one_send_and_are_checked_all_the_same(server):
    def send(run, request, **event):
        return project.agent.post("/events", {"type": "intent", "run": run, "id": request, "tool": "mail"} | event)

    def decision(*names, **event):
        return said(send(*names, **event).json["results"][0])

    project, url = server.new_project(), server.env["DATABASE_URL"]
    activity = "SELECT 1 FROM pg_stat_activity WHERE datname = current_database() AND "
    for run in ("blocked", "one", "two"):
        assert decision(run, "1", step="first") == "go"
    with ThreadPoolExecutor() as pool, psycopg.connect(url, autocommit=True) as watcher, psycopg.connect(url) as holder:
        holder.execute("SELECT FROM ledger_run WHERE name = 'blocked' FOR UPDATE")
        pool.submit(send, "blocked", "2", step="second")
        wait_for(lambda: watcher.execute(activity + "wait_event_type = 'Lock'").rowcount)
        assert decision("one", "2", step="second", key="mail:1") == "go"
        assert watcher.execute(activity + "state = 'idle' AND query LIKE 'WITH part_0%'").rowcount  # And no COMMIT.
        assert decision("two", "2", step="second", key="mail:1") == "wait running"
        server.quick_cli("key", "revoke", project.keys["agent"])
        assert send("one", "3", step="third").status == 401
    steps = project.viewer.get("/runs/one/steps").json["items"]
    assert [step["step"] for step in steps] == ["first", "second"]


@pytest.mark.parametrize(("change", "answer"), [("stop", "stop stopped"), ("gate", "stop denied")])
def test_a_new_stop_or_gate_holds_for_the_very_next_intent(desk, warm, change, answer):
    desk.stop() if change == "stop" else desk.gate(then="deny")
    assert said(warm.ask("second")) == answer


@pytest.mark.parametrize("event", [{"type": "intent", "step": "second", "tool": "edit"}, {"type": "nonsense"}])
@pytest.mark.parametrize("change", ["revoked", "deactivated"])
def test_a_key_that_has_ended_gets_no_answer(desk, company, change, event):
    process = Process(desk.project, desk.clock, "admin")
    run = process.managed()
    run.do("first")
    api_keys.revoke_key(process.token, "admin") if change == "revoked" else User.objects.update(is_active=False)
    with pytest.raises(Refused):
        process.send({"run": "order", "attempt": 1} | event)
    assert (run.row.steps, process.locked) == (1, 2)


def test_a_miss_leaves_nothing_behind_in_the_database_or_in_memory(process, warm):
    grant = call(warm, id="once")
    seq = grant["seq"]
    assert call(warm, id="once") == grant | {"status": "duplicate"}
    assert said(call(warm, id="once", args={"other": 1})) == "id_reused"
    assert (warm.row.steps, warm.row.seq) == (2, seq)
    assert rebuild.rebuild(check=True) == []


def test_an_observed_run_s_attempt_gets_its_row(process):
    run = process.observed()
    for step in "abc":
        run.ask(step, record=True)
        run.tell(step)
    assert (Attempt.objects.get().commits, process.locked) == (3, 2)
    assert rebuild.rebuild(check=True) == []


@pytest.mark.parametrize("steps", [10, 300])
def test_a_plan_of_many_steps_is_not_made_into_one_statement(warm, steps):
    with patch.object(Transaction, "commit") as statement:
        warm.plan(**{f"step-{number}": {} for number in range(steps)})
    assert (statement.called, warm.row.planned) == (False, steps)


def test_a_run_that_keeps_missing_is_seldom_guessed_at(warm):
    with patch.object(append, "guess", wraps=append.guess) as guess:
        for _ in range(100):
            warm.ask("first")
    assert 4 < guess.call_count < 15


def test_a_guess_ends_at_the_first_row_that_refutes_it(process, warm):
    again = {"type": "intent", "run": warm.name, "attempt": 1, "tool": "edit", "args": {}, "repeat": "execute"}
    process.send(*[again] * 200)
    guess = [warm.row.pk, [Step.objects.filter(tool="edit")[0].likeness]]
    before = rows_read()
    assert query("SELECT ledger_guesses_hold(%s, 0, 0, NULL, NULL, likenesses => %s)", guess) == [(False,)]
    assert rows_read() - before == 1


def test_large_values_are_not_held_in_memory(process):
    process.managed(labels={str(number): "é" * 200 for number in range(20)})
    assert memory.slot(process.project.pk, "order").take() is None


def test_the_simulation_guesses(db):
    ledger = InDatabase(Project.objects.create(slug=SETTINGS.project, secret=SETTINGS.secret.hex(), pickup_seconds=60))
    Simulation(1, ledger).run()
    assert ledger.guessed


def random_event(rng, run, attempt, open_steps):
    if run.startswith("O"):  # It is never started.
        kind = rng.choice([{"type": "receipt", "outcome": "ok"}, {"type": "intent", "record": rng.random() < 0.7}])
        return kind | {"step": rng.randrange(9), "tool": "p", "args": {}, "key": rng.choice([None, None, "a"])}
    if rng.random() < 0.03 and attempt:
        return {"type": "plan", "steps": [{"tool": "p", "args": {"n": rng.randrange(5)}}]}
    if attempt is None or rng.random() < 0.04:
        return (
            {"type": "start", "run": run, "agent": "shop"}
            if attempt is None
            else {"type": "finish", "outcome": "failed"}
        )
    if open_steps and rng.random() < 0.6:
        outcome = rng.choice(["ok"] * 8 + ["error", "unknown"])
        seen = rng.choice([None, None, None, False])
        return {"type": "receipt", "attempt": None, "outcome": outcome, "seen": seen, **open_steps.pop(), "result": 1}
    choices = {
        "key": ["a", "b", "c", "d"],
        "resource": ["x", "y"],
        "origin": ["1", "2", "3"],
        "step": ["s", "t"],
        "effect": ["read"],
        "by_model": [True],
        "across_runs": [True],
        "idempotent": [True],
        "repeat": ["execute", "reuse"],
        "on_stale": ["stop"],
        "context": [{"user_message": str(number)} for number in range(20)],
    }
    fields = {name: rng.choice(values) for name, values in choices.items() if rng.random() < 0.2}
    return {"type": "intent", "tool": rng.choice("pq"), "args": {"n": rng.randrange(5)}} | fields


def history(desk, seed, monkeypatch):
    """Four runs make calls that are often alike. Gives every answer, and the rows."""
    rng, attempts, open_steps, told = random.Random(seed), {}, defaultdict(list), []
    runs = ["A", "B", "C", "O"]
    for number in range(150):
        monkeypatch.setattr(append, "time", SimpleNamespace(time=lambda number=number: 1e9 + number / 10))
        run = runs[place := rng.choice([0, 0, 0, 1, 2, 3])]
        event = {"id": number + 1, "run": run, "attempt": attempts.get(run)}
        event |= random_event(rng, run, attempts.get(run), open_steps[run])
        (answer,) = desk.send(event)
        if event["type"] in ("start", "finish"):
            attempts[run] = answer.get("attempt")
            if said(answer).startswith(("stop", "done", "wait")):
                runs[place] += "+"
        elif said(answer) == "go":
            open_steps[run].append({"step": answer["step"], "try": answer["try"]})
        told.append({name: value for name, value in answer.items() if name not in ("url", "brief")})
    rows = (row for model in (Run, Step, Attempt, Pointer, EffectKey) for row in model.objects.values())
    return told, Counter(repr(row | {"id": 0, "run_id": 0, "head": ""}) for row in rows)


@pytest.mark.parametrize(
    "seed", [*range(4), *(pytest.param(seed, marks=pytest.mark.extended) for seed in range(4, 12))]
)
def test_guessed_and_locked_histories_are_the_same(desk, company, monkeypatch, seed):
    monkeypatch.setattr(memory, "_LONGEST_REST", 0)
    process = Process(desk.project, desk.clock)
    with transaction.atomic():
        locked = history(desk, seed, monkeypatch)
        transaction.set_rollback(True)
    assert history(process, seed, monkeypatch) == locked
    assert 10 < process.locked < 140


def test_a_connection_that_has_lost_its_prepared_statements_prepares_them_again(process, warm, caplog):
    warm.do("second")
    connection.connection.execute("DEALLOCATE ALL")
    warm.do("third")
    warm.do("fourth")
    assert (process.locked, warm.row.committed, caplog.text) == (1, 4, "")


def test_a_miss_after_the_steps_were_sent_leaves_none_behind(process, warm):
    process.token = "revoked"
    with patch.object(commit.saving, "event_rows", side_effect=Miss), pytest.raises(Refused):
        warm.ask("second")
    assert Step.objects.count() == 1


def test_a_rule_that_misses_after_the_check_has_begun_leaves_no_key_behind(process, warm):
    process.token = "revoked"
    with patch.object(commit, "send", side_effect=Miss), pytest.raises(Refused):
        warm.ask("mail", key="mail:1")
    assert (EffectKey.objects.count(), warm.row.steps) == (0, 1)


@pytest.mark.parametrize("name", ["café", "🙂", 'a"b\\c', "NULL", " {a,b} "])
def test_a_guess_is_checked_under_the_very_name(process, warm, name):
    warm.do(name)
    assert said(warm.ask("next", after=[name])) == "go"
    grant = warm.ask("last", id=name)
    assert warm.ask("last", id=name) == grant | {"status": "duplicate"}
