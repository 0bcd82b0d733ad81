"""python -m tests.differential SEEDS: tries that many programs, and tells the story of any that goes wrong."""

import argparse
import sys
from collections import Counter

from tests.differential import trials

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("seeds", type=int)
parser.add_argument("--first", type=int, default=0)
parser.add_argument("--kind", choices=trials.KINDS)
parser.add_argument("--stories", type=int, default=1, help="how many to tell")
options = parser.parse_args()

tally, wrong = Counter(), []
with trials.kit() as kit:
    for seed in range(options.first, options.first + options.seeds):
        try:
            tally += trials.try_seed(seed, kit, options.kind)
        except trials.Violation as violation:
            wrong.append(seed)
            if len(wrong) <= options.stories:
                print(violation, end="\n\n", flush=True)
print(*(f"{count:>9,} {', '.join(what)}" for what, count in sorted(tally.items())), sep="\n")
for fault in ("no fault", "crashed"):
    runs = Counter({ending: 0 for _, _, ending in tally})
    for (_, theirs, ending), count in tally.items():
        runs[ending] += count * (theirs == fault)
    refused = sum(count for ending, count in runs.items() if ending.startswith("refused"))
    print(f"{fault}: {runs.total():,} runs, {refused / (runs.total() or 1):.1%} refused")
if wrong:
    sys.exit(f"{len(wrong):,} of {options.seeds:,} seeds went wrong: {wrong[:50]}")
print(f"{options.seeds:,} seeds, no silent skip or repeat")
