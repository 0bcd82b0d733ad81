"""A request's body, within the size limit, whether it came whole, in chunks or gzipped."""

import gzip
import io
import zlib
from typing import TypeVar

import pydantic
from django.conf import settings
from django.http import HttpRequest

from ledger.core.errors import Invalid
from ledger.core.intake import explain
from ledger.web import values
from ledger.web.answers import HttpProblem

Model = TypeVar("Model", bound=pydantic.BaseModel)

_GZIP_MAGIC = b"\x1f\x8b"


def read(request: HttpRequest) -> bytes:
    encoding = request.META.get("HTTP_CONTENT_ENCODING", "").lower()
    if encoding not in {"", "identity", "gzip", "x-gzip"}:
        detail = f"Content-Encoding {encoding!r} is not supported. Send the body gzipped or as it is."
        raise HttpProblem(415, "unsupported_encoding", detail, {"Accept-Encoding": "gzip"})
    limit = settings.AFTERLOG_MAX_BODY
    data = _receive(request, limit)
    if len(data) <= limit and data.startswith(_GZIP_MAGIC):
        try:
            data = gzip.GzipFile(fileobj=io.BytesIO(data)).read(limit + 1)
        except (OSError, EOFError, zlib.error) as error:
            raise Invalid("bad_gzip", f"The body is damaged gzip: {error}. Compress it again.") from error
    if len(data) > limit:
        detail = f"A body may hold {limit:,} bytes after decompression (AFTERLOG_MAX_BODY). Send it in parts."
        raise HttpProblem(413, "body_too_large", detail)
    return data


def parse(request: HttpRequest, model: type[Model]) -> Model:
    """The body as one JSON object of a given shape. No body at all counts as `{}`."""
    data = read(request)
    fields = values.one(data, "The body") if data.strip() else {}
    if not isinstance(fields, dict):
        raise Invalid("invalid_request", "The body must be a JSON object.")
    if flaw := values.flaw(fields):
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


def _cut_off() -> HttpProblem:
    return HttpProblem(400, "incomplete_body", "The body broke off, and nothing was stored. Send it again.")
