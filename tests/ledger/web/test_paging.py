import json
import subprocess
import sys

import pytest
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


PAUSING = """
import sys, django
django.setup()
from ledger.models import Run
from ledger.web.paging import Window, page

def render(rows):
    input("Found\\n")
    return list(rows.values_list("name", "status"))

print(page(Run.objects.filter(project__slug=sys.argv[1], managed=True), ["id"], Window(), render).text)
"""


@pytest.mark.extended
def test_a_page_shows_all_of_a_write_or_none_of_it(server):
    project = server.new_project()
    project.agent.post("/events", {"type": "start", "run": "first", "lease": 600})
    command = [sys.executable, "-c", PAUSING, project.name]
    env = server.env | {"DJANGO_SETTINGS_MODULE": "afterlog.settings"}

    with subprocess.Popen(command, env=env, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as reader:
        assert reader.stdout.readline() == "Found\n"
        handover = [
            {"type": "finish", "run": "first", "attempt": 1, "outcome": "ok"},
            {"type": "start", "run": "second"},
        ]
        assert project.agent.post("/events", handover).status == 200
        assert json.loads(reader.communicate("\n")[0])["items"] == [["first", "active"]]
