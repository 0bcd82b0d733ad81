"""Leases, the ways to finish, and automatic resumes."""

import pytest

from ledger.db import liveness
from ledger.models import Action, Executor
from tests.support.desk import PROBE, UNDO, said


def test_a_write_sees_a_lapse_before_the_sweep_does(desk, run):
    run.ask("charge")
    desk.wait(61, sweep=False)
    assert said(run.start()) == "wait needs_approval"
    assert run.state("charge") == "orphaned lease_expired"


def test_a_heartbeat_stores_nothing_unless_it_revives_the_run(desk, run):
    run.ask("charge")
    run.heartbeat()
    desk.wait(61)
    assert said(run.heartbeat()) == "go"
    assert (run.status, run.state("charge")) == ("active", "running")
    assert [record["type"] for record in run.records] == ["start", "intent", "lapse", "revival"]


def test_a_revival_does_not_renew_a_grant_that_has_timed_out(desk, run):
    run.ask("charge", id="r1", timeout=90)
    desk.wait(61)
    desk.wait(61)
    assert said(run.ask("charge", id="r1", timeout=90)) == "stop orphaned"
    assert (run.status, run.state("charge")) == ("active", "orphaned timeout")


@pytest.mark.parametrize("act", ["repair", "approval", "verdict"])
def test_acting_on_a_lapse_ends_the_attempt_for_good(desk, run, act):
    run.ask("charge", idempotent=True, probe=PROBE)
    desk.wait(61)
    if act == "repair":
        run.repair("charge", "applied")
    elif act == "approval":
        run.approve("resume")
    else:
        desk.execute("applied")
    assert said(run.heartbeat()) == said(run.ask("mail")) == "stop fenced"


def test_a_step_times_out_while_its_run_lives(desk, run):
    run.ask("quick", timeout=5)
    run.ask("slow", timeout=20)
    desk.wait(6)
    assert (run.state("quick"), run.state("slow"), run.status) == ("orphaned timeout", "running", "active")
    assert run.row.needs_attention
    desk.wait(15)
    assert run.state("slow") == "orphaned timeout"


@pytest.mark.parametrize(("outcome", "status"), [("ok", "completed"), ("idle", "idle")])
def test_an_incomplete_run_finishes_by_itself_once_nothing_is_open(run, outcome, status):
    run.plan(charge={}, mail={})
    run.ask("charge", idempotent=True)
    run.finish(outcome)
    run.tell("mail", "skipped")
    assert run.status == "interrupted incomplete"
    run.tell("charge")
    assert (run.status, run.row.needs_attention) == (status, False)


def test_a_failed_step_or_an_orphaned_read_does_not_keep_a_run_open(run):
    run.do("charge", "error")
    run.ask("look", effect="read")
    assert run.finish()["run_status"] == "completed"


def test_an_incomplete_run_does_not_complete_after_a_compensation(desk, run):
    run.plan(keep={}, charge={"undo": UNDO}, mail={})
    run.do("keep")
    run.do("charge")
    run.finish()
    run.approve(scope=["charge"])
    desk.undo_all()
    run.tell("mail", "skipped")
    assert run.status == "interrupted incomplete"


def test_a_handoff_sends_one_resume_which_a_start_proves(desk, run):
    run.finish("handoff")
    assert desk.execute()["brief"]["status"] == "resuming"
    assert [action["status"] for action in run.actions("resume")] == ["delivered"]
    run.start()
    assert [action["status"] for action in run.actions("resume")] == ["succeeded"]


def test_a_handoff_with_a_blocking_step_halts(run):
    run.ask("charge")
    run.finish("handoff")
    assert (run.status, run.actions("resume")) == ("interrupted halted", [])


def test_a_resume_that_nobody_picks_up_needs_attention_and_can_still_start(desk, run):
    run.finish("handoff")
    desk.wait(901)
    assert (run.status, run.row.needs_attention) == ("resuming not_picked_up", True)
    run.start()
    assert (run.status, run.row.needs_attention) == ("active", False)


@pytest.mark.parametrize("ending", ["lapse", "halted", "failed"])
def test_an_automatic_run_resumes_by_itself(desk, ending):
    run = desk.managed(resume="auto")
    if ending == "lapse":
        desk.wait(61)
    else:
        run.finish(ending)
    assert (run.status, len(run.actions("resume")), said(run.heartbeat())) == ("resuming", 1, "stop fenced")


def test_an_automatic_resume_waits_until_no_step_blocks(desk):
    run = desk.managed(resume="auto")
    run.ask("charge")
    run.finish("failed")
    assert run.status == "interrupted failed"
    run.tell("charge")
    assert run.status == "resuming"


def test_only_what_an_operator_did_since_the_interruption_stops_an_automatic_resume(desk):
    run = desk.managed(resume="auto")
    run.do("reserve", "unknown")
    run.repair("reserve", "applied")
    assert run.finish("failed")["run_status"] == "resuming"
    run.start()
    run.ask("charge")
    run.finish("failed")
    run.repair("charge", "applied")
    assert run.status == "interrupted failed"


def test_automatic_resumes_end_after_three_attempts_with_no_write_until_one_commits(desk):
    run = desk.observed()

    def fail():
        run.start(resume="auto")
        return run.finish("failed")["run_status"]

    assert [fail(), fail(), fail()] == ["resuming", "resuming", "interrupted"]
    run.approve("resume")
    assert fail() == "interrupted"
    run.resume()
    run.do("charge")
    assert fail() == "resuming"


def test_only_the_first_start_can_ask_for_automatic_resumes(run):
    run.finish("handoff")
    run.start(resume="auto")
    assert run.finish("failed")["run_status"] == "interrupted"


def test_a_project_can_forbid_automatic_resumes(desk):
    desk.project.allow_auto_resume = False
    desk.project.save()
    assert desk.managed(resume="auto").finish("failed")["run_status"] == "interrupted"


def test_after_an_outage_probes_and_automatic_resumes_wait_one_lease(desk):
    run = desk.managed(resume="auto")
    run.ask("charge", idempotent=True, probe=PROBE)
    desk.go_down_for(300)
    desk.wait(59)
    assert (run.status, desk.claim()) == ("interrupted lease_expired", None)
    desk.wait(2)
    assert (run.status, desk.claim()["type"]) == ("resuming", "probe")


def serve(desk, seconds, last=None):
    """Time passes while a web server beats. Returns its last beat."""
    for _ in range(round(seconds / liveness.WEB_SECONDS)):
        last = liveness.web_beat(last)
        desk.wait(liveness.WEB_SECONDS, sweep=False)
    desk.wait(0)
    return last


@pytest.mark.parametrize("stall", [4, 7, 300])
@pytest.mark.parametrize("first", ["pulse", "sweep", "agent"])
def test_a_stall_of_the_ledger_lapses_no_lease_whoever_gets_through_first(desk, stall, first):
    alive, dead = desk.managed("alive", lease=5), desk.managed("dead", lease=5, resume="auto")
    dead.ask("charge", idempotent=True, probe=PROBE)
    last = serve(desk, 1.5)
    desk.wait(stall, sweep=first == "sweep")
    if first == "agent":
        alive.heartbeat()
    last = serve(desk, 4, last)
    alive.heartbeat()
    assert (dead.status, desk.claim()) == ("active", None)
    serve(desk, 1.5, last)
    assert (dead.status, desk.claim()["type"]) == ("resuming", "probe")
    assert [record["type"] for record in alive.records] == ["start"]


@pytest.mark.parametrize("first", ["pulse", "sweep"])
@pytest.mark.parametrize("stall", [7, 300])
def test_nor_does_it_hand_an_undo_to_a_second_executor_while_the_first_may_be_at_work(desk, settings, stall, first):
    settings.AFTERLOG_ACTION_LEASE = 5
    run = desk.managed()
    run.do("charge", undo=UNDO)
    run.finish("failed")
    run.approve()
    desk.claim()
    last = serve(desk, 1.5)
    desk.wait(stall, sweep=first == "sweep")
    last = serve(desk, 4, last)
    assert (Action.objects.get().status, Action.objects.get().due_at > desk.clock.now) == ("leased", True)
    serve(desk, 1.5, last)
    assert Action.objects.get().status == "pending"


def test_a_pushed_try_is_still_given_up_while_no_web_server_is_alive(desk, run):
    run.do("charge", undo=UNDO)
    run.finish("failed")
    run.approve()
    desk.claim()
    Executor.objects.update(url="https://executor.example/")
    serve(desk, 1)
    desk.wait(61)
    assert Action.objects.get().status == "pending"


def test_short_stalls_neither_hide_a_long_one_nor_keep_a_long_lease_from_lapsing(desk):
    run, last = desk.managed(lease=30), serve(desk, 1)
    desk.wait(25)
    for _ in range(9):
        last = serve(desk, 1, last)
        desk.wait(2)
    assert run.status == "active"
    last = serve(desk, 1, last)
    desk.wait(3)
    assert run.status == "interrupted lease_expired"


def test_a_stall_is_not_forgotten_for_a_slightly_shorter_one(desk):
    run, last = desk.managed(lease=30), serve(desk, 1)
    for stall in (15, 9):
        desk.wait(stall)
        last = serve(desk, 4, last)
    assert run.status == "active"


def test_a_web_server_whose_clock_is_behind_delays_a_lapse_by_no_more_than_that(desk):
    run = desk.managed(lease=5)
    for _ in range(20):
        liveness.beat(desk.clock.now - 4, liveness.WEB)
        desk.wait(0.5)
    assert run.status == "interrupted lease_expired"
