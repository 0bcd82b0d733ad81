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

from dashboard.report import document, effects, markdown, proof, story, subject
from dashboard.report.document import Fragment, Style
from dashboard.text import values
from ledger.accounts import api_keys
from ledger.audit import erase, scheduled_verify, seals
from ledger.core.rules.recovery import decisions
from ledger.decisions import bulk, rollbacks, selection, single
from ledger.delivery import default_undos
from ledger.models import Event, Project, Step
from tests.support import scenes
from tests.support.desk import Clock, Desk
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


def test_the_report_on_a_stop_names_no_agent(desk, operator):
    run, _ = desk.managed(), desk.stop()
    run.ask("charge")
    run.finish("halted")
    assert "Incident report: 1 run met a stop" in read(operator, cause="stopped")[""]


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
    figures = r"Reasoning time 12.0 s.*Discarded cost \$0.500, 900 tokens.*Writes preserved 0.*Human repairs 1"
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
        ({"cause": "stopped"}, 404, "No run met a stop."),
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


@pytest.fixture
def desk(site, clock):
    return Desk(site.project, clock)


def charge(run, cents, outcome="ok"):
    run.do("charge", outcome, args={"cents": cents}, undo={"tool": "refund", "args": {"cents": cents}})


def test_an_approval_keeps_its_calls_in_their_order_after_the_step_ran_with_others(desk, operator):
    run = desk.managed()
    run.do("look", args={"id": 4})
    run.do("refund", "error", args={"amount": 18400})
    run.plan(mail={"args": {"to": "cus_81", "password": "hunter22"}})
    run.finish("failed")
    run.resume()
    run.do("refund", args={"amount": 500})

    report = read(operator, run="order")

    decided = report["Who decided what, and why"]
    assert re.search(r"1 look id 4 keep.*2 refund run.*refund\(amount=18400\) 3 mail run.*mail\(to=.cus_81", decided)
    assert not re.search("amount.500|hunter22", decided)
    assert "amount 500" in report["What stands"]


def test_the_calls_of_a_long_resume_and_of_a_bulk_approval_are_listed_too(site, operator):
    site.begin("long", writes=[f"w{number}" for number in range(40)])
    site.lapse("long")
    go_silent(site, "short")
    approve(site, "resume", "long", "short")

    decided = read(operator, **SILENT)["Who decided what, and why"]

    assert re.search(r"keep.* 42 .*long 41 charge .*charge\(cents=900\).*short 3 charge.*Left out: 42 of 46", decided)


def test_a_verdict_and_a_repair_are_told_with_the_call_that_they_were_about(desk, operator):
    desk.gate("large", tool="refund", then="approve", when="args.amount > 1000")
    run = desk.managed()
    desk.decide(run.ask("refund", args={"amount": 18400}))
    run.do("refund", "unknown", args={"amount": 18400})
    run.repair("refund", "not_applied")
    run.do("refund", args={"amount": 500})

    decided = read(operator, run="order")["Who decided what, and why"]

    assert re.search('approved the call.*Gates: large Arguments: {"amount": 18400}.*1, refund, amount 18400', decided)
    assert not re.search("amount.{1,3}500", decided)


@pytest.mark.parametrize("asks", [0, 250])
def test_a_charge_that_was_refunded_and_made_again_is_told_as_that(desk, operator, clock, asks):
    run = desk.managed(lease=3600)
    run.plan(charge={"args": {"cents": 1}})
    for _ in range(asks // 10):
        run.plan(charge={"args": {"cents": 2}})
    charge(run, 18400)
    run.finish("failed")
    run.approve()
    desk.undo_all()
    clock.now += 600
    run.resume()
    assert "Recovered: Not yet" in read(operator, run="order")["Time to recover"]
    charge(run, 500)
    for _ in range(asks):  # So many that the step's row forgets the events in the middle.
        run.ask("charge", args={"cents": 500})
    clock.now += 600
    run.finish()

    report = read(operator, run="order")

    assert re.search("recovered 20 min.* 1 write stands. .* 1 write was undone. 1 of those was then called", report[""])
    assert re.search("charge cents 18400 .* by its undo, called again at", report["What was undone"])
    assert re.search("charge cents 500 .* made again after it was undone", report["What stands"])
    assert re.search("Its undo succeeded.*resume.*Called again, after it was undone", report["What happened"])
    assert "refund(cents=18400)" in report["Who decided what, and why"]
    assert re.search("Back at work: .* after 10 min.* Recovered: .* after 20 min", report["Time to recover"])


def test_an_undo_that_a_person_overruled_is_not_counted(desk, operator):
    run = desk.managed()
    charge(run, 900)
    run.finish("failed")
    run.approve()
    desk.undo_all()
    run.repair("charge", "applied", seen=run.step("charge")["version"])

    assert "1 write stands. Nothing is unknown. Nothing was undone." in read(operator, run="order")[""]


def test_a_run_closed_with_an_unknown_charge_recovers_only_when_that_is_settled(desk, operator, clock):
    run = desk.managed()
    charge(run, 900, "unknown")
    run.finish("failed")
    run.close()

    report = read(operator, run="order")

    assert "recovered" not in report[""]
    assert "Recovered: No: it was closed with an outcome unknown" in report["Time to recover"]
    clock.now += 7200
    run.repair("charge", "applied")
    assert "It recovered 2 h 0 min later" in read(operator, run="order")[""]


def test_a_partly_undone_run_says_what_is_left_and_why(desk, operator):
    default_undos.name(desk.project, "tag", "untag", "admin")
    run = desk.managed()
    run.do("tag", args={"id": 1})
    run.do("mail", effect="irreversible")
    run.do("book")
    charge(run, 900)
    run.finish()
    run.approve(scope=["mail", "book", "charge"])
    desk.undo_all()

    report = read(operator, run="order")

    assert re.search("1 of its 4 writes was undone.*still has to reverse book.*Status: partly undone", report[""])
    left = "has a default undo · It was not chosen.*mail .* irreversible 3 book .* a person has to reverse it"
    assert re.search(left, report["What stands"])
    assert report["What happened"].endswith("completed again, with writes left standing")


def test_a_rollback_is_told_with_both_approvers_its_other_runs_and_what_it_left(desk, operator):
    desk.clock.now += 86400  # Past the making of the project.
    Project.objects.update(second_person=True)
    desk.project.refresh_from_db()
    for name, resource in (("a", "x"), ("b", "y"), ("c", "z"), ("later", "y")):
        run = desk.managed(name)
        run.do("price", resource=resource, undo={"tool": "restore", "args": {"sku": resource}})
        run.finish()
    for person, reason in (("lead", "A bad deploy"), ("oncall", "Agreed")):
        review = selection.review(desk.project, selection.Selection(runs=["a", "b", "c"]))
        rollback = rollbacks.approve(desk.project, person, reason, review, review.plan.digest)
    desk.undo_all()

    report = read(operator, run=["a", "b"])

    assert "Status: 1 compensated, 1 not undone" in report[""]
    assert re.search(f"a 1 price x .* by its undo, in the rollback {rollback.id}", report["What was undone"])
    assert re.search("b 1 price y .* A later write to its resource is not undone", report["What stands"])
    decided = report["Who decided what, and why"]
    assert re.search(f"lead approved the rollback {rollback.id}.*“A bad deploy”.*oncall confirmed.*in 2 runs", decided)
    assert re.search('covers 1 run outside this report First approved by: lead.*restore\\(sku="x"\\)', decided)


def test_an_erased_write_is_not_said_to_have_declared_no_undo(site, operator):
    go_silent(site, "order")
    erase.erase_run(site.run(), "privacy", "On request")

    stands = read(operator, run="order")["What stands"]

    assert (stands.count("erased, with any undo that it had"), "no undo declared" in stands) == (2, False)


def test_the_report_of_a_run_that_fails_verification_says_so_first(site, operator, monkeypatch, settings, tmp_path):
    settings.AFTERLOG_HOME = tmp_path
    go_silent(site, "order", "other")
    Step.objects.filter(run=site.run(), name="charge").update(title="cents 1")
    finding = "Run order has rows that differ from its events: the title of step charge."

    assert f"this run fails verification, so do not rely on this report. {finding}" in read(operator, run="order")[""]
    assert "verification" not in read(operator, run="other")[""]

    scheduled_verify.request(site.project)
    scheduled_verify.carry_out(site.project.pk)
    assert re.search(f"some of these runs fails verification.*{finding}", read(operator, **SILENT)[""])
    monkeypatch.setattr(proof, "MOST_VERIFIED", 1)
    assert re.search(f"The project failed its verification of .*{finding}", read(operator, run="order")[""])


def test_a_record_that_cannot_be_read_still_gives_a_report_that_says_so(site, operator):
    go_silent(site, "order")
    forged = Event.objects.get(type="lapse")
    forged.seq, forged.record = 99, "no JSON"
    forged.save(force_insert=True)

    assert re.search("fails verification.*too damaged", read(operator, run="order")[""])


def test_a_space_after_a_pasted_name_is_ignored(site, operator):
    go_silent(site, "order")
    for query in ({"run": "order "}, {"agent": " packer ", "cause": "lease_expired"}):
        assert "Run: order " in read(operator, **query)[""]
    assert 'href="/p/shop/runs/order"' in operator.get("/p/shop/report", {"run": "order "}).text


def test_a_probe_s_result_is_left_out_like_any_other(site, operator):
    site.send(*scenes.call("order", "charge", outcome="unknown", agent="packer", probe={"tool": "find_charge"}))
    site.execute("applied", result={"card_holder": "only in the result"})
    report = fetch(operator, run="order")
    assert ("Probe" in report, "only in the result" in report) == (True, False)
