from urllib.parse import quote

import pytest

from tests.support.scenes import assert_problem, call, interrupted, recover, repair, send


@pytest.fixture(scope="module")
def project(server):
    """Only read by the tests."""
    project = server.new_project()
    interrupted(project.agent, "stuck")
    interrupted(project.agent, "mended")
    repair(project.operator, "mended")
    project.operator.post("/runs/stuck/notes", {"reason": "Looking into it"})
    project.operator.post("/runs/mended/close", {"reason": "The customer left"})
    undo = {"tool": "delete", "args": {}}
    events = [event for name in ("src/a.py", "b", "c") for event in call("edit ü?#%", name, "write_file", undo=undo)]
    events[0]["agent"] = "coder"
    send(project.agent, *events, {"type": "finish", "run": "edit ü?#%", "outcome": "ok"})
    recover(project.operator, EDIT, "compensate")
    return project


EDIT = quote("edit ü?#%")


def column(project, path, name, **query):
    answer = project.viewer.get(path, **query)
    assert answer.status == 200, answer.text
    return [item[name] for item in answer.json["items"]]


@pytest.mark.parametrize(
    ("query", "runs"),
    [
        ({}, ["edit ü?#%", "mended", "stuck"]),
        ({"status": "closed"}, ["mended"]),
        ({"agent": "shop"}, ["mended", "stuck"]),
        ({"needs_attention": "true"}, ["stuck"]),
        ({"needs_attention": "false", "agent": "shop"}, ["mended"]),
        ({"q": "write_file"}, ["edit ü?#%"]),
        ({"q": "nowhere"}, []),
    ],
)
def test_runs_are_filtered_and_newest_first(project, query, runs):
    assert column(project, "/runs", "run", **query) == runs


def test_a_run_says_where_it_stands(server, project):
    run = project.viewer.get("/runs/stuck").json

    assert (run["status"], run["reason"], run["needs_attention"]) == ("interrupted", "failed", True)
    assert {state for state, count in run["counts"].items() if count} == {"committed", "orphaned", "planned"}
    assert run["url"] == f"{server.url}/p/{project.name}/runs/stuck"


def test_steps_are_in_order_of_mention_and_can_be_picked_by_state_or_id(project):
    assert column(project, "/runs/stuck/steps", "step") == ["reserve", "charge", "mail"]
    assert column(project, "/runs/stuck/steps", "step", state="orphaned") == ["charge"]
    assert column(project, f"/runs/{EDIT}/steps", "step", step="src/a.py") == ["src/a.py"]
    assert column(project, "/runs/stuck/steps", "step", step="absent") == []


def test_steps_are_found_across_runs(project):
    assert column(project, "/steps", "run", key="reserve:stuck") == ["stuck"]
    assert column(project, "/steps", "state", resource="cus_81") == ["failed", "orphaned"]
    assert column(project, "/steps", "step", tool="write_file") == ["c", "b", "src/a.py"]
    assert column(project, "/steps", "step", tool="mail", resource="cus_81") == []


def test_events_are_the_whole_ledger_in_order(project):
    events = project.viewer.get("/runs/stuck/events").json["items"]

    assert [event["seq"] for event in events] == list(range(1, len(events) + 1))
    assert [event["type"] for event in events[:4]] == ["start", "plan", "intent", "receipt"]
    assert events[-1]["actor"] == project.users["operator"]


def test_the_brief_sorts_the_steps_for_a_fresh_context(project):
    brief = project.agent.get("/runs/stuck/brief").json

    lists = [[step["step"] for step in brief[name]] for name in ("done", "unknown", "remaining")]
    assert lists == [["reserve"], ["charge"], ["mail"]]


def test_actions_are_in_the_order_of_execution(project):
    assert column(project, f"/runs/{EDIT}/actions", "step") == ["c", "b", "src/a.py"]


def test_decisions_are_newest_first(project):
    reasons = ["Checked", "The customer left", "Looking into it", "Asked the bank"]

    assert column(project, "/decisions", "reason")[:4] == reasons
    assert column(project, "/decisions", "actor", run="stuck") == [project.users["operator"]]


@pytest.mark.parametrize(
    "path", ["/runs", "/runs/stuck/steps", "/runs/stuck/events", f"/runs/{EDIT}/actions", "/steps", "/decisions"]
)
@pytest.mark.parametrize("limit", [1, 2])
def test_pages_add_up_to_the_whole_list(project, path, limit):
    whole = project.viewer.get(path).json
    pages = [project.viewer.get(path, limit=limit).json]
    while pages[-1]["next"]:
        pages.append(project.viewer.get(path, limit=limit, cursor=pages[-1]["next"]).json)

    assert whole["next"] is None
    assert len(pages) > 1
    assert all(0 < len(page["items"]) <= limit for page in pages)
    assert [item for page in pages for item in page["items"]] == whole["items"]


def test_a_run_that_arrives_between_pages_shifts_nothing(server):
    project = server.new_project()
    for run in "abc":
        send(project.agent, *call(run, "s"))
    first = project.viewer.get("/runs", limit=2).json

    send(project.agent, *call("d", "s"))

    assert column(project, "/runs", "run", cursor=first["next"]) == ["a"]


def test_a_cursor_from_another_list_is_refused(project):
    cursor = project.viewer.get("/runs", limit=1).json["next"]

    assert_problem(project.viewer.get("/decisions", cursor=cursor), 422, "bad_cursor")


@pytest.mark.parametrize(
    ("path", "name", "value"),
    [
        ("/runs", "limit", "0"),
        ("/runs", "limit", "1001"),
        ("/runs", "cursor", "é\x00"),
        ("/runs", "status", "stuck"),
        ("/runs", "needs_attention", "maybe"),
        ("/runs", "q", "\x00"),
        ("/runs/stuck/steps", "state", "done"),
        ("/runs/stuck/steps", "step", "\x00"),
        ("/steps", "tool", "\x00"),
    ],
)
def test_a_bad_parameter_is_named(project, path, name, value):
    assert_problem(project.viewer.get(path, **{name: value}), 422, naming=f"`{name}`")
