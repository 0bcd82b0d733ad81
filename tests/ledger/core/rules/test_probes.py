import pytest

from ledger.core.errors import Refused
from tests.support.desk import PROBE


def test_an_orphan_is_probed_and_applied_commits_it(desk, run):
    grant = run.do("charge", "unknown", probe=PROBE)
    probe = desk.execute("applied", result="ch_1")
    assert (probe["call"], probe["step"]["idempotency_key"]) == (PROBE, grant["idempotency_key"])
    assert (run.state("charge"), run.ask("charge")["result"]) == ("committed", "ch_1")


@pytest.mark.parametrize(("timeout", "seconds"), [(None, 60), (10, 10), (300, 300)])
@pytest.mark.parametrize("asked", [True, False])
def test_not_applied_counts_only_once_the_call_cannot_be_in_flight(desk, run, asked, timeout, seconds):
    declaration = {"tool": "charge", "probe": PROBE, "timeout": timeout}
    if asked:
        run.ask("charge", **declaration)
    run.tell("charge", "unknown", **declaration)
    desk.execute("not_applied")
    desk.wait(seconds - 1)
    assert (run.state("charge"), desk.claim()) == ("orphaned unknown_outcome", None)
    desk.wait(2)
    desk.execute("not_applied")
    assert run.state("charge") == "failed"


def test_a_verdict_is_ignored_once_the_step_has_moved(desk, run):
    run.do("charge", "unknown", probe=PROBE)
    probe = desk.claim()
    run.tell("charge", "error")
    assert desk.report(probe, "applied")["status"] == "cancelled"
    assert run.state("charge") == "failed"


def test_a_verdict_is_ignored_once_the_step_is_disputed(desk, run):
    run.do("charge", "error")
    run.ask("charge", probe=PROBE, timeout=5)
    desk.wait(6)
    probe = desk.claim()
    run.tell("charge", number=1)
    desk.report(probe, "not_applied")
    assert run.state("charge") == "orphaned timeout disputed"


def test_an_operator_can_ask_again_after_a_probe_that_did_not_know(desk, run):
    run.do("charge", "unknown", probe=PROBE)
    desk.execute("unknown")
    assert (run.state("charge"), desk.claim()) == ("orphaned unknown_outcome", None)
    run.probe("charge")
    desk.execute("applied")
    assert run.state("charge") == "committed"


@pytest.mark.parametrize(("outcome", "probe"), [("unknown", None), ("ok", PROBE)])
def test_only_an_orphan_that_declared_a_probe_can_be_probed(run, outcome, probe):
    run.do("charge", outcome, probe=probe)
    with pytest.raises(Refused):
        run.probe("charge")


def test_a_probe_that_nobody_claims_fails(desk, run):
    run.do("charge", "unknown", probe=PROBE)
    desk.wait(901)
    assert [action["status"] for action in run.actions("probe")] == ["failed"]
