import pytest

from tests.support import scenes
from tests.support.receivers import Hook
from tests.support.waiting import wait_for


@pytest.mark.extended
def test_the_worker_gets_an_alert_past_a_failure_and_says_when_it_has_cleared(server):
    project = server.new_project()
    with Hook() as hook:
        hook.statuses = [503]
        server.quick_cli("alert", "add", "--project", project.name, "--url", hook.url)
        scenes.interrupted(project.agent)
        wait_for(lambda: hook.messages)
        assert project.operator.post("/runs/order/close", {"reason": "Dealt with"}).status == 200
        wait_for(lambda: len(hook.messages) > 1)
    assert [message["type"] for message in hook.messages] == ["failure", "success"]
    assert hook.messages[0]["message"].endswith(f"{server.url}/p/{project.name}/incident?agent=shop&cause=failed")
    assert "s3cret" not in server.output
