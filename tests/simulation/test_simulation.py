from collections import Counter

import pytest

from ledger.core.gates.definitions import Controls
from ledger.core.rules import intents, resources, runs, steps
from ledger.core.rules.gates import limits, requests
from ledger.core.rules.recovery import compensation, planner
from ledger.core.state import Step
from ledger.db.tables import ACTIONS, APPROVALS, ATTEMPTS, GROUPS, HITS, ITEMS, STEPS
from ledger.models import Project
from tests.simulation.ledgers import SETTINGS, InDatabase
from tests.simulation.rollbacks.simulation import RollbackSimulation
from tests.simulation.simulation import Simulation
from tests.simulation.world import Violation
from tests.support.forgery import verify_ledger

SEEDS = range(600)
RARE = {
    1260: "two idempotent steps stand under one key, and one is undone",
    3298: "a verdict rests on try 1, and then try 2 reports success",
    5515: "a key's effect is undone while an idempotent holder is in flight",
    12999: "an undo of unknown outcome takes one of two effects",
    87037: "an undo of unknown outcome takes the effect of an idempotent holder",
}


@pytest.mark.extended
def test_no_history_repeats_an_effect_unflagged_undoes_nothing_or_leaves_a_run_without_an_end():
    tally = sum((Simulation(seed, gated=seed % 3 > 0).run() for seed in SEEDS), Counter())
    # A simulation that never got this far would prove nothing.
    reached = ("stop fenced", "stop orphaned", "stop disputed", "stop undone", "stop budget", "stop group_failed")
    reached += ("stop stopped", "stop denied", "stop limit", "approved effect")
    reached += tuple(f"approval: {event}" for event in ("verdict", "expiry", "hold", "lapse"))
    for what in (*reached, "done", "undos", "repeated and flagged", "completed", "compensated"):
        assert tally[what], what


@pytest.mark.extended
def test_no_undo_is_sent_out_of_order_or_over_an_unnamed_write_and_every_rollback_ends():
    tally = sum((RollbackSimulation(seed).run() for seed in SEEDS), Counter())
    reached = ("undo: add", "undo: set", "item: failed", "two rollbacks at once", "write during a rollback")
    reached += ("not sent: later_write", "undo over a named write", "undos side by side", "wait compensating")
    for what in (*reached, "stop stale", "value checked after an undo"):
        assert tally[what], what


@pytest.mark.parametrize("seed", RARE)
def test_a_rare_history_leaves_the_ledger_and_the_world_agreeing(seed):
    assert Simulation(seed, gated=False).run()["undos"]


def seeds(scenario, quick, extended):
    marks = pytest.mark.extended
    return [(scenario, seed) for seed in quick] + [pytest.param(scenario, seed, marks=marks) for seed in extended]


@pytest.mark.parametrize(
    ("scenario", "seed"),
    [*seeds(Simulation, [*RARE, *range(10)], range(10, 100)), *seeds(RollbackSimulation, range(3), range(3, 60))],
)
def test_the_real_store_gives_the_history_and_the_state_that_memory_gives(db, settings, scenario, seed):
    settings.AFTERLOG_ACTION_LEASE, settings.AFTERLOG_ACTION_BACKOFF = SETTINGS.action_lease, SETTINGS.action_backoff
    project = Project.objects.create(
        slug=SETTINGS.project, secret=SETTINGS.secret.hex(), pickup_seconds=SETTINGS.pickup_seconds
    )
    real, model = (scenario(seed, ledger, gated=seed not in RARE) for ledger in (InDatabase(project), None))

    assert real.run() == model.run()
    assert list(real.story()) == list(model.story())
    tables = {"all_steps": STEPS, "attempts": ATTEMPTS, "groups": GROUPS, "actions": ACTIONS}
    for kept, table in (tables | {"approvals": APPROVALS, "hits": HITS, "all_items": ITEMS}).items():
        stored, expected = table.select("1 = 1", []), getattr(model.store, kept).values()
        assert [row for row in stored if row not in expected] == []
        assert len(stored) == len(expected)
    assert verify_ledger(project.slug).problems == []


@pytest.mark.extended
def test_no_history_goes_wrong_if_every_reuser_is_disputed_later(monkeypatch):
    monkeypatch.setattr(steps, "AT_ONCE", 0)
    doubts = 0
    for seed in range(200):
        simulation = Simulation(seed, gated=False)
        simulation.run()
        doubts += len(simulation.store.all_doubts)
    assert doubts


def test_a_seed_gives_the_same_history_every_time():
    first, second = Simulation(7), Simulation(7)
    assert first.run() == second.run()
    assert list(first.story()) == list(second.story())


BROKEN_RULES = {
    "an orphan may be repeated": (intents, "_orphans_in_the_way", lambda *args: ()),
    "keys do not reach across runs": (Step, "holds_key", property(lambda step: False)),
    "late evidence disputes nothing": (steps, "dispute", lambda *args: None),
    "an orphan counts as committed": (steps, "orphan", lambda draft, step, reason, **_: steps.commit(draft, step)),
    "an ended attempt leaves its steps running": (runs, "running_steps", lambda work, run: []),
    "an approval covers other arguments": (requests.Asked, "_digest", property(lambda asked: asked._step.name)),
    "an approval never runs out": (requests.Asked, "_covers", lambda asked, approval: approval.decided_seq),
    "a grant takes nothing from its limit": (limits, "take", lambda *args: None),
    "a stop applies to nothing": (Controls, "_applying", lambda *args, real=Controls._applying: ([], real(*args)[1])),
}


@pytest.mark.parametrize("rule", BROKEN_RULES)
def test_the_simulation_catches_a_broken_rule(rule, monkeypatch):
    monkeypatch.setattr(*BROKEN_RULES[rule])
    with pytest.raises(Violation):  # noqa: PT012
        for seed in SEEDS:
            Simulation(seed).run()


BROKEN_UNDO_RULES = {
    "no undo waits for another run": (compensation, "_held_by_other_runs", lambda *args: ("", "")),
    "an undo is not checked at its turn": (compensation, "_objection", lambda *args: ("", "")),
    "a lane has no order": (planner, "_are_ordered", lambda *args: False),
    "a write does not wait for an undo": (resources, "undo_in_flight", lambda *args: None),
    "no write is stale": (resources, "missed", lambda *args: None),
    "a run never gets its turn": (compensation, "take_turn", lambda *args: None),
}


@pytest.mark.parametrize("rule", BROKEN_UNDO_RULES)
def test_the_simulation_of_rollbacks_catches_a_broken_rule(rule, monkeypatch):
    monkeypatch.setattr(*BROKEN_UNDO_RULES[rule])
    with pytest.raises(Violation):  # noqa: PT012
        for seed in SEEDS:
            RollbackSimulation(seed).run()
