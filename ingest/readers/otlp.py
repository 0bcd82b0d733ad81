"""OpenTelemetry traces in JSON: one export request, or one to a line as the Collector's file exporter writes them."""

from collections.abc import Iterator

from ingest.otlp import approvals, causes, mapping, spans
from ingest.readers.log import Ready
from ledger.core.errors import Invalid
from ledger.jsonio.files import Source

NAME = mapping.SOURCE


def detect(source: Source) -> bool:
    return any(spans.is_export(request) for value in source.head for request in _requests(value))


def read(source: Source) -> Iterator[Ready | Invalid]:
    traces: dict[str, dict[str, mapping.Link]] = {}
    texts: dict[str, str] = {}
    for number, value in source.values():
        found: list[spans.Span] = []
        for span in _spans(value):
            if isinstance(span, Invalid):
                yield Invalid(span.code, f"Line {number}: {span.detail}")
            else:
                found.append(span)
                traces.setdefault(span.trace, {})[span.id], said = mapping.link(span)
                texts |= said
        yield from (Ready(event, f"Line {number}") for event in mapping.steps(found))
    for waited in approvals.overtaken((trace, link) for trace, links in traces.items() for link in links.values()):
        yield from map(Ready, approvals.events(*waited))
    for trace, links in traces.items():
        yield from (Ready(causes.event(trace, *pair, texts)) for pair in causes.pairs(links.values()))
        yield from map(Ready, mapping.closing(trace, links, whole=True))


def _requests(value: object) -> list[object]:
    return value if isinstance(value, list) else [value]


def _spans(value: object) -> Iterator[spans.Span | Invalid]:
    for request in _requests(value):
        try:
            yield from spans.read(request)
        except Invalid as problem:
            yield problem
