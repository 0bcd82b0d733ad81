import pytest

from tests.support.scenes import assert_problem, interrupted, overrule, repair


@pytest.fixture(scope="module")
def project(server):
    return server.new_project()


def test_each_run_is_approved_for_its_own_preview_and_stops_only_itself(project):
    for run in ("safe", "stale", "blocked"):
        interrupted(project.agent, run)
    repair(project.operator, "safe")
    repair(project.operator, "stale")

    body = {"kind": "resume", "runs": ["stale", "blocked", "absent", "safe"]}
    previews = project.operator.post("/previews", body).json["items"]
    assert [item["status"] for item in previews] == ["ready", "blocked", "rejected", "ready"]
    assert previews[3]["digest"] == project.operator.post("/runs/safe/previews", {"kind": "resume"}).json["digest"]
    overrule(project.admin, "stale")
    runs = [{"run": item["run"], "digest": item["digest"]} for item in previews]
    answer = project.operator.post("/recoveries", {"kind": "resume", "reason": "Checked", "runs": [*runs, runs[3]]})

    assert answer.status == 202
    outcomes = [item.get("code", item["status"]) for item in answer.json["items"]]
    assert outcomes == ["stale_preview", "blocked", "not_found", "approved", "not_allowed"]
    assert project.users["admin"] in answer.json["items"][0]["detail"]
    assert [run["run"] for run in project.viewer.get("/runs", status="resuming").json["items"]] == ["safe"]


@pytest.mark.parametrize(
    ("path", "fields", "naming"),
    [
        ("/previews", {"runs": ["order"] * 1001}, "runs"),
        ("/previews", {"runs": ["a\0"]}, "runs"),
        ("/previews", {"runs": ["order"], "scope": "most"}, "scope"),
        ("/recoveries", {"runs": [{"run": "order"}], "reason": "Checked"}, "digest"),
        ("/recoveries", {"runs": [{"run": "order", "digest": "0"}], "reason": " "}, "reason"),
    ],
)
def test_a_fault_of_the_whole_request_is_refused_by_name(project, path, fields, naming):
    assert_problem(project.operator.post(path, {"kind": "compensate", **fields}), 422, naming=naming)
