import gzip
import json

import pytest

from tests.support.scenes import assert_problem, send
from tests.support.waiting import wait_for

EVENT = {"type": "usage", "run": "r", "usage": {"tokens": 1}}
MAX_BODY = 16 * 1024 * 1024


@pytest.fixture
def project(server):
    return server.new_project()


def padded(size):
    return json.dumps(EVENT).encode().ljust(size)


def test_a_body_of_exactly_the_limit_is_taken(project):
    assert project.agent.post("/events", padded(MAX_BODY)).status == 200


@pytest.mark.parametrize("form", ["whole", "twice the limit", "chunked", "gzip"])
def test_a_larger_body_is_refused_and_the_limit_named(project, form):
    data = padded(2 * MAX_BODY if form == "twice the limit" else MAX_BODY + 1)
    body = {"chunked": iter([data]), "gzip": gzip.compress(data, 1)}.get(form, data)

    answer = project.agent.request("POST", "/events", body=body, chunked=form == "chunked")

    assert_problem(answer, 413, "body_too_large", "AFTERLOG_MAX_BODY")
    assert project.viewer.get("/runs").json["items"] == []


def test_too_many_events_store_none(project):
    assert_problem(project.agent.post("/events", [EVENT] * 5001), 413, "too_many_events", "AFTERLOG_MAX_EVENTS")
    assert project.viewer.get("/runs").json["items"] == []


def test_a_value_nested_to_the_limit_is_stored_and_served(project):
    state = json.loads("[" * 100 + "]" * 100)

    send(project.agent, {"type": "checkpoint", "run": "r", "state": state})

    assert project.viewer.get("/runs/r/brief").json["checkpoint"] == state
    assert_problem(project.agent.post("/events", {"type": "checkpoint", "run": "r", "state": [state]}), 422, "too_deep")


@pytest.mark.extended
def test_a_key_past_its_rate_waits_while_other_keys_go_on(start_server):
    project = start_server(AFTERLOG_MAX_RATE=1).new_project()

    answers = (project.agent.post("/events", EVENT) for _ in range(200))
    refusal = next(answer for answer in answers if answer.status != 200)

    assert_problem(refusal, 429, "rate_limited", "AFTERLOG_MAX_RATE")
    assert refusal.headers["Retry-After"] == "1"
    assert project.viewer.get("/runs").status == 200
    wait_for(lambda: project.agent.post("/events", EVENT).status == 200)
