"""The example agents as real processes. What counts is what ends up in the files and in the shop."""

import os
import re
import signal
import subprocess
import sys
from contextlib import ExitStack, suppress

import pytest

from tests.client.ledger import Ledger
from tests.support.shop import running_shop
from tests.support.trees import snapshot
from tests.support.visitor import Visitor
from tests.support.waiting import wait_for

pytestmark = pytest.mark.extended

FIRST_THREE = ["pricing.py", "cart.py", "checkout.py"]


class Stage:
    """A project, a folder and the shop, and the processes that work on them."""

    def __init__(self, project, shop, folder, stack):
        self.project = project
        self.files = folder / "files"
        self._stack = stack
        self._env = os.environ | {
            "AFTERLOG_URL": project.server.url,
            "AFTERLOG_KEY": project.keys["agent"],
            "AFTERLOG_SPOOL": str(folder / "spool"),
            "SHOP_URL": shop.url,
            "DEMO_FILES": str(self.files),
        }

    def python(self, *arguments, **env):
        process = subprocess.Popen(
            [sys.executable, *arguments],
            env=self._env | env,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            start_new_session=True,
        )
        self._stack.enter_context(process)
        self._stack.callback(self._end, process)
        return process

    def evaluate(self, example, expression):
        process = self.python("-c", f"from afterlog.demo.agents.{example} import *; print({expression})")
        printed = process.communicate()[0].strip()
        assert process.returncode == 0
        return printed

    def begin(self, example, arguments=""):
        return Ledger(self.project, self.evaluate(example, f"begin({arguments})"))

    def work(self, example, run, *killed_after, **env):
        return self.python("-m", "afterlog.demo.agent", example, run.name, *killed_after, **env).wait()

    def serve(self, name):
        source = "from afterlog.demo import example, executor; executor.POLL_SECONDS = 0.05"
        self.python("-c", f"{source}; executor.serve({name!r}, example.load({name!r}))")

    def page(self, path=""):
        return Visitor(self.project).page(path)

    def renamed(self, run):
        return sorted(path.name for path in (self.files / run.name).iterdir() if b"order_total" in path.read_bytes())

    @staticmethod
    def _end(process):
        if process.poll() is None:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)  # an executor, and the agents that it has started


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    with running_shop(tmp_path_factory.mktemp("shop")) as shop:
        yield shop


@pytest.fixture
def stage(server, shop, tmp_path):
    with ExitStack() as stack:
        yield Stage(server.new_project(), shop, tmp_path, stack)


def kill_after_the_third_file(stage):
    run = stage.begin("rename")
    original = snapshot(stage.files)
    assert stage.work("rename", run, "edit_file:3") == -signal.SIGKILL
    assert stage.renamed(run) == sorted(FIRST_THREE)
    stage.serve("rename")
    wait_for(lambda: run.states() == ["committed"] * 3 + ["planned"] * 4)  # the third, by its probe
    return run, original


def assert_renamed(stage, original):
    assert len(original) == 8
    assert snapshot(stage.files) == {
        name: (content and content.replace(b"calc_total", b"order_total"), mode)
        for name, (content, mode) in original.items()
    }


def test_a_rename_with_too_small_a_budget_halts_before_the_first_file_and_finishes_with_a_larger(stage):
    run = stage.begin("rename")
    original = snapshot(stage.files)
    assert stage.work("rename", run, RENAME_TOKENS="4000") == 1
    assert (run.run()["reason"], run.states(), snapshot(stage.files)) == ("halted", ["planned"] * 7, original)
    assert len(stage.project.viewer.get(f"/runs/{run.name}/brief").json["checkpoint"]) == 7
    assert "needs 6,300 of its budget" in stage.page(f"runs/{run.name}").words

    stage.serve("rename")
    run.approve("resume")
    run.reaches("completed")
    assert_renamed(stage, original)


def test_the_page_names_the_three_files_of_a_killed_rename_and_one_approval_restores_every_byte(stage):
    run, original = kill_after_the_third_file(stage)
    page = stage.page(f"runs/{run.name}")
    assert [re.search(r"\w+\.py", row)[0] for row in page.steps("committed")] == FIRST_THREE
    assert len(page.steps("planned")) == 4

    run.approve("compensate", scope="unsafe")
    run.reaches("compensated")
    assert snapshot(stage.files) == original


def test_one_approval_finishes_the_other_four_files_of_a_killed_rename(stage):
    run, original = kill_after_the_third_file(stage)
    run.approve("resume")
    run.reaches("completed")
    assert_renamed(stage, original)
    assert [(step["attempt"], step["try"]) for step in run.steps()] == [(1, 1)] * 3 + [(2, 1)] * 4


def test_an_undo_refuses_a_file_that_someone_has_edited_since(stage):
    run = stage.begin("rename")
    original = snapshot(stage.files)
    assert stage.work("rename", run) == 0
    edited = stage.files / run.name / "cart.py"
    as_renamed = edited.read_bytes()
    edited.write_bytes(as_renamed + b"# mine\n")

    stage.serve("rename")
    run.approve("compensate")
    run.reaches("interrupted")
    assert run.states() == ["committed"] * 2 + ["compensated"] * 5
    assert edited.read_bytes() == as_renamed + b"# mine\n"
    assert "cart.py has changed since" in stage.page(f"runs/{run.name}").words

    edited.write_bytes(as_renamed)
    run.approve("compensate")
    run.reaches("compensated")
    assert snapshot(stage.files) == original


def bought(shop, run):
    return shop.column("SELECT supplier FROM bought WHERE 'restock-' || purchase = ?", run.name)


def test_an_empty_answer_stops_the_next_write_and_the_retry_mends_the_group(stage, shop):
    run = stage.begin("restock")
    assert stage.work("restock", run) == 0
    assert bought(shop, run) == ["north"]  # the cheapest, which is the one that answered with nothing
    assert [step["try"] for step in run.steps()] == [1, 2, 1, 1, 1, 1]  # The last two are the quotes read again.
    assert (run.run()["status"], run.run()["groups"]) == ("completed", {"quotes": "whole"})
    asked = [event for event in run.events() if event["type"] == "intent" and event["tool"] == "buy"]
    assert [(event["args"]["supplier"], event["facts"].get("reason")) for event in asked] == [
        ("west", "group_failed"),
        ("north", None),
    ]


def test_a_group_that_stays_broken_shows_what_was_expected_and_buys_nothing(stage, shop):
    run = stage.begin("restock", "blanks=2")
    assert stage.work("restock", run) == 1
    assert (bought(shop, run), run.run()["groups"]) == ([], {"quotes": "broken"})
    panel = stage.page(f"runs/{run.name}?step={run.steps()[1]['step']}").words
    assert "required" in panel
    assert "expected" in panel.lower()


def replies(shop, run):
    return shop.mail(f"Question {run.name.removeprefix('question-')}:")


def test_an_agent_refused_for_budget_is_held_wakes_once_and_says_why_it_was_quiet(stage, shop):
    run = stage.begin("support")
    assert stage.work("support", run) == 0
    assert (run.run()["status"], run.run()["needs_attention"], replies(shop, run)) == ("held", False, [])
    assert "out of credit" in stage.page(f"runs/{run.name}").words

    stage.evaluate("support", f"[top_up({run.name!r}) for _ in range(3)]")
    stage.serve("support")
    run.reaches("idle")
    stage.evaluate("support", f"top_up({run.name!r})")
    assert (run.run()["status"], run.run()["attempt"]) == ("idle", 2)
    assert [(action["type"], action["status"]) for action in run.actions()] == [("resume", "succeeded")]
    (reply,) = replies(shop, run)
    assert re.search(r"was held for \d+ s: out of credit", reply)


def test_a_hold_whose_cause_never_clears_lands_in_the_inbox(stage, shop):
    run = stage.begin("support")
    assert stage.work("support", run, SUPPORT_HOLD="1") == 0
    run.reaches("interrupted")
    assert (run.run()["reason"], run.run()["needs_attention"], replies(shop, run)) == ("hold_expired", True, [])
    assert run.run()["title"] in stage.page().words


def reminders(shop, run):
    return shop.mail(f"Invoice {run.name.split('-')[1]}:")


def test_twelve_processes_race_for_one_key_and_one_email_goes_out(stage, shop):
    first = stage.begin("reminder")
    source = """
import sys
from afterlog.demo.agents import reminder
from afterlog_client import boundaries

boundaries.watch(lambda boundary, call: boundary == "before_intent" and input("ready\\n"))
reminder.work(sys.argv[1], 60)
"""
    racers = [stage.python("-c", source, f"{first.name}{number}") for number in range(12)]
    assert [racer.stdout.readline() for racer in racers] == ["ready\n"] * 12
    for racer in racers:
        print(file=racer.stdin, flush=True)
    assert [racer.wait() for racer in racers] == [0] * 12

    assert len(reminders(shop, first)) == 1
    steps = [Ledger(stage.project, f"{first.name}{number}").steps()[0] for number in range(12)]
    assert sorted(step["flags"] for step in steps) == [[]] + [["reused"]] * 11
    assert len({step["result"]["message"] for step in steps}) == 1


def test_a_probe_finds_a_killed_runs_email_so_the_run_resumes_by_itself_and_no_other_sends_it(stage, shop):
    morning = stage.begin("reminder")
    noon, evening = (Ledger(stage.project, morning.name.replace("morning", shift)) for shift in ("noon", "evening"))
    assert stage.work("reminder", morning, "send_reminder") == -signal.SIGKILL
    morning.reaches("interrupted")
    assert stage.work("reminder", noon) == 1  # nobody knows yet whether it went out

    stage.serve("reminder")
    morning.reaches("completed")
    assert stage.work("reminder", evening) == 0
    assert evening.steps()[0]["source"]["run"] == morning.name
    assert len(reminders(shop, morning)) == 1
