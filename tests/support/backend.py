"""Which database and broker this run of the suite is for, and throwaway PostgreSQL and Redis servers on loopback."""

import itertools
import os
import shutil
import signal
import socket
import subprocess
import tempfile
from pathlib import Path

from tests.support.processes import alive, family
from tests.support.waiting import wait_for

ON_POSTGRES = os.environ.get("TEST_BACKEND") == "postgres"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def postgres_folder():
    """Where PostgreSQL's programs are, or None. Debian keeps them off PATH."""
    found = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
    return found and Path(found).resolve().parent


def missing_for_postgres():
    """What this machine lacks for the pass on PostgreSQL and Redis."""
    found = {"PostgreSQL (initdb)": postgres_folder(), "Redis (redis-server)": shutil.which("redis-server")}
    return [name for name, program in found.items() if not program]


class Postgres:
    def __init__(self, durable=False):
        self._fsync = [] if durable else ["-F"]
        # PostgreSQL refuses to run as root, and nobody else may enter pytest's temporary folders.
        self._user = "nobody" if os.geteuid() == 0 else None
        self._folder = Path(tempfile.mkdtemp(prefix="afterlog-postgres-"))
        if self._user:
            shutil.chown(self._folder, self._user)
        self._numbers = itertools.count()
        self.port = free_port()
        initdb = self._run("initdb", "--username=afterlog", "--auth=trust", "--encoding=UTF8", "--no-locale", "-N")
        assert initdb.wait() == 0, "initdb failed"
        self.start()

    def _run(self, program, *arguments):
        command = [postgres_folder() / program, "-D", self._folder / "data", *arguments]
        with (self._folder / "log").open("a") as log:
            return subprocess.Popen(command, user=self._user, cwd=self._folder, stdout=log, stderr=log)

    def _execute(self, statement):
        import psycopg

        with psycopg.connect(self._url("postgres"), autocommit=True) as connection:
            connection.execute(statement)

    def _url(self, database):
        return f"postgres://afterlog@127.0.0.1:{self.port}/{database}"

    def _ready(self):
        assert self._process.poll() is None, (self._folder / "log").read_text()
        ask = [postgres_folder() / "pg_isready", "-q", "-h", "127.0.0.1", "-p", str(self.port), "-U", "afterlog"]
        return subprocess.run(ask, check=False).returncode == 0

    def start(self):
        self._process = self._run("postgres", *self._fsync, "-h", "127.0.0.1", "-p", str(self.port), "-k", "")
        wait_for(self._ready)

    def stop(self):
        self._process.send_signal(2)  # "fast": it does not wait for clients to leave
        self._process.wait()

    def crash(self):
        """SIGKILL every process, so that the next start has to replay the write-ahead log."""
        self._process.send_signal(signal.SIGSTOP)  # or it could fork a backend that is not on the list
        backends = family(self._process.pid)
        for pid in backends:
            os.kill(pid, signal.SIGKILL)
        self._process.kill()
        self._process.wait()
        wait_for(lambda: not alive(backends))

    def new_database(self, copy_of=None):
        """Returns the URL of an empty database, or of a copy of the one at the URL `copy_of`."""
        name = f"server_{next(self._numbers)}"
        template = copy_of.rpartition("/")[2] if copy_of else "template1"
        self._execute(f"CREATE DATABASE {name} TEMPLATE {template}")
        return self._url(name)

    def close(self):
        self.stop()
        shutil.rmtree(self._folder)


class Redis:
    def __init__(self):
        self.port = free_port()
        self.url = f"redis://127.0.0.1:{self.port}/0"
        self.start()

    def _ready(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def start(self):
        command = ["redis-server", "--bind", "127.0.0.1", "--port", str(self.port), "--save", ""]
        self._process = subprocess.Popen(command, stdout=subprocess.DEVNULL, cwd=tempfile.gettempdir())
        wait_for(self._ready)

    def stop(self):
        self._process.kill()
        self._process.wait()
