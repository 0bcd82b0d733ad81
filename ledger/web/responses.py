"""JSON answers, and errors as RFC 9457 problems."""

import json
from collections.abc import Mapping
from http import HTTPStatus
from operator import methodcaller

from django.http import HttpResponse
from pydantic import Field

from ledger.core.protocol.answers import Document

PROBLEM = "application/problem+json"
_dumps = json.JSONEncoder(separators=(",", ":"), default=methodcaller("fields")).encode


class Problem(Document):
    title: str
    status: int
    code: str = Field(description="Stable, for programs.")
    detail: str = Field(description="What was wrong, and what to do.")


class HttpProblem(Exception):
    """A request that is turned away before it reaches the ledger."""

    def __init__(self, status: int, code: str, detail: str, headers: Mapping[str, str] | None = None) -> None:
        super().__init__(detail)
        self.status = status
        self.code = code
        self.detail = detail
        self.headers = headers or {}


def answer(document: object, status: int = 200, content_type: str = "application/json") -> HttpResponse:
    # ASCII escapes carry NUL and lone surrogates exactly. Pydantic's serialiser, which ninja would use, refuses them.
    return answer_with(_dumps(document), status, content_type)


def answer_with(text: str, status: int, content_type: str = "application/json") -> HttpResponse:
    return HttpResponse(f"{text}\n".encode(), status=status, content_type=content_type)


def problem(status: int, code: str, detail: str, **members: object) -> HttpResponse:
    document = Problem(title=HTTPStatus(status).phrase, status=status, code=code, detail=detail)
    return answer(document.fields() | members, status, PROBLEM)
