import pytest

from ledger.core.rules import steps
from ledger.decisions import selection
from ledger.delivery import doubts
from ledger.models import Doubt, Event, Run, Step
from tests.support.costs import measured
from tests.support.desk import AGENT, UNDO, said

MANY = steps.AT_ONCE + 5


def reused_by(desk, number, key="k"):
    source = desk.managed(key)
    source.do("mail", key=key, undo=UNDO, result="sent")
    source.finish()
    ask = {"type": "intent", "agent": AGENT, "step": "mail", "tool": "mail", "key": key}
    assert set(map(said, desk.send(*(ask | {"run": f"{key}{n}"} for n in range(number))))) == {"done"}
    return source


def undo(source):
    source.approve()
    source.desk.undo_all()


def sweep_all(desk):
    while Doubt.objects.filter(open=True).exists():
        desk.wait(0)


@pytest.mark.parametrize("number", [steps.AT_ONCE, MANY])
@pytest.mark.parametrize(
    ("fall", "state"),
    [
        (undo, "compensated"),
        (lambda source: source.repair("mail", "undone"), "compensated"),
        (lambda source: source.repair("mail", "not_applied"), "failed"),
    ],
)
def test_each_reuser_is_disputed_once(desk, number, fall, state):
    fall(reused_by(desk, number))
    assert Step.objects.filter(disputed=True).count() == (0 if number == MANY else number)
    sweep_all(desk)
    assert Run.objects.filter(needs_attention=True, reused=1).count() == number
    assert Event.objects.filter(type="dispute").count() == number
    assert desk.observed("k3").records[-1]["facts"] == {"source_run": "k", "source_step": "mail", "source_state": state}


@pytest.mark.extended
def test_the_fall_takes_one_transaction_and_the_rest_grows_with_the_runs(desk):
    costs = []
    for number, key in ((MANY, "few"), (4 * MANY, "many")):
        source = reused_by(desk, number, key)
        with measured() as fall:
            source.repair("mail", "not_applied")
        with measured() as rest:
            sweep_all(desk)
        assert (fall.transactions, rest.transactions) == (1, number)
        costs.append((fall, rest))
    (few_fall, few_rest), (many_fall, many_rest) = costs
    assert many_fall.rows == few_fall.rows
    assert many_rest.rows == 4 * few_rest.rows
    assert many_fall.instructions + many_rest.instructions <= 4.4 * (few_fall.instructions + few_rest.instructions)


def test_a_few_reusers_are_locked_together(desk):
    source = reused_by(desk, steps.AT_ONCE)
    with measured() as cost:
        source.repair("mail", "not_applied")
    assert cost.transactions == 2


def test_no_reuser_is_answered_as_if_its_source_stood_before_its_turn(desk):
    source = reused_by(desk, MANY)
    managed = desk.managed("managed")
    managed.ask("mail", key="k", id="first")
    source.repair("mail", "not_applied")
    desk.managed("another").do("mail", key="k")  # A new holder does not make the old result true.
    assert said(desk.observed("k0").ask("mail")) == "stop disputed"
    assert said(managed.ask("mail", key="k", id="first")) == "stop disputed"
    assert desk.observed("k1").finish()["run_status"] == "interrupted"
    sweep_all(desk)
    assert Event.objects.filter(type="dispute").count() == MANY + 1


def test_a_source_that_falls_after_the_run_has_caught_up_still_stops_the_intent(desk, monkeypatch):
    reused_by(desk, MANY).repair("mail", "not_applied")
    monkeypatch.setattr(steps, "take_up_doubts", lambda work, run: None)
    assert said(desk.observed("k0").ask("mail")) == "stop disputed"


def test_a_preview_of_a_reuser_shows_the_dispute_before_its_turn(desk):
    source, run = reused_by(desk, MANY), desk.managed()
    run.ask("mail", key="k")
    run.finish("failed")
    source.repair("mail", "not_applied")
    assert [one.code for one in run.preview("resume").blockers] == ["disputed"]


def test_a_sweep_that_dies_half_way_loses_nothing(desk, monkeypatch):
    reused_by(desk, MANY).repair("mail", "not_applied")
    take_up = doubts._take_up

    def dying(work, name):
        take_up(work, name)
        if name == "k5":
            raise SystemExit

    with monkeypatch.context() as patched:
        patched.setattr(doubts, "_take_up", dying)
        with pytest.raises(SystemExit):
            sweep_all(desk)
    assert 0 < Event.objects.filter(type="dispute").count() < MANY
    sweep_all(desk)
    assert Event.objects.filter(type="dispute").count() == Step.objects.filter(disputed=True).count() == MANY


def test_the_previews_say_how_many_runs_relied_on_it_and_one_more_leaves_the_approval_good(desk):
    source = reused_by(desk, 3)
    preview = source.preview()
    (warning,) = (one for one in preview.warnings if one.code == "relied_on")
    assert (warning.step, warning.detail.partition(",")[0]) == ("mail", "3 other runs relied on its result")
    desk.observed("late").ask("mail", key="k")
    warnings = selection.review(desk.project, selection.Selection(runs=["k"])).warnings
    assert [one.detail[:12] for one in warnings if one.code == "relied_on"] == ["4 other runs"]
    source.approve(digest=preview.digest)
