"""Times the write path beside DBOS and COPY, in turns on one PostgreSQL with fsync on."""

import argparse
import itertools
import os
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from types import SimpleNamespace

from benchmarks import audit
from benchmarks.contestants import BATCH, Agent, Copy, Crowd, Events, Pausing, Receipts, receipts
from benchmarks.disk import report as report_disk
from tests.support import backend
from tests.support.executor import PushExecutor
from tests.support.processes import family
from tests.support.scenes import call, send
from tests.support.server import Server
from tests.support.waiting import wait_for

ROUNDS = 10
AGENTS = 8
APPROVALS = 50
PAUSE = 0.2
PARTS = ("steps", "pauses", "crowd", "batches", "approvals", "live", "growth", "repeats", "gates", "waiting", "mcp")
PARTS += ("disk",)
GATES, WAITING, LIVE = 50, 200, 10_000


class Bench:
    def __init__(self, stack):
        self.stack = stack
        self.folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        self.postgres = stack.enter_context(closing(backend.Postgres(durable=True)))
        self.dbos_url = self.postgres.new_database()
        self.servers = []
        self._numbers = itertools.count()
        self.project = self.new_ledger()

    def new_ledger(self):
        """A server of two web processes, with a database and a broker of its own."""
        redis = backend.Redis()
        self.stack.callback(redis.stop)
        env = {"DATABASE_URL": self.postgres.new_database(), "CELERY_BROKER_URL": redis.url}
        server = Server(self.folder / f"home-{next(self._numbers)}", env | {"AFTERLOG_WEB_PROCESSES": 2})
        server.start()
        self.stack.callback(server.stop)
        self.servers.append(server)
        return server.new_project()

    def agent(self, stack, style="", project=None, run=None):
        return self.start(stack, "afterlog", run or f"run-{next(self._numbers)}", style, project=project)

    def start(self, stack, *arguments, project=None):
        project = project or self.project
        env = {"AFTERLOG_URL": project.server.url, "AFTERLOG_KEY": project.keys["agent"]}
        return stack.enter_context(closing(Agent(*arguments, AFTERLOG_SPOOL=str(self.folder), **env)))

    def dbos(self, stack):
        return stack.enter_context(closing(Agent("dbos", self.dbos_url)))


def in_turns(contestants, size, rounds=ROUNDS):
    seconds = {name: [] for name in contestants}
    for _ in range(rounds):
        for name, contestant in contestants.items():
            seconds[name] += contestant.turn(size)
    return seconds


def table(title, seconds):
    """The first row is what the others are compared with."""
    print(f"\n| {title} | Median, ms | 99th percentile, ms | Ratio of medians |\n|---|---|---|---|")
    base = statistics.median(next(iter(seconds.values())))
    for name, times in seconds.items():
        median, slow = statistics.median(times), statistics.quantiles(times, n=100, method="inclusive")[-1]
        print(f"| {name} | {median * 1000:.2f} | {slow * 1000:.2f} | {median / base:.2f} |", flush=True)


def steps(bench, stack, options):
    agents = {
        "A DBOS step": bench.dbos(stack),
        "A guarded write": bench.agent(stack),
        "The same, with a `key`": bench.agent(stack, "keyed"),
        "With a `key` and a `resource`": bench.agent(stack, "resource"),
        "With neither, and waiting for its receipt to be stored": bench.agent(stack, "apart"),
    }
    table("One agent", in_turns(agents, 100))


def pauses(bench, stack, options):
    """As when a model thinks between calls: the receipt has gone by itself, and every part has been asleep."""
    agents = {"A DBOS step": bench.dbos(stack), "A guarded write": bench.agent(stack)}
    table(f"After a pause of {PAUSE} s", in_turns({name: Pausing(one, PAUSE) for name, one in agents.items()}, 10))


def crowd(bench, stack, options):
    crowds = {
        "DBOS": Crowd([bench.dbos(stack) for _ in range(AGENTS)]),
        "Afterlog": Crowd([bench.agent(stack) for _ in range(AGENTS)]),
    }
    print(f"\n| {AGENTS} agents | Steps a second |\n|---|---|")
    for name, seconds in in_turns(crowds, 40, rounds=40).items():  # A turn gives one figure, and they scatter.
        print(f"| {name} | {1 / statistics.median(seconds):,.0f} |", flush=True)


def batches(bench, stack, options):
    copy = stack.enter_context(closing(Copy(bench.postgres.new_database())))
    senders = {"`COPY`": copy, "`POST /receipts`": Receipts(bench.project)}
    table(f"{BATCH} receipts", in_turns(senders, 5))
    for sender in senders.values():
        sender.more = {"usage": {"tokens": 90}}  # So that none follows a precedent.
    table("The same, each with `usage`", in_turns(senders, 5))


def approvals(bench, stack, options):
    project, seconds = bench.project, []
    executor = stack.enter_context(PushExecutor(project))
    for number in range(APPROVALS):
        run, scope = f"undo-{number}", {"kind": "compensate", "scope": "all"}
        send(project.agent, *call(run, "charge", agent="checkout", undo={"tool": "refund"}))
        send(project.agent, {"type": "finish", "run": run, "outcome": "failed"})
        digest = project.operator.post(f"/runs/{run}/previews", scope).json["digest"]
        began = time.time()
        project.operator.post(f"/runs/{run}/recoveries", scope | {"digest": digest, "reason": "Timing"})
        seconds.append(wait_for(lambda after=number: executor.deliveries[after:])[0].at - began)
    table("Approval", {"From sending it until the executor has the undo": seconds})


def growth(bench, stack, options):
    """The long run is a tenth of the large ledger. The rest is runs of 100 events. It is audited at both sizes."""
    empty, large = bench.new_ledger(), bench.new_ledger()
    long_run = options.events // 10
    Receipts(large).turn(long_run // BATCH, "long")
    audits = list(audit.rows(large, long_run))

    def fill(batches):
        sender = Receipts(large)
        for number in batches:
            sender.store([one | {"run": f"old-{number}-{at // 100}"} for at, one in enumerate(receipts(""))])

    rest = range((options.events - long_run) // BATCH)
    with ThreadPoolExecutor() as pool:
        list(pool.map(fill, (rest[::2], rest[1::2])))
    agents = {
        "On an empty ledger": bench.agent(stack, project=empty),
        f"In a ledger of {options.events:,} events": bench.agent(stack, project=large),
        f"In that ledger, after event {long_run:,} of a run": bench.agent(stack, project=large, run="long"),
    }
    table("A guarded write", in_turns(agents, 100))
    stack.close()
    print(
        "\n| Events | Command | Events a second | Peak memory, MB |\n|---|---|---|---|", *audits, sep="\n", flush=True
    )
    for row in audit.rows(large, options.events):
        print(row, flush=True)


def repeats(bench, stack, options):
    """One run makes the same call again and again. Beside it, each turn has a run that has only just begun."""
    old = bench.agent(stack, "same")
    old.turn(options.repeats)
    new = SimpleNamespace(turn=lambda steps: bench.agent(stack, "same").turn(steps))
    agents = {"Calls 51 to 150 of a run": new, f"After call {options.repeats:,}": old}
    table("An identical write", in_turns(agents, 100))


def gates(bench, stack, options):
    """In projects of one server."""
    kinds = {
        "With no gate": None,
        f"With {GATES} gates for other tools": lambda number: {"tool": f"tool_{number}_*", "when": "args.amount > 100"},
        f"With {GATES} gates whose conditions do not hold": lambda number: {"when": f"args.order == 'order-{number}'"},
    }
    agents = {}
    for name, terms in kinds.items():
        project = bench.project.server.new_project()
        for number in range(GATES if terms else 0):
            project.set_gate(f"gate-{number}", then="approve", **terms(number))
        agents[name] = bench.agent(stack, project=project)
    table("A guarded write", in_turns(agents, 30, rounds=100))


def waiting(bench, stack, options):
    """The waiting agents are threads of one process. Each round has new ones, once they ask at their steady pace."""
    project = bench.project.server.new_project()
    project.set_gate("ask", tool="refund", then="approve")
    agent, alone, beside = bench.agent(stack, project=project), [], []
    for _ in range(5):
        alone += agent.turn(500)
        with ExitStack() as crowd:
            bench.agent(crowd, f"waiting:{WAITING}", project=project)
            wait_for(lambda: len(project.pending()) == WAITING)
            time.sleep(20)
            beside += agent.turn(1000)
            for request in project.pending():
                project.decide(request, "deny")
        alone += agent.turn(500)
    table("A guarded write", {"Alone": alone, f"Beside {WAITING} agents that wait for approval": beside})
    print(f"\nThe ratio of the means is {statistics.mean(beside) / statistics.mean(alone):.2f}.")


def mcp(bench, stack, options):
    agents = {
        "A guarded write": bench.agent(stack),
        "An MCP call, made directly": bench.start(stack, "mcp"),
        "The same, through `afterlog-mcp`": bench.start(
            stack, "mcp", Path(sys.executable).with_name("afterlog-mcp"), "--"
        ),
    }
    table("One agent", seconds := in_turns(agents, 30, rounds=50))
    step, direct, proxied = map(statistics.median, seconds.values())
    print(f"\nThe proxy adds a guarded step and {(proxied - direct - step) * 1000:.2f} ms.")


def live(bench, stack, options):
    """Each run is left with a step running. One kept connection sends them all, so they meet one web process."""
    project = bench.new_ledger()
    sender = Events(project)
    for number in range(LIVE):
        start = {"type": "start", "run": f"live-{number}", "id": "1", "lease": 3600}
        intent = {"type": "intent", "run": f"live-{number}", "id": "2", "attempt": 1, "tool": "charge"}
        sender.store([start, intent | {"args": {"order": number, "note": os.urandom(500).hex()}}])
    held = largest(family(project.server.pids()["web"]))
    print(f"\nWith {LIVE:,} live runs, the web process held {held / 1e6:.0f} MB.", flush=True)


def disk(bench, stack, options):
    report_disk(bench.postgres)


def largest(pids):
    """In bytes of memory."""
    sizes = subprocess.check_output(["ps", "-o", "rss=", "-p", ",".join(map(str, pids))])
    return max(map(int, sizes.split())) * 1024


@contextmanager
def watching_memory(bench):
    peaks, done = [0], threading.Event()

    def watch():
        webs = {}
        while not done.wait(1):
            for server in bench.servers:
                webs[server] = webs.get(server) or family(server.pids()["web"])
            peaks.append(largest(itertools.chain(*webs.values())))

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        yield
    finally:
        done.set()
        watcher.join()
    print(f"\nThe largest web process held {max(peaks) / 1e6:.0f} MB, sampled every second.")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--events", type=int, default=1_000_000, help="in the large ledger")
    parser.add_argument("--repeats", type=int, default=100_000, help="identical calls in one run")
    options = parser.parse_args()
    print(f"{os.cpu_count()} cores, at a load average of {os.getloadavg()[0]:.1f} before the start.")
    with ExitStack() as stack, watching_memory(bench := Bench(stack)):
        for part in options.only:
            with ExitStack() as agents:
                globals()[part](bench, agents, options)


if __name__ == "__main__":
    main()
