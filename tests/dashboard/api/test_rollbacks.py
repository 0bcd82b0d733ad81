"""Rollbacks, resources and undos as requests, over HTTP and with the real worker."""

import pytest

from tests.support.records import NAMES, Records, approval, ending, roll_back
from tests.support.scenes import assert_problem
from tests.support.waiting import wait_for


@pytest.fixture(scope="module")
def project(server):
    return server.new_project()


@pytest.mark.extended
def test_a_rollback_is_previewed_paused_and_finished_and_shows_in_a_resources_history(server):
    project = server.new_project()
    with Records(project) as records:
        records.spoil(["a", "b"], steps=2)
        items = project.operator.post("/rollbacks/previews", {"runs": ["a"]}).json["items"]
        assert [(item["step"], item["action"]) for item in items] == [("1", "undo"), ("0", "undo")]
        assert items[0]["call"]["json"] == {"record": NAMES[1], "write": "a/1", "value": "b/0"}
        (item,) = [
            one for one in project.operator.post("/rollbacks/previews", {"runs": ["b"]}).json["items"] if one["because"]
        ]
        assert (item["action"], item["because"]) == ("overwritten", {"run": "a", "step": "1"})

        records.holds, body = "a/1", approval(project.operator, agent="bad")
        assert_problem(project.operator.post("/rollbacks", body | {"runs": ["a"]}), 409, "stale_preview")
        first = project.operator.post("/rollbacks", body).json["rollback"]
        wait_for(lambda: "a/1" in records.keys)
        assert project.operator.post(f"/rollbacks/{first}/pause", {"reason": "Wait"}).json["status"] == "paused"
        records.release.set()
        wait_for(lambda: not project.viewer.get("/runs", status="compensating").json["items"])
        assert records.values[NAMES[1]] == "b/0"

        second = roll_back(project.operator, rollback=first).json["rollback"]
        assert ending(project.viewer, second)["status"] == "done"
        records.assert_restored()
    assert [one["rollback"] for one in project.viewer.get("/rollbacks").json["items"]] == [second, first]
    start = project.agent.get(f"/resources/{NAMES[1]}", limit=3).json
    touches = start["items"] + project.agent.get(f"/resources/{NAMES[1]}", cursor=start["next"]).json["items"]
    history = [(one["kind"], one["run"], one["version"]) for one in touches]
    assert (start["version"], history) == (
        4,
        [("write", "b", 1), ("write", "a", 2), ("undo", "a", 3), ("undo", "b", 4)],
    )


def test_a_requests_headers_are_never_shown_and_a_kind_that_is_left_out_is_removed(server, project):
    request = {"method": "POST", "url": f"{server.url}/nowhere", "headers": {"Authorization": "Bearer s3cret"}}
    for path, kind in (("/tools/pay/charge", "undo"), ("/agents/shop", "resume")):
        listed = "/" + path.split("/")[1]
        answers = project.admin.send("PUT", path, {kind: request, "reason": "Why"}), project.viewer.get(listed)
        assert [("Authorization" in one.text, "s3cret" in one.text) for one in answers] == [(True, False)] * 2
        assert project.admin.send("PUT", path, {"reason": "Why"}).json[kind] is None
        assert project.viewer.get(listed).json["items"] == []
    assert "s3cret" not in project.viewer.get("/decisions").text


@pytest.mark.parametrize(
    ("body", "naming"),
    [
        ({}, "Select"),
        ({"agent": "a", "tools": "set"}, "tools"),
        ({"since": "today"}, "since"),
        ({"label": ""}, "label"),
    ],
)
def test_a_selection_that_might_take_in_more_than_was_meant_is_refused(project, body, naming):
    assert_problem(project.operator.post("/rollbacks/previews", body), 422, naming=naming)
