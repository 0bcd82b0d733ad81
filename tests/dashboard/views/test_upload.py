import gzip
import json

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from playwright.sync_api import expect

from dashboard.views import upload
from ledger.jsonio.files import zstd
from ledger.models import Event, Run
from tests.dashboard.text.test_hostile_text import MIXES, assert_inert
from tests.support.pages import hidden, words
from tests.support.spans import TRACE, export, span, tool

PAGE = "/p/shop/upload"
LOG = json.dumps(export(span(1, name="Book a seat"), tool(2, 1))).encode()


def send(person, data, name="trace.json", **fields):
    return person.post(PAGE, {**fields, "log": SimpleUploadedFile(name, data)})


def test_an_upload_shows_its_runs_and_each_bad_line_and_a_second_adds_nothing(operator, monkeypatch):
    monkeypatch.setattr(upload, "MOST_PROBLEMS", 2)
    response = send(operator, gzip.compress(LOG + b"\n{torn\n\n{torn\n{torn"))
    assert f'href="/p/shop/runs/{TRACE}"' in response.text
    for said in ("holds 1 run", "Book a seat 1 step · 3 new events", "Line 2", "Line 4", "And 1 more"):
        assert said in words(response)
    assert Event.objects.get(type="intent").actor == "operator-of-shop"
    assert "0 calls could not be read. 3 other problems may hide more." in words(response)
    again = words(send(operator, LOG))
    assert "nothing new" in again
    assert "0 calls could not be read." in again


@pytest.mark.parametrize(
    ("data", "status", "said"),
    [
        (b"", 422, "The file is empty"),
        (b'{"name": "a package"}', 422, "otlp"),
        (json.dumps(export(span(1))).encode(), 200, "has no tool calls"),
        (LOG + b" " * 200_000, 413, "over the limit of 4.0 KB"),
        (gzip.compress(LOG + b" " * 5000), 413, "over the limit of 4.0 KB"),
        (zstd.compress(LOG + b" " * 5000), 413, "over the limit of 4.0 KB"),
        (zstd.compress(b"") * 101, 413, "100 Zstandard frames"),
        (zstd.compress(b'[{"role": "assistant", "tool_calls": [{}]}]'), 422, "1 call could not be read."),
        (b'[{"role": "assistant", "tool_calls": [{}]}]', 422, "A tool call has no function.name"),
        (b"PK\x03\x04", 422, "It is a ZIP archive"),
    ],
    ids=["empty", "unknown", "no calls", "large", "large unpacked", "large zstd", "frames", "unread", "cause", "zip"],
)
def test_a_file_that_makes_no_run_is_told_why(site, settings, data, status, said):
    settings.AFTERLOG_MAX_BODY, settings.AFTERLOG_MAX_EVENTS = 4096, 100
    operator = site.person("operator", enforce_csrf_checks=True)
    response = send(operator, data, csrfmiddlewaretoken=hidden(operator.get(PAGE), "csrfmiddlewaretoken"))
    assert (response.status_code, said in words(response)) == (status, True)
    assert not Run.objects.of(site.project).exists()


def test_only_those_who_may_upload_are_offered_it(site, operator):
    viewer = site.person("viewer")
    for _ in ("empty", "with a run"):
        assert PAGE in operator.get("/p/shop/runs").text
        assert PAGE not in viewer.get("/p/shop/runs").text
        assert send(viewer, LOG).status_code == 403
        send(operator, LOG)


@pytest.mark.parametrize("mix", ["printable", "unprintable"])
def test_hostile_text_in_a_log_or_its_name_is_shown_inert(operator, mix):
    text = MIXES[mix]
    events = [{"type": "intent", "run": "r", "step": "s", "tool": "t", "run_title": text}]
    events += [{"type": "receipt", "run": text, "step": text, text: 1}]
    response = send(operator, "\n".join(map(json.dumps, events)).encode(), name="<img src=x>\u202e.json")
    assert "Left out" in response.text
    assert "&lt;img src=x" in response.text
    assert "<img src=x" not in response.text
    assert_inert(response.text, mix)


def test_the_empty_project_takes_a_log_without_javascript(browser, server):
    project = server.new_project()
    with browser.new_context(java_script_enabled=False) as context:
        page = context.new_page()
        page.goto(project.link())
        page.get_by_label("Log file").set_input_files({"name": "a.json", "mimeType": "text/plain", "buffer": LOG})
        page.get_by_role("button", name="Import the log").click()
        page.get_by_role("link", name="Book a seat").click()
        expect(page.locator('[data-tool="book"]')).to_be_visible()
