"""The things that are timed. Each takes a `turn`, and gives the seconds of everything that it did in it."""

import itertools
import json
import os
import subprocess
import sys
import time
from types import MappingProxyType

import psycopg
import urllib3

BATCH = 500
_numbers = itertools.count()


class Agent:
    def __init__(self, *arguments, **env):
        command = [sys.executable, "-m", "benchmarks.agent", *arguments]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self._process = subprocess.Popen(command, env=os.environ | env, text=True, **pipes)
        self.turn(50)  # Connections, caches and prepared statements.

    def begin(self, steps, pause=0):
        print(json.dumps([steps, pause]), file=self._process.stdin, flush=True)

    def end(self):
        return json.loads(self._process.stdout.readline() or sys.exit("An agent died."))

    def turn(self, steps):
        self.begin(steps)
        return self.end()

    def close(self):
        self._process.communicate()


class Pausing:
    def __init__(self, agent, seconds):
        self._agent, self._seconds = agent, seconds

    def turn(self, steps):
        self._agent.begin(steps, self._seconds)
        return self._agent.end()


class Crowd:
    """Agents that work at once. Gives the seconds per step of them all together."""

    def __init__(self, agents):
        self._agents = agents

    def turn(self, steps):
        began = time.perf_counter()
        for agent in self._agents:
            agent.begin(steps)
        done = sum(len(agent.end()) for agent in self._agents)
        return [(time.perf_counter() - began) / done]


def receipts(run):
    return [
        {"run": run, "step": f"call-{number}", "tool": "charge", "outcome": "ok"}
        | {"args": {"customer": f"cus_{number}", "cents": 18400}, "result": {"charge": f"ch_{number}"}}
        for number in itertools.islice(_numbers, BATCH)
    ]


class _Batches:
    more = MappingProxyType({})  # Fields of every receipt.

    def turn(self, batches, run="batches"):
        seconds = []
        for _ in range(batches):
            batch = [one | self.more for one in receipts(run)]
            began = time.perf_counter()
            self.store(batch)
            seconds.append(time.perf_counter() - began)
        return seconds


class Receipts(_Batches):
    """From values in Python to the parsed answer, over a kept connection."""

    route = "/api/v1/receipts"

    def __init__(self, project):
        self._pool = urllib3.connection_from_url(project.server.url, retries=1, timeout=120)
        self._headers = {"Authorization": f"Bearer {project.keys['agent']}"}

    def store(self, batch):
        answer = self._pool.urlopen("POST", self.route, json.dumps(batch), self._headers)
        assert [result["status"] for result in answer.json()["results"]] == ["recorded"] * len(batch)


class Events(Receipts):
    route = "/api/v1/events"


class Copy(_Batches):
    """The same values, as JSON text in a table whose only index is its primary key. One commit for each batch."""

    def __init__(self, url):
        self._connection = psycopg.connect(url, autocommit=True)
        self._connection.execute("CREATE TABLE receipt (run text, step text, body text, PRIMARY KEY (run, step))")

    def store(self, batch):
        with self._connection.cursor() as cursor, cursor.copy("COPY receipt FROM STDIN") as copy:
            for receipt in batch:
                copy.write_row((receipt["run"], receipt["step"], json.dumps(receipt)))

    def close(self):
        self._connection.close()
