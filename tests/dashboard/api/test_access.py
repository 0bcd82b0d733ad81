"""Every route in the OpenAPI description, against every kind of key. A new route fails here until it is listed."""

import re
from dataclasses import replace

import pytest

from afterlog.api import api
from tests.support.scenes import assert_problem, interrupted, recover, repair, send
from tests.support.server import ROLES

AGENTS, DECIDERS = {"agent", "admin"}, {"operator", "admin"}
POSTS = {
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
    "/runs/{run}/notes": DECIDERS,
    "/seals": {"viewer", *DECIDERS},
    "/erasures": {"admin"},
}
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
    "/events": {"type": "receipt"},
    "/previews": {"runs": ["order"]},
    "/recoveries": {"runs": [{"run": "order", "digest": "0"}]},
}
SECRET = "only-in-the-first-project"

every_route = pytest.mark.parametrize(("method", "path"), ROUTES)


def with_an_undo_waiting(server):
    project = server.new_project()
    interrupted(project.agent)
    send(project.agent, {"type": "receipt", "run": SECRET, "step": SECRET, "tool": "charge", "outcome": "ok"})
    repair(project.operator, reason=SECRET)
    assert recover(project.operator, "order", "compensate").status == 202
    project.action = project.viewer.get("/runs/order/actions").json["items"][-1]["action"]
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
    return [project.viewer.get(path).json for path in ("/runs", "/runs/order/events", "/runs/order/actions")]


def ask(caller, method, path, project):
    path = path.format(run="order", action=project.action)
    if method == "GET":
        return caller.get(path, **({"run": "order"} if path == "/report" else {}))
    if path == "/erasures":  # It takes no field that it does not know.
        return caller.post(path, {"run": "order", "reason": "Because"})
    return caller.post(path, BODY | MORE.get(path, {}))


def test_the_description_leaves_no_route_out():
    served = {f"/{route.pattern}".replace("<", "{").replace(">", "}") for route in api.urls[0]}

    assert served - {"/", "/docs", "/openapi.json"} == {path for _, path in ROUTES}
    assert {path for method, path in ROUTES if method != "GET"} == set(POSTS)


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
        if role == "agent" and path in ("/export", "/seals"):
            assert_problem(ask(guarded.agent, method, path, guarded), 403, "forbidden", role)
        elif method == "GET":
            assert ask(getattr(guarded, role), method, path, guarded).status == 200
        elif role in POSTS[path]:
            assert ask(getattr(scratch, role), method, path, scratch).status in {200, 201, 202, 204, 409}
        else:
            assert_problem(ask(getattr(guarded, role), method, path, guarded), 403, "forbidden", role)
    assert snapshot(guarded) == guarded.before


@pytest.mark.extended
@every_route
def test_another_projects_admin_sees_and_changes_nothing(server, guarded, method, path):
    answer = ask(server.new_project().admin, method, path, guarded)

    if "{" in path or path == "/report" or path == "/erasures":
        assert_problem(answer, 404, "not_found")
    elif path in ("/export", "/seals"):
        assert answer.status in {200, 201}
        assert guarded.name not in re.findall(r"[\w-]+", answer.text)
    elif path == "/decisions":
        assert {item["run"] for item in answer.json["items"]} == {"/project"}
        assert guarded.users["admin"] not in answer.text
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


@pytest.mark.parametrize("kind", ["repair", "recovery", "close", "pause", "probe", "note", "config", "action", "lapse"])
def test_an_agent_cannot_pass_a_decision_off_as_an_event(guarded, kind):
    assert_problem(guarded.agent.post("/events", BODY | {"type": kind}), 422, naming="type")
    assert snapshot(guarded) == guarded.before
