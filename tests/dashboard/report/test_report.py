"""Reports are read here as their readers' programs read them: the Markdown with GitHub's own parser."""

import re
import shlex
import time
from html import unescape
from html.parser import HTMLParser

import cmarkgfm
import pytest
from cmarkgfm.cmark import Options
from django.db import connection
from django.test import Client
from django.test.utils import CaptureQueriesContext
from hypothesis import example, given, settings
from hypothesis import strategies as st

from dashboard.report import document, effects, markdown, story, subject
from dashboard.report.document import Fragment, Style
from dashboard.text import values
from ledger.accounts import api_keys
from ledger.audit import erase, seals
from ledger.core.rules import decisions
from ledger.decisions import bulk, single
from tests.support import scenes
from tests.support.desk import Clock
from tests.support.pages import hidden, words

HARMLESS = {"h1", "h2", "h3", "p", "ul", "li", "strong", "code", "pre", "table", "thead", "tbody", "tr", "th", "td"}
SILENT = {"agent": "packer", "cause": "lease_expired"}
SECRET = "sk_live_" + "4" * 24
HOSTILE = "<script>x</script> ![i](http://127.0.0.1/i) [l](/l) www.example.com a@example.com | `` \\| *b* </style>"


class Parsed(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.attributes, self.rows, self.text = [], set(), [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.attributes |= {name for name, _ in attributes}
        self.text += " " if tag in ("td", "th", "dt", "dd") else ""

    def handle_data(self, data):
        self.text += data


def as_github_shows(text):
    return cmarkgfm.github_flavored_markdown_to_html(text, Options.CMARK_OPT_UNSAFE | Options.CMARK_OPT_FOOTNOTES)


def fetch(client, form="markdown", **query):
    response = client.get("/p/shop/report", query | {"format": form})
    assert response.status_code == 200, response.text
    return response.text


def read(client, **query):
    """The words of each section, by its title."""
    opening, *parts = re.split("<h2>(.*?)</h2>", as_github_shows(fetch(client, **query)))
    return {
        title: " ".join(Parsed(html).text.split())
        for title, html in [("", opening), *zip(parts[::2], parts[1::2], strict=True)]
    }


def approve(site, kind, *runs, reason="The card service is back"):
    choices = [bulk.Choice(run, digest=single.preview(site.run(run), kind).digest) for run in runs]
    assert {outcome.verdict for outcome in bulk.approve(site.project, "oncall", reason, kind, choices)} == {"approved"}


def go_silent(site, *runs):
    for run in runs:
        site.begin(run)
        site.lapse(run)


def undo(site, *runs):
    approve(site, "compensate", *runs)
    for _ in range(2 * len(runs)):
        site.execute()


@pytest.fixture
def clock(monkeypatch):
    clock = Clock()
    clock.now = time.time() // 86400 * 86400
    for module in ("append", "delivery.actions", "reads.incident_history"):
        monkeypatch.setattr(f"ledger.{module}.time", clock)
    return clock


def test_an_open_run_says_what_stands_what_is_unknown_and_that_it_needs_a_person(site, operator):
    site.kill(title="An order")

    report = read(operator, run="order")

    assert "Incident report: An order" in report[""]
    assert "It still needs a person. 2 writes stand. 1 outcome is unknown. Nothing was undone." in report[""]
    assert (
        "The lease lapsed: the agent went silent · step 3, charge, left in doubt interrupted" in report["What happened"]
    )
    assert report["What stands"].startswith("2 writes stand: label, reserve.")
    assert re.search("3 charge .* orphaned: the agent went silent before its receipt", report["What is unknown"])
    assert "4 mail never started" in report["What was not done"]
    assert report["Who decided what, and why"] == "Nobody has decided anything."
    assert "Recovered: Not yet" in report["Time to recover"]


def test_a_recovered_run_has_its_decisions_preview_times_and_abort_budget(site, operator, clock):
    site.begin()
    site.send({"type": "usage", "run": "order", "attempt": 1, "usage": {"tokens": 900, "cost": 0.5, "seconds": 12}})
    site.send({"type": "intent", "run": "order", "attempt": 1, "step": "charge", "tool": "charge"})
    site.lapse()
    clock.now += 120
    single.decide(site.run(), decisions.repair, "support", "The bank has no such charge", "charge", "not_applied")
    digest = single.preview(site.run(), "compensate").digest
    clock.now += 3600
    undo(site, "order")

    report = read(operator, run="order")

    assert "It recovered 1 h 2 min later. No write stands. Nothing is unknown. 2 writes were undone." in report[""]
    assert report["What was undone"].count("by its undo") == 2
    decided = report["Who decided what, and why"]
    assert re.search("support marked a step as not having happened.*Step: 3, charge.*Why: “The bank has no", decided)
    assert re.search(
        f"oncall approved an undo.*“The card service is back”.*{digest}.*label undo.*reserve undo", decided
    )
    assert re.search("First decision: .* after 2 min Recovered: .* after 1 h 2 min", report["Time to recover"])
    figures = r"Reasoning time 12.0 s.*Discarded cost 0.500, 900 tokens.*Writes preserved 0.*Human repairs 1"
    assert re.search(figures, report["Abort budget"])


def test_both_renderings_say_the_same(site, operator, monkeypatch):
    go_silent(site, "a", "b")
    undo(site, "a")
    monkeypatch.setattr("dashboard.report.writing.moment", lambda _: "now")

    html = fetch(operator, "html", **SILENT)

    shown = Parsed(as_github_shows(fetch(operator, **SILENT))).text
    assert re.sub(r"[\s:]", "", Parsed(html[html.index("<main>") :]).text) == re.sub(r"[\s:]", "", shown)


def test_the_incident_page_leads_to_the_report_after_a_bulk_approval(site, operator):
    go_silent(site, "a", "b", "c")
    site.begin("unharmed")
    query = "?agent=packer&cause=lease_expired"
    digests = hidden(operator.get(f"/p/shop/incident{query}"), "digests")
    form = {"plan": "resume", "digests": digests, "reason": "The node is back"}

    over = operator.post(f"/p/shop/incident/approve{query}", form, follow=True)

    assert "This incident is over" in words(over)
    report = words(operator.get(unescape(re.search('href="([^"]*)">Incident report', over.text)[1])))
    assert "3 runs of packer went silent" in report
    assert report.count("approved a resume, in 3 runs") == 1
    assert "unharmed" not in report


def test_an_incident_lasts_while_a_run_is_in_it_and_earlier_ones_are_found_by_period(site, operator, clock):
    go_silent(site, "old")
    undo(site, "old")
    clock.now += 3600
    between = document.moment(clock.now)
    clock.now += 3600
    go_silent(site, "first")
    clock.now += 7200
    go_silent(site, "second")
    undo(site, "first", "second")

    def runs(**period):
        return re.findall(r"--run (\w+)", fetch(operator, **SILENT, **period))

    assert runs() == runs(since=between) == ["first", "second"]
    assert runs(until=between) == ["old"]
    assert runs(since="2000-01-01") == ["old", "first", "second"]


def test_failed_undos_and_steps_in_doubt_are_incidents_too(site, operator):
    go_silent(site, "stuck")
    approve(site, "compensate", "stuck")
    site.execute("error", "The warehouse refused")
    site.begin("doubtful")
    site.send(*scenes.call("doubtful", "charge", outcome="unknown", attempt=1))
    single.decide(site.run("doubtful"), decisions.repair, "oncall", "Asked the bank", "charge", "applied")

    assert "Its undo failed: “The warehouse refused”" in fetch(operator, agent="packer", cause="recovery_failed")
    assert "--run doubtful" in fetch(operator, agent="packer", cause="in_doubt")


def test_an_erased_run_keeps_its_states_and_decisions_and_loses_its_words(site, operator):
    site.begin(title="For cus_81")
    site.finish("failed", reason="cus_81 has no card")
    approve(site, "compensate", "order", reason="cus_81 asked")
    site.execute()
    site.execute()
    erase.erase_run(site.run(), "privacy", "On request")

    report = read(operator, run="order")

    assert "cus_81" not in repr(report) + fetch(operator, "html", run="order")
    assert "2 writes were undone" in report[""]
    assert "payloads of this run were erased" in report[""]
    decided = "oncall approved an undo.*Why: Erased.*preview was erased.*privacy erased the values.*“On request”"
    assert re.search(decided, report["Who decided what, and why"])


def test_hostile_text_is_inert_and_secrets_are_masked(site, operator):
    said, run = f"{HOSTILE} {SECRET}", "-x'; `id` | <b>@a.io"
    for name in (run, "other"):
        site.send(
            {"type": "start", "run": name, "agent": said, "title": said},
            *scenes.call(name, HOSTILE, said, attempt=1, title=said, undo={"tool": said}),
            {"type": "receipt", "run": name, "step": "b", "tool": said, "outcome": "error", "error": said, "key": said},
            {"type": "finish", "run": name, "attempt": 1, "outcome": "failed", "reason": f"\n# {said}\u202e\ud800"},
        )
        approve(site, "compensate", name, reason=f"{name}\n\n{said}")

    for query in ({"run": run}, {"agent": said, "cause": "failed"}):
        text, html = fetch(operator, **query), fetch(operator, "html", **query)

        shown, page = Parsed(as_github_shows(text)), Parsed(html)
        assert set(shown.tags) <= HARMLESS
        assert not {"script", "a", "img"} & set(page.tags)
        assert SECRET not in text + html
        assert "<script>x</script> ![i](http://127.0.0.1/i)" in shown.text
        assert HOSTILE in page.text
        command = next(line for line in text.splitlines() if line.startswith("afterlog export"))
        assert shlex.split(command)[:5] == ["afterlog", "export", "--project", "shop", f"--run={run}"]


PIECES = [*"\\`*_[]()<>&|~$#!-+=.:@ \n\t1a“", "www.", "http://", "a.io", "&amp;", "```", "[^1]", "mailto:"]
TEXTS = st.lists(st.sampled_from(PIECES) | st.characters(), max_size=12).map("".join).map(values.line)


@settings(max_examples=400, derandomize=True, database=None, deadline=None)
@given(st.lists(st.builds(Fragment, TEXTS, st.sampled_from([Style.PLAIN, Style.CODE])), max_size=3))
@example([Fragment("a@b.io"), Fragment("`", Style.CODE), Fragment("\\|")])
def test_any_text_comes_out_of_markdown_as_it_went_in(spans):
    text = document.text("x ", *spans)
    blocks = (document.say(*spans), document.table(("a", "b"), [(text, "end")]))

    html = as_github_shows(markdown.render(document.Document(text, "", blocks, ())))

    def squeezed(words):
        return "".join(words.split()).replace("\\u007c", "|")

    plain = "".join(span.words for span in spans)
    assert set(Parsed(html).tags) <= HARMLESS - {"ul", "li", "strong", "pre", "h2", "h3"}
    assert squeezed(Parsed(html).text) == squeezed(f"x{plain}{plain}abx{plain}end")
    assert html.count("<td>") == 2


def test_a_report_is_bounded_and_says_what_it_left_out(site, operator, monkeypatch):
    for module, name in (
        (effects, "MOST_STEPS"),
        (story, "FIRST_EVENTS"),
        (story, "LAST_EVENTS"),
        (story, "MOST_RUNS"),
    ):
        monkeypatch.setattr(module, name, 2)
    monkeypatch.setattr("dashboard.report.decisions.MOST_TOLD", 2)
    go_silent(site, "a", "b", "c", "d")
    for number in range(5):
        single.decide(site.run("a"), decisions.note, "oncall", f"Note {number}")
    approve(site, "resume", "a")
    with CaptureQueriesContext(connection) as for_four:
        fetch(operator, **SILENT)
    queries = len(for_four)
    monkeypatch.setattr(subject, "MOST_RUNS", 3)

    with CaptureQueriesContext(connection) as for_three:
        report = read(operator, **SILENT)

    assert len(for_three) == queries
    assert "covers the first 3 of 4 runs" in report[""]
    assert re.search("Left out: 1 of 3 runs.*Left out: 4 of 8 notable events", report["What happened"])
    assert re.search("6 writes stand.*Left out: 4 of 6 steps", report["What stands"])
    assert re.search("approved a resume.*Left out: 4 of 6 decisions", report["Who decided what, and why"])


def test_it_names_the_head_and_the_latest_seal(site, operator, settings, tmp_path):
    settings.AFTERLOG_HOME = tmp_path
    site.kill()
    assert "no seal yet" in fetch(operator, run="order")

    seal, run = seals.seal(site.project), site.run()
    assert re.search(
        f"{seal.hash}.*{seal.key}.*{run.seq} {run.head} yes", read(operator, run="order")["How to verify this"]
    )

    single.decide(run, decisions.note, "oncall", "Later")
    assert "events that no seal covers yet" in fetch(operator, run="order")


@pytest.mark.parametrize(
    ("query", "status", "why"),
    [
        ({"run": ["order", "gone"]}, 404, "no run gone"),
        ({"agent": "packer", "cause": "halted"}, 404, "No run of packer halted."),
        ({"run": "order", "cause": "halted"}, 422, "not both"),
        ({**SILENT, "since": "2026-02-01T00:00Z", "until": "2026-01-01T00:00Z"}, 422, "must be before"),
        ({**SILENT, "since": "yesterday"}, 422, "valid date"),
        ({"cause": "boredom"}, 422, "one of"),
    ],
)
def test_a_request_that_names_nothing_is_told_why(site, operator, query, status, why):
    site.kill()
    api = Client(headers={"Authorization": f"Bearer {api_keys.create_key(site.project, 'viewer', 'test')}"})

    for response in (operator.get("/p/shop/report", query), api.get("/api/v1/report", query)):
        assert response.status_code == status
        assert why in response.text
