import re
import time

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from dashboard.views.runs import PAGE
from ledger.models import Pulse
from tests.support.pages import words
from tests.support.scenes import call


def names(response):
    return re.findall(r'class="name clip" href="/p/shop/runs/([^"]*)"', response.text)


@pytest.fixture
def mixed(site):
    site.begin("waiting")
    site.send({"type": "hold", "run": "waiting", "attempt": 1, "reason": "Rate limited"})
    site.begin("untouched", writes=())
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


def test_the_inbox_makes_no_query_for_each_run(site, mixed, operator):
    def cost():
        with CaptureQueriesContext(connection) as queries:
            inbox = operator.get("/p/shop/")
        return len(queries), inbox

    few, _ = cost()
    for number in range(30):
        site.kill(f"killed-{number}")
    many, inbox = cost()
    assert many == few
    assert "the oldest 25 of 31" in words(inbox)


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
    assert names(operator.get("/p/shop/runs" + older)) == ["r1", "r0"]
