import gzip
import io
import json

import pytest

from ledger.jsonio import files
from ledger.jsonio.files import Source
from tests.support.logs import TRANSCRIPT, lines

CLEAN = lines(TRANSCRIPT)
FORMS = {
    "marked": CLEAN.decode().encode("utf-8-sig"),
    "utf-16": CLEAN.decode().replace("\n", "\r\n").encode("utf-16"),
    "utf-16-be": CLEAN.decode().encode("utf-16-be"),
    "crlf": CLEAN.replace(b"\n", b"\r\n"),
    "cr": CLEAN.replace(b"\n", b"\r"),
    "blank lines": b"\n \n" + CLEAN.replace(b"\n", b"\n\n"),
    "no last newline": CLEAN.rstrip(),
    "two to a line": CLEAN.replace(b"\n", b"", 1),
    "joined files": lines(TRANSCRIPT[:2]) + b"\xef\xbb\xbf" + lines(TRANSCRIPT[2:]),
    "gzip": gzip.compress(CLEAN),
    "indented": "\n".join(json.dumps(record, indent=2) for record in TRANSCRIPT).encode(),
    "array": json.dumps(TRANSCRIPT).encode(),
    "indented array": json.dumps(TRANSCRIPT, indent=2).encode(),
}


def read(data):
    opened = Source(io.BytesIO(data))
    return [record for _, record in opened.records()], [problem.detail for problem in opened.problems]


@pytest.mark.parametrize("sample", [files.SAMPLE, 700])
@pytest.mark.parametrize("form", FORMS)
def test_every_ordinary_form_gives_the_same_records(form, sample, monkeypatch):
    monkeypatch.setattr(files, "SAMPLE", sample)

    assert read(FORMS[form]) == (TRANSCRIPT, [])


@pytest.mark.parametrize("form", ["crlf", "utf-16", "marked"])
def test_a_torn_last_line_costs_only_itself(form):
    records, [problem] = read(FORMS[form][:-9])

    assert records == TRANSCRIPT[:-1]
    assert problem.startswith("Line 8 is not JSON")


@pytest.mark.parametrize("first", [CLEAN[:30], b"[INFO] started", b"x" * 2000, b'{"long": "' + b"x" * 2000])
def test_a_bad_first_line_costs_only_itself(first, monkeypatch):
    monkeypatch.setattr(files, "SAMPLE", 700)
    records, [problem] = read(first + b"\n" + CLEAN)

    assert records == TRANSCRIPT
    assert problem.startswith("Line 1 is not JSON")


def test_a_gzip_file_that_was_cut_off_is_read_up_to_there():
    records, [problem] = read(FORMS["gzip"][:-8])

    assert records == TRANSCRIPT
    assert problem.startswith("Cannot read it past line 8")


def test_a_long_array_that_was_cut_off_is_read_up_to_there(monkeypatch):
    monkeypatch.setattr(files, "SAMPLE", 700)
    records, [problem] = read(FORMS["array"][:-9])

    assert records == TRANSCRIPT[:-1]
    assert "breaks off" in problem


@pytest.mark.parametrize(
    "data", [lines(TRANSCRIPT * 500), json.dumps(TRANSCRIPT * 500).encode()], ids=["lines", "array"]
)
def test_the_first_value_comes_before_the_file_is_read(data, monkeypatch):
    monkeypatch.setattr(files, "SAMPLE", 700)
    positions = []

    assert len(list(Source(io.BytesIO(data), positions.append).values())) == 4000
    assert positions[0] < len(data) / 10 < positions[-1] == len(data)
