"""python -m tests.simulation SEEDS [--first N]: tries that many seeds, and tells the story of the first that fails."""

import argparse
import sys
from collections import Counter

from ledger.core.errors import Refused
from tests.simulation.rollbacks.simulation import RollbackSimulation
from tests.simulation.simulation import Simulation

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("seeds", type=int)
parser.add_argument("--first", type=int, default=0)
parser.add_argument("--ungated", action="store_true", help="with no gates or stops")
parser.add_argument("--rollbacks", action="store_true", help="the scenario of rollbacks across runs")
options = parser.parse_args()

tally = Counter()
for seed in range(options.first, options.first + options.seeds):
    simulation = RollbackSimulation(seed) if options.rollbacks else Simulation(seed, gated=not options.ungated)
    try:
        tally += simulation.run()
    except (AssertionError, Refused) as violation:
        print(simulation.gating and simulation.gating.gates, *simulation.scripts.items(), *simulation.story(), sep="\n")
        sys.exit(f"Seed {seed}: {violation!r}")
print(*(f"{count:>12,} {name}" for name, count in sorted(tally.items())), sep="\n")
print(f"{options.seeds:,} seeds, no violation")
