"""Someone leaves the chains alone, and edits the rows that pages show and undos send."""

import itertools
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from io import StringIO

import pytest
from django.core.management import CommandError, call_command
from django.db.models import Value
from django.db.models.functions import Replace

from ledger.audit import reading, replay, scheduled_verify
from ledger.audit.erase import erase_run
from ledger.audit.proof.seal_index import SealIndex
from ledger.audit.rebuild import rebuild
from ledger.audit.verify import verify
from ledger.db.sql import execute
from ledger.delivery import default_undos, request_settings
from ledger.delivery.request_settings import NewRequest
from ledger.models import Action, Approval, DefaultUndo, EffectKey, HttpRequest, Project, Run, Step
from tests.support import scenes
from tests.support.desk import Clock, Desk
from tests.support.forgery import verify_ledger
from tests.support.waiting import wait_for

REFUND = {"tool": "refund", "args": {"cents": 18400}}


def set_request(project, tool, url):
    request = url and NewRequest(method="POST", url=url, json={"id": "{args.id}", "note": "é", "reason": None})
    request_settings.put(project, "admin", "No executor", tool, {"undo": request})


@pytest.fixture
def shop(db, settings, tmp_path):
    settings.AFTERLOG_HOME = tmp_path
    desk = Desk(Project.objects.create(slug="shop"), Clock())
    for tool, path in (("book", "old"), ("book", "cancel"), ("ship", "recall"), ("ship", None)):
        set_request(desk.project, tool, path and f"https://shop.example/{path}")
    for tool, undo in (("tag", "drop"), ("tag", "untag"), ("lock", "unlock")):
        default_undos.name(desk.project, tool, undo, "admin")
    default_undos.remove(desk.project, "lock", "admin")
    desk.gate(tool="wire", then="approve")
    run = desk.managed()
    run.do("charge", "error", key="k")
    run.do("charge", args={"cents": 18400}, undo=REFUND)
    run.do("label", undo=REFUND)
    run.ask("wire")
    run.finish("failed")
    run.approve(scope=["label"])
    desk.undo_all()
    assert verify_ledger("shop").problems == []
    return desk


def swap(rows, field, old, new):
    return lambda: rows.update(**{field: Replace(field, Value(old), Value(new))})


def approve_by_hand():
    action = Action.objects.get()
    action.id, action.step, action.open = "act_forged", "charge", True
    action.save(force_insert=True)


FORGERIES = {
    "the declaration of step charge": swap(Step.objects.filter(name="charge"), "declaration", "18400", "99999"),
    "step charge is missing": lambda: Step.objects.filter(name="charge").delete(),
    "the status of the run": lambda: Run.objects.filter(name="order").update(status="completed"),
    "the state of approval ap_": lambda: Approval.objects.update(state="approved"),
    "the open of action act_": lambda: Action.objects.update(open=True),
    "action act_forged is stored, but no event made it": approve_by_hand,
    "the version of effectkey": lambda: EffectKey.objects.update(version=9),
    "The undo request of book": swap(HttpRequest.objects.filter(current=True), "terms", "cancel", "pay"),
    "undo request of book is": swap(HttpRequest.objects.filter(current=False), "terms", "old", "pay"),
    "request of book is not": lambda: HttpRequest.objects.filter(current=True).delete(),
    "The undo request of ship": lambda: HttpRequest.objects.filter(subject="ship").update(current=True),
    "The default undo of tag": lambda: DefaultUndo.objects.update(undo="drop"),
    "default undo of tag is not": lambda: DefaultUndo.objects.all().delete(),
    "The default undo of lock": lambda: DefaultUndo.objects.create(
        project=Project.objects.get(), tool="lock", undo="x"
    ),
}


@pytest.mark.parametrize("finding", FORGERIES)
def test_an_edited_row_fails_the_daily_check_and_the_command_and_no_value_is_kept(shop, finding):
    FORGERIES[finding]()

    scheduled_verify.request_due()
    scheduled_verify.carry_out(shop.project.pk)

    (problem,) = scheduled_verify.latest(shop.project).problems
    assert finding in problem
    assert "18400" not in problem
    with pytest.raises(CommandError):
        call_command("verify", stdout=(said := StringIO()))
    assert problem in said.getvalue()


def test_an_approved_undo_must_name_a_request_of_its_own_tool(shop):
    run = shop.managed("trip")
    run.do("book", args={"id": 4})
    run.finish()
    run.approve()
    set_request(shop.project, "book", "https://shop.example/newer")
    assert verify_ledger("shop").problems == []

    assert Action.objects.filter(open=True).update(request=HttpRequest.objects.get(subject="ship").id) == 1

    assert "Run trip has an action" in verify_ledger("shop").problems[0]


def test_a_rebuild_mends_what_verification_found(shop, monkeypatch):
    monkeypatch.setattr(replay, "PAGE", 2)
    FORGERIES["the declaration of step charge"]()
    FORGERIES["the version of effectkey"]()
    rebuild(check=False)
    assert verify_ledger("shop").problems == []


@pytest.mark.parametrize("page", [1, 3, 200])
def test_an_erasure_and_later_work_raise_no_alarm(shop, monkeypatch, page):
    monkeypatch.setattr(replay, "PAGE", page)
    run = shop.observed()
    erase_run(run.row, "privacy", "On request")
    run.resume()
    run.do("mail", args={"to": "cus_81"}, undo=REFUND)
    assert verify_ledger("shop").problems == []


def test_keys_that_change_between_two_runs_checks_raise_no_alarm(shop):
    early = shop.managed("early")

    def write():
        early.do("pay", "error", key="shared")
        if not Run.objects.filter(name="late").exists():
            shop.managed("late").do("pay", "error", key="new")

    with closing(SealIndex()) as seal_index:
        assert verify("shop", seal_index, write).problems == []


@pytest.mark.extended
def test_agents_that_write_all_the_while_raise_no_alarm(server):
    project, done = server.new_project(), threading.Event()

    def write(run):
        for number in itertools.takewhile(lambda _: not done.is_set(), itertools.count()):
            scenes.send(project.agent, *scenes.call(run, f"s{number}", outcome="error", key=f"{run}:{number % 3}"))

    def events():
        return sum(run["seq"] for run in project.agent.get("/runs").json["items"])

    with ThreadPoolExecutor() as pool:
        agents = [pool.submit(write, run) for run in "ab"]
        try:
            wait_for(lambda: events() > 200)
            before = events()
            for _ in range(3):
                assert "is intact" in server.quick_cli("verify", "--project", project.name)
            assert events() > before
        finally:
            done.set()
    for agent in agents:
        agent.result()


def test_memory_does_not_grow_with_the_run(db, monkeypatch):
    monkeypatch.setattr(replay, "PAGE", 5)
    monkeypatch.setattr(reading, "_EVENTS_SQL", reading._EVENTS_SQL.replace("LIMIT 200", "LIMIT 5"))
    monkeypatch.setattr(reading, "_EVENTS", 5)
    run, size, steps = Desk(Project.objects.create(slug="shop"), Clock()).managed(), 50_000, 100
    for number in range(steps):
        run.do(f"s{number}", args={"text": "x" * size})

    tracemalloc.start()
    found = verify_ledger("shop")
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()

    assert found.problems == []
    assert peak < size * steps / 2


def test_memory_does_not_grow_with_the_steps_that_a_page_of_events_changes(db, monkeypatch):
    def keep(self, things):
        held.append(len(things := list(things)))
        kept(self, things)

    run, held, kept = Desk(Project.objects.create(slug="shop"), Clock()).managed(), [], replay.Replay._keep
    for plan in range(10):
        run.plan(**{f"s{plan}-{number}": {} for number in range(20)})
    monkeypatch.setattr(replay, "_MOST_HELD", 30)
    monkeypatch.setattr(replay.Replay, "_keep", keep)

    assert verify_ledger("shop").problems == []
    assert 30 < max(held) <= 30 + 20


@pytest.mark.sqlite_only
@pytest.mark.parametrize("step", ["s0", "s7"])
def test_text_that_is_not_utf8_is_named_in_any_page_of_rows(db, monkeypatch, step):
    monkeypatch.setattr(replay, "PAGE", 5)
    run = Desk(Project.objects.create(slug="shop"), Clock()).managed()
    run.plan(**{f"s{number}": {} for number in range(8)})
    execute("UPDATE ledger_step SET tool = CAST(x'ff' AS TEXT) WHERE name = %s", [step])

    assert verify_ledger("shop").problems == [
        f"Run order has rows that differ from its events: the tool of step {step}."
    ]
