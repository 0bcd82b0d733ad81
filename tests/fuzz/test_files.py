"""Damaged logs, traces, exports and seals get an answer that names the damage, and never an exception."""

import base64
import io
import json
from contextlib import suppress

import pytest
from django.core.management import CommandError, call_command
from google.protobuf import json_format
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from ingest import importing
from ledger.accounts import api_keys
from ledger.audit import seals
from ledger.audit.export import export
from ledger.core.errors import Invalid
from tests.fuzz.mutations import SCALE, damaged, mutated, spoiled
from tests.ingest.readers.test_atif import TRAJECTORY
from tests.ingest.readers.test_chat_formats import BUILT_IN, CHATS, LOGS_OF_CALLS
from tests.ingest.readers.test_codex import CODE_MODE, ROLLOUT, STREAM
from tests.ingest.readers.test_gemini_cli import SESSION
from tests.support import chats, logs, scenes, spans
from tests.support.pages import Site

pytestmark = pytest.mark.extended

TRACE = spans.export(spans.span(1), spans.model(2, 1, 30), spans.tool(3, 1, status={"code": 2, "message": "Full"}))
BLOCKS = [record["message"] for record in logs.TRANSCRIPT if "message" in record]
LOGS = {
    "claude-code": logs.TRANSCRIPT,
    "codex": ROLLOUT,
    "codex in code mode": CODE_MODE,
    "codex-exec": STREAM,
    "gemini-cli": SESSION,
    "atif": [TRAJECTORY],
    "responses": [{"input": BUILT_IN}, *LOGS_OF_CALLS["chained"]],
    **{name: [chat] for name, chat in CHATS.items()},
    "openai-chat": [{"messages": [chats.ASKED, chats.calls(("a", "refund", {"order": 7})), chats.answers("a")]}],
    "anthropic-chat": [BLOCKS],
    "otlp": [TRACE],
    "afterlog-events": [
        *scenes.call("r", "a", args={"a": 1}, key="k"),
        {"type": "finish", "run": "r", "outcome": "ok"},
    ],
}


@pytest.fixture
def site(db, settings, tmp_path):
    settings.AFTERLOG_HOME = tmp_path
    return Site()


def try_import(trials, site, data):
    with trials.undone(data):
        outcomes = list(importing.import_stream(site.project, "test", io.BytesIO(data)))
        kinds = {"problems" if isinstance(outcome, Invalid) else "runs" for outcome in outcomes}
        trials.outcomes[" and ".join(sorted(kinds)) or "nothing"] += 1


@pytest.mark.parametrize("kind", LOGS)
def test_a_damaged_log_is_imported_or_explained(site, trials, kind):
    for _ in range(15 * SCALE):
        try_import(trials, site, spoiled(trials.random, LOGS[kind]))
    trials.conclude()
    assert trials.outcomes["runs"]


def test_a_damaged_sample_log_is_imported_or_explained(site, trials, shared_logs):
    files = sorted(shared_logs.glob("*/*.json*"))
    for path in trials.random.choices(files, k=3 * SCALE):
        try:
            records = [json.loads(path.read_bytes())]
        except ValueError:
            records = [json.loads(line) for line in path.read_bytes().splitlines()[:40] if line.strip()]
        try_import(trials, site, spoiled(trials.random, records))
    trials.conclude()


def in_protobuf(trace):
    trace = json.loads(json.dumps(trace))
    for span in trace["resourceSpans"][0]["scopeSpans"][0]["spans"]:
        for name in ("traceId", "spanId", "parentSpanId"):
            span[name] = base64.b64encode(bytes.fromhex(span[name])).decode()
    return json_format.ParseDict(trace, ExportTraceServiceRequest()).SerializeToString()


def test_damaged_traces_are_taken_or_refused(site, trials, client):
    headers = {"Authorization": f"Bearer {api_keys.create_key(site.project, 'agent', 'test')}"}
    packed = in_protobuf(TRACE)
    for _ in range(25 * SCALE):
        as_json = json.dumps(mutated(trials.random, TRACE))
        for body, kind in ((as_json, "application/json"), (damaged(trials.random, packed), "application/x-protobuf")):
            with trials.undone(body):
                status = client.post("/v1/traces", body, kind, headers=headers).status_code
                trials.outcomes[status] += 1
                assert status in (200, 400)
    trials.conclude()


def test_a_damaged_export_or_seal_passes_only_if_the_record_is_untouched(site, trials, tmp_path):
    site.begin(writes=["reserve"])
    files = {"--seal": [seals.seal(site.project, whole=True).signed.document()]}
    files["--file"] = [json.loads(line) for line in "".join(export(site.project, "test")).splitlines()]
    chained = [json.dumps(record["record"]) for record in files["--file"] if "record" in record]
    for _ in range(100 * SCALE):
        chosen = trials.random.choice(["--file", "--file", "--seal"])
        for flag, records in files.items():
            (tmp_path / flag).write_bytes(spoiled(trials.random, records) if flag == chosen else logs.lines(records))
        with trials.of((tmp_path / chosen).read_bytes()):
            intact, said = False, io.TextIOWrapper(io.BytesIO())  # As a terminal, it takes no lone surrogate.
            with suppress(CommandError):
                call_command("verify", *(f"{flag}={tmp_path / flag}" for flag in files), stdout=said)
                intact = True
            trials.outcomes["intact" if intact else "refused"] += 1
            if intact and (data := (tmp_path / "--file").read_bytes()).startswith(b'{"'):
                assert all(record.encode() in data for record in chained)
    trials.conclude()
    assert chained
    assert trials.outcomes["refused"] > trials.outcomes["intact"] > 0
