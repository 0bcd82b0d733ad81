import io
import json

import pytest
from django.apps import apps

from ingest import importing
from ingest.otlp import batches, spans
from ledger.accounts import projects
from ledger.audit import retention
from ledger.audit.erase import erase_label, erase_run
from ledger.core.errors import Invalid, Missing, Refused
from ledger.core.json_text import fingerprint
from ledger.core.memory_store import MemoryStore
from ledger.core.protocol import validation
from ledger.core.protocol.limits import Allowance
from ledger.core.rules import dispatch, erasure
from ledger.core.rules.recovery import decisions
from ledger.core.unit_of_work import ProjectSettings, UnitOfWork
from ledger.decisions import single
from ledger.delivery import actions, default_undos
from ledger.models import Action, Event, Payload, Project, Run
from ledger.models.packing import Whole
from ledger.schema_check import expectations
from tests.support import spans as otlp
from tests.support import stored
from tests.support.desk import PROBE, UNDO, Desk, said

SECRET = "private-matter"
DAY = retention.DAY


def erase(task):
    return erase_run(task.row, "admin", "Request 4412")


def by_label(desk, label, reason="Request", **options):
    return [one.run for one in erase_label(desk.project, label, "admin", reason, **options)]


def holding(value=SECRET):
    """The tables in which any column holds the value."""
    models = apps.get_app_config("ledger").get_models()
    found = {model.__name__ for model in models if value in repr(list(model.objects.values_list()))}
    found |= {"Event"} if value in repr(list(Event.objects.values_list(Whole("record")))) else set()
    return found | {"Payload"} if stored.payloads_with(value) else found


def erased():
    return set(Run.objects.filter(erased_seq__gt=0).values_list("name", flat=True))


def test_no_table_keeps_a_value_while_states_and_other_runs_stay(desk):
    run = desk.managed(title=SECRET, labels={"customer": SECRET}, policy=SECRET, turn=SECRET)
    told = {"args": {"to": SECRET}, "title": SECRET, "key": SECRET, "resource": SECRET}
    run.plan(later={"args": SECRET})
    run.do("charge", result=SECRET, undo={"tool": "refund", "args": SECRET}, **told)
    run.send("conflict", cause=SECRET)
    run.send("checkpoint", state=SECRET)
    run.finish("failed", reason=SECRET)
    run.approve()
    desk.execute("error", error=SECRET)
    single.decide(run.row, decisions.note, "oncall", SECRET)
    desk.observed("other").do("mail", result="kept")
    before = run.status, run.row.counts
    assert holding() == {"Payload", "Run", "Step", "Attempt", "Action"}

    count = Payload.objects.filter(run=run.row).count()
    assert erase(run).payloads == count
    assert holding() == set()
    assert holding("kept") == {"Payload", "Step"}
    assert (run.status, run.row.counts) == before
    mark = fingerprint(bytes.fromhex(desk.project.secret), "label", ["customer", SECRET])
    assert run.records[-1]["facts"] == {"by": "run", "payloads": count, "labels": [mark]}
    assert json.loads(Payload.objects.get(run=run.row).text)["content"] == {"reason": "Request 4412"}


def test_the_ledger_in_memory_forgets_as_the_database_does():
    store, rules = MemoryStore(), ProjectSettings("shop", b"secret", expectations)
    event = {"type": "receipt", "run": "order", "step": "a", "tool": "charge", "outcome": "ok", "result": SECRET}
    dispatch.submit(
        work := UnitOfWork(store, rules, 1.0), "agent", [validation.read(event, Allowance(rules.limits, expectations))]
    )
    store.save(work)
    assert SECRET in repr(store.all_steps)
    erasure.erase(work := UnitOfWork(store, rules, 2.0), work.run("order"), "admin", {"reason": "Asked"}, {})
    store.save(work)
    assert SECRET not in repr(vars(store))


def test_an_erased_key_is_still_done_and_a_run_that_reused_it_keeps_no_copy(desk, run):
    run.do("charge", result=SECRET, key="k", args={"cents": 9})
    follower = desk.observed("follower")
    assert follower.ask("charge", key="k", args={"cents": 9})["result"] == SECRET
    erase(run)
    assert holding() == set()
    assert follower.step("charge")["result_missing"]
    for task in (run, desk.observed("third")):
        answer = task.ask("charge", key="k", args={"cents": 9})
        assert (said(answer), answer["result"], answer["result_missing"]) == ("done", None, True)
    assert said(desk.observed("fourth").ask("charge", key="k", args={"cents": 1})) == "stop args_changed"


def test_erasing_twice_records_nothing_until_the_run_has_gone_on(run):
    run.do("first", result=SECRET)
    erase(run)
    seq = run.row.seq
    assert erase(run).repeated
    assert run.row.seq == seq
    run.do("second", result=SECRET, undo=UNDO)
    assert (run.step("second")["result"], run.step("second")["undo"]) == (SECRET, UNDO)
    assert erase(run).payloads == 3
    assert holding() == set()


def test_an_erased_undo_is_manual_and_so_is_a_default_one(desk, run):
    default_undos.name(desk.project, "book", "cancel", "admin")
    run.do("charge", undo=UNDO)
    run.do("book", args={"seat": 4})
    run.finish()
    seen = run.preview()
    assert [item.action for item in seen.steps] == ["undo", "undo"]
    erase(run)
    assert [item.action for item in run.preview().steps] == ["manual", "manual"]
    with pytest.raises(Refused, match="changed since"):
        run.approve(digest=seen.digest)


def test_a_first_approval_does_not_outlive_its_preview(desk, run):
    projects.set_rules(desk.project, "admin", second_person=True)
    run.do("charge", undo=UNDO)
    run.finish()
    run.approve()
    assert run.row.awaits_second
    erase(run)
    assert not run.row.awaits_second


def test_an_erased_probe_is_never_sent(desk, run):
    run.ask("charge", probe=PROBE)
    run.ask("mail", probe=PROBE)
    run.tell("charge", "unknown")
    erase(run)
    run.tell("mail", "unknown")
    assert [one["status"] for one in run.actions("probe")] == ["cancelled"]
    assert desk.claim() is None


def test_a_probe_that_is_erased_just_after_its_lease_is_not_sent(desk, run, monkeypatch):
    run.do("charge", "unknown", probe=PROBE)
    lease = actions._lease
    monkeypatch.setattr(actions, "_lease", lambda *args: (lease(*args), erase(run))[0])
    assert desk.claim() is None
    assert Action.objects.get().tries == 1


def test_a_write_whose_expectation_was_erased_is_not_committed_unchecked(run):
    run.plan(planned={"expect": {"type": "object"}}, again={"expect": {"type": "object"}})
    run.ask("running", expect={"type": "object"})
    run.ask("plain")
    erase(run)
    run.tell("running", result=[])
    run.tell("plain", result=[])
    run.do("planned", result=[])
    run.do("again", result={}, expect={"type": "object"})
    states = [run.state(name) for name in ("running", "planned", "plain", "again")]
    assert states == ["orphaned unverified"] * 2 + ["committed"] * 2


def test_an_expectation_is_owed_by_a_skipped_or_undone_write_but_not_once_a_plan_drops_it(desk, run):
    expect = {"expect": {"type": "object"}}
    run.plan(skipped=expect, revised=expect, read=expect | {"effect": "read"})
    run.plan(revised={})
    run.tell("skipped", "skipped")
    run.do("undone", result={}, **expect)
    run.do("undo", undoes="undone")
    assert run.state("undone") == "compensated"
    erase(run)
    names = ("revised", "read", "skipped", "undone")
    for name in names:
        run.do(name, result=[])
    assert [run.state(name) for name in names] == ["committed"] * 2 + ["orphaned unverified"] * 2


def test_a_step_whose_match_was_erased_is_still_done(desk, run):
    args = {"to": "cus_81", "body": "Hello"}
    run.plan(mail={"key": "k", "match": ["to"]})
    run.do("mail", args=args)
    run.do("plain", args=args)
    follower = desk.observed("follower")
    reworded = args | {"body": "Hi"}
    assert said(follower.ask("mail", key="k", match=["to"], args=reworded)) == "done"
    erase(run)
    erase(follower)
    for told in ({"args": args}, {}, {"match": ["to"]}, {"args": reworded, "match": ["to"]}):
        assert said(run.ask("mail", **told)) == "done", told
    assert said(follower.ask("mail", args=reworded)) == "done"
    assert said(desk.observed("third").ask("mail", key="k", args=args)) == "done"
    assert said(run.ask("mail", args=args | {"to": "cus_82"})) == "stop args_changed"
    assert "args_print" not in json.dumps([record for record in run.records if record.get("step") == "plain"])


def test_a_run_that_is_being_undone_holds_up_the_whole_erasure(desk):
    for name in ("calm", "undoing"):
        run = desk.managed(name, labels={"customer": "cus_81"})
        run.do("charge", undo=UNDO)
        run.finish()
    run.approve()
    with pytest.raises(Refused, match="undoing is being undone"):
        by_label(desk, "customer=cus_81")
    with pytest.raises(Refused, match="being undone"):
        erase(run)
    assert erased() == set()
    assert desk.undo_all() == ["charge"]
    assert by_label(desk, "customer=cus_81") == ["calm", "undoing"]


def test_the_projects_own_chain_cannot_be_erased(desk):
    projects.set_rules(desk.project, "admin", retention_days=1)
    with pytest.raises(Refused, match="own chain"):
        erase(desk.observed("/project"))
    desk.wait(2 * DAY)
    assert not Run.objects.exclude(retained_since=None)


def test_resent_events_bring_nothing_back_even_when_another_run_now_answers_them(desk):
    run, told = desk.observed(), {"id": "a", "key": "k", "args": SECRET, "undo": UNDO, "labels": {"who": SECRET}}
    run.ask("charge", **told)
    run.tell("charge", "error", id="b", error=SECRET)
    holder = desk.observed("holder")
    holder.do("charge", key="k", args=SECRET)
    erase(run)
    erase(holder)
    assert run.tell("charge", "error", id="b", error=SECRET)["status"] == "duplicate"
    assert said(run.ask("charge", **told)) == "done"
    assert run.step("charge")["flags"] == ["reused"]
    assert holding() == set()


def test_a_log_that_is_imported_again_or_has_grown_brings_nothing_back(desk):
    def line(number, kind, content):
        entry = {"type": kind, "sessionId": "s", "uuid": f"u{number}", "cwd": f"/{SECRET}"}
        return json.dumps(entry | {"message": {"role": kind, "content": content}})

    def read(*commands):
        lines = [line(0, "user", SECRET)]
        for n, command in enumerate(commands, 1):
            use = {"type": "tool_use", "id": f"t{n}", "name": "Bash", "input": {"command": command}}
            result = {"type": "tool_result", "tool_use_id": f"t{n}", "content": command}
            lines += [line(2 * n, "assistant", [use]), line(2 * n + 1, "user", [result])]
        (found,) = importing.import_stream(desk.project, "admin", io.BytesIO("\n".join(lines).encode()))
        return desk.observed(found.run)

    run = read(SECRET)
    assert "Run" in holding()
    erase(run)
    read(SECRET)
    assert run.row.erased_seq == run.row.seq
    read(SECRET, "ls")
    assert (run.row.steps, run.row.from_log, holding()) == (2, True, set())


def test_spans_that_are_exported_again_bring_nothing_back(desk):
    sent = list(spans.read(otlp.export(otlp.span(1, name=SECRET), otlp.tool(2, 1, args=SECRET))))
    batches.record(desk.project, "agent", sent)
    assert "SpanLink" in holding()
    erase(desk.observed(otlp.TRACE))
    assert holding() == set()
    apps.get_model("ledger.SpanLink").objects.all().delete()  # As after a day.
    assert batches.record(desk.project, "agent", sent) == []
    assert holding() == set()


@pytest.mark.parametrize(
    ("typed", "same", "others"),
    [
        ("81", [81, 81.0, "81"], [810, "081", "81 ", [81]]),
        ("true", [True, "true"], [1, "True"]),
        ("x" * 300 + "a", ["x" * 300 + "a"], ["x" * 300 + "b", "x" * 199 + "…"]),
        ("caf\u00e9 😀", ["caf\u00e9 😀", "cafe\u0301 😀"], ["cafe 😀"]),
        ('a=%_"\\\n\0\ud800', ['a=%_"\\\n\0\ud800'], ['a=%_"\\ \ufffd\ufffd']),
        ('{"b": 1, "a": 2}', [{"a": 2, "b": 1}], [{"a": 2}]),
    ],
    ids=["number", "boolean", "long", "accent", "unprintable", "object"],
)
@pytest.mark.parametrize("erased_before", [False, True])
def test_a_label_matches_its_whole_value_however_it_was_sent(desk, typed, same, others, erased_before):
    for number, value in enumerate(same + others):
        run = desk.managed(str(number), labels={"customer": value})
        if erased_before:
            erase(run)
            run.send("checkpoint", state=1)
    desk.managed("other-name", labels={"supplier": same[0]})
    desk.observed("in-arguments").do("tag", args={"labels": {"customer": same[0]}})
    Desk(Project.objects.create(slug="rival"), desk.clock).managed("theirs", labels={"customer": same[0]})
    names = [str(number) for number in range(len(same + others))]
    assert by_label(desk, f"customer={typed}") == names[: len(same)]
    assert erased() == set(names if erased_before else names[: len(same)])


def test_an_erasure_by_label_finds_a_replaced_value_and_records_only_the_name(desk):
    run = desk.managed(labels={"customer": SECRET})
    run.send("checkpoint", state=1, labels={"customer": "another"})
    assert by_label(desk, f"customer={SECRET}", dry_run=True) == ["order"]
    assert erased() == set()
    for _ in range(2):
        assert by_label(desk, f"customer={SECRET}") == ["order"]
    change = json.loads(Payload.objects.get(run__name="/project").text)["content"]
    assert (change["label"], change["runs"], change["fingerprint"]) == (
        "customer",
        1,
        run.records[-1]["facts"]["label"],
    )
    assert holding() == set()
    run.do("late", result=SECRET)
    by_label(desk, f"customer={SECRET}")
    assert holding() == set()


@pytest.mark.parametrize(
    ("label", "reason", "problem", "cause"),
    [
        ("customer=cus_82", "Request", Missing, "No run"),
        ("customer", "Request", Invalid, "NAME=VALUE"),
        ("customer=", "Request", Invalid, "NAME=VALUE"),
        ("customer=cus_81", " ", Invalid, "required"),
        ("customer=cus_81", "CUS_81 asked", Invalid, "must not hold"),
        ("tier=4", "Tier 4 closed", Invalid, "must not hold"),
    ],
)
def test_a_wrong_request_says_why_and_erases_nothing(desk, label, reason, problem, cause):
    desk.managed(labels={"customer": "cus_81", "tier": 4})
    with pytest.raises(problem, match=cause):
        by_label(desk, label, reason)
    assert erased() == set()
    assert by_label(desk, "tier=4", "Request 4412") == ["order"]


@pytest.fixture
def ruled(desk, monkeypatch):
    monkeypatch.setattr(desk.clock, "monotonic", desk.clock.time, raising=False)
    monkeypatch.setattr(retention, "time", desk.clock)
    projects.set_rules(desk.project, "admin", retention_days=30)
    return desk


def test_retention_erases_what_has_rested_long_enough_and_nothing_that_needs_a_person(ruled):
    for name in ("completed", "noted", "disputed", "compensated", "closed", "interrupted"):
        run = ruled.managed(name)
        run.do("charge", undo=UNDO)
        run.finish("failed" if name in ("closed", "interrupted") else "ok")
    ruled.observed("disputed").tell("charge", "error")
    ruled.observed("compensated").approve()
    ruled.undo_all()
    ruled.observed("closed").close()
    ruled.observed("idle").finish("idle")
    Desk(Project.objects.create(slug="keeps-all"), ruled.clock).managed("theirs").finish()
    ruled.wait(29 * DAY)
    single.decide(ruled.observed("noted").row, decisions.note, "oncall", "Still of interest")
    assert retention.apply() == 0
    ruled.wait(2 * DAY)
    assert retention.apply() == 4
    assert erased() == {"completed", "compensated", "closed", "idle"}
    record = ruled.observed("idle").records[-1]
    assert (record["actor"], record["facts"]) == ("afterlog", {"by": "retention", "days": 30, "payloads": 1})
    ruled.wait(31 * DAY)
    assert retention.apply() == 1
    assert Event.objects.filter(type="erasure").count() == 5


def test_a_label_finds_a_run_that_retention_erased_and_that_went_on(ruled):
    run = ruled.observed()
    run.send("finish", outcome="idle", labels={"customer": "cus_81"})
    ruled.wait(31 * DAY)
    assert retention.apply() == 1
    run.do("late", result=SECRET)
    assert by_label(ruled, "customer=cus_81") == ["order"]
    assert holding() == set()


@pytest.mark.sqlite_only  # PostgreSQL scans a table as small as this.
def test_retention_finds_what_is_due_from_an_index(ruled):
    assert "USING INDEX run_retained" in retention.due(ruled.project).explain()


def test_retention_works_in_batches(ruled, monkeypatch):
    monkeypatch.setattr(retention, "BATCH", 2)
    for name in "abc":
        ruled.managed(name).finish()
    ruled.wait(31 * DAY)
    assert [retention.apply() for _ in range(3)] == [2, 1, 0]


@pytest.mark.parametrize("change", ["woken", "lifted"])
def test_retention_spares_a_run_that_stopped_being_due_after_the_batch_was_read(ruled, monkeypatch, change):
    run = ruled.observed()
    run.finish("idle")
    ruled.wait(31 * DAY)
    batch = list(retention.due(ruled.project))
    assert batch

    def stale(project):
        run.ask("more") if change == "woken" else projects.set_rules(project, "admin", retention_days=None)
        return batch

    monkeypatch.setattr(retention, "due", stale)
    assert retention.apply() == 0
    assert erased() == set()
