"""The abort budget's route, page and CSV, on a ledger whose figures are worked out by hand."""

import csv
import io
import re
import time

import pytest
from django.test import Client

from ledger.accounts import api_keys, users
from ledger.core.rules.recovery import decisions
from ledger.decisions import single
from tests.support.pages import Site, words
from tests.support.scenes import call

FIGURES = ("reasoning_seconds", "discarded_cost", "discarded_tokens", "writes_preserved", "human_repairs")


def used(tokens):
    return {"usage": {"tokens": tokens, "cost": tokens / 1000, "seconds": tokens / 100}}


def event(kind, run, **fields):
    return {"type": kind, "run": run, "attempt": 1, **fields}


def start(run, **fields):
    return {"type": "start", "run": run, "agent": "editor", **fields}


def conflict(run, action="retry", cause="stale page", **fields):
    return event("conflict", run, action=action, cause=cause, **fields)


def figures(item):
    return tuple(item[name] for name in FIGURES)


@pytest.fixture
def get(site):
    key = api_keys.create_key(site.project, "viewer", "test", users.ensure_user("reader"))
    return lambda **query: Client().get("/api/v1/abort-budget", query, headers={"Authorization": f"Bearer {key}"})


@pytest.fixture
def budget(get):
    return lambda **query: {item["name"]: item for item in get(**query).json()["items"]}


@pytest.fixture
def history(site):
    site.send(
        start("crashed", policy="whole", title="Edit the index"),
        event("usage", "crashed", **used(100)),  # kept by the commit that follows
        *call("crashed", "a", attempt=1, **used(200)),  # stands
        *call("crashed", "b", outcome="error", attempt=1, **used(400)),  # discarded
        conflict("crashed", sources={"index": 7}, **used(800)),  # discarded
        conflict("crashed", "no_write", "already there", **used(1600)),  # kept
        event("intent", "crashed", step="c", tool="mail", **used(3200)),  # orphaned, and then found to stand
        event("usage", "crashed", **used(6400)),  # lost with the process
    )
    site.lapse("crashed")
    single.decide(site.run("crashed"), decisions.repair, "oncall", "It is in the outbox", "c", "applied")
    site.send(
        *(start("mended", policy="units"), conflict("mended", "reread", **used(100))),
        *(*call("mended", "a", attempt=1), event("finish", "mended", outcome="ok", **used(200))),
        *(start("smooth", policy="units"), *call("smooth", "a", attempt=1, **used(900))),
        event("finish", "smooth", outcome="ok"),
        start("idling", policy="quiet"),
    )
    site.send(
        *(start("halted", agent="packer"), event("usage", "halted", **used(500))),
        event("checkpoint", "halted", state=1),
        event("finish", "halted", outcome="halted", **used(50)),
    )


def test_the_figures_are_those_worked_out_by_hand(history, budget):
    policies = budget(by="policy")
    assert {name: figures(item) for name, item in policies.items()} == {
        "whole": (127, 7.6, 400 + 800 + 6400, 2, 1),
        "units": (3, 0.1, 100, 1, 0),
        "quiet": (0, 0, 0, 0, 0),
        None: (5.5, 0.05, 50, 0, 0),
    }
    assert {
        name: (one["attempts"], one["runs"], one["completed"], one["actions"]) for name, one in policies.items()
    } == {
        "whole": (1, 1, 0, {"retry": 1, "no_write": 1}),
        "units": (1, 2, 2, {"reread": 1}),
        "quiet": (0, 1, 0, {}),
        None: (1, 1, 0, {}),
    }


def test_causes_and_agents_divide_the_same_attempts(history, budget):
    expected = [(130, 7.7, 7700, 3, 1), (5.5, 0.05, 50, 0, 0)]
    causes, agents = budget(by="cause"), budget(by="agent")
    assert [figures(causes["stale page"]), figures(causes["halted"])] == expected
    assert [figures(agents["editor"]), figures(agents["packer"])] == expected
    assert (causes["stale page"]["runs"], agents["editor"]["runs"]) == (2, 4)


def test_an_attempt_tells_its_task_sources_cause_and_action(history, budget):
    attempts = budget(by="attempt")
    assert list(attempts) == ["halted/1", "mended/1", "crashed/1"]
    crashed = attempts["crashed/1"]
    assert (crashed["title"], crashed["cause"], crashed["outcome"]) == ("Edit the index", "stale page", "lease_expired")
    assert [(one["cause"], one["action"], one["sources"]) for one in crashed["conflicts"]] == [
        ("stale page", "retry", {"index": 7}),
        ("already there", "no_write", {}),
    ]


def test_a_write_that_is_undone_moves_from_preserved_to_discarded(history, site, budget):
    single.decide(site.run("crashed"), decisions.repair, "oncall", "Reverted by hand", "a", "undone")
    assert figures(budget(run="crashed")["whole"]) == (127, 7.8, 7800, 1, 2)


def test_filters_narrow_it_and_other_projects_stay_out(history, budget):
    Site("other").send(start("theirs", policy="whole"), conflict("theirs", **used(100)))
    assert budget()["whole"]["actions"] == {"retry": 1, "no_write": 1}
    middle = budget(by="attempt")["mended/1"]["started_at"]
    for query, expected in [
        ({"policy": "units"}, ["mended/1"]),
        ({"policy": ""}, ["halted/1"]),
        ({"agent": "packer"}, ["halted/1"]),
        ({"cause": "stale page"}, ["mended/1", "crashed/1"]),
        ({"run": "crashed"}, ["crashed/1"]),
        ({"since": middle}, ["halted/1", "mended/1"]),
        ({"until": middle}, ["crashed/1"]),
        ({"since": time.time() + 60}, []),
    ]:
        assert list(budget(by="attempt", **query)) == expected, query


def test_an_observed_run_counts_as_attempt_zero(site, budget):
    site.send({"type": "conflict", "run": "hooked", "cause": "lock", "action": "abandon", **used(100)})
    item = budget(by="attempt", since=time.time() - 600)["hooked/0"]
    assert (item["discarded_tokens"], item["actions"]) == (100, {"abandon": 1})


@pytest.mark.parametrize("by", ["policy", "agent", "cause", "attempt"])
def test_pages_add_up_to_the_whole_list(history, get, by):
    items, cursor = [], ""
    while cursor is not None:
        answer = get(by=by, limit=1, cursor=cursor).json()
        items, cursor = items + answer["items"], answer["next"]
    assert items == get(by=by).json()["items"] != []


@pytest.mark.parametrize("query", [{"by": "score"}, {"since": "lately"}, {"cause": "a\0"}, {"cursor": "x"}])
def test_a_bad_parameter_is_named(get, query):
    answer = get(**query)
    assert answer.status_code == 422
    assert next(iter(query)) in answer.json()["detail"]


def test_the_page_compares_policies_and_leads_down_to_their_attempts(history, site, operator):
    page = operator.get(f"{site.base}/abort-budget")
    assert "Discarded cost $7.75 7,750 tokens" in words(page, 'id="figures"', "</section>")
    totals = words(page, 'id="totals"', "</table>")
    assert "whole 1 attempt · 1 no_write · 1 retry 0 of 1 127.0 s $7.60 (7,600 tokens) 2 1" in totals
    assert "quiet 0 attempts 0 of 1" in totals
    assert "<title>whole: 127.0 s, from " in page.text
    assert 'href="?policy=whole"' in page.text

    attempts = words(operator.get(f"{site.base}/abort-budget?policy=whole"), 'id="attempts"', "</table>")
    assert re.search(r"Edit the index .* stale page retry index@7 already there no_write", attempts)
    assert "mended" not in attempts


def test_an_empty_or_mangled_page_still_opens(site, operator):
    assert "Nothing has been aborted yet" in words(operator.get(f"{site.base}/abort-budget?by=x&skip=-1&within=y"))
    assert "No aborted attempt matches" in words(operator.get(f"{site.base}/abort-budget?cause=%00"))
    assert Client().get(f"{site.base}/abort-budget.csv").status_code == 302


def test_the_page_is_bounded_whatever_the_ledger_holds(site, operator, budget, django_assert_max_num_queries):
    for number in range(30):
        run = f"run-{number}"
        site.send(start(run, policy=f"policy-{number}"), *[conflict(run, **used(1))] * (12 if number == 29 else 1))
    with django_assert_max_num_queries(18):
        page = operator.get(f"{site.base}/abort-budget")
    assert page.text.count('scope="row"') == 20 + 25
    assert "And 2 more conflicts" in words(page)
    assert words(operator.get(f"{site.base}/abort-budget?skip=25"), 'id="attempts"').count("Attempt 1") == 5


def test_agent_text_is_inert_in_the_page_and_the_csv(site, operator):
    site.send(
        start("-2+3", title='=HYPERLINK("x")', policy="@SUM(A1);+1", agent="<b>bold"),
        conflict("-2+3", cause=" \t=1+1", sources={"<i>\ud800\0": "=2", "db": "postgres://u:hunter22@db"}, **used(100)),
    )
    page = operator.get(f"{site.base}/abort-budget?by=agent")
    assert "<b>bold" not in page.text
    assert "&lt;i&gt;" in page.text

    def rows(by):
        text = b"".join(operator.get(f"{site.base}/abort-budget.csv?by={by}").streaming_content).decode("utf-8-sig")
        return list(csv.DictReader(io.StringIO(text)))

    (row,) = rows("attempt")
    assert "postgres://u:" in row["conflicts"]
    assert "hunter22" not in row["conflicts"] + page.text
    assert (row["run"], row["title"], row["cause"]) == ("'-2+3", '\'=HYPERLINK("x")', "'=1+1")
    assert [(one["name"], one["discarded_tokens"]) for one in rows("policy")] == [("'@SUM(A1);'+1", "100")]
