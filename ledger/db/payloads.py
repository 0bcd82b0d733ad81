"""Reads the payloads that hold steps' long values, for many steps in one query."""

import json
from collections.abc import Collection, Iterator, Sequence

from ledger import models
from ledger.core import long_values
from ledger.core.json_text import Json
from ledger.db.sql import query_each
from ledger.models.packing import whole

_AT = "t.run_id = CAST(substr(n.value, 1, 19) AS BIGINT) AND t.seq = CAST(substr(n.value, 20) AS BIGINT)"


def read(places: Collection[tuple[int, int]]) -> Iterator[tuple[int, int, Json]]:
    """Those that have not been erased, by their run's id and their `seq`."""
    named = [f"{run:019}{seq}" for run, seq in places]
    rows = query_each("t.run_id, t.seq, t.text, t.packed", "ledger_payload", _AT, [], named)
    while rows:
        run_id, seq, text, packed = rows.pop()
        yield run_id, seq, json.loads(whole(text, packed))


def fill(steps: Sequence[models.Step], *, with_evidence: bool = True) -> None:
    """Makes their `declaration` and `evidence` whole. It costs nothing if they are."""
    long_values.restore([(step.run_id, step) for step in steps], read, with_evidence=with_evidence)
