"""What a backlog, and an executor with nothing to do, cost the ledger."""

from ledger.delivery import actions, request_settings
from ledger.delivery.actions import Abilities
from ledger.delivery.request_settings import NewRequest
from ledger.models import Action
from tests.support.desk import AGENT, UNDO


def undo(desk, name, agent=AGENT, tool="charge", **fields):
    run = desk.managed(name, agent=agent)
    run.do(tool, agent=agent, **fields)
    run.finish(agent=agent)
    run.approve()
    return Action.objects.get(run__name=name)


def test_the_sweep_sends_for_the_front_of_each_backlog(desk, monkeypatch):
    monkeypatch.setattr(actions, "_FRONT", 2)
    desk.add_executor("*", "http://127.0.0.1/actions")
    for name in ("hung-1", "hung-2", "hung-3"):
        undo(desk, name, undo=UNDO)
    undo(desk, "other", "mailer", undo=UNDO)
    for _ in range(2):
        began = desk.clock.now
        desk.wait(actions.REQUEUE_SECONDS + 1)
        sent = Action.objects.filter(queued_at__gt=began).values_list("run__name", flat=True)
        assert sorted(sent) == ["hung-1", "hung-2", "other"]


def test_requests_share_by_their_host_and_pushes_by_their_executor(desk):
    for tool, url in {"a": "127.0.0.1:1/a", "b": "127.0.0.1:1/b", "c": "127.0.0.1:2/a"}.items():
        request = NewRequest(method="POST", url=f"http://{url}")
        request_settings.put(desk.project, "admin", "A test", tool, {"undo": request})
    a, b, c = (actions.party_of(undo(desk, tool, tool=tool).id) for tool in "abc")
    assert a == b != c
    ids = [undo(desk, agent, agent, undo=UNDO).id for agent in "xyz"]
    assert actions.party_of(ids[0]) is None
    desk.add_executor("*", "http://127.0.0.1/all")
    desk.add_executor("z", "http://127.0.0.1/own")
    x, y, z = map(actions.party_of, ids)
    assert x == y != z


def test_an_idle_claim_needs_only_plain_reads_whatever_waits_for_others(desk, monkeypatch):
    desk.add_executor("pushed", "http://127.0.0.1/actions")
    undo(desk, "pushed", "pushed", undo=UNDO)
    undo(desk, "pulled", undo=UNDO)
    idle = [("pushed", None), ("nobody", None), (AGENT, Abilities(tools=["another"])), ("*", Abilities())]
    for agent, can in idle:
        assert actions.claim(desk.project, agent, can) is None
    with monkeypatch.context() as patched:
        patched.setattr("django.db.models.sql.compiler.SQLCompiler.execute_sql", None)  # Any use of the ORM raises.
        for agent, can in idle:
            assert actions.claim(desk.project, agent, can) is None
    assert actions.claim(desk.project, "*", Abilities(tools=[UNDO["tool"]]))["data"]["run"] == "pulled"


def test_a_busy_queue_holds_back_only_what_may_be_in_it_already(desk, monkeypatch):
    desk.add_executor("shop", "http://127.0.0.1:1/")
    monkeypatch.setattr(type(actions.wake), "could_double", lambda *_: True)
    undone, probed = desk.managed("undone"), desk.managed("probed")
    undone.do("set", undo={"tool": "unset"})
    undone.finish()
    undone.approve()
    probed.do("set", "unknown", probe={"tool": "look"})

    desk.wait(1)

    assert list(Action.objects.filter(queued_at__gt=0).values_list("run__name", flat=True)) == ["probed"]
