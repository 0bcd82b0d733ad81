"""Records one batch of spans, which may hold any part of any number of traces."""

import json
import time
from collections.abc import Iterator, Sequence
from dataclasses import asdict, fields, replace

from django.db import transaction

from ingest.otlp import approvals, causes, mapping
from ingest.otlp.mapping import Link
from ingest.otlp.spans import Span
from ledger import append
from ledger.core.errors import Invalid
from ledger.core.json_text import Json, dumps, sha256
from ledger.core.protocol.answers import Rejected
from ledger.core.unit_of_work import Sender
from ledger.models import Event, Project, Run, SpanLink, SpanMessage
from ledger.models.spans import ERASED_LINK, REMEMBERED_SECONDS
from ledger.web import request_stats

_CHUNK = 900  # Values in one IN list: old SQLite builds take 999 parameters.
_LINK = tuple(one.name for one in fields(Link))


@transaction.atomic
def record(project: Project, actor: str, spans: Sequence[Span], bound: str = "") -> list[Invalid]:
    """Gives an `Invalid` for each span that the ledger refused."""
    # A span and its wrapper may come in two requests at once, and each would count the usage that they share.
    Project.objects.select_for_update(no_key=True).get(pk=project.pk)
    traces = _remember(project, spans, bound)
    events = list(mapping.steps(spans))
    arrived = {(span.trace, span.id) for span in spans}
    for waited in _overtaken(project, traces, arrived):
        events += approvals.events(*waited)
    for trace, links in traces.items():
        events += _contexts(project, trace, links, arrived)
        events += mapping.closing(trace, links, _counted(project, trace), whole=False)
    refused: dict[tuple[str, str], Invalid] = {}
    if bound:  # A service's name need not be its agent's.
        events = [event | {"agent": bound} for event in events]
    results = append.submit(project, actor, events, Sender(bound, imports=True), from_log=True)
    request_stats.count(results)
    for event, result in zip(events, results, strict=True):
        # With `id_reused` the span is in the ledger already, and a setting such as the read-only tools has changed.
        if isinstance(result, Rejected) and result.code != "id_reused" and event["type"] != "context":
            span = event["id"].rpartition(":")[2]
            problem = Invalid(result.code, f"Span {span} of trace {event['run']}: {result.detail}")
            refused.setdefault((event["run"], span), problem)
    return list(refused.values())


def _contexts(project: Project, trace: str, links: dict[str, Link], arrived: set[tuple[str, str]]) -> Iterator[Json]:
    """For the pairs of a tool's span and a model's that this batch completes."""
    pairs = [pair for pair in causes.pairs(links.values()) if any((trace, one.span) in arrived for one in pair)]
    digests = sorted({digest for _, model in pairs for digest in (model.user_message, model.model_message)})
    kept = SpanMessage.objects.filter(project=project, trace=trace).values_list("digest", "text")
    texts = {
        digest: json.loads(text)
        for start in range(0, len(digests), _CHUNK)
        for digest, text in kept.filter(digest__in=digests[start : start + _CHUNK])
    }
    return (causes.event(trace, *pair, texts) for pair in pairs)


def _overtaken(
    project: Project, traces: dict[str, dict[str, Link]], arrived: set[tuple[str, str]]
) -> Iterator[tuple[str, Link]]:
    """Among the spans of this batch's calls, in whichever trace and batch they came. Each is given once."""
    kept = SpanLink.objects.filter(project=project)
    made = sorted({traces[trace][span].call for trace, span in arrived if span in traces.get(trace, {})} - {""})
    for start in range(0, len(made), _CHUNK):
        waiting = kept.filter(call__in=made[start : start + _CHUNK], waits=True).values("call")
        rows = kept.filter(call__in=waiting).values_list("trace", *_LINK)
        for trace, link in approvals.overtaken([(trace, Link(*row)) for trace, *row in rows]):
            kept.filter(trace=trace, span=link.span).update(waits=False)
            yield trace, link


def _remember(project: Project, spans: Sequence[Span], bound: str) -> dict[str, dict[str, Link]]:
    """All that is known of these spans' traces, for those of them that have a tool span."""
    now = time.time()
    kept = SpanLink.objects.filter(project=project)
    kept.filter(received_at__lt=now - REMEMBERED_SECONDS).delete()
    names = sorted({span.trace for span in spans})
    erased = _erased(project, names)
    rows, messages = [], {}
    for span in spans:
        link, texts = mapping.link(span)
        if link.call and bound:  # Such a key may not touch another agent's runs.
            link = replace(link, call=sha256(link.call + bound))
        about = {"project": project, "trace": span.trace, "received_at": now}
        if span.trace in erased:  # A span that is sent again must not bring the run's title or its messages back.
            rows.append(SpanLink(**about, **asdict(link) | ERASED_LINK))
            continue
        rows.append(SpanLink(**about, **asdict(link)))
        for digest, text in texts.items():
            messages[span.trace, digest] = SpanMessage(**about, digest=digest, text=dumps(text))
    SpanLink.objects.bulk_create(rows, ignore_conflicts=True)
    SpanMessage.objects.bulk_create(messages.values(), ignore_conflicts=True)
    traces: dict[str, dict[str, Link]] = {}
    for start in range(0, len(names), _CHUNK):
        with_tools = kept.filter(trace__in=names[start : start + _CHUNK], is_tool=True).values("trace")
        for trace, *row in kept.filter(trace__in=with_tools).values_list("trace", *_LINK):
            traces.setdefault(trace, {})[row[0]] = Link(*row)
    return traces


def _erased(project: Project, names: list[str]) -> set[str]:
    runs = Run.objects.filter(project=project, erased_seq__gt=0).values_list("name", flat=True)
    return {name for at in range(0, len(names), _CHUNK) for name in runs.filter(name__in=names[at : at + _CHUNK])}


def _counted(project: Project, trace: str) -> set[str]:
    usage = Event.objects.filter(run__project=project, run__name=trace, request__startswith=mapping.USAGE_ID)
    return {str(request).removeprefix(mapping.USAGE_ID) for request in usage.values_list("request", flat=True)}
