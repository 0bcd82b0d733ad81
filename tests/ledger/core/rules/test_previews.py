import pytest
from django.db import connection

from ledger.core.errors import Invalid, Refused
from tests.support.desk import UNDO


@pytest.fixture
def run(run):
    run.do("note")
    run.do("look", effect="read")
    run.do("reserve", undo=UNDO, resource="sku_4")
    run.do("mail", effect="irreversible")
    run.plan(**{name: {"group": "g", "undo": UNDO} for name in ("debit", "credit", "book")})
    run.do("debit")
    run.do("credit")
    run.finish("halted")
    return run


def listed(preview):
    return ", ".join(f"{item.action} {item.step}" for item in preview.steps)


def codes(remarks):
    return [remark.code for remark in remarks]


@pytest.mark.parametrize(
    ("scope", "steps"),
    [
        ("all", "undo credit, undo debit, stays mail, undo reserve, manual note"),
        ("unsafe", "undo credit, undo debit"),
        ({"since": "mail"}, "undo credit, undo debit, stays mail"),
        (["reserve", "look", "credit"], "undo credit, undo reserve"),
    ],
)
def test_a_scope_lists_its_writes_newest_first_and_changes_nothing(run, scope, steps):
    seq = run.row.seq
    assert (listed(run.preview(scope=scope)), run.row.seq) == (steps, seq)


def test_a_resume_keeps_what_is_committed_and_runs_the_rest(run):
    assert listed(run.preview("resume")).endswith("keep debit, keep credit, run book")


@pytest.mark.parametrize("scope", ["some", 3, ["absent"], [None], {"since": "absent"}, {"until": "mail"}])
def test_a_wrong_scope_is_named(run, scope):
    with pytest.raises(Invalid, match="`scope`"):
        run.preview(scope=scope)


def test_an_orphaned_write_blocks_a_resume_and_the_scopes_that_hold_it(run):
    run.tell("book", "unknown")
    assert codes(run.preview(scope=["reserve"]).blockers) == []
    for kind in ("resume", "compensate"):
        assert codes(run.preview(kind).blockers) == ["orphaned"]
        with pytest.raises(Refused, match="book") as refusal:
            run.approve(kind)
        assert refusal.value.code == "blocked"


def test_a_dispute_or_an_orphaned_undo_blocks_the_undo_of_its_write(run):
    run.tell("release", "unknown", tool="release", undoes="reserve")
    run.tell("debit", "error")
    blockers = run.preview(scope=["reserve", "debit"]).blockers
    assert [(one.code, one.step) for one in blockers] == [("disputed", "debit"), ("orphaned", "release")]


def test_it_warns_until_an_executor_listens(desk, run):
    assert codes(run.preview().warnings) == ["no_executor"]
    desk.claim()
    assert codes(run.preview().warnings) == []


def test_it_warns_of_a_split_group(run):
    assert "splits_group" in codes(run.preview(scope=["debit"]).warnings)


def test_a_later_write_to_a_resource_is_warned_of_and_makes_the_preview_stale(desk, run):
    before = run.preview()
    desk.managed("other").do("reserve", resource="sku_4")
    warning = run.preview().warnings[0]
    assert (warning.code, warning.step) == ("later_write", "reserve")
    with pytest.raises(Refused) as refusal:
        run.approve(digest=before.digest)
    assert (refusal.value.code, run.actions("compensate")) == ("stale_preview", [])


def test_one_preview_cannot_be_approved_twice(run):
    digest = run.preview("resume").digest
    run.approve("resume", digest=digest)
    run.pause()
    with pytest.raises(Refused) as refusal:
        run.approve("resume", digest=digest)
    assert refusal.value.code == "stale_preview"


@pytest.mark.parametrize("kind", ["resume", "compensate"])
def test_a_live_run_has_no_preview_and_the_refusal_says_who_acted(run, kind):
    run.resume()
    with pytest.raises(Refused, match=r"is active.*oncall \(resume\)"):
        run.preview(kind)


def test_a_preview_records_a_deadline_that_has_passed_and_otherwise_writes_and_locks_nothing(desk):
    silent = desk.managed("silent")
    silent.do("reserve", key="reserve:1", undo=UNDO)
    silent.ask("look", key="look:1", effect="read")
    desk.wait(61, sweep=False)
    assert (listed(silent.preview()), silent.state("look")) == ("undo reserve", "orphaned lease_expired")
    sent = []
    with connection.execute_wrapper(lambda execute, sql, *rest: sent.append(sql) or execute(sql, *rest)):
        preview = silent.preview()
    assert sent
    assert [sql for sql in sent if not sql.lstrip().startswith("SELECT") or " FOR " in sql] == []
    silent.approve(digest=preview.digest)
    assert silent.status == "compensating"


def test_the_rest_is_what_a_failed_undo_did_not_get_through_and_no_more(desk, run):
    assert run.preview(scope="rest").steps == []
    run.approve(scope=["debit", "credit"])
    desk.execute("ok")
    desk.execute("error")
    assert (listed(run.preview(scope="rest")), run.preview(scope="rest").scope) == ("undo debit", ["debit"])
    run.approve(scope="rest")
    assert (desk.undo_all(), run.state("reserve")) == (["debit"], "committed")
