"""Requests at and past each limit, and costly ones within them all. scripts/bench_limits.py times the same list."""

import gzip
import json
from collections.abc import Callable
from dataclasses import dataclass

from tests.support import spans

MIB = 1 << 20
BODY = 16 * MIB
EVENTS = "/api/v1/events"
TRACES = "/v1/traces"
UPLOAD = "upload"
PROTOBUF = "application/x-protobuf"


@dataclass(frozen=True)
class Case:
    name: str
    body: Callable[[], object]  # Bytes, an iterator of chunks, or a value to send as JSON.
    status: int
    says: str
    path: str = EVENTS
    content_type: str = "application/json"
    before: Callable[[], list] = list  # Events that are sent first.


def encoded(value):
    return json.dumps(value, separators=(",", ":")).encode()


def event(kind, **fields):
    return {"type": kind, "run": "r", **fields}


def around(value, filling):
    """`value` as JSON, with these bytes in place of its "*"."""
    return encoded(value).replace(b'"*"', filling)


def full_of(item, room=BODY - 1000):
    return b"[" + (item + b",") * (room // (len(item) + 1) - 1) + item + b"]"


def nested(levels):
    return b"[" * levels + b"]" * levels


def bomb():
    """4 GiB in 4 MiB."""
    return gzip.compress(b" " * BODY) * 256


def plan(count, after=lambda number: [], prefix="s", **fields):
    steps = [{"step": f"{prefix}{n}", "tool": "t", "after": [f"s{m}" for m in after(n)]} | fields for n in range(count)]
    return event("plan", steps=steps)


def chain(count=10_000):
    return plan(count, lambda n: [n - 1] if n else [], group="g")


def checked(expect, result):
    return event("receipt", step="s", tool="t", outcome="ok", expect=expect, result=result)


def doubling(levels):
    """A schema of a few kB that applies its last rule 2 ** levels times."""
    rules = {f"r{n}": {"allOf": [{"$ref": f"#/$defs/r{n + 1}"}] * 2} for n in range(levels)}
    return {"$defs": rules | {f"r{levels}": {"type": "integer"}}, "$ref": "#/$defs/r0"}


def protobuf_field(number, content):
    size, head = len(content), bytearray([number << 3 | 2])
    while size > 127:
        head.append(size & 127 | 128)
        size >>= 7
    return bytes([*head, size]) + content


def empty_spans(count):
    return protobuf_field(1, protobuf_field(2, b"\x12\x00" * count))


def export(count, make):
    return spans.export(*(make(n + 1, n) for n in range(count)))


USAGE = event("usage", usage={"tokens": 1})
STATE = event("checkpoint", state="*")
RESULT = event("receipt", step="s", tool="t", outcome="ok", result="*")
LARGE = RESULT | {"result": "x" * (MIB - 2)}
FORKING = {"anyOf": [{"items": {"$ref": "#"}, "contains": False}, {"items": {"$ref": "#"}, "contains": False}]}
RECORDED = '"recorded"'

CASES = [
    Case("Body of 16 MiB", lambda: encoded(USAGE).ljust(BODY), 200, RECORDED),
    Case("Body a byte longer", lambda: encoded(USAGE).ljust(BODY + 1), 413, "AFTERLOG_MAX_BODY"),
    Case("Body of 32 MiB", lambda: encoded(USAGE).ljust(2 * BODY), 413, "AFTERLOG_MAX_BODY"),
    Case("16 MiB in chunks", lambda: iter([encoded(USAGE).ljust(1 << 16), *[b" " * (1 << 16)] * 255]), 200, RECORDED),
    Case("A chunk more", lambda: iter([b" " * (1 << 16)] * 257), 413, "AFTERLOG_MAX_BODY"),
    Case("Gzip of 16 MiB", lambda: gzip.compress(encoded(USAGE).ljust(BODY), 1), 200, RECORDED),
    Case("Gzip of 4 GiB", bomb, 413, "AFTERLOG_MAX_BODY"),
    Case("800,000 empty gzip members", lambda: gzip.compress(b"") * 800_000, 413, "AFTERLOG_MAX_EVENTS"),
    Case("5,000 events", lambda: [USAGE] * 5000, 200, RECORDED),
    Case("5,001 events", lambda: [USAGE] * 5001, 413, "AFTERLOG_MAX_EVENTS"),
    Case("5,000 starts", lambda: [event("start", run=f"r{n}") for n in range(5000)], 200, '"brief"'),
    Case("16 MiB of `0` as events", lambda: full_of(b"0"), 413, "AFTERLOG_MAX_EVENTS"),
    Case("16 MiB of `{}` as events", lambda: full_of(b"{}"), 413, "AFTERLOG_MAX_CONTAINERS"),
    Case("16 MiB of broken lines", lambda: b"{}\n" + b"x\n" * (BODY // 2 - 2), 413, "AFTERLOG_MAX_EVENTS"),
    Case("16 MiB of blank lines, then a broken one", lambda: b"\n" * (BODY - 1) + b"x", 422, "not JSON"),
    Case("Nesting of 100", lambda: around(STATE, nested(100)), 200, RECORDED),
    Case("Nesting of 101", lambda: around(STATE, nested(101)), 422, "AFTERLOG_MAX_DEPTH"),
    Case("Nesting of 400,000", lambda: around(STATE, nested(400_000)), 422, "AFTERLOG_MAX_DEPTH"),
    Case("Nesting of 8 million", lambda: around(STATE, nested(8_000_000)), 413, "AFTERLOG_MAX_CONTAINERS"),
    Case("Integer of 4,300 digits", lambda: around(STATE, b"9" * 4300), 200, RECORDED),
    Case("Integer of 16 million digits", lambda: around(STATE, b"9" * 16_000_000), 422, "4,300 digits"),
    Case("`state` of 1 MiB", lambda: STATE | {"state": "x" * (MIB - 2)}, 200, RECORDED),
    Case("`state` a byte longer", lambda: STATE | {"state": "x" * (MIB - 1)}, 422, "AFTERLOG_MAX_VALUE"),
    Case("`args` a byte longer", lambda: event("intent", step="s", tool="t", args="x" * (MIB - 1)), 422, "MAX_VALUE"),
    Case("`state`: 16 MiB of `0`", lambda: around(STATE, full_of(b"0")), 422, "AFTERLOG_MAX_VALUE"),
    Case("`result` of 16 MiB", lambda: RESULT | {"result": "x" * (BODY - 1000)}, 200, "AFTERLOG_MAX_VALUE"),
    Case("`result`: 16 MiB of `0`", lambda: around(RESULT, full_of(b"0")), 200, "head and digest"),
    Case("`result`: 16 MiB of `[]`", lambda: around(RESULT, full_of(b"[]")), 413, "AFTERLOG_MAX_CONTAINERS"),
    Case("`result`: 490,000 objects", lambda: RESULT | {"result": [{"a": 0}] * 490_000}, 200, "digest"),
    Case("`result`: 16 MiB of brackets in text", lambda: RESULT | {"result": '"[{' * 4_000_000}, 200, "digest"),
    Case(
        "5,000 intents, each `done` with 1 MiB",
        lambda: [event("intent", step="s", tool="t")] * 5000,
        413,
        "AFTERLOG_MAX_BODY",
        before=lambda: [LARGE],
    ),
    Case("Plan: a chain of 10,000 steps", chain, 200, RECORDED),
    Case("Plan: 10,001 steps", lambda: plan(10_001), 422, "AFTERLOG_MAX_PLAN_STEPS"),
    Case("Plan: a cycle of 10,000", lambda: plan(10_000, lambda n: [(n + 1) % 10_000]), 422, "cycle"),
    Case(
        "Plan: one step after that chain",
        lambda: plan(1, lambda _: [9999], "next"),
        200,
        RECORDED,
        before=lambda: [chain()],
    ),
    Case(
        "24 plans of 10,000 steps",
        lambda: around(["*"], b",".join([encoded(plan(10_000))] * 24)),
        413,
        "AFTERLOG_MAX_PLAN_STEPS",
    ),
    Case(
        "`after`: 4 million wrong ids",
        lambda: around(RESULT | {"result": 1, "after": "*"}, full_of(b'""', 12_000_000)),
        422,
        "`after.0`",
    ),
    Case("`expect`: 2⁴⁰ references", lambda: checked(doubling(40), 1), 200, RECORDED),
    Case("`expect`: forks at 90 levels", lambda: checked(FORKING, json.loads(nested(90))), 200, RECORDED),
    Case("`expect`: refers to itself", lambda: checked({"allOf": [{"$ref": "#"}]}, 1), 200, RECORDED),
    Case(
        "`expect`: a pattern that backtracks", lambda: checked({"pattern": "^(a+)+$"}, "a" * 9999 + "!"), 200, RECORDED
    ),
    Case(
        "`expect`: 2,000 large patterns",
        lambda: checked({"allOf": [{"pattern": f"(.{{50}}){{50}}{n}"} for n in range(2000)]}, "a"),
        422,
        "AFTERLOG_MAX_EXPECT_SECONDS",
    ),
    Case(
        "`expect`: 5,000 rules on 400,000 items",
        lambda: checked({"items": {"allOf": [{"minimum": -n} for n in range(5000)]}}, [1] * 400_000),
        200,
        RECORDED,
    ),
    Case("Traces: gzip of 4 GiB", bomb, 413, "AFTERLOG_MAX_BODY", TRACES),
    Case("Traces: a chain of 5,000 tool spans", lambda: export(5000, spans.tool), 200, "{}", TRACES),
    Case("Traces: 5,001 tool spans", lambda: export(5001, spans.tool), 413, "AFTERLOG_MAX_EVENTS", TRACES),
    Case("Traces: 20,001 other spans", lambda: export(20_001, spans.span), 413, "AFTERLOG_MAX_EVENTS", TRACES),
    Case(
        "Traces: 16 MiB of `0` as spans",
        lambda: around(spans.export("*"), b"0," * 8_000_000 + b"0"),
        413,
        "MAX_EVENTS",
        TRACES,
    ),
    Case(
        "Traces: 8 million empty spans in protobuf",
        lambda: empty_spans(8_000_000),
        413,
        "AFTERLOG_MAX_",
        TRACES,
        PROTOBUF,
    ),
    Case("Upload: a byte over 16 MiB", lambda: b" " * (BODY + 1), 413, "AFTERLOG_MAX_BODY", UPLOAD),
    Case("Upload: gzip of 4 GiB", bomb, 413, "AFTERLOG_MAX_BODY", UPLOAD),
    Case("Upload: 16 MiB of `[]`", lambda: full_of(b"[]"), 413, "AFTERLOG_MAX_CONTAINERS", UPLOAD),
    Case("Upload: 16 MiB of broken lines", lambda: b"x\n" * (BODY // 2), 422, "not JSON", UPLOAD),
    Case(
        "Upload: an event, then broken lines",
        lambda: encoded(USAGE) + b"\nx" * (BODY // 2 - 100),
        200,
        "The rest was not read",
        UPLOAD,
    ),
]
