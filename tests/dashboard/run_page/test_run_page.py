import re
from html import unescape

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from dashboard.run_page.waterfall import WINDOW
from ledger.decisions import single
from tests.support.pages import tools, words
from tests.support.scenes import call

RUN = "/p/shop/runs/order"


def calls(number, run="order", **fields):
    return [event for n in range(number) for event in call(run, f"s{n}", f"t{n}", **fields)]


def test_steps_are_in_order_of_starting_with_the_lapse_before_what_never_started(site, operator):
    site.kill()
    timeline = words(operator.get(RUN), 'id="rows"', "</ol>")
    order = ["Attempt 1", "committed reserve", "committed label", "orphaned charge", "lease lapsed", "planned mail"]
    assert sorted(order, key=timeline.index) == order


def test_the_blocking_step_is_selected_with_its_key_undo_and_evidence(site, operator):
    site.kill()
    panel = words(operator.get(RUN), 'id="panel"', "</aside>")
    assert site.step("charge").idempotency_key in panel
    assert "refund()" in panel
    order = ["Planned", "Intent granted, try 1", "went silent → orphaned", "What happened?"]
    assert sorted(order, key=panel.index) == order


@pytest.mark.parametrize(("show", "shown"), [("problems", ["charge"]), ("planned", ["mail"]), ("failed", [])])
def test_a_chip_filters_the_steps(site, operator, show, shown):
    site.kill()
    assert tools(operator.get(RUN, {"show": show})) == shown


def test_each_try_has_its_own_bar_and_a_long_wait_is_folded(site, operator):
    for at, outcome in ((1_700_000_000, "error"), (1_700_003_000, "ok")):
        intent, receipt = call("order", "charge", outcome=outcome)
        site.send(intent | {"at": at}, receipt | {"at": at + 2})
    page = operator.get(RUN)
    assert re.findall(r'class="try (\w+)', page.text) == ["failed", "committed"]
    assert "49 min idle" in words(page)


def test_a_log_without_times_shows_answers_in_place_of_bars(site, operator):
    refusal = {"type": "receipt", "run": "order", "step": "book", "tool": "book", "outcome": "error", "error": "Full"}
    site.send(*call("order", "find", "find", result='[{"seat": "4A", "price": 90}]', from_log=True), refusal)
    page = operator.get(RUN, {"step": "book"})
    assert 'class="track"' not in page.text
    assert "→ 4A, 90" in words(page)
    assert "The log reports: Full" in words(page)
    assert "known not to have happened" not in page.text


def test_the_windows_of_a_long_run_hold_every_step_once(site, operator):
    site.send(*calls(2 * WINDOW + 10))
    seen, url = [], f"{RUN}?start=0"
    while url:
        page = operator.get(url)
        seen += tools(page)
        later = re.search(r'id="later"><a href="([^"]*)"', page.text)
        url = later and unescape(later[1])
    assert seen == [f"t{n}" for n in range(2 * WINDOW + 10)]
    assert "t200" in tools(operator.get(RUN, {"step": "s200"}))


@pytest.mark.extended
@pytest.mark.parametrize("page", ["/runs/{}?start=0&step=s0", "/runs/{}/undo", "/runs?q={}"])
def test_a_pages_queries_and_bytes_do_not_grow_with_the_run(site, operator, page):
    costs = []
    for run, size in (("smaller", 2 * WINDOW), ("larger", 10 * WINDOW)):
        site.send(*calls(size, run, undo={"tool": "undo"}), {"type": "finish", "run": run, "outcome": "failed"})
        with CaptureQueriesContext(connection) as queries:
            response = operator.get("/p/shop" + page.format(run))
        assert response.status_code == 200
        costs.append((len(queries), len(response.content)))
    assert costs[0][0] == costs[1][0]
    assert costs[1][1] < costs[0][1] * 1.1


def test_a_large_result_is_cut_and_opens_in_windows_or_in_full_as_plain_text(site, operator):
    result = "<b>" + "x" * 500_000
    site.send(*call("order", "read", result=result))
    page = operator.get(RUN, {"step": "read"})
    assert len(page.content) < 30_000
    link = re.compile(r'href="([^"]*/value[^"]*)"')
    window = operator.get(unescape(link.search(page.text)[1]))
    assert "Characters 1 to 20,000 of 500,003 · all of it as plain text <b>xxx" in words(window)
    assert len(window.content) < 30_000
    assert "Characters 20,001 to 40,000" in words(operator.get(unescape(link.findall(window.text)[1])))
    whole = operator.get(unescape(link.search(window.text)[1]))
    assert (whole.text, whole["Content-Type"]) == (result, "text/plain; charset=utf-8")


def test_the_reason_for_a_large_approval_still_shows(site, operator):
    site.send(*calls(200, undo={"tool": "undo"}), {"type": "finish", "run": "order", "outcome": "failed"})
    digest = single.preview(site.run(), "compensate").digest
    single.approve(site.run(), "oncall", "Wrong depot", "compensate", "all", digest)
    assert "oncall approved 200 undos: Wrong depot" in words(operator.get(RUN, {"step": "s199"}))


def test_agent_text_stays_text_on_every_page(site, operator):
    mark = "<img src=x>\"'&?#%"
    odd = mark + "\0\ud800"
    step = {"args": {odd: odd}, "undo": {"tool": mark, "args": {odd: odd}}, "key": mark, "group": mark, "title": odd}
    site.send(
        {"type": "start", "run": mark, "agent": mark, "title": odd, "labels": {mark: odd}},
        *call(mark, mark, mark, result=odd, attempt=1, **step),
        {"type": "finish", "run": mark, "attempt": 1, "outcome": "failed", "reason": odd},
    )
    run = unescape(re.search(r'class="name clip" href="([^"]*)"', operator.get("/p/shop/").text)[1])
    selected = unescape(re.search(r'class="step[^"]*" href="([^"]*)"', operator.get(run).text)[1])
    assert "\\u0000\\ud800" in words(operator.get(selected), 'id="panel"')
    for url in ("/p/shop/", "/p/shop/runs", run, selected, f"{run}/undo", f"{run}/resume", f"{run}/note"):
        response = operator.get(url)
        assert "<img" not in response.text
        assert "&lt;img" in response.text


@pytest.mark.parametrize(
    "query",
    [
        "step=gone",
        "step=%00",
        "start=-1",
        "start=" + "9" * 30,
        "start=999",
        "show=odd",
        "zoom=0",
        "find=%00",
        "find=%23" + "9" * 30,
    ],
)
def test_a_mangled_address_still_opens_the_run(site, operator, query):
    site.kill()
    assert "went silent" in words(operator.get(f"{RUN}?{query}"))


def test_a_poll_is_answered_with_nothing_until_the_run_changes(site, operator):
    site.begin()
    headers = {"Afterlog-Version": re.search(r'data-version="(\w+)"', operator.get(RUN).text)[1]}
    assert operator.get(RUN, headers=headers).status_code == 204
    site.finish("failed")
    assert operator.get(RUN, headers=headers).status_code == 200


def test_a_live_page_has_news_when_a_child_begins_or_ends_or_its_parent_does(site, operator):
    def version(run):
        return re.search(r'data-version="(\w+)"', operator.get(f"/p/shop/runs/{run}").text)[1]

    site.begin("parent")
    versions = [version("parent")]
    site.begin("child", parent="parent")
    versions.append(version("parent"))
    site.finish("ok", "child")
    versions += [version("parent"), version("child")]
    site.finish("failed", "parent")
    assert len({*versions, version("child")}) == 5
