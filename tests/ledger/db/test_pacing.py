from itertools import count
from types import SimpleNamespace

import pytest
from django.db import connection

from ledger.db import pacing
from tests.support.backend import ON_POSTGRES


def test_long_work_pauses_only_while_an_agent_writes_and_loses_no_item(monkeypatch):
    pauses, ticks = [], count(10**9)
    monkeypatch.setattr(pacing, "time", SimpleNamespace(monotonic=lambda: next(ticks), sleep=pauses.append))
    monkeypatch.setattr(pacing, "_written_at", 0)
    assert (list(pacing.paced("abc")), pauses) == (["a", "b", "c"], [])
    assert (pacing.for_an_agent(list, pacing.paced("abc")), pauses) == (["a", "b", "c"], [0.5] * 3)


@pytest.mark.parametrize("in_transaction", [False, True])
def test_the_lock_is_spared_only_on_sqlite_and_never_while_it_is_held(monkeypatch, in_transaction):
    pauses = []
    monkeypatch.setattr(pacing, "time", SimpleNamespace(sleep=pauses.append))
    monkeypatch.setattr(pacing, "connection", SimpleNamespace(vendor=connection.vendor, in_atomic_block=in_transaction))
    for held in (0.01, 30):
        pacing.spare_the_lock(held)
    assert pauses == ([] if in_transaction or ON_POSTGRES else [0.02, 0.1])
