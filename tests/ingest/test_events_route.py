import gzip
import json
import socket

import pytest

from tests.support.scenes import assert_problem, call, send, steps_of

INTENT, RECEIPT = call("r", "a", result={"id": 1})
LINES = f"{json.dumps(INTENT)}\n{json.dumps(RECEIPT)}\n".encode()


@pytest.fixture
def project(server):
    return server.new_project()


def statuses(answer):
    return [result["status"] for result in answer.json["results"]]


@pytest.mark.parametrize(
    ("body", "headers"),
    [
        pytest.param([INTENT, RECEIPT], {}, id="array"),
        pytest.param({"events": [INTENT, RECEIPT]}, {}, id="wrapped"),
        pytest.param(LINES, {"Content-Type": "application/x-www-form-urlencoded"}, id="lines as curl labels them"),
        pytest.param(LINES, {"Content-Type": "multipart/form-data"}, id="lines mislabelled"),
        pytest.param(gzip.compress(LINES), {"Content-Encoding": "gzip"}, id="gzip"),
        pytest.param(gzip.compress(LINES), {}, id="gzip unannounced"),
    ],
)
def test_every_form_of_body_is_applied_in_order(project, body, headers):
    answer = project.agent.post("/events", body, headers)

    assert (answer.status, statuses(answer)) == (200, ["recorded", "recorded"])
    assert steps_of(project.viewer, "r")["a"]["result"] == {"id": 1}


@pytest.mark.parametrize("data", [LINES, gzip.compress(LINES)], ids=["plain", "gzip"])
def test_a_chunked_body_is_read_whole(project, data):
    chunks = (data[start : start + 7] for start in range(0, len(data), 7))

    answer = project.agent.request("POST", "/events", body=chunks, chunked=True)

    assert statuses(answer) == ["recorded", "recorded"]


@pytest.mark.parametrize(
    "framed",
    [
        b"Content-Length: %d\r\n\r\n%s" % (len(LINES) + 50, LINES),
        b"Transfer-Encoding: chunked\r\n\r\n%x\r\n%s" % (len(LINES) + 50, LINES),
    ],
    ids=["length", "chunked"],
)
def test_a_body_that_breaks_off_stores_nothing(server, project, framed):
    head = f"POST /api/v1/events HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {project.agent.key}\r\n"
    with socket.create_connection(("127.0.0.1", server.port), timeout=30) as connection:
        connection.sendall(head.encode() + framed)
        connection.shutdown(socket.SHUT_WR)
        assert connection.makefile("rb").readline().split()[1] == b"400"

    assert project.viewer.get("/runs").json["items"] == []


def test_bad_events_cost_only_themselves(project):
    deep = b'{"type": "checkpoint", "run": "r", "state": ' + b"[" * 5000 + b"]" * 5000 + b"}"
    first, last = LINES.splitlines()
    body = b"\n".join([b'{"type": "intent", "ru', first, b'{"type": "intent", "run": "r"}', deep, b"7", last])

    answer = project.agent.post("/events", body)

    assert_problem(answer, 422, "bad_json", "Line 1")
    assert statuses(answer) == ["rejected", "recorded", "rejected", "rejected", "rejected", "recorded"]
    assert "step" in answer.json["results"][2]["detail"]
    assert "AFTERLOG_MAX_DEPTH" in answer.json["results"][3]["detail"]
    assert steps_of(project.viewer, "r")["a"]["state"] == "committed"


@pytest.mark.parametrize(
    ("body", "headers", "status", "code"),
    [
        (b"", {}, 422, "empty_body"),
        (b"run=r&type=start", {}, 422, "bad_json"),
        (gzip.compress(LINES)[:-9], {}, 422, "bad_gzip"),
        (LINES, {"Content-Encoding": "br"}, 415, "unsupported_encoding"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_unreadable_body_is_explained(project, body, headers, status, code):
    assert_problem(project.agent.post("/events", body, headers), status, code)


def test_awkward_values_come_back_exactly(project):
    value = {"nul\x00": "a\x00b", "half": "\ud83d", "big": 2**200, "text": "naïve \u2028 🙂"}
    send(project.agent, *call("r", "a", args=value, result=value, key="once"))

    step = steps_of(project.viewer, "r")["a"]
    [again] = send(project.agent, call("other", "b", args=value, key="once")[0])

    assert step["args"] == step["result"] == again["result"] == value


def test_numbers_that_json_lacks_are_kept_as_text(project):
    body = b'{"run": "r", "step": "a", "tool": "t", "outcome": "ok", "result": [NaN, 1e999]}'

    assert project.agent.post("/receipts", body).json["results"][0]["warnings"]
    assert steps_of(project.viewer, "r")["a"]["result"] == ["NaN", "Infinity"]


def test_intents_and_receipts_preset_the_type_and_refuse_another(project):
    intent = project.agent.post("/intents", {"run": "r", "step": "a", "tool": "t"})
    receipts = project.agent.post("/receipts", [{"run": "r", "step": "a", "outcome": "ok"}, INTENT])

    assert intent.json["results"][0]["decision"] == "go"
    assert statuses(receipts) == ["recorded", "rejected"]
    assert_problem(receipts, 422, naming="`type`")


def test_the_idempotency_key_header_makes_a_resend_safe(project):
    usage = {"type": "usage", "run": "r", "usage": {"tokens": 5}}
    header = {"Idempotency-Key": "once"}

    assert statuses(project.agent.post("/events", usage, header)) == ["recorded"]
    assert statuses(project.agent.post("/events", usage, header)) == ["duplicate"]
    assert_problem(project.agent.post("/events", usage | {"usage": {"tokens": 6}}, header), 422, "id_reused")
    assert project.viewer.get("/runs/r").json["usage"]["tokens"] == 5


def test_strict_puts_the_decision_in_the_status(project):
    def ask(event):
        return project.agent.post("/events?strict=1", event).status

    assert [ask(INTENT), ask(INTENT), ask(RECEIPT), ask(INTENT)] == [200, 423, 200, 409]
    assert ask(INTENT | {"tool": "another"}) == 412


def test_strict_refuses_a_batch_before_storing_any_of_it(project):
    assert_problem(project.agent.post("/events?strict=1", LINES), 422, naming="strict")
    assert project.viewer.get("/runs").json["items"] == []


def test_a_heartbeat_says_go_until_the_attempt_ends(project):
    send(project.agent, {"type": "start", "run": "r"})
    assert project.agent.post("/runs/r/heartbeat", {"attempt": 1}).json["decision"] == "go"

    project.operator.post("/runs/r/pause", {"reason": "Wrong customer"})

    assert project.agent.post("/runs/r/heartbeat", {"attempt": 1}).json["decision"] == "stop"
    assert_problem(project.agent.post("/runs/r/heartbeat", {"attempt": "first"}), 422, naming="attempt")
    assert_problem(project.agent.post("/runs/absent/heartbeat", {"attempt": 1}), 404, "not_found")
