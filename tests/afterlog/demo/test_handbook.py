"""The handbook's workers race under each policy, and the abort budget says what the manual says."""

import re
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

from afterlog.demo.agents import handbook
from afterlog.demo.wiki import Wiki
from afterlog_client import AlreadyDone
from tests.support import manual

pytestmark = pytest.mark.extended

MANUAL = manual.page("docs/how-to/abort-budget.md")
FIGURES = ("reasoning_seconds", "discarded_cost", "discarded_tokens", "writes_preserved", "human_repairs")
WINNERS = ("support", "shipping", "billing")


@pytest.fixture
def project(server, monkeypatch, tmp_path):
    project = server.new_project()
    monkeypatch.setenv("AFTERLOG_URL", server.url)
    monkeypatch.setenv("AFTERLOG_KEY", project.keys["agent"])
    monkeypatch.setenv("AFTERLOG_SPOOL", str(tmp_path / "spool"))
    monkeypatch.setenv("DEMO_FILES", str(tmp_path))
    monkeypatch.setattr(handbook.log, "_outboxes", {})
    return project


def race(policy, monkeypatch):
    """In each round, all who are left have read the index before the next of `WINNERS` writes it."""
    rounds = {team: enumerate(WINNERS) for team in WINNERS}
    have_read = [threading.Barrier(len(WINNERS) - number, timeout=60) for number in range(len(WINNERS))]
    finished = {team: threading.Event() for team in WINNERS}

    def draft(team, page):
        if page == "index":
            number, winner = next(rounds[team])
            have_read[number].wait()
            assert team == winner or finished[winner].wait(60)
        return "Text."

    def worker(team):
        with suppress(AlreadyDone):
            while True:
                handbook.work(f"first.{policy}.{team}", 60)
        finished[team].set()

    monkeypatch.setattr(handbook, "draft", draft)
    (wiki := Wiki(f"first.{policy}")).create()
    with ThreadPoolExecutor(len(WINNERS)) as pool:
        list(pool.map(worker, WINNERS))
    return wiki


def test_three_policies_cost_what_was_worked_out_on_paper(project, monkeypatch):
    for policy in handbook.POLICIES:
        wiki = race(policy, monkeypatch)
        assert {team: wiki.sections(team) for team in WINNERS} == {
            team: sorted(pages) for team, pages in handbook.PAGES.items()
        }

    items = {item["name"]: item for item in project.viewer.get("/abort-budget", by="policy").json["items"]}
    # Shipping loses once and billing twice. Each has three pages, and a draft is 1.5 s, 0.018 and 1,200 tokens.
    assert {name: tuple(item[figure] for figure in FIGURES) for name, item in items.items()} == {
        # Three attempts end, each with three drafts and nothing written.
        "retry-whole": (13.5, 0.162, 10_800, 0, 0),
        # Two attempts go on, with four and five drafts. Three are lost, and six pages stand.
        "small-units": (13.5, 0.054, 3_600, 6, 0),
        # As the first, and each of the three retracts two pages at 0.5 s.
        "compensate": (16.5, 0.162, 10_800, 0, 0),
    }
    assert {
        name: (item["attempts"], item["completed"], item["runs"], item["actions"]) for name, item in items.items()
    } == {
        "retry-whole": (3, 3, 3, {"retry": 3}),
        "small-units": (2, 3, 3, {"reread": 3}),
        "compensate": (3, 3, 3, {"abandon": 3}),
    }
    for name, item in items.items():
        figures = "{reasoning_seconds} s | {discarded_tokens:,} | {writes_preserved} | {human_repairs} |".format(**item)
        assert re.search(rf"^\| `{name}` .* {re.escape(figures)}$", MANUAL, re.MULTILINE)

    (billing,) = project.viewer.get("/abort-budget", by="attempt", run="first.small-units.billing").json["items"]
    assert [conflict["sources"] for conflict in billing["conflicts"]] == [{"index": 1}, {"index": 2}]
