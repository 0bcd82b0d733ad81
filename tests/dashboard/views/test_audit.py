import csv
import io
import json
import re
from html import unescape

import pytest
from django.db import connection
from django.test import Client
from django.test.utils import CaptureQueriesContext

from dashboard.views.audit.log import PAGE
from ledger.accounts import api_keys
from ledger.core.protocol.event_types import DECISIONS
from ledger.core.rules.recovery import decisions
from ledger.decisions import rollbacks, selection, single
from ledger.models import Event, Project
from ledger.reads import audit_log, serializers
from ledger.web import paging
from tests.support.desk import Clock, Desk
from tests.support.pages import Site, words

AUDIT = "/p/shop/audit"


@pytest.fixture
def viewer(site):
    return site.person("viewer")


def undo(site, reason="The customer left", run="order"):
    found = site.run(run)
    preview = single.preview(found, "compensate", "all")
    single.approve(found, "lead", reason, "compensate", "all", preview.digest)
    return preview


@pytest.fixture
def decided(site):
    site.kill()
    single.decide(site.run(), decisions.repair, "oncall", "The bank has it", "charge", "applied")
    return undo(site)


def listed(response):
    return words(response, 'id="acts"', "</ol>")


def link(response, label):
    found = re.search(rf'href="([^"]*)"[^>]*>{label}<', response.text)
    return found and unescape(found[1])


def sheet(client, **query):
    return list(csv.DictReader(io.StringIO(client.get(f"{AUDIT}.csv", query).getvalue().decode("utf-8-sig"))))


def api(site, role="viewer"):
    client = Client(headers={"Authorization": f"Bearer {api_keys.create_key(site.project, role, 'test')}"})
    return lambda **query: client.get("/api/v1/decisions", query).json()


def test_each_act_is_a_sentence_with_its_reason_links_and_place_in_the_chain(site, viewer, decided):
    response = viewer.get(AUDIT)

    repair = Event.objects.get(type="repair")
    assert re.search(
        "lead approved an undo of run order. The customer left .* "
        f"oncall marked step charge of run order as having happened. The bank has it seq {repair.seq} .*{repair.hash}"
        ".* test created the project",
        listed(response),
    )
    assert 'href="/p/shop/runs/order?step=charge"' in response.text


def test_the_page_offers_a_filter_for_every_type_of_decision(viewer):
    menu = re.search(r'<select[^>]* name="type".*?</select>', viewer.get(AUDIT).text, re.DOTALL)[0]
    assert set(re.findall(r'<option value="(\w+)"', menu)) == {*DECISIONS, "approval"}


def test_the_approved_preview_is_what_was_seen_though_the_run_has_moved_on(site, viewer, decided):
    site.execute()

    shown = words(viewer.get(link(viewer.get(AUDIT), "See what was approved")))

    assert re.search("Undo everything 1 .*charge .* 2 .*label .* 3 .*reserve", shown)
    assert decided.digest in shown
    assert api(site)(type="recovery")["items"][0]["preview"] == decided.fields()
    assert "no such approval" in words(viewer.get("/p/shop/runs/order/approved?seq=1"))


@pytest.mark.parametrize("reason", ["Too many", "Too many\ud800"])
def test_a_long_preview_is_paged_and_hides_no_reason(site, viewer, monkeypatch, reason):
    monkeypatch.setattr(audit_log, "HEAD", 2_000)
    site.begin(writes=[f"w{n}" for n in range(101)])
    site.finish("halted")
    undo(site, reason)

    assert "Too many" in listed(viewer.get(AUDIT))
    first = viewer.get("/p/shop/runs/order/approved")
    assert re.search("101 .*w0 .*101 to 101 of 101 steps", words(viewer.get(link(first, "Next"))))


def test_the_page_the_csv_and_the_api_filter_alike(site, viewer, decided):
    Site("rival").kill()
    get = api(site)
    moment = serializers.timestamp(Event.objects.get(type="recovery").recorded_at)
    for query, expected in [
        ({"actor": "oncall"}, ["repair"]),
        ({"type": "recovery"}, ["recovery"]),
        ({"run": "order"}, ["recovery", "repair"]),
        ({"run": " order ", "actor": "lead "}, ["recovery"]),
        ({"type": "approval"}, ["recovery"]),
        ({"run": "order", "since": moment}, ["recovery"]),
        ({"run": "order", "until": moment}, ["repair"]),
        ({"actor": "oncall", "type": "note"}, []),
    ]:
        items = get(**query)["items"]
        hashes = [item["hash"] for item in items]
        assert [item["type"] for item in items] == expected
        assert [row["hash"] for row in sheet(viewer, **query)] == hashes
        assert re.findall(r"\b[0-9a-f]{64}\b", listed(viewer.get(AUDIT, query))) == hashes
    assert "`type`" in get(type="intent")["detail"]
    mangled = {"type": "x", "since": "soon", "before": "\0/1", "run": "\0", "actor": "\0"}
    assert listed(viewer.get(AUDIT, mangled)) == listed(viewer.get(AUDIT))


def test_configuration_is_listed_for_people_and_not_for_agents(site, decided):
    newest = api(site)()["items"][0]

    assert (newest["run"], newest["change"], newest["details"]["role"]) == ("/project", "key_created", "viewer")
    assert [item["type"] for item in api(site, "agent")()["items"]] == ["recovery", "repair"]


def test_paging_neither_repeats_nor_skips_while_acts_arrive_and_costs_the_same(site, viewer, monkeypatch):
    monkeypatch.setattr(audit_log, "BATCH", 7)
    site.begin()
    with CaptureQueriesContext(connection) as few:
        viewer.get(AUDIT)
    expected = len(few)
    for number in range(PAGE + 5):
        single.decide(site.run(), decisions.note, "oncall", f"note-{number}")
    with CaptureQueriesContext(connection) as many:
        first = viewer.get(AUDIT, {"type": "note"})
    assert len(many) == expected
    single.decide(site.run(), decisions.note, "oncall", "note-99")
    second = viewer.get(AUDIT + link(first, "Older"))

    notes = [f"note-{number}" for number in reversed(range(PAGE + 5))]
    assert re.findall(r"note-\d+", listed(first) + listed(second)) == notes
    assert not link(second, "Older")
    assert [row["reason"] for row in sheet(viewer, type="note")] == ["note-99", *notes]


def test_a_page_of_heavy_decisions_ends_early_and_loses_none(site, monkeypatch):
    monkeypatch.setattr(paging, "MOST_WEIGHT", 2_500)
    site.begin()
    for size in (1_000, 1_000, 1_000, 3_000):
        single.decide(site.run(), decisions.note, "oncall", "x" * size)
    get, pages = api(site), [{"next": ""}]
    while pages[-1]["next"] is not None:
        pages.append(get(type="note", cursor=pages[-1]["next"]))

    assert [len(page["items"]) for page in pages[1:]] == [1, 2, 1]


def test_the_csv_tells_the_act_and_masks_and_defuses_the_reason(site, viewer, decided):
    single.decide(site.run(), decisions.note, "oncall", "=SUM(1) with password=hunter22")

    note, approval, *_ = sheet(viewer, run="order")

    assert (note["act"], note["reason"]) == ("oncall added a note to run order", "'=SUM(1) with password=••••••")
    assert approval["preview_digest"] == decided.digest
    assert "hunter22" not in viewer.get(AUDIT).text


def test_a_run_whose_id_ends_in_a_space_is_still_told_from_its_neighbour(site, viewer):
    for run in ("order", "order "):
        site.begin(run)
        single.decide(site.run(run), decisions.note, "oncall", f"On [{run}]")
    assert [row["reason"] for row in sheet(viewer, run="order ")] == ["On [order ]"]


def test_a_resume_and_a_verdict_keep_their_calls_after_the_step_ran_with_others(site, viewer):
    desk = Desk(site.project, Clock())
    run = desk.managed()
    run.plan(refund={"args": {"amount": 18400}}, mail={"args": {"to": "cus_81", "body": "Dear " + "x" * 99 + " end"}})
    run.finish("halted")
    run.resume()
    desk.gate(tool="refund", then="approve")
    for amount, approved in ((9900, True), (500, True)):
        desk.decide(run.ask("refund", args={"amount": amount}), approved)
        run.do("refund", "error", args={"amount": amount})
    desk.decide(run.ask("refund", args={"amount": 7}), approved=False)

    links = re.findall(r'href="([^"]*)"[^>]*>See what was', viewer.get(AUDIT).text)
    denied, later, earlier, resume = (words(viewer.get(url)) for url in links)

    assert re.search(r"1 .*refund\(amount=18400\).* 2 .*mail\(to=.*x end", resume)
    assert re.search("What was approved.*refund · it met the gate gate amount ?9900", earlier)
    assert re.search("amount ?500", later)
    assert re.search("What was denied.*amount ?7", denied)
    assert [row["type"] for row in sheet(viewer, type="approval")] == ["verdict", "verdict", "recovery"]


def test_all_approvals_include_the_first_of_two(site, viewer):
    Project.objects.update(second_person=True)
    site.project.refresh_from_db()
    site.begin()
    site.finish("halted")
    undo(site)
    review = selection.review(site.project, selection.Selection(agent="packer"))
    rollbacks.approve(site.project, "oncall", "A bad deploy", review, review.plan.digest)

    assert [row["change"] or row["type"] for row in sheet(viewer, type="approval")] == ["rollback_proposed", "proposal"]


@pytest.mark.parametrize(
    "damage", [None, {"facts": 4}, {"type": "recovery"}, {"run": "elsewhere"}, {"facts": {"kind": []}, "type": []}]
)
def test_an_unreadable_record_has_a_row_and_hides_no_other(site, viewer, monkeypatch, damage):
    monkeypatch.setattr(audit_log, "BATCH", 2)
    site.begin()
    for reason in ("First", "Second", "Third"):
        single.decide(site.run(), decisions.note, "oncall", reason)
    forged = Event.objects.filter(type="note").order_by("seq")[1]
    forged.seq, forged.recorded_at = 99, forged.recorded_at + 1e-7 * 5
    forged.record = json.dumps(json.loads(forged.record) | {"seq": 99} | damage) if damage else "no JSON"
    forged.save(force_insert=True)

    rows = [row["reason"] or row["type"] for row in sheet(viewer, run="order")]

    assert rows == ["Third", "unreadable", "Second", "First"]
    assert re.search("Third.*cannot be read.*seq 99.*Second.*First", listed(viewer.get(AUDIT)))
