"""The spans of an export request in JSON, as the specification, protobuf's own JSON and Tempo each spell it."""

import base64
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from ingest.otlp import calls
from ingest.readers import fields
from ingest.readers.log import unread
from ledger.core.errors import Invalid
from ledger.core.json_text import Json, line
from ledger.jsonio import parsing

_RESOURCES = ("resourceSpans", "resource_spans", "batches")
_SCOPES = ("scopeSpans", "scope_spans", "instrumentationLibrarySpans", "instrumentation_library_spans")
_ERROR = (2, "2", "STATUS_CODE_ERROR")
_PARENT_IS_REMOTE = 0x200  # Of a span's `flags`.
_CAPITAL = re.compile("[A-Z]")


@dataclass(frozen=True, slots=True)
class Span:
    trace: str  # Ids are lower-case hex.
    id: str
    parent: str
    is_root: bool  # Of the trace, or of one process's part of it.
    name: str
    service: str
    scope: str  # The instrumentation that made it.
    started_at: float | None
    ended_at: float | None
    attributes: Json
    error: str | None
    exception: str  # The class of the last one that it recorded.


def is_export(document: object) -> bool:
    return isinstance(document, dict) and (
        any(name in document for name in _RESOURCES[:2])
        # `batches` is too common a word to go by.
        or any(isinstance(one, dict) and one.keys() & set(_SCOPES) for one in _loosely(document.get("batches")))
    )


def count(document: object) -> int:
    groups = _objects(document, *_RESOURCES) if isinstance(document, dict) else []
    return sum(len(_listed(scope, "spans")) for group in groups for scope in _objects(group, *_SCOPES))


def read(document: object) -> Iterator[Span | Invalid]:
    """An `Invalid` stands for one span. It is raised if the spans cannot even be found."""
    if not isinstance(document, dict):
        raise Invalid("bad_trace", "An export request must be an object with `resourceSpans`.")
    number = 0
    for group in _objects(document, *_RESOURCES):
        resource = group.get("resource")
        if flaw := parsing.value_flaw("resource", resource):
            raise flaw
        about = _attributes(resource.get("attributes")) if isinstance(resource, dict) else {}
        service = about.get("service.name")
        for scope in _objects(group, *_SCOPES):
            maker = fields.members(scope.get("scope") or _field(scope, "instrumentationLibrary")).get("name")
            for given in _listed(scope, "spans"):
                number += 1
                try:
                    span = _span(given, service if isinstance(service, str) else "", fields.word(maker))
                except Invalid as problem:
                    detail = f"Span {number}: {problem.detail}"
                    yield unread(detail) if _is_call(given) else Invalid(problem.code, detail)
                    continue
                yield span
                if calls.is_foreign_tool(span.attributes):
                    known = "GenAI, OpenInference, the Vercel AI SDK or Traceloop"
                    yield unread(f"Span {number}: `{span.name}` is a tool's, but lacks the attributes of {known}.")


def _is_call(span: object) -> bool:
    """Of a span that cannot be read, and whose values may be nested past any limit."""
    pairs = (fields.members(pair) for pair in _loosely(fields.members(span).get("attributes")))
    return calls.is_tool(_attributes([pair for pair in pairs if not parsing.value_flaw("attribute", pair)]))


def _span(span: object, service: str, scope: str) -> Span:
    if not isinstance(span, dict):
        raise Invalid("bad_trace", "It must be an object.")
    if flaw := parsing.value_flaw("span", span):
        raise flaw
    parent = _id(span, "parentSpanId", 8, required=False)
    attributes = _attributes(_listed(span, "attributes"))
    flags = span.get("flags")
    events = [_attributes(event.get("attributes")) for event in _loosely(span.get("events")) if isinstance(event, dict)]
    raised = [event["exception.type"] for event in events if event.get("exception.type")]
    return Span(
        trace=_id(span, "traceId", 16),
        id=_id(span, "spanId", 8),
        parent=parent,
        is_root=not parent or (isinstance(flags, int) and bool(flags & _PARENT_IS_REMOTE)),
        name=line(span.get("name") or ""),
        service=service,
        scope=scope,
        started_at=_time(span, "startTimeUnixNano"),
        ended_at=_time(span, "endTimeUnixNano"),
        attributes=attributes,
        error=_error(span, attributes, events),
        exception=line(raised[-1]) if raised else "",
    )


def _id(span: Json, name: str, size: int, *, required: bool = True) -> str:
    text, raw = _field(span, name) or "", None
    with suppress(TypeError, ValueError):
        raw = bytes.fromhex(text) if len(text) == 2 * size else base64.b64decode(text, "-_", validate=True)
    if raw is not None and not any(raw) and not required:
        return ""
    if raw is None or len(raw) != size or not any(raw):
        raise Invalid("bad_trace", f"`{name}` must be {2 * size} hex digits, not all zero.")
    return raw.hex()


def _time(span: Json, name: str) -> float | None:
    with suppress(TypeError, ValueError, OverflowError):
        if 0 <= (nanoseconds := int(_field(span, name) or 0)) < 1 << 64:
            return nanoseconds // 1000 / 1e6 or None
    raise Invalid("bad_trace", f"`{name}` must be a count of nanoseconds since 1970.")


def _error(span: Json, attributes: Json, events: list[Json]) -> str | None:
    status = span.get("status")
    if not isinstance(status, dict) or status.get("code") not in _ERROR:
        return None
    said = [status.get("message"), *(event.get("exception.message") for event in events), attributes.get("error.type")]
    return next((text for text in said if text and isinstance(text, str)), "")


def _attributes(pairs: object) -> Json:
    return {
        pair["key"]: _value(pair.get("value"))
        for pair in _loosely(pairs)
        if isinstance(pair, dict) and isinstance(pair.get("key"), str)
    }


def _value(wrapped: object) -> Any:
    """An `AnyValue`, which is an object whose one member names its type."""
    if not isinstance(wrapped, dict):
        return wrapped
    kind, value = next(((kind, value) for kind, value in wrapped.items() if value is not None), ("", None))
    if kind.startswith("array") and isinstance(value, dict):
        return [_value(item) for item in _loosely(value.get("values"))]
    if kind.startswith("kvlist") and isinstance(value, dict):
        return _attributes(value.get("values"))
    if kind.startswith("int") and isinstance(value, str):
        with suppress(ValueError):
            return int(value)
    return value


def _field(holder: Json, name: str) -> Any:
    return holder[name] if name in holder else holder.get(_CAPITAL.sub(r"_\g<0>", name).lower())


def _loosely(value: object) -> list[Any]:
    return value if isinstance(value, list) else []


def _listed(holder: Json, *names: str) -> list[Any]:
    for name in names:
        if isinstance(found := holder.get(name), list):
            return found
        if found is not None:
            raise Invalid("bad_trace", f"`{name}` must be an array.")
    return []


def _objects(holder: Json, *names: str) -> list[Json]:
    found = _listed(holder, *names)
    if not all(isinstance(item, dict) for item in found):
        raise Invalid("bad_trace", f"`{names[0]}` must hold objects.")
    return found
