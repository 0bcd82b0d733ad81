"""JSON answers, and errors as RFC 9457 problems."""

import json
from collections.abc import Mapping
from http import HTTPStatus

from django.http import HttpResponse

PROBLEM = "application/problem+json"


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
    text = json.dumps(document, ensure_ascii=True, separators=(",", ":"))
    return HttpResponse(text + "\n", status=status, content_type=content_type)


def problem(status: int, code: str, detail: str, **members: object) -> HttpResponse:
    document = {"title": HTTPStatus(status).phrase, "status": status, "code": code, "detail": detail, **members}
    return answer(document, status, PROBLEM)
