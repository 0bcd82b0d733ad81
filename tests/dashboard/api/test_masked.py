"""Secrets in every place that an agent can put one, against every route of the API and every kind of key."""

import json

import pytest
from django.test import Client

from afterlog.api import api
from dashboard.api.masked import HEADER
from ledger.accounts import api_keys, users
from ledger.core.gates.definitions import Gate
from ledger.core.secret_names import MASK
from ledger.gates import changes
from tests.support.scenes import call

SECRET = "7391846205"
VALUE = {"password": SECRET, "cvc": int(SECRET), "auth": {"user": SECRET}, "content": f"DEBUG=1\nDB_TOKEN={SECRET}"}
RUN = "sk-looks-like-a-secret"
GETS = [path for path, methods in api.get_openapi_schema(path_prefix="")["paths"].items() if "get" in methods]
QUERIES = {"/report": f"?run={RUN}", "/already-done": "?q=once", "/abort-budget": "?by=attempt"}


class Holder:
    def __init__(self, site, role, **options):
        user = users.ensure_user(role) if role in ("operator", "admin") else None
        key = api_keys.create_key(site.project, role, "test", user, **options)
        self.client = Client(headers={"Authorization": f"Bearer {key}"})

    def get(self, path):
        return self.client.get(f"/api/v1{path}")

    def post(self, path, body):
        return self.client.post(f"/api/v1{path}", json.dumps(body), "application/json")


@pytest.fixture
def writer(site):
    changes.set_gate(site.project, "test", Gate(name="ask", tool="wire", then="approve", reason="Large"))
    writer, ours = Holder(site, "agent"), {"run": RUN, "attempt": 1}
    declared = {"args": VALUE, "undo": {"tool": "refund", "args": VALUE}, "key": "once", "resource": "card"}
    events = [
        {"type": "start", "run": RUN, "agent": "shop", "title": f"token={SECRET}", "labels": {"api_key": SECRET}},
        {"type": "plan", "steps": [{"step": "later", "tool": "mail", "args": VALUE}], **ours},
        *call(RUN, "new_token", result=VALUE, attempt=1, group="password", extra=VALUE, **declared),
        *call(RUN, "text", "read", result=json.dumps(VALUE, separators=(",", ":")), attempt=1, effect="read"),
        {"type": "checkpoint", "state": VALUE, **ours},
        {"type": "finish", "outcome": "failed", "reason": f"password={SECRET}", **ours},
        {"type": "start", "run": "parked", "agent": "shop"},
        {"type": "intent", "run": "parked", "attempt": 1, "tool": "wire", "args": VALUE},
    ]
    answer = writer.post("/events", events)
    assert answer.status_code == 200, answer.text
    return writer


def approve_undo(operator):
    preview = operator.post(f"/runs/{RUN}/previews", {"kind": "compensate"}).json()
    approval = {"kind": "compensate", "digest": preview["digest"], "reason": "Checked"}
    assert operator.post(f"/runs/{RUN}/recoveries", approval).status_code == 202


def telling(holder, rollback="none"):
    """The reading routes whose answers hold the secret."""
    names = {"run": RUN, "name": "card", "tool": "charge", "rollback": rollback}
    answers = {path: holder.get(path.format_map(names) + QUERIES.get(path, "")) for path in GETS}
    assert {answer.status_code for answer in answers.values()} <= {200, 403, 404}
    return {path for path, answer in answers.items() if SECRET.encode() in answer.getvalue()}


def test_no_route_gives_a_secret_to_a_reader_and_an_admin_gets_them(site, writer, settings, tmp_path):
    settings.AFTERLOG_HOME = tmp_path
    operator, admin = Holder(site, "operator"), Holder(site, "admin")
    previews = [
        (f"/runs/{RUN}/previews", {"kind": "resume"}),
        (f"/runs/{RUN}/previews", {"kind": "compensate"}),
        ("/previews", {"kind": "compensate", "runs": [RUN]}),
        ("/rollbacks/previews", {"runs": [RUN]}),
    ]
    for path, body in previews:
        assert (SECRET in admin.post(path, body).text, SECRET in operator.post(path, body).text) == (True, False)
    (asked,) = operator.get("/approvals").json()["items"]
    verdict = {"verdict": "approve", "digest": asked["digest"], "reason": "Fine"}
    assert operator.post(f"/approvals/{asked['approval']}", verdict).json()["args"]["cvc"] == MASK
    assert SECRET not in operator.get("/runs/parked/brief").text
    plan = operator.post("/rollbacks/previews", {"runs": [RUN]}).json()
    rollback = operator.post("/rollbacks", {"runs": [RUN], "digest": plan["digest"], "reason": "Bad"}).json()[
        "rollback"
    ]

    for reader in (Holder(site, "viewer"), operator, Holder(site, "agent"), Holder(site, "agent", agent="rival")):
        assert telling(reader, rollback) == set()
    assert telling(admin, rollback) >= {"/export", "/steps", "/approvals", "/resources/{name}", "/runs/{run}/events"}


def test_an_agent_reads_the_secrets_of_the_runs_that_are_its_own(site, writer):
    of_the_run = {f"/runs/{{run}}{part}" for part in ("", "/steps", "/events", "/brief")}

    assert telling(writer) == of_the_run
    assert telling(Holder(site, "agent", agent="shop")) == {*of_the_run, "/runs", "/steps"}


def test_a_replay_and_an_undo_have_the_real_values_under_a_new_key(site, writer):
    (done,) = Holder(site, "agent").post("/events", call("next", "s", key="once", args=VALUE)[0]).json()["results"]
    assert (done["decision"], done["result"]) == ("done", VALUE)

    approve_undo(Holder(site, "operator"))
    claimed = Holder(site, "agent").post("/actions/claim", {"agent": "shop"})
    assert claimed.json()["data"]["call"]["args"] == VALUE
    assert HEADER not in claimed


def test_ids_stay_and_a_masked_answer_says_so(site, writer):
    viewer = Holder(site, "viewer")
    run, steps = viewer.get(f"/runs/{RUN}"), viewer.get(f"/runs/{RUN}/steps?step=new_token")

    assert (run.json()["run"], run.json()["url"].endswith(RUN)) == (RUN, True)
    assert run.json()["groups"] == writer.get(f"/runs/{RUN}").json()["groups"] != {}
    assert steps.json()["items"][0]["args"]["content"] == f"DEBUG=1\nDB_TOKEN={MASK}"
    assert (steps[HEADER], HEADER in viewer.get("/runs/parked")) == ("true", False)


def test_a_repair_takes_no_masked_result(site):
    site.kill()
    repair = {"step": "charge", "verdict": "applied", "reason": "Seen", "result": {"token": MASK}}

    refusal = Holder(site, "operator").post("/runs/order/repairs", repair)

    assert (refusal.status_code, site.step("charge").state) == (422, "orphaned")
    assert "real value" in refusal.json()["detail"]
