import io
import json

import pytest

from ingest import importing
from ledger.core.errors import Invalid
from ledger.db import payloads
from ledger.models import Event, Run, Step
from tests.support.pages import Site
from tests.support.spans import TRACE, export, model, tool


@pytest.fixture
def site(db):
    return Site()


def take(site, data):
    return list(importing.import_stream(site.project, "test", io.BytesIO(data)))


def test_the_samples_import_with_their_counts_and_again_add_nothing(shared_logs, db):
    expected = json.loads((shared_logs / "expected.json").read_text())
    tokens = {}
    for number, path in enumerate(sorted((shared_logs / "otlp").iterdir())):
        site, counts = Site(f"sample-{number}"), expected[f"otlp/{path.name}"]
        assert not [one for one in take(site, path.read_bytes()) if isinstance(one, Invalid)]
        payloads.fill(steps := list(Step.objects.filter(run__project=site.project)))
        assert [step.state for step in steps] == ["committed"] * counts["calls"], path.name
        assert all(isinstance(step.declared["args"], dict) and "result" in step.evidence for step in steps)
        assert {run.status for run in Run.objects.of(site.project)} <= {"idle"}
        tokens[path.name] = sum(run.tokens for run in Run.objects.of(site.project))
        assert not any(one.added for one in take(site, path.read_bytes()))
    assert tokens["agentevals-tempo-adk.json"] == 2256 + 2392 + 129
    assert tokens["rewrapped-strands-pydantic-ai.json"] == 1251 + 78


def test_lines_of_export_requests_are_one_trace_and_a_bad_one_costs_no_other(site):
    lines = [export(model(1, 0, 70)), export(tool(2, 1), tool(3, 1, spanId="?")), {"resourceSpans": 1}]
    lines += [export(model(4, 1, 30), model(5, 1, 40))]
    outcomes = take(site, "\n".join(map(json.dumps, lines)).encode())
    assert [one.detail for one in outcomes if isinstance(one, Invalid)] == [
        "Line 2: Span 2: `spanId` must be 16 hex digits, not all zero.",
        "Line 3: `resourceSpans` must be an array.",
    ]
    run = site.run(TRACE)
    assert (run.committed, run.tokens, run.status, run.title) == (1, 70, "idle", "span 1")


def test_a_longer_copy_adds_only_what_is_new_whatever_the_case_of_its_ids(site):
    take(site, json.dumps(export(tool(10, 1))).encode())
    take(site, json.dumps(export(tool(10, 1, traceId=TRACE.upper(), spanId=f"{10:016X}"), tool(11, 1))).encode())
    run = site.run(TRACE)
    assert (run.committed, run.status, run.title) == (2, "idle", "span 11")
    assert Event.objects.filter(type="intent").count() == 2
