import pytest

from tests.support.scenes import assert_problem, call, interrupted, recover, send, steps_of
from tests.support.waiting import wait_for


@pytest.fixture
def project(server):
    return server.new_project()


def claim(project):
    def claimed():
        answer = project.agent.post("/actions/claim", {"agent": "shop"})
        return answer.status == 200 and answer.json

    return wait_for(claimed)


@pytest.fixture
def undo(project):
    intent, receipt = call("r", "a", undo={"tool": "refund", "args": {"note": "\x00\ud83d"}})
    send(project.agent, intent | {"agent": "shop"}, receipt, {"type": "finish", "run": "r", "outcome": "ok"})
    assert recover(project.operator, "r", "compensate").status == 202
    return claim(project)


def test_a_claim_with_nothing_to_do_is_empty(project):
    answer = project.agent.post("/actions/claim", {"agent": "shop"})

    assert (answer.status, answer.text) == (204, "")


@pytest.mark.parametrize("body", [{}, {"agent": ""}, {"agent": "a\x00"}, {"agent": "\ud83d"}, {"agent": ["shop"]}])
def test_a_claim_must_name_its_agent(project, body):
    assert_problem(project.agent.post("/actions/claim", body), 422, naming="`agent`")


def test_a_claimed_undo_reported_ok_compensates_the_step(project, undo):
    assert undo["data"]["call"] == {"tool": "refund", "args": {"note": "\x00\ud83d"}}

    answer = project.agent.post(f"/actions/{undo['data']['action']}/result", {"outcome": "ok"})

    assert answer.json["status"] == "succeeded"
    assert steps_of(project.viewer, "r")["a"]["state"] == "compensated"


def test_an_undo_reported_as_an_error_shows_the_executors_words(project, undo):
    project.agent.post(f"/actions/{undo['data']['action']}/result", {"outcome": "error", "error": "Already settled"})

    [action] = project.viewer.get("/runs/r/actions").json["items"]
    assert action["status"] == "failed"
    assert "Already settled" in action["last_error"]


@pytest.mark.parametrize("body", [{}, {"outcome": "fine"}, {"outcome": "applied"}])
def test_a_result_without_a_fitting_outcome_settles_nothing(project, undo, body):
    assert_problem(project.agent.post(f"/actions/{undo['data']['action']}/result", body), 422, naming="outcome")
    assert steps_of(project.viewer, "r")["a"]["state"] == "compensating"


def test_a_probes_result_becomes_the_steps(project):
    interrupted(project.agent)
    assert project.operator.post("/runs/order/probes", {"step": "charge", "reason": "Unsure"}).status == 202

    action = claim(project)["data"]["action"]
    project.agent.post(f"/actions/{action}/result", {"outcome": "applied", "result": {"charge": "ch_1"}})

    step = steps_of(project.viewer, "order")["charge"]
    assert (step["state"], step["result"]) == ("committed", {"charge": "ch_1"})
