import json

from django.db import connection

from ledger.models import Run
from ledger.web.paging import Window, page
from tests.support.pages import Site


def test_a_page_of_runs_is_sought_in_the_index_and_runs_that_tie_are_each_listed_once(db):
    site, names, cursor, plans = Site(), [], "", []
    site.send(*({"type": "start", "run": f"r{number}"} for number in range(5)))
    runs = Run.objects.of(site.project)
    runs.exclude(name="r0").update(started_at=1.5)

    def render(rows):
        plans.append(rows.explain())
        return [run.name for run in rows]

    while cursor is not None:
        found = json.loads(page(runs, ["-started_at", "-id"], Window(limit=2, cursor=cursor), render).content)
        names, cursor = names + found["items"], found.get("next")

    assert names == ["r0", "r4", "r3", "r2", "r1"]
    assert connection.vendor != "sqlite" or all("started_at>? AND started_at<?" in plan for plan in plans), plans
