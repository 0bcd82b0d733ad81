"""A pytest plugin. Its fixture `ledger` points every `Afterlog()` at a fresh project in a real, throwaway ledger."""

import importlib.util
import json
import subprocess
import sys
from typing import IO, cast

import pytest

from afterlog_client.testing.project import Ledger

__all__ = ["Ledger", "ledger"]

_SERVER = pytest.StashKey["subprocess.Popen[str]"]()


@pytest.fixture
def ledger(
    pytestconfig: pytest.Config, tmp_path_factory: pytest.TempPathFactory, monkeypatch: pytest.MonkeyPatch
) -> Ledger:
    """An empty Afterlog project, in which the test can crash its agent and play the operator."""
    if _SERVER not in pytestconfig.stash:
        pytestconfig.stash[_SERVER] = _start(pytestconfig)
    project = _new_project(pytestconfig.stash[_SERVER])
    monkeypatch.setenv("AFTERLOG_URL", project["url"])
    monkeypatch.setenv("AFTERLOG_KEY", project["agent"])
    monkeypatch.setenv("AFTERLOG_OPERATOR_KEY", project["admin"])
    monkeypatch.setenv("AFTERLOG_SPOOL", str(tmp_path_factory.mktemp("spool")))
    monkeypatch.delenv("AFTERLOG_MODE", raising=False)
    return Ledger(project["url"], project["agent"], project["admin"])


def _start(config: pytest.Config) -> "subprocess.Popen[str]":
    if importlib.util.find_spec("afterlog") is None:
        pytest.fail("The ledger fixture runs a real server: install Afterlog itself beside its client.", pytrace=False)
    # It ends with its input, so it does not outlive a test run that is killed.
    command = [sys.executable, "-P", "-m", "afterlog.throwaway"]
    server = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)

    def stop() -> None:
        server.communicate()

    config.add_cleanup(stop)
    return server


def _new_project(server: "subprocess.Popen[str]") -> dict[str, str]:
    if server.poll() is None:
        print(file=server.stdin, flush=True)
    for line in cast("IO[str]", server.stdout):
        if line.startswith('{"url"'):
            return dict(json.loads(line))
    pytest.fail("The throwaway Afterlog server has stopped. Its reason is in the captured stderr.", pytrace=False)
