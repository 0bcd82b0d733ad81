"""A trial's result as text."""

import json
from itertools import zip_longest

from tests.chaos.faults import KINDS

MOST_SHOWN = 10  # Of one kind of violation.


def render(result, violations):
    struck = {kind: result.struck[kind] for kind in KINDS} | {"Faults": result.struck.total()}
    lines = [
        f"{left:48}{right}".rstrip() for left, right in zip_longest(_rows(struck), _rows(result.figures), fillvalue="")
    ]
    lines += ["", *_rows({name: len(found) for name, found in violations.items()})]
    if shown := [sentence for found in violations.values() for sentence in found[:MOST_SHOWN]]:
        lines += ["", *shown]
    return "\n".join(lines)


def keep_ledger(result, path):
    """The database goes with the trial, and whoever looks into a failure needs the runs' events."""
    path.write_text(json.dumps({name: vars(record) for name, record in result.history.ledger.items()}))


def _rows(counts):
    return [f"{name:38}{count:7,}" for name, count in counts.items()]
