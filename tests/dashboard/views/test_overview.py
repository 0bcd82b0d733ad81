"""The Overview and the run list, and the same questions put to the API."""

import re
import time
from html import unescape
from urllib.parse import urlsplit

import pytest
from django.db import connection
from django.test import Client

from afterlog.api import api
from dashboard.views import runs as run_list
from ledger import rollup
from ledger.accounts import api_keys
from ledger.audit import seals
from ledger.audit.rebuild import rebuild
from ledger.core import payload_fields
from ledger.core.rules.recovery import decisions
from ledger.decisions import single
from ledger.models import Run
from ledger.reads.figures import uncounted
from ledger.reads.finding import run_order, search
from tests.support import stored
from tests.support.pages import words
from tests.support.scenes import call

RUNS = "/p/shop/runs"


def names(response):
    return re.findall(r'class="name clip" href="/p/shop/runs/([^"]*)"', response.text)


def links(response, pattern):
    return [unescape(found) for found in re.findall(pattern, response.text)]


def write(site, run, outcome="ok", tool="pay", step="s", **fields):
    intent = {"type": "intent", "run": run, "step": step, "tool": tool, "undo": {"tool": "back"}} | fields
    site.send(intent, {"type": "receipt", "run": run, "step": step, "outcome": outcome})


@pytest.fixture
def ask(site):
    token = api_keys.create_key(site.project, "admin", "test")
    client = Client(headers={"Authorization": f"Bearer {token}"})
    return lambda path, **query: client.get(f"/api/v1{path}", query or None)


def listed(answer):
    assert answer.status_code == 200, answer.text
    return [item["run"] for item in answer.json()["items"]]


@pytest.fixture
def troubled(site):
    site.kill("killed")
    single.decide(site.run("killed"), decisions.repair, "oncall", "Asked the bank", "charge", "applied")
    write(site, "fine", agent="packer", labels={"a=b": "c", "tier": "gold"})
    write(site, "flaky", "error", "mail")
    write(site, "flaky", "error", "mail", step="again")
    write(site, "flaky", step="last", labels={"tier": "gold"})
    rollup.count(site.project)


def test_each_number_opens_exactly_its_runs_on_the_page_and_in_the_api(troubled, operator, ask):
    page = operator.get("/p/shop/overview")
    numbers = {label: url for url, label in re.findall(r'href="([^"]*)" aria-label="([^"]*)"', page.text)}
    expected = {
        "5 writes": ["flaky", "fine", "killed"],
        "2 failures": ["flaky"],
        "1 orphan": ["killed"],
        "2 failed: mail": ["flaky"],
        "2 failed: no agent": ["flaky"],
        "1 orphaned: charge": ["killed"],
        "1 orphaned: packer": ["killed"],
        "1 decided after under 1 min": ["killed"],
    }
    assert {label for label in numbers if " from " not in label} == set(expected)
    for label, runs in expected.items():
        url = unescape(numbers[label])
        assert names(operator.get(url)) == listed(ask(f"/runs?{urlsplit(url).query}")) == runs
    (bar,) = [unescape(url) for label, url in numbers.items() if label.startswith("1 orphan from")]
    assert names(operator.get(bar)) == ["killed"]
    assert "Only runs that had an orphan from" in words(operator.get(bar))

    figures = ask("/overview").json()
    assert figures["totals"] == {"writes": 5, "failures": 2, "orphans": 1, "undos": 0, "approvals": 0}
    assert figures["tools"][0] == {"name": "mail", "failures": 2, "orphans": 0}
    assert (figures["runs"]["decided"], figures["behind"], figures["seconds"]) == (1, False, 3600)
    assert ask("/overview", until=time.time() - 7200).json()["totals"]["writes"] == 0


def test_the_page_says_when_it_is_behind(site, operator):
    write(site, "new")
    assert "These figures are behind" in words(operator.get("/p/shop/overview"))
    assert "Counting is behind" in words(operator.get(RUNS, {"had": "writes"}))
    rollup.count(site.project)
    assert "behind" not in words(operator.get("/p/shop/overview"))


@pytest.mark.parametrize(
    "period",
    [
        {"since": "0001-01-01T00:00", "until": "9999-12-31T23:59"},
        {"since": "9999-12-31T23:59"},
        {"until": "0001-01-01T00:00"},
        {"since": "2020-01-02T00:00", "until": "2020-01-01T00:00"},
    ],
)
def test_no_period_breaks_a_page_or_a_route(troubled, operator, ask, period):
    had = {"had": "writes"} | {f"had_{name}": at for name, at in period.items()}
    for path, query in (("/overview", period), ("/runs", period), ("/runs", had)):
        assert operator.get(f"/p/shop{path}", query).status_code == 200
        assert ask(path, **query).status_code in (200, 422)


def test_the_abort_budget_is_a_tab_and_counts_a_repair_in_an_attempt_that_ended_well(site, operator, ask):
    site.send({"type": "start", "run": "order"}, *call("order", "pay", attempt=1))
    site.finish("ok")
    single.decide(site.run(), decisions.repair, "oncall", "Asked the bank", "pay", "applied")
    page = operator.get("/p/shop/abort-budget")
    assert "Activity Abort budget The abort budget is what it costs" in words(page)
    assert 'aria-current="true">Overview</a>' in page.text
    (item,) = ask("/abort-budget", by="attempt", within="hour").json()["items"]
    assert (item["cause"], item["outcome"], item["human_repairs"]) == ("repair", "ok", 1)


@pytest.mark.parametrize("counted", ["never", "partly", "too little"])
def test_each_order_pages_through_every_run_once(site, operator, monkeypatch, counted):
    monkeypatch.setattr(run_list, "PAGE", 3)
    for number in range(7):
        for step in range(1 + number % 3):
            write(site, f"r{number}", step=f"s{step}", **({"agent": f"a{number % 2}"} if number else {}))
    if counted != "never":
        rollup.count(site.project)
    if counted == "too little":
        monkeypatch.setattr(uncounted, "MOST_LISTED", 1)
    for step in range(4):
        write(site, "r0", step=f"later{step}")
    seals.seal(site.project)
    site.kill("killed")

    for sort in run_order.SORTS:
        column = run_order.COLUMNS[sort.removeprefix("-")]
        every = sorted(Run.objects.of(site.project).values_list(column, "id", "name"), reverse=sort.startswith("-"))
        found, following = [], [f"?sort={sort}"]
        while following:
            page = operator.get(RUNS + following[0])
            found, following = found + names(page), links(page, r'href="([^"]*)" rel="next"')
        assert found == [name for *_, name in every], sort


@pytest.mark.sqlite_only
@pytest.mark.extended
def test_the_database_does_no_more_for_these_pages_in_a_larger_project(site, operator, monkeypatch):
    monkeypatch.setattr(run_list, "PAGE", 3)
    monkeypatch.setattr(search, "MOST_CHARTED", 3)
    addresses = ["/p/shop/overview", *(f"{RUNS}?sort={sort}" for sort in run_order.SORTS)]

    def instructions(address):
        tens = []
        connection.connection.set_progress_handler(lambda: tens.append(1), 10)
        operator.get(address)
        connection.connection.set_progress_handler(None, 0)
        return 10 * len(tens)

    def with_more(numbers):
        site.send(*(event for number in numbers for event in call(f"r{number}", "pay")))
        seals.seal(site.project)
        rollup.count(site.project)
        return [instructions(address) for address in addresses]

    for address, few, many in zip(addresses, with_more(range(10)), with_more(range(10, 1010)), strict=True):
        assert many - few < 1000, address  # Under one for each new run.


def test_a_heading_sorts_and_then_reverses_and_keeps_the_filter(troubled, operator):
    (steps,) = links(operator.get(RUNS, {"label": "tier"}), r'href="([^"]*)">Steps')
    page = operator.get(RUNS + steps)
    assert names(page) == ["flaky", "fine"]
    (again,) = links(page, r'aria-sort="descending"><a href="([^"]*)">Steps')
    assert names(operator.get(RUNS + again)) == ["fine", "flaky"]


@pytest.mark.parametrize(
    ("query", "runs"),
    [
        ({"had": "failures"}, ["flaky"]),
        ({"had": "orphans", "had_part": "tool:charge", "sort": "steps"}, ["killed"]),
        ({"had": "writes", "label": "tier=gold", "agent": "packer"}, ["fine"]),
        ({"had": "writes", "had_until": "2001-01-01T00:00"}, []),
        ({"status": "attention", "within": "month"}, ["killed"]),
        ({"until": "1970-01-01T00:00"}, []),
        ({"label": "a=b=c"}, ["fine"]),
        ({"q": "pay"}, ["flaky"]),
        ({"q": "pay", "all": "1"}, ["flaky", "fine"]),
    ],
)
def test_undo_these_selects_the_listed_runs(troubled, operator, monkeypatch, query, runs):
    monkeypatch.setattr(search, "RECENT", 1)
    page = operator.get(RUNS, query)
    (undo,) = links(page, r'id="undo-these" href="([^"]*)"')
    planned = operator.get(undo).context["review"].plan.parts
    assert names(page) == runs
    assert sorted(part.run for part in planned) == sorted(runs)


def test_a_label_keeps_the_other_filters_and_may_have_an_equals_sign_in_its_name(troubled, operator):
    (odd,) = links(operator.get(RUNS, {"agent": "packer", "before": 999}), r'href="([^"]*)" title="a=b=c"')
    assert odd == "?agent=packer&label=a%3Db%3Dc"
    assert names(operator.get(RUNS + odd)) == ["fine"]


def test_a_long_list_of_agents_says_that_it_is_cut_and_takes_any_name(site, operator, monkeypatch):
    monkeypatch.setattr(search, "MOST_AGENTS", 2)
    for agent in "abc":
        assert "Only the first" not in operator.get(RUNS).text
        write(site, agent, agent=agent)
    assert "Only the first 2 agents are suggested" in words(operator.get(RUNS))
    assert '<input name="agent" value="c"' in operator.get(RUNS, {"agent": "c"}).text


@pytest.mark.parametrize("most", [2000, 0])
def test_a_bar_of_the_chart_sets_the_period(site, operator, monkeypatch, most):
    monkeypatch.setattr(search, "MOST_CHARTED", most)
    now = time.time()
    for name, days in (("old", 3), ("older", 3), ("new", 0)):
        monkeypatch.setattr("ledger.append.time", type("Clock", (), {"time": lambda days=days: now - days * 86400}))
        write(site, name)
    rollup.count(site.project)
    page = operator.get(RUNS, {"status": "active", "within": "week"})
    bars = re.findall(r'href="([^"]*)" aria-label="(\d+) runs? from', page.text)
    assert [(names(operator.get(RUNS + unescape(url))), number) for url, number in bars] == [
        (["older", "old"], "2"),
        (["new"], "1"),
    ]
    assert ("All runs, whatever the filter" in words(page)) == (not most)


def test_a_run_takes_only_so_many_labels_and_the_event_keeps_the_rest(site, monkeypatch):
    write(site, "order", labels={"a": 1, "b": 1, "c": 1})
    monkeypatch.setattr(payload_fields, "MOST_LABELS", 2)
    receipt = {"type": "receipt", "run": "order", "step": "t", "tool": "t", "outcome": "ok"}
    (answer,) = site.send(receipt | {"labels": {"c": 2, "late": "kept"}})
    assert "A run takes 2 labels, so it was not given late." in answer["warnings"][0]
    assert (site.run().labels, site.run().committed) == ('{"a":"1","b":"1","c":"2"}', 2)
    assert stored.payloads_with('"late":"kept"')
    assert rebuild(check=True) == []


def test_the_api_has_the_pages_filters(site, troubled, ask):
    site.kill("open")
    Run.objects.filter(name="killed").update(started_at=1000)
    assert listed(ask("/runs", until=2000)) == ["killed"]
    assert listed(ask("/runs", since="1971-01-01T00:00:00Z")) == ["open", "flaky", "fine"]
    assert listed(ask("/runs", within="day", status="attention")) == ["open"]
    assert listed(ask("/steps", state="orphaned")) == ["open"]
    assert [step["step"] for step in ask("/runs/flaky/steps", show="problems").json()["items"]] == ["s", "again"]
    assert [step["step"] for step in ask("/runs/flaky/steps", find="PAY").json()["items"]] == ["last"]
    assert "`had` must name a figure" in ask("/runs", had_part="tool:mail").json()["detail"]


def test_every_reading_route_refuses_a_parameter_that_it_would_ignore(troubled, ask):
    paths = [path for path, operations in api.get_openapi_schema()["paths"].items() if "get" in operations]
    assert len(paths) > 15
    for path in paths:
        answer = ask(re.sub(r"\{.*?\}", "fine", path.removeprefix("/api/v1")), agnet="packer")
        assert (answer.status_code, "`agnet` is no parameter" in answer.text) == (422, True), path
    assert "`status` is given 2 times" in ask("/runs?status=held&status=active").json()["detail"]
