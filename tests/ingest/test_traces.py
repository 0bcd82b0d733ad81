import gzip
import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from django.test import Client
from google.protobuf import json_format
from google.rpc.status_pb2 import Status
from opentelemetry.exporter.otlp.proto.http import Compression
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import (
    ExportTraceServiceRequest,
    ExportTraceServiceResponse,
)
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor, SpanExportResult
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from ledger.accounts import api_keys
from ledger.db import payloads
from ledger.models import Event, Run, SpanLink, Step
from tests.support.caller import Caller
from tests.support.pages import Site
from tests.support.spans import TRACE, export, model, span, tool

JSON, PROTOBUF = "application/json", "application/x-protobuf"
# An agent (1) sums up two model calls. One (2) is repeated, through a plain span, by its client (4), and holds a tool
# (5) that asks a model itself (6). The other (7) holds only a tool that does.
NESTED = [
    *(model(4, 3, 100), span(3, 2), model(6, 5, 20), tool(5, 2), model(2, 1, 100)),
    *(model(9, 8, 3), tool(8, 7), model(7, 1, 4000), model(1, 0, 4123)),
]


@pytest.fixture
def site(db):
    return Site()


@pytest.fixture
def post(site):
    agent = api_keys.create_key(site.project, "agent", "test")

    def send(body, content_type=JSON, key=agent, **headers):
        client = Client(enforce_csrf_checks=True, headers={"Authorization": f"Bearer {key}", **headers})
        return client.post("/v1/traces", body, content_type)

    return send


def test_the_sdk_exports_to_the_server_and_a_resent_batch_adds_nothing(server):
    project, memory, provider = server.new_project(), InMemorySpanExporter(), TracerProvider(shutdown_on_exit=False)
    headers = {"Authorization": f"Bearer {project.keys['agent']}"}
    exporter = OTLPSpanExporter(f"{server.url}/v1/traces", headers=headers, compression=Compression.Gzip, timeout=60)
    for one in (exporter, memory):
        provider.add_span_processor(SimpleSpanProcessor(one))
    tracer = provider.get_tracer("test")
    with tracer.start_as_current_span("Book a seat", attributes={"llm.token_count.prompt": 30}) as root:
        tracer.start_span("chat", attributes={"llm.token_count.prompt": 25, "llm.token_count.completion": 5}).end()
        call = {"openinference.span.kind": "TOOL", "input.value": "{'seat': '4C', 'window': True}"}
        tracer.start_span("get_seat", attributes=call | {"output.value": '{"free": true}'}).end()
        with pytest.raises(ValueError, match="taken"), tracer.start_as_current_span("book", attributes=call):
            raise ValueError("taken")

    path = f"/runs/{root.get_span_context().trace_id:032x}"
    run, events = project.viewer.get(path).json, project.viewer.get(f"{path}/events").json
    assert (run["title"], run["status"], run["usage"]["tokens"]) == ("Book a seat", "idle", 30)
    read, failed = project.viewer.get(f"{path}/steps").json["items"]
    assert (read["tool"], read["effect"], read["result"]) == ("get_seat", "read", {"free": True})
    assert (failed["state"], failed["error"]) == ("failed", "ValueError: taken")
    assert failed["args"] == {"seat": "4C", "window": True}

    assert exporter.export(memory.get_finished_spans()) == SpanExportResult.SUCCESS
    provider.shutdown()
    assert project.viewer.get(f"{path}/events").json == events


def test_batches_that_arrive_at_once_count_their_shared_usage_once(server):
    project = server.new_project()
    agent = Caller(server.url, project.keys["agent"])
    batches = [export(tool(9, 1), model(number, number - 1, 50)) for number in (1, 2)] * 3
    with ThreadPoolExecutor(len(batches)) as pool:
        assert {answer.status for answer in pool.map(lambda body: agent.post("/v1/traces", body), batches)} == {200}
    assert project.viewer.get(f"/runs/{TRACE}").json["usage"]["tokens"] == 50


@pytest.mark.parametrize("size", [1, 2, 4, 9])
def test_usage_is_counted_once_however_a_trace_is_split(site, post, size):
    batches = [export(*NESTED[start : start + size]) for start in range(0, len(NESTED), size)]
    for batch in batches:
        assert post(batch).json() == {}
    run, stored = site.run(TRACE), Event.objects.count()
    assert (run.tokens, run.committed, run.status, run.title, run.agent) == (4123, 2, "idle", "span 1", "packer")
    for batch in reversed(batches):
        assert post(batch).json() == {}
    assert Event.objects.count() == stored


def test_spans_that_come_after_their_wrapper_add_steps_but_not_its_usage_again(site, post):
    post(export(tool(2, 1)))
    assert site.run(TRACE).status == "active"
    post(export(model(1, 0, 70)))
    post(export(model(3, 1, 70), tool(4, 1)))
    run = site.run(TRACE)
    assert (run.tokens, run.committed, run.status) == (70, 2, "idle")


def test_a_trace_without_tool_spans_makes_no_run_and_is_forgotten_after_a_day(site, post):
    post(export(model(2, 1, 70), span(1), tool(3, 1, name="(merged tools)")))
    assert not Run.objects.of(site.project).exists()
    SpanLink.objects.update(received_at=0)
    post(export(span(5, traceId="cd" * 16)))
    assert SpanLink.objects.count() == 1


def test_a_bad_span_costs_no_other_and_is_reported_as_a_partial_success(post):
    bad = [tool(2, traceId="xyz"), tool(3, startTimeUnixNano="noon"), tool(0), 7]
    answer = post(export(tool(1), *bad))
    partial = answer.json()["partialSuccess"]
    assert (answer.status_code, partial["rejectedSpans"]) == (200, "4")
    assert partial["errorMessage"].startswith("Span 2: `traceId` must be 32 hex digits")
    assert Step.objects.count() == 1

    request = ExportTraceServiceRequest()
    request.resource_spans.add().scope_spans.add().spans.add(trace_id=b"short", span_id=b"12345678")
    answer = post(request.SerializeToString(), PROTOBUF)
    assert answer["Content-Type"] == PROTOBUF
    assert ExportTraceServiceResponse.FromString(answer.content).partial_success.rejected_spans == 1


def test_odd_values_in_a_span_are_kept_as_far_as_they_can_be(post, settings):
    settings.AFTERLOG_MAX_VALUE = 1000
    structured = tool(1, status={"code": "STATUS_CODE_ERROR"})
    pairs = [{"key": "seats", "value": {"arrayValue": {"values": [{"intValue": "4"}, {"boolValue": False}]}}}]
    structured["attributes"][2]["value"] = {"kvlistValue": {"values": pairs}}
    odd = [tool(2, args="x" * 2000), tool(3, name="a\0\ud800b", args="{'a': object()}"), model(4, 0, 10**30)]
    assert post(json.dumps(export(structured, *odd, span(5, name="\0\ud800")))).json() == {}
    first, large, unparsed = Step.objects.order_by("position")
    payloads.fill([large])
    assert (first.state, first.declared["args"]) == ("failed", {"seats": [4, False]})
    assert large.declared["args"]["bytes"] == 2002
    assert (unparsed.tool, unparsed.declared["args"]) == ("ab", "{'a': object()}")


@pytest.mark.parametrize(
    ("body", "options", "status", "cause"),
    [
        (b"{", {}, 400, "not JSON"),
        (b"[]", {}, 400, "must be an object"),
        (b'{"resourceSpans": 3}', {}, 400, "must be an array"),
        (b'{"resourceLogs": []}', {}, 400, "not logs"),
        (b"\xff\xff", {"content_type": PROTOBUF}, 400, "ExportTraceServiceRequest"),
        (b"\x1f\x8bxx", {}, 400, "damaged gzip"),
        (b"x", {"content_type": PROTOBUF, "key": "al_nothing"}, 401, "unknown or revoked"),
        (gzip.compress(b" " * 5000, mtime=0), {"Content-Encoding": "gzip"}, 413, "AFTERLOG_MAX_BODY"),
        (export(tool(1), tool(2), model(3, 0, 5)), {}, 413, "AFTERLOG_MAX_EVENTS"),
        (b"{}", {"content_type": "text/plain"}, 415, "Content-Type"),
        (b"{}", {"Content-Encoding": "zstd"}, 415, "zstd"),
    ],
)
def test_a_failure_is_a_status_in_the_encoding_of_the_request(post, settings, body, options, status, cause):
    settings.AFTERLOG_MAX_BODY, settings.AFTERLOG_MAX_EVENTS = 4000, 2
    answer = post(body, **options)
    binary = options.get("content_type") == PROTOBUF
    said = Status.FromString(answer.content) if binary else json_format.Parse(answer.content, Status())
    assert (answer.status_code, answer["Content-Type"]) == (status, PROTOBUF if binary else JSON)
    assert cause in said.message
    assert not Step.objects.exists()


def test_only_an_agents_key_may_export_and_only_at_its_rate(site, post, settings):
    assert post(export(tool(1)), key=api_keys.create_key(site.project, "viewer", "test")).status_code == 403
    assert Client().get("/v1/traces").status_code == 405
    settings.AFTERLOG_MAX_RATE = 0.5
    answer = post(export(tool(1)))
    assert (answer.status_code, answer["Retry-After"]) == (429, "1")
    assert not Step.objects.exists()
