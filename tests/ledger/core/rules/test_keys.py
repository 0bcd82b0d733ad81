"""A `key` names one effect across all the runs of a project."""

import pytest

from ledger.models import Project
from ledger.reads import queries
from tests.support.desk import PROBE, UNDO, Desk, said


@pytest.fixture
def other(desk):
    return desk.managed("other")


@pytest.mark.parametrize(
    ("outcome", "answer"), [(None, "wait running"), ("ok", "done"), ("error", "go"), ("unknown", "stop orphaned")]
)
def test_the_holder_of_a_key_decides_for_another_run(run, other, outcome, answer):
    run.ask("mail", key="k")
    if outcome:
        run.tell("mail", outcome)
    assert said(other.ask("notify", tool="mail", key="k")) == answer


def test_a_reused_step_shows_its_sources_result_and_is_no_write_of_its_own(run, other):
    run.do("mail", key="k", result="m_1", undo=UNDO)
    assert other.ask("mail", key="k", undo=UNDO)["result"] == "m_1"
    step = other.step("mail")
    assert (step["state"], step["flags"], step["result"]) == ("committed", ["reused"], "m_1")
    assert step["source"] == {"run": "order", "step": "mail"}
    assert said(other.ask("recall", undoes="mail")) == "stop order"
    other.finish()
    assert (other.preview().steps, other.row.standing) == ([], 0)


def test_a_key_with_other_arguments_is_stopped(run, other):
    run.do("mail", key="k", args={"to": "cus_81"})
    assert said(other.ask("mail", key="k", args={"to": "cus_82"})) == "stop args_changed"


def test_steps_that_share_a_key_share_its_idempotency_key(run, other):
    first = run.do("charge", "unknown", key="k", idempotent=True)
    assert said(other.ask("charge", key="k")) == "stop orphaned"
    assert other.do("charge", "error", key="k", idempotent=True)["idempotency_key"] == first["idempotency_key"]
    assert other.state("charge") == "orphaned unknown_outcome"


def test_a_key_means_nothing_in_another_project(desk, run):
    first = run.do("mail", key="k")
    elsewhere = Desk(Project.objects.create(slug="elsewhere"), desk.clock)
    assert elsewhere.managed().do("mail", key="k")["idempotency_key"] != first["idempotency_key"]


@pytest.mark.parametrize("evidence", ["receipt", "probe"])
def test_a_key_that_happened_twice_disputes_both_steps(desk, run, other, evidence):
    run.do("mail", "unknown", key="k", idempotent=True, probe=PROBE)
    other.do("mail", key="k", idempotent=True)
    if evidence == "receipt":
        run.tell("mail")
    else:
        desk.execute("applied")
    assert run.state("mail") == other.state("mail") == "committed disputed"
    assert said(desk.managed("third").ask("mail", key="k")) == "stop disputed"


def test_executing_a_step_that_was_answered_done_disputes_both(run, other):
    run.do("mail", key="k")
    other.ask("mail", key="k")
    other.tell("mail")
    assert run.state("mail") == other.state("mail") == "committed disputed"


def test_a_source_found_not_applied_disputes_its_followers_until_each_is_repaired(run, other):
    run.do("mail", key="k")
    other.ask("mail", key="k")
    run.repair("mail", "not_applied")
    assert said(other.ask("mail")) == "stop disputed"
    other.repair("mail", "not_applied")
    assert said(other.ask("mail")) == "go"


def test_a_key_that_an_operator_undid_stops_other_runs_too(desk, run, other):
    run.do("charge", key="k", undo=UNDO)
    run.finish()
    run.approve()
    desk.undo_all()
    assert said(other.ask("charge", key="k")) == "stop undone"
    other.finish("halted")
    other.resume()
    assert said(other.ask("charge", key="k")) == "go"


def test_other_arguments_for_a_closed_runs_orphan_raise_it_too(run, other):
    run.do("charge", "unknown", key="k", args=1)
    run.finish("failed")
    run.close()
    assert said(other.ask("charge", key="k", args=2)) == "stop args_changed"
    assert run.row.needs_attention


def test_effects_are_found_across_runs(desk, run, other):
    run.do("mail", key="k", resource="cus_81")
    other.do("charge", resource="cus_81")

    def found(**by):
        return [step.name for step in queries.effects(desk.project, **by)]

    assert (found(key="k"), found(resource="cus_81"), found(tool="charge")) == (
        ["mail"],
        ["charge", "mail"],
        ["charge"],
    )


def test_undoing_one_of_two_idempotent_steps_with_one_key_disputes_the_other(run, other):
    run.do("grant", "unknown", key="k", idempotent=True)
    other.do("grant", key="k", idempotent=True)
    run.repair("grant", "applied")
    run.do("revoke", undoes="grant")
    assert other.state("grant") == "committed disputed"
