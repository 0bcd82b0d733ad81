"""Files to download: exports, seals, and CSV that a spreadsheet opens without running anything an agent wrote."""

import csv
import io
import json
from collections.abc import Iterable, Iterator, Mapping, Sequence

from django.http import HttpResponse, StreamingHttpResponse
from django.utils.http import content_disposition_header

from dashboard.text import masking
from dashboard.text.values import printable
from ledger.audit.export import export
from ledger.core.enums import PROJECT_RUN
from ledger.models import Project, Seal

JSON_LINES = "application/x-ndjson"


def of_export(
    project: Project, actor: str, run: str | None = None, *, is_recorded: bool = False
) -> StreamingHttpResponse:
    """The export is recorded before its first line is read."""
    lines = export(project, actor, run, is_recorded=is_recorded)
    part = "" if run is None else "-configuration" if run == PROJECT_RUN else f"-{run}"
    return StreamingHttpResponse(lines, content_type=JSON_LINES, headers=_saved_as(f"{project.slug}{part}.jsonl"))


def of_seal(project: Project, seal: Seal) -> HttpResponse:
    headers = _saved_as(f"{project.slug}-seal-{seal.number}.json")
    return HttpResponse(seal.line + "\n", content_type="application/json", headers=headers)


def _saved_as(name: str) -> dict[str, str | None]:
    return {"Content-Disposition": content_disposition_header(True, name)}


_FORMULA_SIGNS = "=+-@\uff1d\uff0b\uff0d\uff20"  # Spreadsheets in some locales take the full-width forms too.


def of_rows(name: str, columns: Sequence[str], rows: Iterable[Mapping[str, object]]) -> StreamingHttpResponse:
    def lines() -> Iterator[str]:
        yield "\ufeff" + _line(columns)  # Without the mark, Excel does not read it as UTF-8.
        for row in rows:
            yield _line([_cell(masking.value(row[column])) for column in columns])

    headers = {"Content-Disposition": content_disposition_header(True, name)}
    return StreamingHttpResponse(lines(), content_type="text/csv; charset=utf-8", headers=headers)


def _line(cells: Sequence[object]) -> str:
    line = io.StringIO()
    csv.writer(line, quoting=csv.QUOTE_NONNUMERIC).writerow(cells)
    return line.getvalue()


def _cell(value: object) -> object:
    if value is None or isinstance(value, int | float):
        return value
    text = printable(" ".join((value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)).split()))
    # Where the list separator is a semicolon, a spreadsheet starts a new cell after each, quoted or not.
    return ";".join(
        f"'{part}" if part.lstrip(' "').startswith(tuple(_FORMULA_SIGNS)) else part for part in text.split(";")
    )
