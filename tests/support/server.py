"""A real `afterlog up` in a data folder of its own, and projects to use in it."""

import itertools
import json
import os
import subprocess
import sys
from pathlib import Path

import urllib3

from tests.support.backend import free_port
from tests.support.caller import Caller
from tests.support.processes import alive, family, process_table
from tests.support.waiting import wait_for

ROLES = ("agent", "viewer", "operator", "admin")
# Short enough that a lost action is noticed within a test, long enough for a busy machine to answer in time.
QUICK = {"AFTERLOG_ACTION_LEASE": "4", "AFTERLOG_ACTION_BACKOFF": "0.01", "AFTERLOG_DELIVERY_TIMEOUT": "3"}
QUICK["AFTERLOG_ALERT_GATHER"] = "1"
# What tells each child of the supervisor from the others on a command line.
CHILDREN = {"web": "gunicorn", "worker": "=worker@", "sweeper": "=sweeper@", "beat": " beat"}


class Installation:
    """A data folder, and the `afterlog` command pointed at it."""

    def __init__(self, home, env):
        self.home = home
        inherited = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith(("AFTERLOG_", "DJANGO_", "CELERY_", "DATABASE_URL"))
        }
        self.env = inherited | {"AFTERLOG_HOME": str(home)} | {name: str(value) for name, value in env.items()}

    def spawn(self, *arguments, env=None, **options):
        command = [Path(sys.executable).with_name("afterlog"), *map(str, arguments)]
        streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        return subprocess.Popen(command, env=self.env | (env or {}), text=True, **(streams | options))

    def run(self, *arguments, **env):
        """Run a command that may fail."""
        with self.spawn(*arguments, env=env) as process:
            try:
                output, errors = process.communicate(timeout=120)
            finally:
                process.kill()
        return subprocess.CompletedProcess(arguments, process.returncode, output, errors)

    def cli(self, *arguments):
        """Run a command that must succeed, and return what it printed."""
        done = self.run(*arguments)
        assert done.returncode == 0, f"afterlog {arguments} exited with {done.returncode}:\n{done.stdout}{done.stderr}"
        return done.stdout.strip()


class Server(Installation):
    def __init__(self, home, env, command="up", redis=None):
        super().__init__(home, QUICK | env)
        self.command = command
        self.redis = redis
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.anonymous = Caller(f"{self.url}/api/v1")
        self._log = home.with_name(f"{home.name}.log")
        self._numbers = itertools.count(1)
        self._resident = None

    @property
    def output(self):
        """All that the server and its children have printed."""
        return self._log.read_text(errors="replace")

    def start(self):
        with self._log.open("a") as log:
            self.process = self.spawn(self.command, "--port", self.port, stdout=log, stderr=log)
        wait_for(self.healthy, timeout=120)

    def healthy(self):
        assert self.process.poll() is None, f"The server exited:\n{self.output}"
        try:
            return urllib3.request("GET", f"{self.url}/healthz", retries=False, timeout=5).status == 200
        except urllib3.exceptions.HTTPError:
            return False

    def stop(self):
        if self._resident:
            self._resident.communicate()
            self._resident = None
        self.stop_service()

    def stop_service(self):
        """As `stop`, but the process behind `quick_cli` stays."""
        self.process.terminate()
        try:
            self.process.wait(timeout=120)  # Once a test has failed, its time-out no longer covers its fixtures.
        finally:
            self.process.kill()

    def kill(self):
        """SIGKILL the supervisor, and wait for its children to follow."""
        processes = family(self.process.pid)
        self.process.kill()
        self.process.wait()
        wait_for(lambda: not alive(processes))

    def pids(self):
        """The supervisor's children by name: web, worker, sweeper and beat."""
        return {
            name: pid
            for pid, parent, command in process_table()
            for name, mark in CHILDREN.items()
            if parent == self.process.pid and mark in command
        }

    def lose_messages(self):
        """Delete the messages that wait for the delivery worker, and say whether there were any."""
        if self.redis:
            import redis

            with redis.Redis.from_url(self.redis.url) as connection:
                return bool(connection.delete("celery"))
        messages = list(self.home.glob("broker/*.celery.msg"))
        for message in messages:
            message.unlink()
        return bool(messages)

    def quick_cli(self, *arguments):
        """As `cli`, in a process that stays."""
        self._resident = self._resident or subprocess.Popen(
            [sys.executable, "-P", Path(__file__).with_name("resident.py")],
            env=self.env | {"DJANGO_SETTINGS_MODULE": "afterlog.settings"},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        print(json.dumps(arguments), file=self._resident.stdin, flush=True)
        answer = self._resident.stdout.readline()
        if not answer:
            self._resident.communicate()
            self._resident = None
            raise AssertionError(f"afterlog {arguments} failed; see the captured stderr")
        return json.loads(answer)

    def new_project(self):
        return Project(self, f"project-{next(self._numbers):04d}")  # No name is a part of another.


class Project:
    """A project with a key and a caller for each role, and a user of its own for each role but `agent`."""

    def __init__(self, server, name):
        self.server = server
        self.name = name
        self.users = {role: f"{role}-of-{name}" for role in ROLES[1:]}
        self.keys = {role: self._new_key(role) for role in ROLES}
        self.agent, self.viewer, self.operator, self.admin = (
            Caller(server.anonymous.base, self.keys[role]) for role in ROLES
        )

    def _new_key(self, role):
        user = ["--user", self.users[role]] if role in self.users else []
        return self.server.quick_cli("key", "create", "--project", self.name, "--role", role, *user)

    def bound(self, agent):
        """A caller whose key is bound to the agent."""
        key = self.server.quick_cli("key", "create", "--project", self.name, "--role", "agent", "--agent", agent)
        return Caller(self.agent.base, key)

    def set_gate(self, name, **terms):
        answer = self.admin.send("PUT", f"/gates/{name}", {"reason": "The rule"} | terms)
        assert answer.status == 200, answer.text

    def pending(self):
        return self.viewer.get("/approvals", state="pending", limit=1000).json["items"]

    def decide(self, request, verdict="approve", reason="Checked"):
        body = {"verdict": verdict, "digest": request["digest"], "reason": reason}
        return self.operator.post(f"/approvals/{request['approval']}", body)

    def link(self, role="operator"):
        """A fresh sign-in address."""
        return self.server.quick_cli("user", "link", "--user", self.users[role])

    def add_executor(self, agent, url):
        """Returns the signing secret."""
        return self.server.quick_cli("executor", "add", "--project", self.name, "--agent", agent, "--url", url)

    def assert_a_silent_agent_is_noticed(self, run):
        """This takes the web server, beat, the broker and the sweeper: with no writes, only a sweep records a lapse."""
        assert self.agent.post("/events", {"type": "start", "run": run, "lease": 1}).status == 200
        wait_for(lambda: len(self.viewer.get(f"/runs/{run}/events").json["items"]) > 1)
        assert self.viewer.get(f"/runs/{run}").json["reason"] == "lease_expired"
