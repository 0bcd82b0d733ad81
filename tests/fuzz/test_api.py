"""schemathesis on every route of the description, against a real server, with an admin's key and runs that exist."""

from itertools import count

import hypothesis
import pytest
import requests
from hypothesis import strategies as st

from tests.fuzz.mutations import SCALE, SEED, TEXTS, mutated
from tests.support import scenes, spans
from tests.support.caller import Caller
from tests.support.records import roll_back

pytestmark = pytest.mark.extended

EXAMPLES = 3 * SCALE
SETTINGS = hypothesis.settings(
    max_examples=EXAMPLES,
    database=None,
    deadline=None,
    phases=[hypothesis.Phase.generate],
    suppress_health_check=list(hypothesis.HealthCheck),
)
_numbers = count()


@pytest.fixture
def project(server):
    return server.new_project()


def stage(project):
    """Values that get a request past 404 and 409: an interrupted run, and a claimed probe of its orphan."""
    for kind, id_field in (("stops", "stop"), ("gates", "name")):  # Random ones may refuse every call.
        for one in project.admin.get(f"/{kind}").json["items"]:
            project.admin.request("DELETE", f"/{kind}/{one[id_field]}?reason=Checked")
    run = f"order-{next(_numbers)}"
    scenes.interrupted(project.admin, run, agent=run)
    preview = project.admin.post(f"/runs/{run}/previews", {"kind": "compensate", "scope": ["reserve"]}).json
    action = project.admin.post("/actions/claim", {"agent": run}).json["data"]["action"]
    known = {"run": run, "agent": run, "action": action, "step": "charge", "cursor": "", "reason": "Checked"}
    project.set_gate("wire", tool="wire", then="approve")
    (asked,) = scenes.send(project.admin, {"type": "intent", "run": f"{run}-gated", "step": "s", "tool": "wire"})
    stop = project.admin.post("/stops", {"agent": "nobody", "reason": "Checked"}).json["stop"]
    known |= {"name": "wire", "approval": asked["approval"], "stop": stop}
    for bad in (f"{run}-undone", f"{run}-bad"):
        write = scenes.call(bad, "set", "set", resource="wire", commutes=True, undo={"tool": "unset"}, agent=bad)
        scenes.send(project.admin, *write, {"type": "finish", "run": bad, "outcome": "failed"})
    known |= {"rollback": roll_back(project.admin, runs=[f"{run}-undone"]).json["rollback"], "tool": "set"}
    known["plan"] = project.admin.post("/rollbacks/previews", {"runs": [bad]}).json["digest"]
    return known | {"kind": "compensate", "scope": ["reserve"], "digest": preview["digest"]}


def aimed(value, known):
    if isinstance(value, list):
        return [aimed(item, known) for item in value]
    if isinstance(value, dict):
        # An event's `action` is a word of its own.
        return {
            name: known[name] if name in known and name != "action" else aimed(value[name], known) for name in value
        }
    return value


def test_no_request_that_the_description_suggests_gets_a_500_or_an_undescribed_answer(project, trials):
    import schemathesis  # It takes a second, which collecting the other tests should not.
    from schemathesis.core.failures import FailureGroup
    from schemathesis.specs.openapi import checks

    conformance = [checks.status_code_conformance, checks.content_type_conformance, checks.response_schema_conformance]
    schema = schemathesis.openapi.from_url(f"{project.admin.base}/openapi.json")
    session = requests.Session()
    session.trust_env = False
    headers = {"Authorization": f"Bearer {project.keys['admin']}"}
    known, sent = {}, count()

    def send(case, aim):
        if next(sent) % 10 == 0:
            known.update(stage(project))
        if aim:
            case.path_parameters = {name: known[name] for name in case.path_parameters or ()}
            case.query, case.body = aimed(case.query, known), aimed(case.body, known)
        response = case.call(session=session, headers=headers, timeout=60)
        trials.outcomes[response.status_code] += 1
        try:
            case.validate_response(response, checks=[schemathesis.checks.not_a_server_error, *conformance])
        except FailureGroup as group:
            first = group.exceptions[0]
            said = f"{case.operation.label} {response.status_code} {first}"
            trials.failures.setdefault((case.operation.label, first.title), f"{said[:700]}\n{case.query} {case.body!a}")

    # Only what the description allows: generating what it forbids takes minutes, so the tests below do that.
    for operation in (found.ok() for found in schema.get_all_operations()):
        cases = st.tuples(operation.as_strategy(), st.sampled_from([True, True, True, False]))
        hypothesis.seed(SEED)(SETTINGS(hypothesis.given(cases)(lambda drawn: send(*drawn))))()
    trials.conclude()
    assert trials.outcomes[200] > trials.outcomes[404]


def good_bodies(known, url):
    run, reason = known["run"], {"reason": "Checked"}
    choice = {"kind": "compensate", "scope": ["reserve"]}
    about = {"run": f"{run}-2", "attempt": 1, "id": "a", "at": 1_800_000_000, "usage": {"tokens": 1, "cost": 0.5}}
    step = {"step": "s", "tool": "t", "args": {"a": 1}, "key": run, "resource": "r", "group": "g", "match": ["a"]}
    step |= {"commutes": False, "on_stale": "stop"}
    step |= {
        "undo": {"tool": "u"},
        "expect": {"required": ["a"]},
        "estimate": {"tokens": 1},
        "timeout": 5,
        "title": "T",
    }
    events = [
        {"type": "start", "title": "T", "labels": {"a": "b"}, "policy": "p", "turn": "t", "budget": {"tokens": 900}},
        {"type": "plan", "steps": [step, {"step": "z", "tool": "t", "after": ["s"]}]},
        {"type": "intent", **step},
        {"type": "receipt", "step": "s", "outcome": "ok", "try": 1, "result": {"a": 1}, "error": "e"},
        {"type": "checkpoint", "state": {"a": 1}},
        {"type": "conflict", "cause": "c", "sources": {"r": 1}, "action": "retry"},
        {"type": "hold", "reason": "r", "seconds": 5},
        {"type": "release", "ready": False},
    ]
    chosen = {"runs": [f"{run}-bad"], "agent": f"{run}-bad", "tool": "set", "since": 1, "until": "2100-01-01T00:00:00Z"}
    chosen["overwrite"] = [{"run": run, "step": "set"}]
    request = {"method": "POST", "url": url + "/{run}", "json": {"a": ["{run}"]}, "headers": {"X-Token": "t"}}
    probe = request | {"applied_if": "status == 200", "not_applied_if": "status == 410", "result": "body"}
    return [
        ("/tools/unused", reason | {"undo": request | {"ok_if": "body.ok"}, "probe": probe}),
        ("/incidents/owner", {"agent": run, "cause": "failed", "replaces": "nobody"}),
        ("/agents/unused", reason | {"resume": request}),
        ("/rollbacks/previews", chosen | {"label": "a=b", "rollback": known["rollback"]}),
        ("/rollbacks", reason | chosen | {"digest": known["plan"]}),
        (f"/rollbacks/{known['rollback']}/pause", reason),
        ("/events", [about | event | {"id": number} for number, event in enumerate(events)]),
        (f"/runs/{run}/heartbeat", {"attempt": 1}),
        (f"/runs/{run}/notes", reason),
        (f"/runs/{run}/previews", choice | {"scope": {"since": "reserve"}}),
        ("/previews", choice | {"runs": [run]}),
        (f"/runs/{run}/probes", reason | {"step": "charge"}),
        ("/actions/claim", {"agent": run}),
        (f"/actions/{known['action']}/result", {"outcome": "unknown", "result": {"a": 1}, "error": "e"}),
        ("/recoveries", reason | choice | {"runs": [{"run": run, "digest": known["digest"]}]}),
        (f"/runs/{run}/recoveries", reason | choice | {"digest": known["digest"]}),
        (f"/runs/{run}/pause", reason),
        (f"/runs/{run}/repairs", reason | {"step": "charge", "verdict": "applied", "result": {"a": 1}}),
        (f"/runs/{run}/close", reason),
        (f"/runs/{run}/decline", reason),
        ("/erasures", reason | {"label": "a=b", "dry_run": True}),
    ]


def test_no_awkward_value_in_a_good_body_gets_a_500_then_or_when_it_is_read_back(project, trials):
    def check(answer, case):
        trials.outcomes[answer.status] += 1
        if answer.status >= 500:
            trials.failures.setdefault(case[0].rpartition("/")[2], ascii(case))

    for _ in range(3 * SCALE):
        known = stage(project)
        for path, good in good_bodies(known, project.server.url):
            body = mutated(trials.random, good)
            method = "PUT" if path.startswith(("/tools", "/agents", "/incidents")) else "POST"
            check(project.admin.send(method, path, body), (path, body))
        for path in ("/tools", "/agents", "/rollbacks", f"/rollbacks/{known['rollback']}", "/resources/r"):
            check(project.admin.get(path), (path,))
        for run in (known["run"], f"{known['run']}-2"):
            for path in (f"/runs/{run}/{part}" for part in ("steps", "events", "brief", "actions")):
                check(project.admin.get(path), (path,))
            check(project.admin.get("/report", run=run), ("/report", run))
    trials.conclude()


def test_no_awkward_parameter_gets_a_500(project, trials):
    known = stage(project)
    described = project.admin.get("/openapi.json").json["paths"]
    places = [
        (path.removeprefix("/api/v1"), parameter["name"])
        for path, methods in described.items()
        for parameter in methods.get("get", {}).get("parameters", ())
    ]
    every = [(*place, text) for place in places for text in TEXTS]
    for path, name, text in trials.random.sample(every, min(len(every), 100 * SCALE)):
        quoted = requests.utils.quote(text.encode(errors="surrogatepass"), safe="")
        address = path.format(**known | {name: quoted}) + f"?{name}={quoted}"
        status = project.admin.get(address + "&cause=failed" * (path == "/report")).status
        trials.outcomes[status] += 1
        if status >= 500:
            trials.failures.setdefault((path, name), address[:200])
    trials.conclude()


def test_no_awkward_header_gets_a_500(project, trials):
    types = [
        "application/json; charset=hex",
        "text/plain; charset=utf-16",
        "a/b; c*=nowhere''%41",
        "multipart/form-data",
    ]
    types += [f"application/x-www-form-urlencoded; charset={name}" for name in ("latin-1", "idna", "undefined")]
    headers = [{"Content-Type": one} for one in types]
    names = ("Authorization", "Cookie", "Origin", "Referer", "Host", "Idempotency-Key", "Content-Encoding", "Accept")
    names += ("HX-Current-URL", "X-Request-ID")
    headers += [
        {name: text} for name in names for text in ("Bearer \xff", "http://[", "afterlog_session=" + "a" * 4000)
    ]
    caller = Caller(project.server.url, project.keys["admin"])
    for header in headers:
        for path in ("/api/v1/runs?q=%E9", "/api/v1/events?strict=1", "/v1/traces", "/sign-in?next=%E9"):
            answer = caller.request("GET", path, header) if "%" in path else caller.post(path, spans.export(), header)
            trials.outcomes[answer.status] += 1
            if answer.status >= 500:
                trials.failures[ascii(header)[:100]] = f"{path} {ascii(header)[:100]}"
    trials.conclude()
    scenes.assert_problem(project.admin.get("/runs?" + "a&" * 3000), 422, naming="parameters")
    assert "1,000 fields" in Caller(project.server.url).get("/sign-in?" + "a&" * 3000).text
