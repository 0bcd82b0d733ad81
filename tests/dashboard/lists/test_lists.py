import re
import time

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from dashboard.lists import run_rows
from dashboard.views.runs import PAGE
from ledger.models import Pulse, Run
from ledger.reads.finding import search
from tests.support.pages import words
from tests.support.scenes import call


def names(response):
    return re.findall(r'class="name clip" href="/p/shop/runs/([^"]*)"', response.text)


@pytest.fixture
def mixed(site):
    site.begin("waiting")
    site.send({"type": "hold", "run": "waiting", "attempt": 1, "reason": "Rate limited"})
    site.begin("untouched", writes=(), agent="sorter", labels={"tier": "Gold", "shop": 7, "api_key": "hunter2"})
    site.lapse("untouched")
    site.begin("half")
    site.finish("halted", "half")
    site.kill("killed")
    site.send(*call("working", "pay", "wire_money", agent="treasurer", key="invoice:77", parent="half"))


def test_the_inbox_lists_the_worst_first_and_leaves_out_healthy_runs(mixed, operator):
    inbox = operator.get("/p/shop/")
    assert names(inbox) == ["killed", "half", "untouched", "waiting"]
    assert "3 runs need a person" in words(inbox)
    assert "Rate limited" in words(inbox, 'id="held"')


@pytest.mark.extended
@pytest.mark.parametrize(("url", "pinned"), [("/p/shop/", 26), ("/p/shop/runs", 18)])
def test_a_list_makes_no_query_for_each_run(site, mixed, operator, url, pinned):
    def cost():
        with CaptureQueriesContext(connection) as queries:
            operator.get(url)
        return len(queries)

    few = cost()
    for number in range(30):
        site.kill(f"killed-{number}", agent=f"agent-{number // 2 if number < 6 else number}", parent="half")
    assert few == cost() == pinned
    assert "These are the oldest 25." in words(operator.get("/p/shop/"))


def test_counts_stop_at_a_cap_and_say_so(mixed, operator, monkeypatch):
    monkeypatch.setattr(run_rows, "MOST_COUNTED", 2)
    inbox = operator.get("/p/shop/")
    assert '<span class="count">2+</span>' in inbox.text
    assert "1 active · 1 held · 0 completed" in words(inbox)


@pytest.mark.parametrize(("silence", "warned"), [(0, False), (600, True)])
def test_a_banner_says_when_no_worker_is_alive(mixed, operator, silence, warned):
    Pulse.objects.update_or_create(pk=1, defaults={"seen_at": time.time() - silence, "up_since": 0})
    for url in ("/p/shop/", "/p/shop/runs/killed"):
        assert ("No worker is running" in words(operator.get(url))) is warned


@pytest.mark.parametrize(
    ("query", "found"),
    [
        ({"q": "wire_money"}, ["working"]),
        ({"q": "invoice:77"}, ["working"]),
        ({"agent": "treasurer"}, ["working"]),
        ({"parent": "half"}, ["working"]),
        ({"label": "tier=Gold"}, ["untouched"]),
        ({"label": "shop=7"}, ["untouched"]),
        ({"label": "tier"}, ["untouched"]),
        ({"label": "tier=gold"}, []),
        ({"label": "tier=Go"}, []),
        ({"status": "held", "within": "hour"}, ["waiting"]),
        ({"status": "attention"}, ["killed", "half", "untouched"]),
        ({"status": "held", "agent": "treasurer"}, []),
        ({"status": "held", "q": "\0", "before": "soon"}, ["waiting"]),
    ],
)
def test_the_run_list_searches_and_filters(mixed, operator, query, found):
    assert names(operator.get("/p/shop/runs", query)) == found


def test_a_run_that_arrives_between_pages_shifts_nothing(site, operator):
    site.send(*(event for number in range(PAGE + 2) for event in call(f"r{number}", "charge")))
    older = re.search(r'href="([^"]*)" rel="next"', operator.get("/p/shop/runs").text)[1]
    site.send(*call("newest", "charge"))
    assert names(operator.get("/p/shop/runs" + older.replace("&amp;", "&"))) == ["r1", "r0"]


def test_the_run_list_filters_by_when_a_run_started(site, operator):
    for day in range(1, 6):
        site.send(*call(f"day{day}", "charge"))
        Run.objects.filter(name=f"day{day}").update(started_at=(day - 1) * 86400 + 60)
    site.send(*call("today", "charge"))
    between = {"since": "1970-01-02T00:01", "until": "1970-01-04T00:01"}
    assert names(operator.get("/p/shop/runs", between)) == ["day3", "day2"]
    assert names(operator.get("/p/shop/runs", {"within": "week"})) == ["today"]


def test_the_run_list_links_parents_children_and_labels_and_offers_each_agent(mixed, operator):
    page = operator.get("/p/shop/runs").text
    assert '<a href="/p/shop/runs/half">child of half</a>' in page
    assert '<a href="?parent=half">1 child run</a>' in page
    assert '<a href="?label=tier%3DGold" ' in page
    assert '<a href="?label=api_key" ' in page
    assert "hunter2" not in page
    assert re.findall(r'<option value="(packer|sorter|treasurer)"', page) == ["packer", "sorter", "treasurer"]


def test_a_search_finds_old_runs_by_a_whole_key_and_reads_the_rest_when_asked(site, operator, monkeypatch):
    monkeypatch.setattr(search, "RECENT", 2)
    for number in range(5):
        site.send(*call(f"r{number}", "pay", "wire_money", key=f"invoice:{number}", resource=f"cus_{number}"))
    for whole in ("r0", "invoice:0", "cus_0"):
        assert names(operator.get("/p/shop/runs", {"q": whole})) == ["r0"]
    recent = operator.get("/p/shop/runs", {"q": "wire"})
    assert names(recent) == ["r4", "r3"]
    every = re.search(r'href="([^"]*)">Search every run', recent.text)[1].replace("&amp;", "&")
    assert names(operator.get("/p/shop/runs" + every)) == ["r4", "r3", "r2", "r1", "r0"]
