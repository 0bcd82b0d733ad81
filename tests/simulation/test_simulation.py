from collections import Counter

import pytest

from ledger.core.rules import intents, runs, steps
from ledger.core.state import Step
from tests.simulation.simulation import Simulation
from tests.simulation.world import Violation

SEEDS = range(600)
RARE = {
    1260: "two idempotent steps stand under one key, and one is undone",
    3298: "a verdict rests on try 1, and then try 2 reports success",
    5515: "a key's effect is undone while an idempotent twin is in flight",
    12999: "an undo of unknown outcome takes one of two effects",
    87037: "an undo of unknown outcome takes the effect of an idempotent twin",
}


def test_no_history_repeats_an_effect_unflagged_undoes_nothing_or_leaves_a_run_without_an_end():
    tally = sum((Simulation(seed).run() for seed in SEEDS), Counter())
    # A simulation that never got this far would prove nothing.
    reached = ("stop fenced", "stop orphaned", "stop disputed", "stop undone", "stop budget", "stop group_failed")
    for what in (*reached, "done", "undos", "repeated and flagged", "completed", "compensated"):
        assert tally[what], what


@pytest.mark.parametrize("seed", RARE)
def test_a_rare_history_leaves_the_ledger_and_the_world_agreeing(seed):
    assert Simulation(seed).run()["undos"]


def test_a_seed_gives_the_same_history_every_time():
    first, second = Simulation(7), Simulation(7)
    assert first.run() == second.run()
    assert list(first.story()) == list(second.story())


BROKEN_RULES = {
    "an orphan may be repeated": (intents, "_orphans_in_the_way", lambda *args: ()),
    "keys do not reach across runs": (Step, "claims_key", property(lambda step: False)),
    "late evidence disputes nothing": (steps, "dispute", lambda *args: None),
    "an orphan counts as committed": (steps, "orphan", lambda draft, step, reason, **_: steps.commit(draft, step)),
    "an ended attempt leaves its steps running": (runs, "running_steps", lambda work, run: []),
}


@pytest.mark.parametrize("rule", BROKEN_RULES)
def test_the_simulation_catches_a_broken_rule(rule, monkeypatch):
    monkeypatch.setattr(*BROKEN_RULES[rule])
    with pytest.raises(Violation):  # noqa: PT012
        for seed in SEEDS:
            Simulation(seed).run()
