"""Everything that runs during a trial, all of it on loopback.

agents, pull executor, operators -> front proxy -> `afterlog up` and `web`, on each node -> database proxy -> PostgreSQL
                  push executor <- executor proxy <-'                                  '-> Redis
"""

import os
import secrets
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

from tests.chaos.oncall import Oncall
from tests.chaos.operators import Approver, Reverter, Stopper
from tests.chaos.plots import GATED, LIMITED, MOST_TEXTS, PULLED, PUSHED
from tests.chaos.proxies import LOOPBACK, DatabaseProxy, HttpProxy
from tests.chaos.witness import Witness
from tests.chaos.world import World
from tests.support.backend import Postgres, Redis
from tests.support.caller import Caller
from tests.support.server import Installation, Server

ROOT = Path(__file__).resolve().parents[2]
SETTINGS = {
    "AFTERLOG_WEB_PROCESSES": 1,  # So that a port stands for one process, and the front proxy can choose it.
    "AFTERLOG_WEB_THREADS": 4,
    "AFTERLOG_WORKER_THREADS": 4,
    "AFTERLOG_ACTION_BACKOFF": 0.25,  # Eight tries then span half a minute, which is longer than any outage here.
    "AFTERLOG_SEAL_SECONDS": 5,
}


class Outsider:
    """An agent's or an executor's process. These are the owner's to restart, and not Afterlog's."""

    def __init__(self, rig, module, *arguments, descriptors=()):
        self._command = [sys.executable, "-m", f"tests.chaos.{module}", *map(str, [rig.folder, *arguments])]
        self._rig, self._descriptors = rig, descriptors
        self._start()

    def _start(self):
        with (self._rig.folder / "outsiders.log").open("a") as log:
            self.process = subprocess.Popen(
                self._command,
                cwd=ROOT,
                env=self._rig.client_env,
                stdin=subprocess.PIPE,
                stderr=log,
                pass_fds=self._descriptors,
            )

    def kill(self):
        self.process.kill()
        self.process.wait()
        self.process.stdin.close()

    def restart(self):
        self.kill()
        self._rig.world.release_jobs(self.process.pid)
        self._start()


class Rig(ExitStack):
    def __init__(self, folder):
        super().__init__()
        self.folder = folder
        self.witness = Witness()

    def _owning(self, thing, ending="close"):
        self.callback(getattr(thing, ending))
        return thing

    def start_service(self, nodes):
        self.postgres = self._owning(Postgres(durable=True))
        self.redis = self._owning(Redis(), "stop")
        self.database_proxy = self._owning(DatabaseProxy(self.postgres.port))
        direct = self.postgres.new_database()
        env = SETTINGS | {"CELERY_BROKER_URL": self.redis.url, "AFTERLOG_SEAL_KEYS": secrets.token_hex(32)}
        # An auditor's commands go straight to the database, where no cut is meant for them.
        self.auditor = Installation(self.folder / "auditor", env | {"DATABASE_URL": direct})
        env["DATABASE_URL"] = direct.replace(f":{self.postgres.port}/", f":{self.database_proxy.port}/")
        env["AFTERLOG_SECRET_KEY"] = "7a" * 32  # Each node has a data folder of its own.
        self.nodes = [Server(self.folder / f"node-{number}", env) for number in range(1, nodes + 1)]
        self.webs = self.nodes + [
            Server(node.home.with_name(f"{node.home.name}-web"), env, "web") for node in self.nodes
        ]
        for web in self.webs:
            self.callback(lambda web=web: hasattr(web, "process") and web.stop())
        with ThreadPoolExecutor() as pool:
            list(pool.map(Server.start, self.webs))
        self.project = self.nodes[0].new_project()
        self.project.set_gate("payments", tool=GATED, then="approve")
        self.project.set_gate("texts", tool=LIMITED, then="limit", max=MOST_TEXTS, per=86_400, by="args.target")
        self.front = self._owning(HttpProxy([web.port for web in self.webs], self.witness.observe))

    def start_load(self, plots, agents, steps_between_stops):
        self.world = self._owning(World(self.folder))
        self.world.create()
        listener = self.enter_context(socket.create_server((LOOPBACK, 0)))
        self.executor_proxy = self._owning(HttpProxy([listener.getsockname()[1]]))
        self.client_env = os.environ | {
            "AFTERLOG_URL": self.front.url,
            "AFTERLOG_KEY": self.project.keys["agent"],
            "AFTERLOG_SPOOL": str(self.folder / "spool"),
            "AFTERLOG_WEBHOOK_SECRET": self.project.add_executor(PUSHED, self.executor_proxy.url),
        }
        descriptor = listener.fileno()
        self.executors = [
            self._owning(Outsider(self, "executor", PULLED), "kill"),
            self._owning(Outsider(self, "executor", PUSHED, descriptor, descriptors=[descriptor]), "kill"),
        ]
        self.agents = [self._owning(Outsider(self, "agent", plots.seed, plots.length), "kill") for _ in range(agents)]
        caller = Caller(f"{self.front.url}/api/v1", self.project.keys["operator"])
        self.stopper = Stopper(caller, self.world, self.witness, steps_between_stops)
        self.operators = [
            Oncall(caller, self.world, plots),
            Approver(caller, self.world, plots),
            Reverter(caller, self.world),
            self.stopper,
        ]
        for operator in self.operators:
            operator.start()
            self.callback(operator.leave)
