import pytest
import urllib3

INTENT = '{"type": "intent", "run": "r", "id": "1", "step": "s", "tool": "edit"}'


def post(project, query, body=INTENT, role="agent", key=None, **headers):
    headers["Authorization"] = f"Bearer {key or project.keys[role]}"
    with urllib3.PoolManager(retries=False, timeout=60) as pool:
        answer = pool.request("POST", f"{project.server.url}/api/v1/events{query}", body=body, headers=headers)
    # No browser frames JSON, and the policy says so too.
    own = ("date", "x-request-id", "x-frame-options")
    return answer.status, {name: one for name, one in answer.headers.items() if name.lower() not in own}, answer.data


@pytest.mark.parametrize(
    ("status", "request_"),
    [
        (200, {}),
        (422, {"body": "{"}),
        (422, {"body": '{"type": "nonsense"}'}),
        (401, {"key": "al_unknown"}),
        (403, {"role": "viewer"}),
        (415, {"Content-Encoding": "br"}),
    ],
)
def test_the_shortcut_answers_as_the_long_way_does(server, status, request_):
    project = server.new_project()
    post(project, "")
    short, long = (post(project, query, **request_) for query in ("", "?strict=false"))
    assert (short, short[0]) == (long, status)


def test_the_shortcut_refuses_a_host_that_is_not_allowed(server):
    assert post(server.new_project(), "", Host="elsewhere.test")[0] == 400


@pytest.mark.parametrize("body", [INTENT, "{", '{"type": "nonsense", "run": "r", "id": "2"}'])
def test_a_key_that_was_just_used_is_refused_once_it_is_revoked(server, body):
    project = server.new_project()
    assert [post(project, "")[0] for _ in range(3)] == [200] * 3
    server.quick_cli("key", "revoke", project.keys["agent"])
    assert post(project, "", body)[0] == 401
