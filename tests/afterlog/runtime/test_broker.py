"""The filesystem transport, between a real Celery producer and a real consumer."""

import shutil

import pytest
from celery import Celery
from django.conf import settings


class Broker:
    def __init__(self, folder):
        self.folder = folder
        self.app = Celery(set_as_current=False, fixups=[], broker=settings.CELERY_BROKER_URL)
        self.app.conf.broker_transport = settings.CELERY_BROKER_TRANSPORT
        self.app.conf.broker_transport_options = {"data_folder_in": str(folder), "data_folder_out": str(folder)}

    def send(self, *args, queue="celery"):
        self.app.send_task("deliver", args, queue=queue, expires=5, ignore_result=True)

    def drain(self, queue="celery"):
        with self.app.connection_for_read() as connection:
            messages = iter(lambda: connection.default_channel.basic_get(queue, no_ack=True), None)
            return [message.payload[0] for message in messages]


@pytest.fixture
def broker(tmp_path):
    broker = Broker(tmp_path / "broker")
    yield broker
    broker.app.close()


def test_a_message_reaches_its_own_queue_once_and_leaves_no_file(broker):
    broker.send("a")
    broker.send("b", queue="sweep")
    assert broker.drain("sweep") == [["b"]]
    assert broker.drain() == [["a"]]
    assert not list(broker.folder.iterdir())


def test_messages_do_not_pile_up_while_no_worker_runs(broker):
    for _ in range(20):
        broker.send("a")
        broker.send("b")
    assert sorted(broker.drain()) == [["a"], ["b"]]
    broker.send("a")
    assert broker.drain() == [["a"]]


def test_a_half_written_message_does_not_stop_the_others(broker):
    broker.send("a")
    [path] = broker.folder.iterdir()
    path.write_bytes(path.read_bytes()[:40])
    broker.send("b")
    assert broker.drain() == [["b"]]
    assert not list(broker.folder.iterdir())


def test_the_folder_can_be_deleted_while_in_use(broker):
    broker.send("lost")
    shutil.rmtree(broker.folder)
    broker.send("a")
    assert broker.drain() == [["a"]]
