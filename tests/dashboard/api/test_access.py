"""Every route in the OpenAPI description, against every kind of key. A new route fails here until it is listed."""

import re
from dataclasses import replace

import pytest

from afterlog.api import api
from ledger.core.protocol.event_types import DECISIONS
from ledger.core.protocol.events import EVENTS
from tests.support.records import roll_back
from tests.support.scenes import assert_problem, call, interrupted, recover, repair, send
from tests.support.server import ROLES

AGENTS, DECIDERS = {"agent", "admin"}, {"operator", "admin"}
CHANGES = {
    "/events": AGENTS,
    "/intents": AGENTS,
    "/receipts": AGENTS,
    "/runs/{run}/heartbeat": AGENTS,
    "/actions/claim": AGENTS,
    "/actions/{action}/result": AGENTS,
    "/runs/{run}/pause": DECIDERS,
    "/runs/{run}/repairs": DECIDERS,
    "/runs/{run}/probes": DECIDERS,
    "/runs/{run}/previews": DECIDERS,
    "/runs/{run}/recoveries": DECIDERS,
    "/previews": DECIDERS,
    "/recoveries": DECIDERS,
    "/runs/{run}/close": DECIDERS,
    "/runs/{run}/decline": DECIDERS,
    "/runs/{run}/notes": DECIDERS,
    "/seals": {"viewer", *DECIDERS},
    "/erasures": {"admin"},
    "/gates/{name}": {"admin"},
    "/approvals/{approval}": DECIDERS,
    "/stops": DECIDERS,
    "/incidents/owner": DECIDERS,
    "/stops/{stop}": DECIDERS,
    "/rollbacks/previews": DECIDERS,
    "/rollbacks": DECIDERS,
    "/rollbacks/{rollback}/pause": DECIDERS,
    "/tools/{tool}": {"admin"},
    "/agents/{agent}": {"admin"},
}
NOT_FOR_AGENTS = ("/export", "/seals", "/gates", "/approvals", "/stops", "/rollbacks", "/rollbacks/{rollback}")
NOT_FOR_AGENTS += ("/tools", "/tools/{tool}", "/agents", "/incidents")
ROUTES = [
    (method.upper(), path)
    for path, operations in api.get_openapi_schema(path_prefix="")["paths"].items()
    for method in operations
]
# Valid for every route at once, so that only access can be what stops a request.
BODY = {
    "run": "order",
    "step": "charge",
    "tool": "charge",
    "outcome": "ok",
    "attempt": 1,
    "agent": "shop",
    "reason": "Because",
    "verdict": "applied",
    "kind": "compensate",
    "digest": "0",
}
MORE = {
    "/incidents/owner": {"agent": "other", "cause": "failed"},
    "/events": {"type": "receipt"},
    "/previews": {"runs": ["order"]},
    "/recoveries": {"runs": [{"run": "order", "digest": "0"}]},
    "/approvals/{approval}": {"verdict": "approve"},
}
# These take no field that they do not know.
EXACT = {"/erasures": {"run": "order"}, "/gates/{name}": {"tool": "wire", "then": "deny"}, "/stops": {"tool": "wire"}}
EXACT |= {"/rollbacks": {"runs": ["order"], "digest": "0"}, "/tools/{tool}": {}, "/agents/{agent}": {}}
SECRET = "only-in-the-first-project"

every_route = pytest.mark.parametrize(("method", "path"), ROUTES)


def with_an_undo_waiting(server):
    project = server.new_project()
    interrupted(project.agent)
    send(project.agent, {"type": "receipt", "run": SECRET, "step": SECRET, "tool": "charge", "outcome": "ok"})
    repair(project.operator, reason=SECRET)
    assert recover(project.operator, "order", "compensate").status == 202
    project.action = project.viewer.get("/runs/order/actions").json["items"][-1]["action"]
    project.set_gate("ask", tool="wire", then="approve", reason=SECRET)
    asked = {"type": "intent", "run": "parked", "attempt": 1, "tool": "wire", "args": {"to": SECRET}}
    _, request = send(project.agent, {"type": "start", "run": "parked", "agent": "shop"}, asked)
    project.approval = request["approval"]
    send(project.agent, {"type": "hold", "run": "parked", "attempt": 1, "approval": project.approval})
    project.stop = project.operator.post("/stops", {"tool": "sleep", "reason": SECRET}).json["stop"]
    send(
        project.agent,
        *call("bad", SECRET, undo={"tool": "refund"}, agent="other"),
        {"type": "finish", "run": "bad", "outcome": "failed"},
    )
    project.rollback = roll_back(project.operator, runs=["bad"]).json["rollback"]
    send(
        project.agent,
        {"type": "start", "run": "worse", "agent": "other"},
        {"type": "finish", "run": "worse", "attempt": 1, "outcome": "failed"},
    )
    request = {"method": "POST", "url": f"{server.url}/{SECRET}"}
    for path, kind in (("/tools/wire", "undo"), ("/agents/idle", "resume")):
        assert project.admin.send("PUT", path, {kind: request, "reason": SECRET}).status == 200
    return project


@pytest.fixture(scope="module")
def guarded(server):
    """No request in this file is allowed to change it."""
    project = with_an_undo_waiting(server)
    project.before = snapshot(project)
    return project


@pytest.fixture(scope="module")
def scratch(server):
    return with_an_undo_waiting(server)


@pytest.fixture(scope="module")
def revoked(server, guarded):
    key = server.quick_cli("key", "create", "--project", guarded.name, "--role", "admin", "--user", "leaver")
    caller = replace(guarded.admin, key=key)
    assert caller.get("/runs").status == 200
    server.quick_cli("key", "revoke", key)
    return caller


def snapshot(project):
    paths = ("/runs", "/runs/order/events", "/runs/order/actions", "/gates", "/approvals", "/stops")
    return [project.viewer.get(path).json for path in (*paths, "/rollbacks", "/tools", "/agents", "/incidents")]


def ask(caller, method, path, project):
    names = {"run": "order", "name": "cus_81" if "resources" in path else "ask", "tool": "wire", "agent": "idle"}
    address = path.format_map(vars(project) | names)
    if method == "GET":
        return caller.get(address, **({"run": "order"} if path == "/report" else {}))
    if path == "/rollbacks/previews":
        return caller.post(address, {"runs": ["order"]})
    body = EXACT[path] | {"reason": "Because"} if path in EXACT else BODY | MORE.get(path, {})
    return caller.send(method, address, body)


def test_the_description_leaves_no_route_out():
    served = {f"/{route.pattern}".replace("path:", "").replace("<", "{").replace(">", "}") for route in api.urls[0]}

    assert served - {"/", "/docs", "/openapi.json"} == {path for _, path in ROUTES}
    assert {path for method, path in ROUTES if method != "GET"} == set(CHANGES)


@every_route
def test_a_missing_unknown_or_revoked_key_gets_nowhere(server, guarded, revoked, method, path):
    almost = replace(guarded.admin, key=guarded.admin.key[:-1] + "é")
    for caller in (server.anonymous, almost, revoked):
        answer = ask(caller, method, path, guarded)

        assert_problem(answer, 401, "unauthorized")
        assert answer.headers["WWW-Authenticate"] == "Bearer"
    assert snapshot(guarded) == guarded.before


@every_route
def test_each_role_may_use_its_own_routes_and_no_others(guarded, scratch, method, path):
    for role in ROLES:
        if role == "agent" and path in NOT_FOR_AGENTS:
            assert_problem(ask(guarded.agent, method, path, guarded), 403, "forbidden", role)
        elif path == "/export" and role != "admin":
            assert_problem(ask(getattr(guarded, role), method, path, guarded), 403, "forbidden", role)
        elif method == "GET":
            assert ask(getattr(guarded, role), method, path, guarded).status == 200
        elif role in CHANGES[path]:
            is_gone = (role, path) == ("admin", "/stops/{stop}")  # The operator has lifted it.
            is_anothers = (role, path) == ("admin", "/actions/{action}/result")  # The agent's key has claimed it.
            expected = {404} if is_gone else {403} if is_anothers else {200, 201, 202, 204, 409}
            assert ask(getattr(scratch, role), method, path, scratch).status in expected
        else:
            assert_problem(ask(getattr(guarded, role), method, path, guarded), 403, "forbidden", role)
    assert snapshot(guarded) == guarded.before


@pytest.mark.extended
@every_route
def test_another_projects_admin_sees_and_changes_nothing(server, guarded, method, path):
    answer = ask(server.new_project().admin, method, path, guarded)

    if (method, path) in (("PUT", "/gates/{name}"), ("POST", "/stops")) or path in ("/tools/{tool}", "/agents/{agent}"):
        assert answer.status == 200
    elif (
        "{" in path
        or path in ("/report", "/erasures", "/incidents/owner")
        or (method == "POST" and "/rollbacks" in path)
    ):
        assert_problem(answer, 404, "not_found")
    elif path in ("/export", "/seals"):
        assert answer.status in {200, 201}
        assert guarded.name not in re.findall(r"[\w-]+", answer.text)
    elif path == "/decisions":
        assert {item["run"] for item in answer.json["items"]} == {"/project"}
        assert guarded.users["admin"] not in answer.text
    elif path == "/whoami":
        assert answer.json["project"] != guarded.name
    elif path == "/overview":
        assert not any(answer.json["totals"].values())
    elif path == "/already-done":
        assert answer.json["steps"] == []
    elif method == "GET":
        assert answer.json["items"] == []
    elif path in ("/previews", "/recoveries"):
        assert [item["code"] for item in answer.json["items"]] == ["not_found"]
    elif path == "/actions/claim":
        assert answer.status == 204
    else:
        assert answer.json["results"][0]["seq"] == 1
    assert SECRET not in answer.text
    assert snapshot(guarded) == guarded.before


@pytest.fixture(scope="module")
def bound(guarded):
    return {agent: guarded.bound(agent) for agent in ("shop", "rival")}


@every_route
def test_a_bound_key_reaches_nothing_of_another_agent(guarded, bound, method, path):
    answer = ask(bound["rival"], method, path, guarded)

    if path in ("/runs", "/steps"):
        assert answer.json["items"] == []
    elif path == "/whoami":
        assert answer.json["agent"] == "rival"
    else:
        assert_problem(answer, 403, "forbidden")
    if "{run}" in path and method == "GET":
        assert ask(bound["shop"], method, path, guarded).status == 200
    assert snapshot(guarded) == guarded.before


@pytest.mark.parametrize("kind", EVENTS)
def test_a_bound_key_can_send_no_event_to_another_agents_run(guarded, bound, kind):
    event = {name: value for name, value in BODY.items() if name != "agent"} | {"type": kind}
    event |= {"steps": [], "state": 1, "usage": {}, "budget": {}, "cause": "c", "action": "retry"}
    assert_problem(bound["rival"].post("/events", event), 403, "forbidden", "another's")
    assert snapshot(guarded) == guarded.before


def test_a_bound_key_gets_neither_the_result_nor_the_action_of_another_agent(server):
    project = with_an_undo_waiting(server)
    rival = project.bound("rival")
    send(project.agent, *call(SECRET, SECRET + "!", key="once", result=SECRET, agent="shop"))
    asked = {"type": "intent", "run": "ours", "step": "s", "tool": "charge", "key": "once"}

    changed, reused = send(rival, asked | {"args": {"other": 1}}, asked)

    assert (reused["decision"], reused["result_missing"]) == ("done", True)
    assert changed["reason"] == "args_changed"
    assert SECRET not in str([changed, reused]) + "".join(
        rival.get(f"/runs/ours/{part}").text for part in ("steps", "events", "brief")
    )
    assert rival.post("/actions/claim", {"agent": "*"}).status == 403
    assert rival.post("/actions/claim", {"agent": "rival"}).status == 204
    assert project.agent.post("/actions/claim", {"agent": "shop"}).status == 200
    assert project.admin.post(f"/actions/{project.action}/result", {"outcome": "ok"}).status == 403  # Not its claim.


def test_no_agents_key_releases_a_parked_run(server):
    project = with_an_undo_waiting(server)
    for caller in (project.agent, project.bound("shop")):
        for kind in ("release", "start"):
            send(caller, {"type": kind, "run": "parked"})
        for kind in ("finish", "hold"):
            send(caller, {"type": kind, "run": "parked", "attempt": 1, "outcome": "handoff"})
    assert project.viewer.get("/runs/parked").json["approval"] == project.approval


def test_filters_do_not_reach_into_another_project(server, guarded):
    stranger = server.new_project().admin
    queries = [
        ("/runs", {"q": "reserve"}),
        ("/steps", {"key": "reserve:order"}),
        ("/steps", {"resource": "cus_81"}),
        ("/steps", {"tool": "charge"}),
        ("/decisions", {"run": "order"}),
        ("/runs", {"cursor": guarded.viewer.get("/runs", limit=1).json["next"]}),
    ]
    for path, query in queries:
        assert guarded.viewer.get(path, **query).json["items"]
        assert stranger.get(path, **query).json["items"] == []


@pytest.mark.parametrize("kind", [*DECISIONS, "action", "lapse", "request"])
def test_an_agent_cannot_pass_a_decision_off_as_an_event(guarded, kind):
    assert_problem(guarded.agent.post("/events", BODY | {"type": kind}), 422, naming="type")
    assert snapshot(guarded) == guarded.before
