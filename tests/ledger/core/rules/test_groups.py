import pytest

from tests.support.desk import said


@pytest.fixture
def pair(run):
    run.plan(reserve={"group": "g"}, charge={"group": "g"})
    return run


def test_a_group_goes_from_clear_through_partial_to_whole(pair):
    assert pair.groups == {"g": "clear"}
    pair.ask("reserve")
    assert pair.groups == {"g": "partial"}
    pair.tell("reserve")
    assert pair.groups == {"g": "partial"}
    pair.do("charge")
    assert pair.groups == {"g": "whole"}


@pytest.mark.parametrize("outcome", ["error", "unknown"])
def test_a_retry_mends_a_broken_group(pair, outcome):
    pair.do("reserve")
    pair.do("charge", outcome, idempotent=True)
    assert (pair.groups, said(pair.ask("mail"))) == ({"g": "broken"}, "stop group_failed")
    pair.do("charge")
    assert (pair.groups, said(pair.ask("mail"))) == ({"g": "whole"}, "go")


def test_undoing_the_writes_and_skipping_the_member_clears_a_group(pair):
    pair.do("reserve")
    pair.do("charge", "error")
    pair.do("release", undoes="reserve")
    pair.tell("charge", "skipped")
    assert (pair.groups, pair.finish()["run_status"]) == ({"g": "clear"}, "completed")


def test_skipping_a_member_while_another_stands_leaves_the_run_incomplete(pair):
    pair.do("reserve")
    pair.tell("charge", "skipped")
    pair.finish()
    assert (pair.groups, pair.status) == ({"g": "partial"}, "interrupted incomplete")


def test_a_run_lists_its_troubled_groups_first_and_at_most_200(run):
    run.plan(**{f"s{number}": {"group": f"g{number:03}"} for number in range(201)})
    run.do("s200", "error")
    assert (len(run.groups), next(iter(run.groups))) == (200, "g200")
