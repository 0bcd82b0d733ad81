"""CSV that a spreadsheet opens without running anything an agent wrote."""

import csv
import io
import json
from collections.abc import Iterable, Iterator, Mapping, Sequence

from django.http import StreamingHttpResponse
from django.utils.http import content_disposition_header

from dashboard import masking
from dashboard.payloads import printable

_FORMULA_SIGNS = "=+-@\uff1d\uff0b\uff0d\uff20"  # Spreadsheets in some locales take the full-width forms too.


def download(name: str, columns: Sequence[str], rows: Iterable[Mapping[str, object]]) -> StreamingHttpResponse:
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
