"""OTLP's two encodings. Protobuf is imported when it is first needed, which keeps the server quick to start."""

from typing import Any

from django.conf import settings
from django.http import HttpResponse

from ingest.otlp import field_count
from ledger.core.errors import Excessive, Invalid
from ledger.core.json_text import Json, encodable
from ledger.jsonio import parsing
from ledger.web.responses import HttpProblem, answer

PROTOBUF = "application/x-protobuf"
JSON = "application/json"


def document(encoding: str, data: bytes) -> Any:
    """An export request, as JSON whichever way it came."""
    if encoding == JSON:
        found = parsing.one(parsing.body_text(data), "The body")
        if isinstance(found, dict) and found.keys() & {"resourceLogs", "resourceMetrics"}:
            raise Invalid("bad_trace", "This route takes traces, and not logs or metrics.")
        return found
    from google.protobuf import json_format, message
    from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

    try:
        if field_count.exceeds(data, ExportTraceServiceRequest.DESCRIPTOR, limit := settings.AFTERLOG_MAX_CONTAINERS):
            detail = f"A request may hold {limit:,} protobuf fields (AFTERLOG_MAX_CONTAINERS). Send smaller batches."
            raise Excessive("too_many_containers", detail)
        return json_format.MessageToDict(ExportTraceServiceRequest.FromString(data))
    except (message.DecodeError, ValueError) as error:
        raise Invalid("bad_trace", f"The body is not an ExportTraceServiceRequest in protobuf: {error}.") from error


def success(encoding: str, rejected: int, causes: str) -> HttpResponse:
    from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

    partial = {"partialSuccess": {"rejectedSpans": str(rejected), "errorMessage": causes}} if rejected else {}
    return _answer(encoding, partial, ExportTraceServiceResponse(), 200)


def failure(encoding: str, problem: HttpProblem) -> HttpResponse:
    from google.rpc.status_pb2 import Status

    response = _answer(encoding, {"message": problem.detail}, Status(), problem.status)
    for name, value in problem.headers.items():
        response[name] = value
    return response


def _answer(encoding: str, fields: Json, empty: Any, status: int) -> HttpResponse:
    from google.protobuf import json_format

    if encoding == JSON:
        return answer(fields, status)
    body = json_format.ParseDict(encodable(fields), empty).SerializeToString()
    return HttpResponse(body, status=status, content_type=PROTOBUF)
