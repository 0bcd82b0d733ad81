import os
import subprocess
import sys
import textwrap
import threading
from contextlib import ExitStack

import pytest

from afterlog_client import Afterlog
from tests.client.ledger import Ledger
from tests.client.relay import Relay


@pytest.fixture
def project(server):
    return server.new_project()


@pytest.fixture
def ledger(project):
    return Ledger(project)


@pytest.fixture
def agent_env(server, project, tmp_path):
    return {
        "AFTERLOG_URL": server.url,
        "AFTERLOG_KEY": project.keys["agent"],
        "AFTERLOG_SPOOL": str(tmp_path / "spool"),
    }


@pytest.fixture
def log(server, project, tmp_path):
    return Afterlog("tester", url=server.url, key=project.keys["agent"], spool=tmp_path / "spool")


@pytest.fixture
def relay(server):
    with Relay(server.port) as relay:
        yield relay


@pytest.fixture
def relayed_log(relay, project, tmp_path):
    return Afterlog("tester", url=relay.url, key=project.keys["agent"], spool=tmp_path / "spool", patience=0.3)


@pytest.fixture
def serve():
    """Runs a log's pull executor until the test ends."""
    stop, threads = threading.Event(), []

    def start(log):
        threads.append(threading.Thread(target=log.serve, kwargs={"stop": stop, "poll": 0.05}))
        threads[-1].start()

    yield start
    stop.set()
    for thread in threads:
        thread.join()


@pytest.fixture
def spawn(agent_env, tmp_path):
    """Starts an agent process from its source."""
    with ExitStack() as stack:

        def start(source, *arguments, **env):
            command = [sys.executable, "-c", textwrap.dedent(source), *arguments]
            process = subprocess.Popen(
                command, env=os.environ | agent_env | env, cwd=tmp_path, stdout=subprocess.PIPE, text=True
            )
            stack.enter_context(process)
            stack.callback(process.kill)
            return process

        yield start
