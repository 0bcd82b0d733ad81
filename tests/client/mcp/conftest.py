import os
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.client.ledger import Ledger
from tests.client.mcp.hosts import OLD, HttpHost, StdioHost, listening
from tests.support.waiting import wait_for

CONFIG = """
lease = 2

[tools.charge]
resource = "order:{order}"
undo = { tool = "refund", args = { charge = "{result.id}" } }
"""
PROBE = """
[tools.charge.probe]
tool = "find"
args = { order = "{order}" }
applied_if = { found = true }
not_applied_if = { found = false }
"""


class Shop:
    """The server of shop_server.py, the proxies in front of it, and what their ledger says."""

    def __init__(self, folder, env, project, stack):
        self.folder, self.env, self.project, self._stack = folder, os.environ | env, project, stack
        self.command = [sys.executable, "-S", str(Path(__file__).with_name("shop_server.py")), str(folder)]
        self.config = folder / "shop.toml"
        self.configure()

    def configure(self, of_charge="", *, top="", probe=False):
        self.config.write_text(top + CONFIG + of_charge + PROBE * probe)

    def host(self, way="stdio to stdio", version=OLD, *options, **env):
        """`way` names the host's transport and then the server's."""
        ours, _, theirs = way.split()
        server = ["--upstream", self.upstream()] if theirs == "http" else ["--", *self.command]
        arguments = ["--agent", "shop", "--config", self.config, *options, *server]
        if ours == "stdio":
            host = StdioHost(arguments, self.env | env, version)
        else:
            host = HttpHost(*listening(arguments, self.env | env), version)
        self._stack.callback(host.kill)
        return host.greet()

    def upstream(self):
        self.upstream_process, url = listening(["--", *self.command], self.env | {"AFTERLOG_MODE": "off"})
        self._stack.callback(self.upstream_process.wait)
        self._stack.callback(self.upstream_process.kill)
        return url

    def effects(self):
        file = self.folder / "effects"
        return file.read_text().splitlines() if file.exists() else []

    def go(self):
        (self.folder / "go").touch()

    def runs(self):
        """The oldest first."""
        return [Ledger(self.project, run["run"]) for run in reversed(self.project.viewer.get("/runs").json["items"])]

    def states(self):
        return [state for run in self.runs() for state in run.states()]

    def reaches(self, *states):
        wait_for(lambda: self.states() == list(states), message=f"the states {states}")


@pytest.fixture
def shop(tmp_path, agent_env, project):
    with ExitStack() as stack:
        yield Shop(tmp_path, agent_env, project, stack)
