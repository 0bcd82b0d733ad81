"""A request's body, within the size limit, whether it came whole, in chunks or gzipped."""

import gc
import zlib
from collections.abc import Iterator
from typing import TypeVar

import pydantic
from django.conf import settings
from django.http import HttpRequest

from ledger.core.errors import Excessive, Invalid
from ledger.core.protocol.validation import explain
from ledger.jsonio import parsing
from ledger.web.responses import HttpProblem

Model = TypeVar("Model", bound=pydantic.BaseModel)

GZIP_MAGIC = b"\x1f\x8b"
_GZIP_FRAMING = 16 + zlib.MAX_WBITS
_LARGE = 2 << 20
_SLICE = 4096  # Unpacks to 4 MiB at most.


def read(request: HttpRequest) -> bytes:
    encoding = request.META.get("HTTP_CONTENT_ENCODING", "").lower()
    if encoding not in {"", "identity", "gzip", "x-gzip"}:
        detail = f"Content-Encoding {encoding!r} is not supported. Send the body gzipped or as it is."
        raise HttpProblem(415, "unsupported_encoding", detail, {"Accept-Encoding": "gzip"})
    limit = settings.AFTERLOG_MAX_BODY
    data = _receive(request, limit)
    if len(data) <= limit and data.startswith(GZIP_MAGIC):
        data = b"".join(unpacked(data))
    if len(data) > limit:
        detail = f"A body may hold {limit:,} bytes after decompression (AFTERLOG_MAX_BODY). Send it in parts."
        raise HttpProblem(413, "body_too_large", detail)
    if len(data) > _LARGE:
        gc.collect()  # The collector counts objects and not bytes, so an earlier large body may still be held.
    return data


def unpacked(data: bytes) -> Iterator[bytes]:
    """Gzip's content in pieces, up to a little past the limit. The `gzip` module takes seconds over mere padding."""
    room, members = settings.AFTERLOG_MAX_BODY, settings.AFTERLOG_MAX_EVENTS
    member = zlib.decompressobj(_GZIP_FRAMING)
    for start in range(0, len(data), _SLICE):
        rest = data[start : start + _SLICE]
        while rest := rest.lstrip(b"\0") if member.eof else rest:
            if member.eof:
                member = zlib.decompressobj(_GZIP_FRAMING)
                if not (members := members - 1):
                    limit = f"{settings.AFTERLOG_MAX_EVENTS:,} gzip members (AFTERLOG_MAX_EVENTS)"
                    raise Excessive("too_many_events", f"A request may hold {limit}. Compress it as one.")
            try:
                piece = member.decompress(rest)
            except zlib.error as error:
                raise _bad_gzip(error) from error
            yield piece
            if (room := room - len(piece)) < 0:
                return
            rest = member.unused_data
    if not member.eof:
        raise _bad_gzip("it breaks off")


def parse(request: HttpRequest, model: type[Model]) -> Model:
    """The body as one JSON object of a given shape. No body at all counts as `{}`."""
    data = read(request)
    fields = parsing.one(parsing.body_text(data), "The body") if data.strip() else {}
    if not isinstance(fields, dict):
        raise Invalid("invalid_request", "The body must be a JSON object.")
    if flaw := parsing.flaw(fields):
        raise flaw
    try:
        return model.model_validate(fields)
    except pydantic.ValidationError as error:
        raise Invalid("invalid_request", explain(error)) from error


def _receive(request: HttpRequest, limit: int) -> bytes:
    """At most one byte more than `limit`."""
    length = request.META.get("CONTENT_LENGTH")
    try:
        if length:
            data = request.read(limit + 1)
        elif request.META.get("wsgi.input_terminated"):
            data = request.META["wsgi.input"].read(limit + 1)  # Django reads a chunked body as empty.
        elif "HTTP_TRANSFER_ENCODING" in request.META:
            raise HttpProblem(411, "length_required", "This server cannot read chunks. Send Content-Length.")
        else:
            data = b""
    except OSError as error:
        raise _cut_off() from error
    if length and len(data) < min(int(length), limit):
        raise _cut_off()
    return data


def _bad_gzip(cause: object) -> Invalid:
    return Invalid("bad_gzip", f"The body is damaged gzip: {cause}. Compress it again.")


def _cut_off() -> HttpProblem:
    return HttpProblem(400, "incomplete_body", "The body broke off, and nothing was stored. Send it again.")
