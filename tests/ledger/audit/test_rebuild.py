import pytest

from ledger.audit.rebuild import rebuild
from ledger.models import Attempt, EffectKey, Group, Payload, Run, Step
from tests.support.desk import said

DAMAGE = {
    "status is closed": lambda: Run.objects.update(status="closed"),
    "step charge: state is failed": lambda: Step.objects.filter(name="charge").update(state="failed"),
    "step charge: is missing": lambda: Step.objects.filter(name="charge").delete(),
    "attempt 1: steps is 9": lambda: Attempt.objects.update(steps=9),
    "group h: is stored, but no event made it": lambda: Group.objects.update(name="h"),
    "generation is 0": lambda: EffectKey.objects.update(generation=0),
}


@pytest.fixture
def run(run):
    run.do("charge", "error", key="k", group="g")
    run.do("charge", result="ch_1")
    run.ask("mail", timeout=5)
    return run


@pytest.mark.parametrize("finding", DAMAGE)
def test_damage_is_named_by_a_check_and_mended_by_a_rebuild(desk, run, finding):
    DAMAGE[finding]()
    found = rebuild(check=True)
    assert finding in "\n".join(found)
    assert rebuild(check=False) == found
    assert run.ask("charge")["result"] == "ch_1"
    desk.wait(6)
    assert (run.status, run.state("mail")) == ("active", "orphaned timeout")


def test_states_and_keys_outlast_their_payloads(desk, run):
    Payload.objects.all().delete()
    rebuild(check=False)
    answer = desk.managed("other").ask("charge", key="k")
    assert (said(answer), answer["result"], answer["result_missing"]) == ("done", None, True)
