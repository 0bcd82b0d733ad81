"""`POST /v1/traces`: OTLP over HTTP. It answers in the request's encoding, and a failure with a `google.rpc.Status`."""

import logging

from django.conf import settings
from django.http import HttpRequest, HttpResponse
from django.views.decorators.csrf import csrf_exempt

from ingest.otlp import batches, mapping, spans, wire
from ledger.core.errors import Excessive, Forbidden, Invalid
from ledger.db.outages import is_outage
from ledger.web import bodies
from ledger.web.access import AGENTS
from ledger.web.responses import HttpProblem

logger = logging.getLogger(__name__)

_MOST_CAUSES = 5
_SPANS_PER_EVENT = 4  # Most spans make no event. The Collector sends 8,192 at a time unless told otherwise.


@csrf_exempt
def export(request: HttpRequest) -> HttpResponse:
    encoding = wire.PROTOBUF if request.content_type == wire.PROTOBUF else wire.JSON
    try:
        rejected = _record(request)
    except HttpProblem as problem:
        return wire.failure(encoding, problem)
    except Forbidden as problem:
        return wire.failure(encoding, HttpProblem(403, problem.code, problem.detail))
    except Excessive as problem:
        return wire.failure(encoding, HttpProblem(413, problem.code, problem.detail))
    except Invalid as problem:  # Exporters drop a batch that gets 400, and send one that gets 429 or 503 again.
        return wire.failure(encoding, HttpProblem(400, problem.code, problem.detail))
    except Exception as error:
        if not is_outage(error):
            raise
        logger.error("POST /v1/traces: the database failed: %s", error)
        detail = "The database is unavailable or full. Send the spans again later."
        return wire.failure(encoding, HttpProblem(503, "unavailable", detail, {"Retry-After": "1"}))
    return wire.success(encoding, len(rejected), " ".join(problem.detail for problem in rejected[:_MOST_CAUSES]))


def _record(request: HttpRequest) -> list[Invalid]:
    if request.method != "POST":
        raise HttpProblem(405, "method_not_allowed", f"This route takes POST, not {request.method}.", {"Allow": "POST"})
    key = AGENTS(request)
    if request.content_type not in (wire.PROTOBUF, wire.JSON):
        raise HttpProblem(415, "unsupported_type", f"Content-Type must be {wire.PROTOBUF} or {wire.JSON}.")
    document = wire.document(request.content_type, bodies.read(request))
    limit = settings.AFTERLOG_MAX_EVENTS
    if spans.count(document) > (most := _SPANS_PER_EVENT * limit):
        detail = f"A request may hold {most:,} spans ({_SPANS_PER_EVENT} times AFTERLOG_MAX_EVENTS)."
        raise Excessive("too_many_events", f"{detail} Send smaller batches.")
    found = list(spans.read(document))
    good = [span for span in found if isinstance(span, spans.Span)]
    if sum(map(mapping.makes_event, good)) > limit:
        detail = f"A request may hold {limit:,} tool and model spans (AFTERLOG_MAX_EVENTS). Send smaller batches."
        raise Excessive("too_many_events", detail)
    unread = [span for span in found if isinstance(span, Invalid)]
    return unread + (batches.record(key.project, key.actor, good, key.agent) if good else [])
