import pytest

from ledger.alerts import channels, queue
from ledger.models import Alert
from tests.support.receivers import Hook


@pytest.fixture
def hook(desk, monkeypatch):
    for module in ("queue", "channels", "messages", "ownership"):
        monkeypatch.setattr(f"ledger.alerts.{module}.time", desk.clock)
    with Hook() as hook:
        hook.channel = channels.add(desk.project, hook.url, "admin")
        yield hook


@pytest.fixture
def wait(desk, hook):
    """Time passes, a sweep runs, and every row is delivered twice, due or not. Gives the titles that arrived."""

    def titles(seconds):
        before = len(hook.messages)
        desk.wait(seconds)
        queue.sweep()
        for alert in [*Alert.objects.all()] * 2:
            queue.deliver(str(alert.pk))
        return [message["title"] for message in hook.messages[before:]]

    return titles


@pytest.fixture
def failed(desk, wait):
    """A run that failed, and whose alert is still gathering."""
    run = desk.managed(title="PRIVATE title")
    run.do("charge", args={"card": "PRIVATE"}, result="PRIVATE", tool="PRIVATE")
    run.finish("failed", reason="PRIVATE reason")
    assert wait(0) == []
    return run
