"""Kept connections are spread over the web processes."""

import os
import signal
import sys
from contextlib import ExitStack, closing, suppress
from http.client import HTTPConnection
from pathlib import Path

import pytest

from afterlog.runtime import connection_counts
from tests.support.processes import family
from tests.support.waiting import wait_for


def connect(stack, server):
    kept = stack.enter_context(closing(HTTPConnection("127.0.0.1", server.port, timeout=60)))
    kept.request("GET", "/api/v1/whoami")
    answer = kept.getresponse()
    answer.read()
    assert answer.status == 401


def sockets(pid):
    count = 0
    for file in Path(f"/proc/{pid}/fd").iterdir():
        with suppress(FileNotFoundError):
            count += str(file.readlink()).startswith("socket:")
    return count


def two_processes(server):
    return pids if len(pids := family(server.pids()["web"])) == 2 else None


def answers_without(server, pid, stack, connections):
    os.kill(pid, signal.SIGSTOP)
    try:
        for _ in range(connections):
            connect(stack, server)
    finally:
        os.kill(pid, signal.SIGCONT)


@pytest.mark.skipif(sys.platform != "linux", reason="It needs Linux's /proc")
def test_a_process_takes_the_connections_of_a_frozen_one_which_then_catches_up(running_server):
    with running_server(AFTERLOG_WEB_PROCESSES=2) as server, ExitStack() as stack:
        first, second = wait_for(lambda: two_processes(server))
        answers_without(server, first, stack, 1)  # So the second has started.
        for frozen in (second, first):  # Either may be the one that wins an even race.
            answers_without(server, frozen, stack, 100)
            before = sockets(frozen)
            for _ in range(50):
                connect(stack, server)
            assert sockets(frozen) - before > 30


def test_a_process_that_has_fallen_silent_is_not_waited_for(monkeypatch):
    connection_counts.tell(7, 2)
    assert [connection_counts.another_has_fewer(count) for count in (2, 3)] == [False, True]
    monkeypatch.setattr(connection_counts, "_STALE_SECONDS", 0)
    assert not connection_counts.another_has_fewer(3)
