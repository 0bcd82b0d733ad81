"""Drills of small agents, safe and unsafe, whose outside world is a file with a line for each email."""

import os
import time
from functools import partial
from pathlib import Path

import pytest

from afterlog_client import Refused, drill
from tests.support.processes import alive
from tests.support.waiting import wait_for

pytestmark = pytest.mark.extended


def outbox():
    return Path("outbox").read_text().split() if Path("outbox").exists() else []


def post(to):
    with Path("outbox").open("a") as file:
        print(to, file=file)
    return to


def find(step):
    return step.args["to"] if outbox() else None


def sent_once(trial):
    assert outbox() == ["cus_81"]


@pytest.fixture
def run_drill(log, project):
    """Of an agent that calls `act` in each attempt."""

    def start(act, check=sent_once, policies=("resume",), **options):
        def work(run_id, lease):
            with log.run(run_id, lease=lease) as run:
                run.usage(tokens=100, cost=0.5, seconds=2)
                act()

        options = {"operator_key": project.keys["operator"], "lease": 1} | options
        return drill.run(log, work, check, policies=policies, **options)

    return start


def failed_at(report):
    return [outcome.point.boundary for outcome in report.failures]


def test_an_agent_that_sends_outside_its_guarded_tool_fails(log, run_drill):
    note = log.tool(name="note", idempotent=True)(lambda: None)
    report = run_drill(lambda: (post("cus_81"), note()))
    assert not report
    assert failed_at(report) == ["before_intent", "before_effect", "after_effect", "after_receipt"]


def test_a_tool_that_is_wrongly_called_idempotent_fails_just_where_it_sends_twice(log, run_drill):
    report = run_drill(partial(log.tool(idempotent=True)(post), "cus_81"))
    assert failed_at(report) == ["after_effect"]
    assert "4 kill points, 4 trials" in str(report)
    assert "FAILED: resume after a kill after the effect of post, call 1\n    The check failed" in str(report)
    assert f"{log.url}/p/" in str(report)


def test_an_undo_that_does_nothing_or_fails_is_found(log, run_drill):
    send = log.tool(post)
    send.probe(find)
    send.undo(lambda step: None)
    report = run_drill(partial(send, "cus_81"), lambda trial: len(outbox()) == (not trial.undone), ["compensate"])
    assert failed_at(report) == ["after_effect", "after_receipt"]

    @send.undo
    def recall(step):
        raise Refused("it has been read")

    report = run_drill(partial(send, "cus_81"), lambda trial: True, ["compensate"])
    assert {outcome.problem for outcome in report.failures} == {"The undo of post failed: Refused: it has been read"}


def test_a_write_with_no_probe_needs_a_person_whose_repairs_are_counted(log, run_drill):
    act = partial(log.tool(post), "cus_81")
    alone = run_drill(act)
    assert failed_at(alone) == ["before_effect", "after_effect"]
    assert "pass settle=" in alone.failures[0].problem

    helped = run_drill(act, settle=find)
    assert helped.ok, str(helped)
    # Four killed attempts of 2 s each. Two had sent the email, and only one of those had a receipt to keep its tokens.
    assert helped.budgets == {"resume": drill.AbortBudget(8, 1.5, 300, writes_preserved=2, human_repairs=2)}


def test_settle_is_given_the_arguments_that_an_operators_key_gets_masked(log, run_drill, project):
    act = partial(log.tool(name="post")(lambda to, token: post(to)), "cus_81", "t-1")

    def settle(step):
        assert step.args["token"] == "t-1"
        return find(step)

    report = run_drill(act, settle=settle)

    assert (report.ok, report.budgets["resume"].human_repairs) == (True, 2), str(report)


def test_a_key_that_trials_share_is_explained(log, run_drill):
    report = run_drill(partial(log.tool(key="mail:{to}")(post), "cus_81"), lambda trial: True)
    assert failed_at(report) == ["before_effect", "after_effect", "after_receipt"]
    assert "each `key` must differ between trials" in report.failures[0].problem


def test_no_trial_is_held_unless_the_rehearsal_passes(log, run_drill, project):
    act = partial(log.tool(post), "cus_81")
    for report, expected in [
        (run_drill(lambda: 1 / 0), "did not end in 8 attempts. The agent raised ZeroDivisionError"),
        (run_drill(lambda: None), "called no guarded tool"),
        (run_drill(act, lambda trial: False), "The check returned False"),
        (run_drill(act, prepare=lambda trial: {}["sandbox"]), "KeyError: 'sandbox'"),
        (run_drill(act, operator_key="al_wrong"), "unauthorized"),
    ]:
        assert (report.ok, report.outcomes) == (False, ())
        assert expected in str(report)
    with pytest.raises(ValueError, match="policies"):
        run_drill(act, policies="resume")


def test_an_agent_that_hangs_is_ended(run_drill, tmp_path):
    def hang():
        (tmp_path / "pid").write_text(str(os.getpid()))
        time.sleep(600)

    assert "had not ended after 3 s" in str(run_drill(hang, timeout=3))
    wait_for(lambda: not alive({int((tmp_path / "pid").read_text())}))
