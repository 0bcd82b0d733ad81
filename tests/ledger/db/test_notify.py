from types import SimpleNamespace

import pytest
from kombu.exceptions import OperationalError

from ledger.db import notify


class Broker:
    def __init__(self):
        self.down, self.now, self.asked = False, 0.0, []
        self.meanwhile = lambda: None

    def send_task(self, task, args, **options):
        self.asked += args
        self.meanwhile()
        if self.down:
            raise OperationalError("Timeout reading from socket")


@pytest.fixture
def broker(monkeypatch):
    broker = Broker()
    monkeypatch.setattr(notify, "current_app", broker)
    monkeypatch.setattr(notify, "time", SimpleNamespace(monotonic=lambda: broker.now))
    return broker


def test_writes_do_not_each_wait_for_a_broker_that_has_just_failed(broker):
    wake = notify.Waker()
    broker.down = True
    wake(["first", "skipped"])
    wake(["skipped"])
    broker.now += notify.REST_SECONDS
    broker.meanwhile = lambda: wake(["skipped"])
    wake(["trial"])
    assert broker.asked == ["first", "trial"]


def test_messages_flow_again_once_the_broker_has_taken_one(broker):
    wake = notify.Waker()
    broker.down = True
    wake(["lost"])
    broker.down, broker.now = False, notify.REST_SECONDS
    wake(["a", "b"])
    wake(["c"])
    assert broker.asked == ["lost", "a", "b", "c"]
