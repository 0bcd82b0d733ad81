"""What holds for the API as a whole: its errors, and its description."""

import jsonschema_rs
import pytest
from django.db import connection
from django.db.utils import OperationalError
from playwright.sync_api import expect

from ledger.accounts import api_keys, projects
from tests.support.scenes import assert_problem, call, interrupted
from tests.support.waiting import wait_for


@pytest.mark.parametrize("path", ["/", "/nothing", "/runs/", "/runs/a/b/steps"])
@pytest.mark.parametrize("method", ["GET", "POST"])
def test_an_unknown_path_is_a_problem(server, method, path):
    assert_problem(server.anonymous.request(method, path), 404, "no_route")


@pytest.mark.parametrize(("method", "path", "allowed"), [("GET", "/events", "POST"), ("DELETE", "/runs/r", "GET")])
def test_a_wrong_method_is_a_problem_that_names_the_right_one(server, method, path, allowed):
    answer = server.anonymous.request(method, path)

    assert_problem(answer, 405, "method_not_allowed", allowed)
    assert answer.headers["Allow"] == allowed


@pytest.mark.parametrize(
    ("error", "status", "code"),
    [(OperationalError("database or disk is full"), 503, "unavailable"), (KeyError("disk"), 500, "internal_error")],
)
def test_a_failure_is_a_problem_that_keeps_its_cause_for_the_log(db, client, caplog, error, status, code):
    key = api_keys.create_key(projects.ensure_project("shop", "test"), "agent", "test")

    def failing_writes(execute, sql, *arguments):
        if "INSERT" in sql:
            raise error
        return execute(sql, *arguments)

    with connection.execute_wrapper(failing_writes):
        answer = client.post(
            "/api/v1/events", call("r", "a"), "application/json", headers={"Authorization": f"Bearer {key}"}
        )

    assert (answer.status_code, answer["Content-Type"]) == (status, "application/problem+json")
    assert answer.json()["code"] == code
    assert ("Retry-After" in answer) == (status == 503)
    assert "disk" in caplog.text
    assert "disk" not in answer.text


class Described:
    """Calls routes, and holds each request and answer to the description. An undescribed field is an error."""

    def __init__(self, caller):
        self.caller = caller
        self.document = caller.get("/openapi.json").json
        self.called = set()
        for name, schema in self.document["components"]["schemas"].items():
            if "properties" in schema and name != "Event":
                schema["additionalProperties"] = False

    def check(self, content, value):
        schema = {**content["schema"], "components": self.document["components"]}
        errors = [f"{error.instance_path}: {error.message}" for error in jsonschema_rs.iter_errors(schema, value)]
        assert not errors

    def __call__(self, route, body=None, run="order", query="", method="POST", **parts):
        path = route.format(run=run, **parts) + query
        operation = self.document["paths"][f"/api/v1{route}"]["get" if body is None else method.lower()]
        answer = self.caller.get(path) if body is None else self.caller.send(method, path, body)
        described = operation["responses"][str(answer.status)]
        if answer.status < 300:
            self.called.add(f"/api/v1{route}")
            if body or "requestBody" in operation:
                self.check(operation["requestBody"]["content"]["application/json"], body)
        if not answer.text:
            return None
        kind = answer.headers["Content-Type"].partition(";")[0]
        value = answer.json if kind.endswith(("/json", "+json")) else answer.text
        self.check(described["content"][kind], value)
        return value


def test_real_requests_and_answers_match_the_description(server):
    project = server.new_project()
    ask = Described(project.admin)
    why = {"reason": "Checked"}

    names = {"name": "cus_81", "tool": "set", "rollback": "absent"}

    def read_everything():
        for route, operations in ask.document["paths"].items():
            if "get" in operations:
                for run in ("order", "other", "absent"):
                    ask(
                        route.removeprefix("/api/v1"), run=run, query=f"?run={run}" * route.endswith("/report"), **names
                    )

    def carry_out(outcome):
        action = wait_for(lambda: ask("/actions/claim", {"agent": "shop"}))["data"]["action"]
        ask("/actions/{action}/result", {"outcome": outcome}, action=action)

    def approve(kind, run="order"):
        digest = ask("/runs/{run}/previews", {"kind": kind}, run)["digest"]
        ask("/runs/{run}/recoveries", {"kind": kind, "digest": digest, **why}, run)

    interrupted(project.agent)
    step = {"run": "other", "attempt": 1, "step": "a", "tool": "t", "group": "g", "expect": {"type": "object"}}
    ask("/events", {"events": [{"type": "start", "run": "other", "budget": {"tokens": 900}, "labels": {"a": "b"}}]})
    ask("/events", [{"type": "start", "run": "order"}, {"type": "nonsense"}])
    ask("/intents", step | {"step": "b", "tool": "reserve", "args": {"sku": 4}, "key": "reserve:order"})
    ask("/intents", step)
    ask("/intents", step, query="?strict=1")
    ask("/receipts", {"run": "other", "step": "a", "outcome": "ok", "result": 4, "usage": {"tokens": 9}})
    ask("/runs/{run}/heartbeat", {"attempt": 1}, run="other")
    ask("/runs/{run}/pause", why, run="other")
    ask("/runs/{run}/heartbeat", {"attempt": 1}, run="other")
    ask("/intents", step)
    ask("/runs/{run}/close", why, run="other")
    ask("/runs/{run}/notes", why)
    ask("/runs/{run}/decline", why)
    for method in ("PUT", "DELETE"):
        ask("/incidents/owner", {"agent": "shop", "cause": ask("/incidents")["items"][0]["cause"]}, method=method)
    assert ask("/already-done", query="?q=reserve:order")["steps"]
    approve("resume")
    read_everything()
    ask("/runs/{run}/probes", {"step": "charge", **why})
    carry_out("applied")
    seen = ask("/runs/{run}/steps", query="?step=charge")["items"][0]["version"]
    ask("/runs/{run}/repairs", {"step": "charge", "verdict": "undone", "seen": seen, **why})
    approve("compensate")
    carry_out("ok")
    previews = ask("/previews", {"kind": "resume", "runs": ["order", "other", "absent"]})["items"]
    runs = [{"run": item["run"], "digest": item.get("digest") or "none"} for item in previews]
    ask("/recoveries", {"kind": "resume", "runs": runs, **why})
    wait_for(lambda: ask("/actions/claim", {"agent": "shop"}))
    ask("/events", {"type": "start", "run": "order"})
    for name, terms in {"wire": {"then": "approve"}, "mail": {"then": "limit", "max": 0, "per": 60}}.items():
        ask("/gates/{name}", {"tool": name, **terms, **why}, method="PUT", name=name)
        ask("/intents", {"run": "gated", "step": name, "tool": name})
    ask("/events", {"type": "start", "run": "gated-too"})
    (request,) = ask("/approvals")["items"]
    for _ in range(2):
        verdict = {"verdict": "approve", "digest": request["digest"], **why}
        ask("/approvals/{approval}", verdict, approval=request["approval"])
    ask("/runs/{run}/brief", run="gated")
    ask("/gates/{name}", why, method="DELETE", name="wire")
    request = {"method": "POST", "url": f"{server.url}/nowhere", "headers": {"X-Token": "secret"}}
    probe = request | {"applied_if": "status == 200", "not_applied_if": "status == 410"}
    ask("/tools/{tool}", {"undo": request, "probe": probe, **why}, method="PUT", tool="set")
    ask("/agents/{agent}", {"resume": request, **why}, method="PUT", agent="idle")
    for run in ("bad", "mend"):
        writes = call(run, "a", resource="cus_81", undo={"tool": "refund"}) + call(
            run, "b", resource=run, undo={"tool": "refund"}
        )
        ask("/events", [*writes, {"type": "finish", "run": run, "outcome": "ok"}])
    digest = ask("/rollbacks/previews", {"runs": ["bad"]})["digest"]
    names["rollback"] = ask("/rollbacks", {"runs": ["bad"], "digest": digest, **why})["rollback"]
    for _ in range(2):
        ask("/rollbacks/{rollback}/pause", why, **names)
    server.cli("shell", "-c", f"Project.objects.filter(slug={project.name!r}).update(second_person=True)")
    approve("compensate", "mend")
    ask("/runs/{run}/decline", why, run="mend")
    ask("/stops/{stop}", why, method="DELETE", stop=ask("/stops", why)["stop"])
    ask("/stops", {"tool": "sleep", **why})
    ask("/seals", {})
    ask("/erasures", {"run": "other", **why})
    read_everything()

    assert ask.called == set(ask.document["paths"])


@pytest.mark.extended
def test_the_api_browser_works_without_the_internet(server, page):
    requested, complaints = [], []
    page.on("request", lambda request: requested.append(request.url))
    page.on("console", lambda message: message.type == "error" and complaints.append(message.text))

    page.goto(f"{server.url}/api/v1/docs")
    page.get_by_text("Write Events", exact=True).first.click()

    expect(page.get_by_text("Idempotency-Key")).to_be_visible()
    assert [url for url in requested if not url.startswith((server.url, "data:"))] == []
    assert complaints == []
