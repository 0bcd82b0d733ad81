"""The examples, killed at a boundary, and then resumed or undone. DRILLS=all holds every trial."""

import os
import random
from collections import defaultdict
from pathlib import Path

import pytest

from afterlog.demo.agents import billing, handbook, reminder, rename, restock, support
from afterlog.demo.shop.caller import ask
from afterlog.demo.wiki import Wiki
from afterlog_client import drill
from afterlog_client.drill.runner import run_trials
from afterlog_client.files import Files
from tests.support.shop import running_shop
from tests.support.trees import snapshot

pytestmark = pytest.mark.extended


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    with running_shop(tmp_path_factory.mktemp("shop")) as running:
        yield running


def run_a_sample(setup, trials, workers):
    """Under each policy, one seeded call is killed at each kind of boundary."""
    kinds = defaultdict(list)
    for policy, point in trials:
        kinds[policy, point and point.boundary].append((policy, point))
    dice = random.Random(0)
    return run_trials(setup, [dice.choice(sorted(alike, key=str)) for alike in kinds.values()], workers)


@pytest.fixture
def project(server):
    return server.new_project()


@pytest.fixture
def passes(server, project, shop, monkeypatch):
    if os.environ.get("DRILLS") != "all":
        monkeypatch.setattr(drill, "run_trials", run_a_sample)
    monkeypatch.setenv("AFTERLOG_URL", server.url)
    monkeypatch.setenv("AFTERLOG_KEY", project.keys["agent"])
    monkeypatch.setenv("AFTERLOG_OPERATOR_KEY", project.keys["operator"])
    monkeypatch.setenv("SHOP_URL", shop.url)

    def run(example, check, calls, **options):
        report = drill.run(example.log, example.work, check, **options)
        print(report)
        assert report.ok, str(report)
        assert len(report.rehearsal.crossed) >= 4 * calls
        assert [budget.human_repairs for budget in report.budgets.values()] == [0, 0]
        return report

    return run


def number(trial):
    return int(trial.run.split("-")[1])


def test_the_rename_reaches_all_seven_files_or_none(passes):
    before = {}

    def prepare(trial):
        rename.log._executor.tools.clear()  # They are for another folder.
        rename.files = Files(rename.log, trial.folder)
        run = f"rename-{trial.id}"
        Path(rename.begin()).rename(run)
        before.update(snapshot(Path(run)))
        return run

    def check(trial):
        name = (rename.OLD if trial.undone else rename.NEW).encode()
        expected = {path: (text.replace(rename.OLD.encode(), name), mode) for path, (text, mode) in before.items()}
        assert len(expected) == 7
        assert snapshot(Path(trial.run)) == expected

    passes(rename, check, calls=7, prepare=prepare)


def test_the_restock_buys_once_from_the_cheapest_or_not_at_all(passes, shop):
    def check(trial):
        bought = shop.column("SELECT supplier FROM bought WHERE purchase = ?", number(trial))
        assert bought == ([] if trial.undone else ["north"])

    passes(restock, check, calls=5, prepare=lambda trial: restock.begin())


def test_the_handbook_has_each_section_once_or_none(passes):
    def prepare(trial):
        os.environ["DEMO_FILES"] = str(trial.folder)
        (wiki := Wiki(f"{trial.id}.compensate")).create()

        def draft(team, page):
            if page == "index" and not wiki.sections("rival"):
                wiki.add("rival", {page: "First."}, wiki.versions([page]))
            return "Text."

        handbook.draft = draft
        return f"{trial.id}.compensate.support"

    def check(trial):
        assert Wiki(f"{trial.id}.compensate").sections("support") == ([] if trial.undone else ["contact", "index"])

    passes(handbook, check, calls=7, prepare=prepare)


def sent(trial):
    """An email cannot be undone, so it stays if the kill came after it."""
    return 0 if trial.undone and trial.point.boundary.startswith("before") else 1


def test_the_held_question_is_answered_once(passes, shop):
    passes(
        support,
        lambda trial: len(shop.mail(f"Question {number(trial)}:")) == sent(trial),
        calls=1,
        prepare=lambda trial: support.begin(),
        clear=lambda trial: ask("add_credit", question=number(trial), tokens=support.TOP_UP),
    )


def test_the_renewal_is_paid_once_or_refunded_though_its_tool_has_no_handlers(passes, project, shop):
    for tool, requests in billing.requests(shop.url, shop.token).items():
        assert project.admin.send("PUT", f"/tools/{tool}", requests | {"reason": "A drill"}).status == 200

    def check(trial):
        paid = shop.column("SELECT amount FROM payments WHERE order_id = ? ORDER BY id", number(trial))
        assert paid == ([900, -900] * sent(trial) if trial.undone else [900])

    passes(billing, check, calls=1, prepare=lambda trial: billing.begin())


def test_the_reminder_goes_out_once(passes, shop):
    passes(
        reminder,
        lambda trial: len(shop.mail(f"Invoice {number(trial)}:")) == sent(trial),
        calls=1,
        prepare=lambda trial: reminder.begin(),
    )
