"""A receipt that follows a precedent must be answered and recorded, to the byte, as if the rules had decided it."""

import copy
import random
from itertools import count
from unittest.mock import patch

import pytest

from ledger.core.errors import Forbidden
from ledger.core.gates.definitions import Controls, Gate, Reach, Stop
from ledger.core.memory_store import MemoryStore
from ledger.core.protocol import validation
from ledger.core.protocol.events import Receipt
from ledger.core.protocol.limits import Allowance
from ledger.core.rules import dispatch, precedents, receipts
from ledger.core.unit_of_work import Sender, UnitOfWork
from tests.simulation.ledgers import SETTINGS

CALL = {"tool": "take_back", "args": {"n": 1}}
VALUES = [None, {}, {"cents": 700, "token": "t"}, {"cents": 5, "to": "café\ud800"}, "x" * 700, {"n": [1.0] * 300}, 0]
FIELDS = {
    "tool": [None, "charge", "mail"],
    "outcome": ["ok", "error", "unknown", "skipped", "paused", "deferred"],
    "effect": ["read", "write", "irreversible"],
    "attempt": [0, 1, 2],
    "try": [0, 1, 3],
    "agent": ["shop", "other"],
    "at": [0, 1_700_000_000.5, "2026-01-01T00:00:00Z"],
    "undo": [CALL, CALL | {"odd": 1}, CALL | {"args": "x" * 700}, None],
    "probe": [CALL, None],
    "expect": [{"type": "object"}, False],
    "match": [["cents"], []],
    "after": [["s0"]],
    "undoes": ["s0", "s1"],
    "timeout": [5],
    "usage": [{"tokens": 5}],
    "estimate": [{"tokens": 5}],
    "labels": [{"team": "a"}, {"team": "b"}],
    "context": [{"user_message": "Pay"}, {"trace_id": "t"}],
    **dict.fromkeys(("title", "run_title", "result_form", "key", "resource", "group", "batch", "parent"), ("a", "b")),
    **dict.fromkeys(("idempotent", "commutes", "from_log", "seen"), (True, False)),
    **dict.fromkeys(("args", "result", "error", "observed"), VALUES),
}
OTHERS = [
    {"type": "start", "budget": {"tokens": 1000, "steps": 50}},
    {"type": "start", "resume": "auto"},
    {"type": "plan", "steps": [{"step": "s3", "tool": "charge"}]},
    {"type": "intent", "step": "s2", "tool": "charge", "record": True},
    {"type": "usage", "usage": {"tokens": 3}},
    {"type": "finish", "outcome": "ok"},
    {"type": "finish", "outcome": "failed"},
    {"type": "hold"},
]
CONTROLS = [
    Controls([Gate(name="g", reason="r", tool="charge", when="args.cents > 100", then="limit", max=3, per=60)]),
    Controls([Gate(name="g", reason="r", agent="shop", when="args.cents > 100", then="deny")]),
    Controls([], [Stop("stop", "oncall", Reach(reason="r", tool="mail"))]),
    *[Controls()] * 4,
]


def batch(draw, names):
    def some(fields, most):
        return {name: draw.choice(FIELDS[name]) for name in draw.sample(sorted(fields), draw.randint(0, most))}

    kinds = [{"run": draw.choice("ab"), "tool": "charge", "outcome": "ok"} | some(FIELDS, 2) for _ in range(3)]
    has_ids, rate = draw.random() < 0.5, draw.choice([0, 0.1, 0.3])
    for number in (next(names) for _ in range(30)):
        event = {"type": "receipt", "step": f"s{number}"} | draw.choice(kinds)
        event |= {name: draw.choice(FIELDS[name]) for name in ("at", "undo", "probe") if name in event}
        event |= some(("args", "result", "error", "title"), 3) | ({"id": f"e{number}"} if has_ids else {})
        if draw.random() < rate:
            earlier = max(number - draw.randint(1, 4), 0)
            other = {"run": event["run"], "attempt": 1} | draw.choice(OTHERS)
            event = draw.choice(
                [event | {"step": f"s{earlier}"}, event | {"id": f"e{earlier}"}, event | some(FIELDS, 3), other]
            )
        yield event


def submit(store, events, now, sender):
    work = UnitOfWork(store, SETTINGS, now, map(str, count()).__next__)
    work.sender, allowance = sender, Allowance(SETTINGS.limits, SETTINGS.checker)
    try:
        answers = dispatch.submit(work, "key:test", [validation.read(one, allowance) for one in copy.deepcopy(events)])
    except Forbidden:
        return None
    store.save(work)
    return [answer.fields() for answer in answers], work.unsaved


@pytest.fixture
def decided():
    with patch.object(receipts, "receive", wraps=receipts.receive) as rule:
        yield rule


def test_every_field_of_a_receipt_is_tried():
    assert {one.alias or name for name, one in Receipt.model_fields.items()} == {*FIELDS, "type", "run", "id", "step"}


@pytest.mark.parametrize("first", range(0, 300, 50))
def test_a_batch_ends_as_if_the_rules_had_decided_each_receipt(first, decided):
    spared = 0
    for seed in range(first, first + 50):
        draw, names, now = random.Random(seed), count(), 1_800_000_000.0
        quick, plain = MemoryStore(), MemoryStore()
        quick.in_force = plain.in_force = draw.choice(CONTROLS)
        sender = draw.choice([Sender(), Sender(), Sender("shop"), Sender(imports=True)])
        for _ in range(3):
            events, now = list(batch(draw, names)), now + draw.choice([0, 1, 100, 1000])
            with patch.object(precedents, "FEWEST", 1000):
                expected = submit(plain, events, now, sender)
            spared += decided.call_count
            decided.reset_mock()
            with patch.object(precedents, "_AT_ONCE", 7):
                assert submit(quick, events, now, sender) == expected, seed
            spared -= decided.call_count
            decided.reset_mock()
            if expected is None:
                break
            assert vars(quick) == vars(plain), seed
    assert spared > 500


def test_the_rules_decide_one_receipt_of_each_kind(decided):
    kinds = [{"run": run, "tool": tool, "outcome": "ok"} for run in "ab" for tool in ("charge", "mail")]
    events = [{"type": "receipt", "step": f"s{n}", "id": n, "args": [n]} | kinds[n % 4] for n in range(504)]
    submit(store := MemoryStore(), events[:4], 1_800_000_000.0, Sender())
    decided.reset_mock()
    submit(store, events[4:], 1_800_000_001.0, Sender())
    assert (decided.call_count, store.runs["a"].committed, store.runs["b"].standing) == (4, 252, 252)
