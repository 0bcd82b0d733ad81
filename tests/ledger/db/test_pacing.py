from itertools import count
from types import SimpleNamespace

from ledger.db import pacing


def test_long_work_pauses_only_while_an_agent_writes_and_loses_no_item(monkeypatch):
    pauses, ticks = [], count(10**9)
    monkeypatch.setattr(pacing, "time", SimpleNamespace(monotonic=lambda: next(ticks), sleep=pauses.append))
    monkeypatch.setattr(pacing, "_written_at", 0)
    assert (list(pacing.paced("abc")), pauses) == (["a", "b", "c"], [])
    with pacing.agent_writing():
        assert (list(pacing.paced("abc")), pauses) == (["a", "b", "c"], [0.5] * 3)
