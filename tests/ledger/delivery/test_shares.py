"""Who gets a worker's threads while others hang."""

import threading
from collections import Counter
from functools import partial

import pytest

from ledger.delivery.shares import Party, Shares
from tests.support.waiting import wait_for


class Worker:
    """Each message gets a thread, as in Celery's pool. A job hangs until its address is released."""

    def __init__(self, threads):
        self.stopping = False
        self.shares = Shares(threads, lambda: self.stopping)
        self.started, self.threads, self.gates = [], [], {}

    def send(self, project, address, names):
        gate = self.gates.setdefault(address, threading.Event())
        for name in names:
            settled = threading.Event()
            job = partial(self._hang, gate, address, name)
            thread = threading.Thread(target=self._offer, args=[Party(project, address), name, job, settled])
            thread.settled = settled
            self.threads.append(thread)
            thread.start()
            settled.wait()

    def _offer(self, party, name, job, settled):
        self.shares.offer(party, name, job)
        settled.set()

    def _hang(self, gate, address, name):
        self.started.append((address, name))
        threading.current_thread().settled.set()
        gate.wait()

    @property
    def counts(self):
        return Counter(address for address, _ in self.started)

    def finish(self):
        for gate in self.gates.values():
            gate.set()
        for thread in self.threads:
            thread.join()


@pytest.fixture
def worker():
    worker = Worker(8)
    yield worker
    worker.finish()


def test_each_that_hangs_takes_half_of_what_is_left_and_all_is_done_in_the_end(worker):
    for address in "abcd":
        worker.send(address, address, range(20))
    assert worker.counts == {"a": 4, "b": 2, "c": 1, "d": 1}
    worker.finish()
    assert sorted(worker.started) == [(address, name) for address in "abcd" for name in range(20)]


def test_a_project_leaves_a_thread_however_many_of_its_addresses_hang(worker):
    for address in range(20):
        worker.send("crowded", address, range(3))
    assert len(worker.started) == 7
    worker.send("other", "sound", [0])
    assert worker.counts["sound"] == 1


def test_a_freed_thread_goes_to_the_project_that_holds_fewest(worker):
    for address in range(9):
        worker.send("crowded", address, [0])
    worker.send("second", "slow", [0])
    worker.send("third", "late", [0])
    assert len(worker.started) == 8
    worker.gates[0].set()
    assert wait_for(lambda: worker.started[8:]) == [("late", 0)]


def test_a_job_waits_once_however_many_messages_name_it(worker):
    worker.send("shop", "a", [0, 1, 2, 3, *[4] * 5])
    worker.finish()
    assert worker.counts == {"a": 5}


def test_a_stopping_worker_starts_nothing_that_waits(worker):
    worker.send("shop", "a", range(6))
    worker.stopping = True
    worker.finish()
    assert worker.counts == {"a": 4}


def test_a_job_that_raises_gives_its_thread_back():
    shares, done = Shares(1, lambda: False), []
    with pytest.raises(ZeroDivisionError):
        shares.offer(Party(1, 1), "bad", lambda: 1 / 0)
    shares.offer(Party(1, 1), "good", lambda: done.append("good"))
    assert done == ["good"]
