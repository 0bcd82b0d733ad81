"""Records one batch of spans, which may hold any part of any number of traces."""

import time
from collections.abc import Sequence
from dataclasses import asdict, fields

from django.db import transaction

from ingest.otlp import mapping
from ingest.otlp.mapping import Link
from ingest.otlp.spans import Span
from ledger import append
from ledger.core.answers import Rejected
from ledger.core.errors import Invalid
from ledger.core.unit_of_work import Sender
from ledger.models import Event, Project, Run, SpanLink
from ledger.web import request_stats

REMEMBERED_SECONDS = 86_400  # Longer than an agent's turn and an exporter's retries.
_CHUNK = 900  # Values in one IN list: old SQLite builds take 999 parameters.


@transaction.atomic
def record(project: Project, actor: str, spans: Sequence[Span], bound: str = "") -> list[Invalid]:
    """Gives an `Invalid` for each span that the ledger refused."""
    # A span and its wrapper may come in two requests at once, and each would count the usage that they share.
    Project.objects.select_for_update(no_key=True).get(pk=project.pk)
    traces = _remember(project, spans)
    events = list(mapping.steps(spans))
    for trace, links in traces.items():
        events += mapping.closing(trace, links, _counted(project, trace), whole=False)
    refused: dict[tuple[str, str], Invalid] = {}
    if bound:  # A service's name need not be its agent's.
        events = [event | {"agent": bound} for event in events]
    results = append.submit(project, actor, events, Sender(bound, imports=True), from_log=True)
    request_stats.count(results)
    for event, result in zip(events, results, strict=True):
        # With `id_reused` the span is in the ledger already, and a setting such as the read-only tools has changed.
        if isinstance(result, Rejected) and result.code != "id_reused":
            span = event["id"].rpartition(":")[2]
            problem = Invalid(result.code, f"Span {span} of trace {event['run']}: {result.detail}")
            refused.setdefault((event["run"], span), problem)
    return list(refused.values())


def _remember(project: Project, spans: Sequence[Span]) -> dict[str, dict[str, Link]]:
    """All that is known of these spans' traces, for those of them that have a tool span."""
    now = time.time()
    kept = SpanLink.objects.filter(project=project)
    kept.filter(received_at__lt=now - REMEMBERED_SECONDS).delete()
    rows = [SpanLink(project=project, trace=one.trace, received_at=now, **asdict(mapping.link(one))) for one in spans]
    names = sorted({span.trace for span in spans})
    erased = _erased(project, names)
    for row in rows:
        if row.trace in erased:  # A span that is sent again must not bring the run's title back.
            row.title = ""
    SpanLink.objects.bulk_create(rows, ignore_conflicts=True)
    traces: dict[str, dict[str, Link]] = {}
    for start in range(0, len(names), _CHUNK):
        with_tools = kept.filter(trace__in=names[start : start + _CHUNK], is_tool=True).values("trace")
        for trace, *row in kept.filter(trace__in=with_tools).values_list("trace", *(one.name for one in fields(Link))):
            traces.setdefault(trace, {})[row[0]] = Link(*row)
    return traces


def _erased(project: Project, names: list[str]) -> set[str]:
    runs = Run.objects.filter(project=project, erased_seq__gt=0).values_list("name", flat=True)
    return {name for at in range(0, len(names), _CHUNK) for name in runs.filter(name__in=names[at : at + _CHUNK])}


def _counted(project: Project, trace: str) -> set[str]:
    usage = Event.objects.filter(run__project=project, run__name=trace, request__startswith=mapping.USAGE_ID)
    return {str(request).removeprefix(mapping.USAGE_ID) for request in usage.values_list("request", flat=True)}
