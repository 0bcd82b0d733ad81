"""Getting about in a run: find, zoom, the minimap, the jumps between problems, batches and related runs."""

import re
from html import unescape
from itertools import groupby

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from dashboard.run_page.minimap import CELLS
from dashboard.run_page.waterfall import WINDOW
from tests.support.pages import tools, words
from tests.support.scenes import call

RUN = "/p/shop/runs/order"


def calls(number, run="order", outcomes=None):
    outcomes = outcomes or {}
    return [event for n in range(number) for event in call(run, f"s{n}", f"t{n}", outcomes.get(n, "ok"))]


def keyed(page, key):
    return unescape(re.search(rf'href="([^"]*)"[^>]* data-key="{re.escape(key)}"', page.text)[1])


def selected(page):
    return re.search(r'data-tool="([^"]*)" aria-current', page.text)[1]


def cells(page):
    found = re.findall(r'<a tabindex="-1" href="([^"]*)".*?class="tone-(\w+)', page.text)
    return [(tone, unescape(url)) for url, tone in found]


@pytest.mark.parametrize(
    ("query", "shown"),
    [
        ({"find": "RESER"}, ["reserve"]),
        ({"find": "900"}, ["charge"]),
        ({"find": "#2"}, ["label"]),
        ({"find": "l", "show": "planned"}, ["mail"]),
        ({"find": "%"}, []),
    ],
)
def test_find_goes_by_tool_title_and_number_within_the_filter(site, operator, query, shown):
    site.kill()
    assert tools(operator.get(RUN, query)) == shown


def test_selecting_a_step_and_zooming_keep_the_rest_of_the_view(site, operator):
    site.kill()
    page = operator.get(RUN, {"show": "writes", "find": "e", "zoom": 2, "step": "label"})
    assert f'href="{RUN}?show=writes&amp;find=e&amp;zoom=2&amp;step=reserve"' in page.text
    assert keyed(page, "+") == f"{RUN}?show=writes&find=e&zoom=4&step=label"
    assert keyed(page, "-") == f"{RUN}?show=writes&find=e&step=label"


def test_zoom_widens_the_bars_around_the_selected_step_and_points_to_the_others(site, operator):
    for n in range(10):
        intent, receipt = call("order", f"s{n}")
        site.send(intent | {"at": 1.7e9 + n}, receipt | {"at": 1.7e9 + n + 1})
    whole, close = (operator.get(RUN, {"step": "s5", "zoom": zoom}).text for zoom in ("", 4))
    widths = re.compile(r'class="try [^>]*width="([\d.]+)%"')
    assert widths.findall(whole) == ["9.0"] * 10
    assert widths.findall(close) == ["30.0", "36.0", "34.0"]
    assert re.findall(r'class="beyond"[^>]*>(.)', close) == [*"‹‹‹‹›››"]  # noqa: RUF001
    assert re.search(r'<text x="90.0%"[^>]*>10 s<', whole)


def test_a_parallel_batch_is_bracketed_and_in_order_of_number(site, operator):
    planned = [{"step": name, "tool": name, "batch": "one"} for name in "abc"]
    site.send({"type": "plan", "run": "order", "steps": planned})
    site.send(*(event for name in "acb" for event in call("order", name, name, batch="one")), *call("order", "d", "d"))
    page = operator.get(RUN)
    assert tools(page) == [*"abcd"]
    assert re.findall(r'class="step ?([^"]*)" href', page.text) == ["batched leads", "batched", "batched ends", ""]
    assert "3 in parallel" in words(page)


def test_the_minimap_of_a_long_run_shows_each_lone_problem_in_place_and_leads_to_it(site, operator):
    site.send(*calls(600, outcomes={151: "error", 452: "unknown"}))
    site.send({"type": "plan", "run": "order", "steps": [{"step": f"p{n}", "tool": "p"} for n in range(200)]})
    found = cells(operator.get(RUN, {"start": 0}))
    tones = [tone for tone, _ in found]
    assert len(found) == pytest.approx(CELLS, abs=3)
    for tone, number in (("bad", 151), ("doubt", 452)):
        assert tones.count(tone) == 1
        assert tones.index(tone) / len(found) == pytest.approx(number / 800, abs=0.02)
        assert selected(operator.get(dict(found)[tone])) == f"t{number}"
    assert set(tones[-24:]) == {"quiet"}


def test_the_minimap_is_green_only_where_steps_are_committed(site, operator):
    site.send({"type": "plan", "run": "order", "steps": [{"step": f"p{n}", "tool": "p"} for n in range(100)]})
    site.send(*calls(300, outcomes=dict.fromkeys(range(100, 200), "error")))
    site.send({"type": "receipt", "run": "next", "step": "s", "tool": "t", "outcome": "ok"})
    stretches = [(tone, len(list(same))) for tone, same in groupby(tone for tone, _ in cells(operator.get(RUN)))]
    assert stretches == [(tone, pytest.approx(CELLS / 4, abs=6)) for tone in ("good", "bad", "good", "quiet")]


def test_unstarted_steps_take_their_share_of_the_minimap_although_they_are_scattered(site, operator):
    site.send({"type": "plan", "run": "order", "steps": [{"step": f"s{n}", "tool": "t"} for n in range(600)]})
    site.send(*({"type": "receipt", "run": "order", "step": f"s{n}", "outcome": "ok"} for n in range(600) if n % 10))
    tones = [tone for tone, _ in cells(operator.get(RUN))]
    assert (len(tones) <= CELLS, tones.count("quiet") / len(tones)) == (True, pytest.approx(0.1, abs=0.03))


def test_a_paused_step_does_not_hide_the_committed_ones_of_its_cell(site, operator):
    site.send(*calls(900, outcomes=dict.fromkeys(range(9, 900, 10), "paused")))
    assert [tone for tone, _ in cells(operator.get(RUN))].count("quiet") <= 1


def test_the_jumps_go_round_the_problems_across_windows_and_filters(site, operator):
    site.send(*calls(2 * WINDOW, outcomes={3: "error", 200: "error", 290: "unknown"}))
    page = first = operator.get(RUN, {"step": "s0", "show": "committed"})
    visited = []
    for key in "nnnnpp":
        page = operator.get(keyed(page, key))
        visited.append(selected(page))
    assert visited == ["t3", "t200", "t290", "t3", "t290", "t200"]
    assert selected(operator.get(keyed(first, "o"))) == "t290"


def test_a_parent_and_its_child_name_each_other_with_their_status(site, operator):
    site.kill(title="The order")
    site.send({"type": "start", "run": "helper", "parent": "order", "title": "The label"})
    assert "active The label" in words(operator.get(RUN), 'id="family"', "</nav>")
    assert "child of The order ! interrupted" in words(operator.get("/p/shop/runs/helper"))


def test_a_long_runs_page_takes_a_fixed_number_of_queries(site, operator):
    counts = []
    for run, size in (("smaller", 2 * WINDOW), ("larger", 8 * WINDOW)):
        site.send(*calls(size, run, {size // 2: "unknown"}))
        with CaptureQueriesContext(connection) as queries:
            assert selected(operator.get(f"/p/shop/runs/{run}")) == f"t{size // 2}"
        counts.append(len(queries))
    assert counts[0] == counts[1] < 50


def test_repeats_stored_answers_and_divergences_are_told_in_words(site):
    def ask(attempt, tool, **fields):
        (answer,) = site.send({"type": "intent", "run": "order", "attempt": attempt, "tool": tool, **fields})
        if answer["decision"] == "go":
            site.send({"type": "receipt", "run": "order", "step": answer["step"], "outcome": "ok"})

    site.send({"type": "start", "run": "order", "resume": "auto"})
    for tool in ("unlock", "unlock", "lock", "unlock"):
        ask(1, tool)
    site.send({"type": "finish", "run": "order", "attempt": 1, "outcome": "failed"}, {"type": "start", "run": "order"})
    ask(2, "unlock")
    site.send({"type": "finish", "run": "order", "attempt": 2, "outcome": "ok"})

    page = site.person("viewer").get(RUN)
    assert tools(page) == ["unlock", "lock", "unlock"]
    for told in (
        "Stopped a call like step 1",
        "repeat",
        "Answered from step 1",
        "It asked for step 1 (unlock) again, but not for step 2 (lock) and step 3 (unlock)",
    ):
        assert told in words(page)
