import gzip
import json

import pytest

from tests.support.scenes import assert_problem, interrupted, overrule, recover, repair, send, steps_of


@pytest.fixture
def project(server):
    project = server.new_project()
    interrupted(project.agent)
    return project


def decisions(project):
    return [one for one in project.viewer.get("/decisions").json["items"] if one["type"] != "config"]


def test_a_repair_settles_the_step_and_names_the_person(project):
    answer = repair(project.operator, verdict="applied", result={"charge": "ch\x00\ud83d"})

    step = steps_of(project.viewer, "order")["charge"]
    assert (step["state"], step["result"]) == ("committed", {"charge": "ch\x00\ud83d"})
    assert "repaired" in step["flags"]
    [decision] = decisions(project)
    assert (decision["seq"], decision["actor"]) == (answer.json["seq"], project.users["operator"])


def test_the_second_of_two_repairs_of_what_both_saw_is_told_who_acted(project):
    seen = steps_of(project.viewer, "order")["charge"]["version"]
    assert repair(project.operator, verdict="applied", seen=seen).status == 200

    second = repair(project.admin, verdict="not_applied", seen=seen)

    assert_problem(second, 409, "stale_step", naming=project.users["operator"])
    assert steps_of(project.viewer, "order")["charge"]["state"] == "committed"


def test_a_repair_of_an_unknown_step_is_not_found(project):
    assert_problem(repair(project.operator, step="absent"), 404, naming="absent")


def test_an_orphan_blocks_a_resume_until_it_is_repaired(project):
    preview = project.operator.post("/runs/order/previews", {"kind": "resume"}).json
    assert [blocker["step"] for blocker in preview["blockers"]] == ["charge"]
    assert_problem(recover(project.operator, "order", "resume"), 409, "blocked")
    assert decisions(project) == []

    repair(project.operator)
    approval = recover(project.operator, "order", "resume")

    assert (approval.status, approval.json["run_status"]) == (202, "resuming")
    assert send(project.agent, {"type": "start", "run": "order"})[0]["attempt"] == 2


def test_a_preview_that_has_changed_cannot_be_approved(project):
    repair(project.operator)
    digest = project.operator.post("/runs/order/previews", {"kind": "compensate"}).json["digest"]
    overrule(project.admin)

    answer = project.operator.post("/runs/order/recoveries", {"kind": "compensate", "digest": digest, "reason": "Go"})

    assert_problem(answer, 409, "stale_preview")


@pytest.mark.parametrize(
    ("scope", "steps"),
    [
        ("all", ["charge", "reserve"]),
        ("unsafe", []),
        ({"since": "charge"}, ["charge"]),
        (["reserve"], ["reserve"]),
    ],
)
def test_a_scope_picks_what_a_compensation_covers(project, scope, steps):
    repair(project.operator, verdict="applied")

    preview = project.operator.post("/runs/order/previews", {"kind": "compensate", "scope": scope}).json

    assert [item["step"] for item in preview["steps"]] == steps


def test_a_decision_that_the_state_forbids_says_who_acted_last(project):
    assert project.admin.post("/runs/order/close", {"reason": "Handled by phone"}).json["run_status"] == "closed"

    answer = project.operator.post("/runs/order/pause", {"reason": "Too late"})

    assert_problem(answer, 409, "not_allowed", project.users["admin"])


def test_a_second_repair_overrules_the_first_only_if_it_has_seen_it(project):
    before = steps_of(project.operator, "order")["charge"]["version"]
    repair(project.operator, verdict="applied")
    assert_problem(repair(project.admin), 409, "stale_step")
    assert_problem(repair(project.admin, seen=before), 409, "stale_step")
    assert steps_of(project.operator, "order")["charge"]["state"] == "committed"
    overrule(project.admin, verdict="not_applied")
    assert steps_of(project.operator, "order")["charge"]["state"] == "failed"


def test_a_note_for_the_agent_reaches_the_brief_even_gzipped_and_in_chunks(project):
    body = iter([gzip.compress(json.dumps({"reason": "Use the other card", "for_agent": True}).encode())])

    assert project.operator.request("POST", "/runs/order/notes", body=body, chunked=True).status == 200
    assert "Use the other card" in json.dumps(project.agent.get("/runs/order/brief").json["notes"])


def test_every_decision_needs_a_reason(project):
    fields = {"step": "charge", "verdict": "applied", "kind": "resume", "digest": "0"}
    for route in ("pause", "repairs", "probes", "recoveries", "close", "notes"):
        for reason in ({}, {"reason": "  "}, {"reason": None}):
            assert_problem(project.operator.post(f"/runs/order/{route}", fields | reason), 422, naming="reason")

    assert decisions(project) == []


@pytest.mark.parametrize(
    ("route", "body", "naming"),
    [
        ("repairs", {"step": "charge", "verdict": "maybe", "reason": "x"}, "verdict"),
        ("repairs", {"step": "\x00", "verdict": "applied", "reason": "x"}, "step"),
        ("previews", {"kind": "retry"}, "kind"),
        ("previews", {"kind": "compensate", "scope": "some"}, "scope"),
        ("previews", {"kind": "compensate", "scope": {"since": None}}, "scope"),
        ("previews", {"kind": "compensate", "scope": ["\x00"]}, "scope"),
        ("recoveries", {"kind": "resume", "reason": "x"}, "digest"),
        ("notes", b'{"reason": ', "column 12"),
        ("notes", [], "object"),
        ("notes", b'{"reason": "a", "reason": "b"}', "twice"),
    ],
)
def test_a_bad_body_is_explained(project, route, body, naming):
    assert_problem(project.operator.post(f"/runs/order/{route}", body), 422, naming=naming)
