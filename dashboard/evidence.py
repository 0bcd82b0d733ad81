"""Exports and seals as downloads, for the pages and the API alike."""

from django.http import HttpResponse, StreamingHttpResponse
from django.utils.http import content_disposition_header

from ledger.audit.export import export
from ledger.core.words import PROJECT_RUN
from ledger.models import Project, Seal

JSON_LINES = "application/x-ndjson"


def of_export(project: Project, actor: str, run: str | None = None) -> StreamingHttpResponse:
    """The export is recorded before its first line is read."""
    lines = export(project, actor, run)
    part = "" if run is None else "-configuration" if run == PROJECT_RUN else f"-{run}"
    return StreamingHttpResponse(lines, content_type=JSON_LINES, headers=_saved_as(f"{project.slug}{part}.jsonl"))


def of_seal(project: Project, seal: Seal) -> HttpResponse:
    headers = _saved_as(f"{project.slug}-seal-{seal.number}.json")
    return HttpResponse(seal.line + "\n", content_type="application/json", headers=headers)


def _saved_as(name: str) -> dict[str, str | None]:
    return {"Content-Disposition": content_disposition_header(True, name)}
