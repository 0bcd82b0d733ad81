import re
import time

import pytest
from django.db import OperationalError, connection
from django.test.utils import CaptureQueriesContext

from ledger.audit import seal_copies, seals
from ledger.db import liveness
from ledger.models import Action, Check, Run
from tests.support import manual
from tests.support.pages import Site
from tests.support.samples import samples


@pytest.fixture
def scrape(db, client, settings):
    settings.AFTERLOG_METRICS_TOKEN = "scraper"
    headers = {"Authorization": "Bearer scraper", "Host": "10.1.2.3:8000"}
    return lambda: samples(client.get("/metrics", headers=headers).text)


def test_probes_may_name_any_host_but_metrics_need_their_token(db, client, settings):
    pod = {"Host": "10.1.2.3:8000"}
    assert [client.get(path, headers=pod).status_code for path in ("/healthz", "/metrics", "/")] == [200, 404, 400]
    settings.AFTERLOG_METRICS_TOKEN = "scraper"
    for given in ("", "Bearer", "Bearer scrape", "Bearer é", "Basic scraper"):
        assert client.get("/metrics", headers={"Authorization": given}).status_code == 401


def test_the_gauges_follow_the_ledger_without_reading_its_events(scrape, settings, tmp_path):
    assert scrape()["afterlog_sweep_age_seconds"] == float("inf")
    site = Site()
    site.kill()
    now = time.time()
    liveness.beat(now - 100)
    Run.objects.update(created_at=now - 500)
    for name, due_at in (("late", now - 90), ("soon", now + 90)):
        numbers = {"seq": 1, "position": 0, "created_at": now - 300, "due_at": due_at, "tries": 0, "over": 0}
        Action.objects.create(id=name, run=site.run(), open=True, uncertain=False, **numbers)
    with CaptureQueriesContext(connection) as queries:
        before = scrape()
    assert not [query for query in queries if "ledger_event" in query["sql"]]
    counts = (
        "runs_needing_attention",
        "actions_open",
        "actions_overdue",
        "seal_copies_failing",
        "verifications_failed",
    )
    assert [before[f"afterlog_{name}"] for name in counts] == [1, 2, 1, 0, 0]
    ages = [before[f"afterlog_{name}_age_seconds"] for name in ("sweep", "oldest_action", "unsealed")]
    assert [age // 100 for age in ages] == [1, 3, 5]

    seals.seal(site.project)
    settings.AFTERLOG_SEAL_FOLDER = tmp_path / "not" / "mounted"
    seal_copies.send_all()
    Check.objects.create(project=site.project, problems=["Cut short."])
    Check.objects.create(project=(other := Site("other").project))
    seals.seal(other)
    after = scrape()
    assert [after[f"afterlog_{name}"] for name in (*counts[3:], "unsealed_age_seconds")] == [1, 1, 0]


def test_a_caller_cannot_make_new_series(scrape, client):
    def series(number):
        client.get(f"/nowhere-{number}")
        client.get(f"/api/v1/runs/run-{number}")
        client.generic(f"VERB{number}", "/")
        return scrape().keys()

    assert series(1) == series(2)


def test_a_scrape_outlives_the_database(scrape):
    def away(*_):
        raise OperationalError("the database is away")

    with connection.execute_wrapper(away):
        found = scrape()
    assert found["afterlog_database_up"] == 0
    assert "afterlog_events_total{recorded}" in found


def test_the_manual_and_its_alert_rules_name_the_metrics_that_exist(scrape, client):
    def families(text):
        return {re.sub("_(bucket|count|sum)$", "", name) for name in re.findall(r"afterlog_\w+", text)}

    client.get("/")
    served = {name for name in families(" ".join(scrape())) if not name.endswith("_created")}
    assert families(manual.page("docs/how-to/monitoring.md")) == served
    assert families(manual.released_file("docs/how-to/monitoring.md").read_text()) <= served
