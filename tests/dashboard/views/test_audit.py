import csv
import io
import re
from html import unescape

import pytest
from django.db import connection
from django.test import Client
from django.test.utils import CaptureQueriesContext

from dashboard.views.audit.log import PAGE
from ledger.accounts import api_keys
from ledger.core.event_types import DECISIONS
from ledger.core.rules import decisions
from ledger.decisions import single
from ledger.models import Event
from ledger.reads import audit_log, serializers
from ledger.web import paging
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
    assert set(re.findall(r'<option value="(\w+)"', menu)) == set(DECISIONS)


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
