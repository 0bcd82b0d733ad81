import re

import pytest

from ledger.core.errors import Invalid
from ledger.core.gates import expressions
from ledger.core.gates.definitions import Gate
from ledger.core.gates.expressions import Call
from ledger.gates.changes import checked
from tests.support import manual


def meets(when, args):
    """True, False, or why it failed closed."""
    meeting = Gate(name="g", then="deny", when=when, reason="r").meet(Call("support", "refund", args))
    return bool(meeting) and (meeting.failure or True)


@pytest.mark.parametrize(
    ("when", "args", "expected"),
    [
        ("args.amount > 100", {"amount": 100}, False),
        ("args.amount > 100", {"amount": 100.5}, True),
        ("args.amount > 100", {"amount": 10**30}, True),
        ("args.amount > 100", {"amount": 5, "unrelated": "\ud800", "card": "[redacted]"}, False),
        ("args['the amount'] == 1 && 'the amount' in args", {"the amount": 1.0}, True),
        ("args.order.total > 5 && agent == 'support' && tool == 'refund'", {"order": {"total": 6}}, True),
        ("double(args.amount) * 1.1 > 500", {"amount": 500}, True),
        ("args.memo == 'args.x.all(' // args", {"memo": ""}, False),
    ],
)
def test_a_condition_holds_or_does_not(when, args, expected):
    assert meets(when, args) is expected


@pytest.mark.parametrize(
    ("when", "args", "why"),
    [
        ("args.amount > 100", {}, "no `amount`"),
        ("args.amount > 100", None, "no `amount`"),
        ("args.amount > 100", {"amount": "500"}, "different types"),
        ("args.amount > 100", {"amount": None}, "different types"),
        ("args.amount * 1.1 > 100", {"amount": 500}, "could not be worked out"),
        ("size(args.cc) > 0", {"cc": None}, "`size` was given null"),
        ("args.amount", {"amount": 1}, "neither true nor false"),
        ("args.to == 'x'", {"to": "\ud800"}, "could not be worked out"),
        ("has(args.card)", {"card": "[redacted]"}, "`card` is redacted"),
        ("has(args.user.pin)", {"user": {"pin": "[redacted]"}}, "`pin` is redacted"),
        ("'ceo' in args.to", {"to": ["[redacted]"]}, "`to` is redacted"),
        ("args.to.endsWith('.com')", {"to": "a@[redacted]"}, "`to` is redacted"),
        ("args.to.exists(one, one == 1)", {"to": [0] * 1001}, "at most 1,000 items"),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_a_condition_with_no_answer_fails_closed_and_says_why(when, args, why):
    assert why in meets(when, args)


def test_the_manuals_examples_catch_what_they_are_said_to():
    examples = re.findall(r"^\| (?:An?|One) .*? \| `(.*)` \|$", manual.page("docs/reference/gates.md"), re.MULTILINE)
    for absent in ({}, {"cc": None}):
        harmless = {"amount": 5, "price": "5.00", "to": ["a@example.com"], **absent}
        assert [meets(when, harmless) for when in examples] == [False] * 5
    caught = {"amount": 500, "price": "100.01", "cc": ["b"], "to": ["a@b.test"]}
    assert [meets(when, caught) for when in examples] == [True] * 4 + [False]


@pytest.mark.parametrize(
    ("terms", "message"),
    [
        ({"when": "args.amount >\n > 100"}, "`when` does not parse at line 2, column 2"),
        ({"tool": "refund,charge"}, "`tool` must be one pattern"),
        ({"agent": "support "}, "`agent` must be one pattern"),
        ({"when": "amount > 100"}, "unknown name at line 1, column 1: amount"),
        ({"when": "args.to.lower() == 'x'"}, "unknown function at line 1, column 9: lower"),
        ({"when": "size(args) > 1"}, "must name an argument"),
        ({"when": "1 + " * 250 + "1"}, "limit of 1,000 characters"),
        ({"when": "(" * 490 + "1" + ")" * 490}, "does not parse"),
        ({"when": "args.a.all(x, args.a.all(y, x == y))"}, "too costly at line 1, column 22: the limit is 2 loops"),
        ({"tol": "refund"}, "`tol` is not a known field"),
        ({"max": 3}, "`max` is only for a gate whose `then` is limit"),
        ({"then": "limit", "max": 3}, "`max` and `per` are required"),
        ({"reason": " "}, "`reason` is required"),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_a_faulty_gate_is_refused_with_the_cause(terms, message):
    with pytest.raises(Invalid) as refusal:
        checked(Gate, {"name": "g", "then": "deny", "reason": "r"} | terms)
    assert message in refusal.value.detail


def test_arithmetic_and_truth_values_get_a_warning():
    warned = [len(expressions.parse(when).warnings) for when in ("args.a > 1", "args.a * 1.1 > 1", "args.a == true")]
    assert warned == [0, 1, 1]
