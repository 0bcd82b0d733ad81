"""`imports.json` has logs that the first release read less well, each with the events that it stored for them."""

import io
import json
from pathlib import Path

import pytest

from ingest import importing
from ledger import append
from ledger.accounts import projects
from ledger.core.unit_of_work import Sender
from ledger.models import Run, Step
from tests.support.logs import lines

IMPORTS = json.loads(Path(__file__).with_name("imports.json").read_text())
NEWLY_READ = {"built-in calls": {"search", "mcp"}}


@pytest.mark.parametrize("name", IMPORTS)
def test_importing_it_again_adds_only_the_calls_that_were_dropped(db, name):
    project = projects.ensure_project("logs", "test")
    append.submit(project, "test", IMPORTS[name]["events"], Sender(imports=True), from_log=True)
    before = dict(Step.objects.values_list("name", "state"))

    [imported] = importing.import_stream(project, "test", io.BytesIO(lines(IMPORTS[name]["log"])))

    [run] = Run.objects.of(project)
    assert dict(Step.objects.values_list("name", "state")) == before | dict.fromkeys(
        NEWLY_READ.get(name, ()), "committed"
    )
    assert run.status != "active"
    assert imported.added == 0 or name in ("built-in calls", "Inspect")  # Inspect's results get their calls.
