import threading

import pytest

from afterlog_client import Afterlog, Refused, current_step
from tests.support.waiting import wait_for


class Declined(Exception):
    pass


def complete(log, *calls):
    with log.run("r"):
        for call in calls:
            call()


def test_an_undo_gets_the_step_and_a_key_of_its_own(log, ledger, serve):
    keys, undone = [], []

    @log.tool
    def charge(order=7):
        keys.append(current_step().idempotency_key)
        return "ch_1"

    @charge.undo
    async def refund(step):
        undone.append(current_step())

    complete(log, charge)
    serve(log)
    ledger.approve("compensate")
    ledger.reaches("compensated")
    [step] = undone
    assert (step.args, step.result, [step.call_key]) == ({"order": 7}, "ch_1", keys)
    assert step.idempotency_key not in ("", step.call_key)


def test_an_undo_that_raises_is_retried_under_the_same_key(log, ledger, serve):
    keys = []
    charge = log.tool(name="charge")(lambda: None)

    @charge.undo
    def refund(step):
        keys.append(step.idempotency_key)
        if len(keys) == 1:
            raise TimeoutError

    complete(log, charge)
    serve(log)
    ledger.approve("compensate")
    ledger.reaches("compensated")
    assert keys == [keys[0]] * 2


@pytest.mark.parametrize("error", [Refused, Declined, LookupError])
def test_an_undo_that_is_known_to_have_failed_leaves_its_step_committed(log, ledger, serve, error):
    charge = log.tool(name="charge", not_applied=Declined)(lambda: None)

    @charge.undo(not_applied=LookupError)
    def refund(step):
        raise error("too late")

    complete(log, charge)
    serve(log)
    ledger.approve("compensate")
    ledger.reaches("interrupted")
    assert ledger.states() == ["committed"]
    assert "too late" in ledger.actions()[0]["last_error"]


def test_an_executor_claims_only_what_it_has_a_handler_for(log, ledger, agent_env):
    charge = log.tool(name="charge")(lambda: None)

    @charge.undo
    def refund(step): ...

    complete(log, charge)
    url, key, spool = agent_env.values()
    other = Afterlog("tester", url=url, key=key, spool=spool)
    other.tool(name="ship")(lambda: None).undo(refund)
    ledger.approve("compensate")
    assert (other.serve_due(), log.serve_due()) == (0, 1)
    assert ledger.states() == ["compensated"]


def test_a_tool_serves_as_the_undo_that_another_client_declared(log, ledger, project, serve):
    files = {"a.txt"}
    log.tool(name="delete")(lambda path: files.remove(path))  # noqa: PLW0108 - it names the argument
    undo = {"tool": "delete", "args": {"path": "a.txt"}}
    receipt = {"type": "receipt", "step": "1", "tool": "create", "outcome": "ok", "undo": undo}
    events = [receipt, {"type": "finish", "outcome": "ok"}]
    project.agent.post("/events", [{"run": "r", "agent": "tester", **event} for event in events])
    serve(log)
    ledger.approve("compensate")
    ledger.reaches("compensated")
    assert files == set()


@pytest.mark.parametrize(("found", "state"), [({"id": "ch_1"}, "committed"), (None, "failed")])
def test_a_probe_settles_an_orphan(log, ledger, serve, found, state):
    @log.tool(timeout=1)
    def charge():
        raise TimeoutError

    @charge.probe
    def find_charge(step):
        return found

    with pytest.raises(TimeoutError):
        complete(log, charge)
    serve(log)
    wait_for(lambda: ledger.states() == [state])
    assert ledger.steps()[0]["result"] == found


def test_a_resume_handler_may_be_the_whole_agent_and_undos_still_run(log, ledger, serve):
    undone = threading.Event()
    charge = log.tool(name="charge")(lambda: None)
    charge.undo(lambda step: undone.set())

    @log.resume
    def restart(run_id, brief):
        with log.run(run_id):
            undone.wait(60)

    with log.run("slow") as run:
        run.hold("no credit")
    log.release("slow")
    complete(log, charge)
    serve(log)
    wait_for(lambda: ledger.project.viewer.get("/runs/slow").json["status"] == "active")
    ledger.approve("compensate")
    ledger.reaches("compensated")
    wait_for(lambda: ledger.project.viewer.get("/runs/slow").json["status"] == "completed")
