"""A log, imported from the browser."""

from collections.abc import Iterable
from contextlib import suppress
from typing import IO, Any

from django import forms
from django.conf import settings
from django.http import HttpResponse
from django.shortcuts import render
from django.template.defaultfilters import filesizeformat

from dashboard import upload_limit
from dashboard.auth.access import DECIDERS, FORM, MemberRequest, project_page
from ingest import importing
from ledger.core.errors import Excessive, Invalid
from ledger.jsonio import files, parsing
from ledger.models import Project, Run
from ledger.web import bodies

MOST_RUNS = 100
MOST_PROBLEMS = 200
PATIENCE = 10_000  # Broken lines. A file of the greatest size can hold eight million.


class Upload(forms.Form):
    log = forms.FileField(
        label="Log file", error_messages={"required": "Choose a file.", "empty": "The file is empty."}
    )

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        self.fields[
            "log"
        ].help_text = f"JSON or JSON Lines, plain or packed with gzip or Zstandard, up to {_limit()} unpacked."


@project_page(DECIDERS, FORM)
def upload(request: MemberRequest) -> HttpResponse:
    if request.method != "POST":
        return render(request, "dashboard/upload.html", {"form": Upload()})
    project, form = request.member.project, Upload(request.POST, request.FILES)
    excess = _too_long() if upload_limit.exceeded(request) else form.is_valid() and _excess(form.cleaned_data["log"])
    if excess:
        refusal = (
            f"The file is over the limit of {excess}, so nothing was imported. "
            f"On the server, afterlog import --project {project.slug} PATH takes a log of any size."
        )
        return render(request, "dashboard/upload.html", {"form": Upload(), "refusal": refusal}, status=413)
    if not form.is_valid():
        return render(request, "dashboard/upload.html", {"form": form}, status=422)
    log = form.cleaned_data["log"]
    outcomes = importing.import_stream(project, request.user.get_username(), log.file, patience=PATIENCE)
    report = _report(project, outcomes)
    status = 422 if report["problems"] and not report["rows"] else 200
    return render(request, "dashboard/upload.html", {"form": Upload(), "name": log.name, **report}, status=status)


def _limit() -> str:
    return filesizeformat(settings.AFTERLOG_MAX_BODY)


def _too_long() -> str:
    return f"{_limit()} (AFTERLOG_MAX_BODY)"


def _excess(file: IO[bytes]) -> str:
    """The limit that the file's content is over, if any."""
    data = file.read()
    file.seek(0)
    if data.startswith(bodies.GZIP_MAGIC):
        pieces: list[bytes] = []
        try:
            pieces.extend(bodies.unpacked(data))
        except Excessive:
            return f"{settings.AFTERLOG_MAX_EVENTS:,} gzip members (AFTERLOG_MAX_EVENTS)"
        except Invalid:
            pass  # The import takes what is whole, and says how the rest is damaged.
        data = b"".join(pieces)
    elif files.ZSTD_FRAME.match(data):
        if files.ZSTD_FRAME.subn(b"", data, settings.AFTERLOG_MAX_EVENTS + 1)[1] > settings.AFTERLOG_MAX_EVENTS:
            return f"{settings.AFTERLOG_MAX_EVENTS:,} Zstandard frames (AFTERLOG_MAX_EVENTS)"
        data = _zstandard_content(file)
    if len(data) > settings.AFTERLOG_MAX_BODY:
        return _too_long()
    try:
        parsing.body_text(data)
    except Excessive:
        return f"{settings.AFTERLOG_MAX_CONTAINERS:,} arrays and objects (AFTERLOG_MAX_CONTAINERS)"
    return ""


def _zstandard_content(file: IO[bytes]) -> bytes:
    """Up to a little past the limit, or up to any damage, which the import reports."""
    content, stream = bytearray(), files.unpacked(file)
    with suppress(*files.DAMAGE):
        while len(content) <= settings.AFTERLOG_MAX_BODY and (piece := stream.read(1 << 16)):
            content += piece
    return bytes(content)


def _report(project: Project, outcomes: Iterable[importing.Imported | Invalid]) -> dict[str, Any]:
    added: dict[str, int] = {}
    problems: list[str] = []
    more_problems, left_out = 0, importing.LeftOut()
    for outcome in outcomes:
        if not isinstance(outcome, Invalid):
            added[outcome.run] = added.get(outcome.run, 0) + outcome.added
            continue
        left_out.note(outcome)
        if len(problems) < MOST_PROBLEMS:
            problems.append(outcome.detail)
        else:
            more_problems += 1
    runs = Run.objects.of(project).filter(name__in=list(added)[:MOST_RUNS]).select_related("project").order_by("pk")
    return {
        "rows": [(run, added[run.name]) for run in runs],
        "total": len(added),
        "more_runs": max(len(added) - MOST_RUNS, 0),
        "left_out": left_out,
        "problems": problems,
        "more_problems": more_problems,
    }
