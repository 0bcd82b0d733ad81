"""The limits on what a request costs, turned down so that they are quick to reach."""

import gzip
import io
import json

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from ingest import importing
from ingest.otlp import field_count
from ledger import append
from ledger.core.errors import Excessive, Invalid
from ledger.jsonio import parsing
from ledger.schema_check import expectations
from ledger.web import bodies
from tests.limits.cases import chain, checked, empty_spans, event, plan
from tests.support import logs
from tests.support.pages import Site

LARGE = event("receipt", step="s", tool="t", key="k", outcome="ok", result="x" * 1000)


@pytest.fixture
def site(db):
    return Site()


def test_a_request_that_takes_too_long_stores_nothing_but_one_event_is_always_decided(site, settings):
    settings.AFTERLOG_MAX_SECONDS = 1e-9
    with pytest.raises(Excessive, match="AFTERLOG_MAX_SECONDS"):
        site.send(event("checkpoint", state=1), event("checkpoint", state=2))
    assert site.send(event("checkpoint", state=3))[0]["seq"] == 1


def test_an_import_halves_what_is_too_much_at_once(site, settings):
    settings.AFTERLOG_MAX_BODY = 2500
    log = logs.lines([LARGE, *(event("intent", step=n, tool="t", key="k") for n in range(9))])
    assert list(importing.import_stream(site.project, "test", io.BytesIO(log))) == [importing.Imported("r", 10)]


def test_briefs_that_no_longer_fit_are_left_out_with_a_warning(site, settings):
    start = event("start", id="first")
    site.send(start, event("checkpoint", attempt=1, state="x" * 1000))
    settings.AFTERLOG_MAX_BODY = 1000
    first, second = site.send(start, start)
    assert first["brief"]["checkpoint"] == "x" * 1000
    assert (second["decision"], "brief" in second) == ("go", False)
    assert "AFTERLOG_MAX_BODY" in second["warnings"][0]


def test_a_plan_that_follows_a_long_chain_takes_no_query_for_each_link_and_still_finds_a_cycle(site):
    site.send(chain(200))
    with CaptureQueriesContext(connection) as queries:
        [result] = append.submit(site.project, "agent", [plan(1, lambda _: [199])])
    assert result.code == "bad_plan"
    assert len(queries) < 50


def test_a_result_that_cannot_be_checked_in_time_is_kept_as_unverified_and_the_next_is_checked(site, settings):
    settings.AFTERLOG_MAX_EXPECT_SECONDS = 0.2
    site.send(checked({"items": {"allOf": [{"minimum": -n} for n in range(3000)]}}, [1] * 100_000))
    assert (site.step("s", "r").state, site.step("s", "r").reason) == ("orphaned", "unverified")
    assert "AFTERLOG_MAX_EXPECT_SECONDS" in site.step("s", "r").evidence
    assert expectations.mismatch({"pattern": "^a"}, "a\ud800\n", 0.2) == ""
    assert "does not match" in expectations.mismatch({"pattern": "^a"}, "b", 0.2)


def test_an_examiner_that_was_killed_fails_no_check():
    assert expectations.mismatch({"pattern": "^a"}, "a", 1) == ""
    expectations._sandbox._child.kill()
    assert expectations.mismatch({"pattern": "^a"}, "a", 1) == ""


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_containers_are_counted_exactly_and_not_within_text(settings, encoding):
    settings.AFTERLOG_MAX_CONTAINERS = 3
    parsing.body_text(json.dumps(['[{\\"[[', {"[": []}]).encode(encoding))
    for text in (json.dumps(["\\", {"a": [[]]}]), '"a broken line\n[[[[]]]]'):
        with pytest.raises(Excessive, match="AFTERLOG_MAX_CONTAINERS"):
            parsing.body_text(text.encode(encoding))


def test_protobuf_fields_are_counted_exactly():
    descriptor = ExportTraceServiceRequest.DESCRIPTOR
    assert not field_count.exceeds(empty_spans(200), descriptor, 202)
    assert field_count.exceeds(empty_spans(200), descriptor, 201)
    with pytest.raises(ValueError, match="malformed"):
        field_count.exceeds(empty_spans(200)[:-9], descriptor, 198)


def test_gzip_may_come_in_members_with_padding_but_not_cut_off():
    members = gzip.compress(b"one ") + bytes(9000) + gzip.compress(b"two")
    assert b"".join(bodies.unpacked(members + bytes(3))) == b"one two"
    with pytest.raises(Invalid, match="breaks off"):
        list(bodies.unpacked(members[:-1]))
