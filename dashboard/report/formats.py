"""A report as a file, or as the answer to a request."""

from base64 import b64encode
from collections.abc import Sequence
from enum import StrEnum
from functools import cache
from hashlib import sha256

from django.http import HttpResponse
from django.template.loader import render_to_string
from django.utils.http import content_disposition_header
from django.utils.safestring import SafeString

from dashboard.report import markdown
from dashboard.report.document import Document


class Format(StrEnum):
    MARKDOWN = "markdown"
    HTML = "html"


_FILES = {Format.MARKDOWN: ("md", "text/markdown"), Format.HTML: ("html", "text/html")}


def render(document: Document, form: Format, links: Sequence[tuple[str, str]] = ()) -> str:
    """`links`, each its words and its address, make a bar above a report that is read in the dashboard."""
    if form is Format.MARKDOWN:
        return markdown.render(document)
    context = {"document": document, "style": _style(), "policy": _policy(), "links": links}
    return render_to_string("dashboard/report/report.html", context)


def response(document: Document, form: Format, links: Sequence[tuple[str, str]] = ()) -> HttpResponse:
    """A download, unless it has `links`."""
    suffix, media_type = _FILES[form]
    answer = HttpResponse(render(document, form, links), content_type=f"{media_type}; charset=utf-8")
    answer["Content-Disposition"] = content_disposition_header(not links, f"{document.stem}.{suffix}") or ""
    answer["Content-Security-Policy"] = f"{_policy()}; frame-ancestors 'none'"
    return answer


@cache
def _style() -> SafeString:
    return render_to_string("dashboard/report/report.css")


def _policy() -> str:
    """It is in the file too, so that a copy on a disk can load and run nothing either."""
    digest = b64encode(sha256(_style().encode()).digest()).decode()
    return f"default-src 'none'; style-src 'sha256-{digest}'; img-src data:; base-uri 'none'; form-action 'none'"
