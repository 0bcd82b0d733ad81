"""`afterlog up` and its supervisor, with real processes and real signals."""

import os
import signal
import socket
import sys

import pytest

from afterlog.runtime.supervisor import Child, FailedToStart, Supervisor
from tests.support.processes import alive, family
from tests.support.server import CHILDREN
from tests.support.waiting import wait_for


@pytest.mark.extended
def test_up_welcomes_a_newcomer_and_later_commands_know_its_address(start_server):
    server = start_server(first_start=True)
    wait_for(lambda: "Ctrl-C" in server.output)
    assert server.output.startswith(f"Afterlog is running at {server.url}\n")
    assert "afterlog key create" in server.output
    assert server.new_project().link().startswith(f"{server.url}/link/")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL], ids=["ctrl-c", "sigkill"])
@pytest.mark.extended
def test_no_process_outlives_the_supervisor(start_server, number):
    server = start_server()
    server.new_project().assert_a_silent_agent_is_noticed("before")
    processes = family(server.process.pid)
    assert len(processes) > len(CHILDREN)
    server.process.send_signal(number)
    assert server.process.wait() == (0 if number == signal.SIGINT else -number)
    wait_for(lambda: not alive(processes))
    assert "Traceback" not in server.output
    socket.create_server(("127.0.0.1", server.port)).close()


@pytest.mark.extended
def test_children_that_are_killed_are_replaced(start_server):
    server = start_server()
    project = server.new_project()
    before = server.pids()
    assert before.keys() == CHILDREN.keys()
    doomed = {*before.values(), *family(before["web"])}
    for pid in before.values():
        os.kill(pid, signal.SIGKILL)
    wait_for(lambda: not alive(doomed) and server.pids().keys() == CHILDREN.keys())
    project.assert_a_silent_agent_is_noticed("after")
    assert "The worker process was killed by signal 9; starting it again." in server.output


@pytest.mark.extended
def test_a_busy_port_is_named(installation):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        done = installation.run("up", "--port", port)
    assert done.returncode == 1
    assert done.stderr == f"afterlog up: Port {port} is in use. Stop what is using it, or choose another with --port.\n"


def test_a_child_that_cannot_start_ends_the_start_up(tmp_path):
    with Supervisor(tmp_path, print, 5) as supervisor:
        supervisor.start(Child("broken", [sys.executable, "-c", "raise SystemExit(3)"]))
        with pytest.raises(FailedToStart, match="broken"):
            supervisor.wait_until(lambda: False)


def test_a_child_that_ignores_sigterm_is_killed(tmp_path):
    mark = tmp_path / "pid"
    with Supervisor(tmp_path, print, 0.2) as supervisor:
        supervisor.start(Child("deaf", ["sh", "-c", "trap '' TERM; sleep 60 & echo $! > pid; wait"]))
        grandchild = int(wait_for(lambda: mark.exists() and mark.read_text()))
    wait_for(lambda: not alive({grandchild}), timeout=30)
