"""Times one agent's writes on a real server: alone, and then while another party does its worst.

Exits with 1 if its median write takes over twice as long, a write is refused, or its lease lapses.
"""

import argparse
import itertools
import multiprocessing
import os
import secrets
import socket
import statistics
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from http.client import HTTPConnection
from pathlib import Path

import urllib3

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from scripts.bench_rollback import HOUR, start
from tests.support.receivers import Hook
from tests.support.records import roll_back
from tests.support.scenes import call, send
from tests.support.waiting import wait_for

LEASE = 5  # Seconds. Short, so that a stall shows as a lapse.
PAUSE = 0.02  # Between the agent's writes.
MOST = 2  # Times the median alone.
SCENES = {}


def scene(prepare):
    """`prepare(stack, project, options)` sets the scene, and returns the job beside which the agent is timed."""
    SCENES[prepare.__name__.replace("_", "-")] = prepare
    return prepare


def scaled(count, options):
    return max(1, round(count * options.scale))


def send_all(project, events):
    events = iter(events)
    while batch := list(itertools.islice(events, 500)):
        assert not [answer for answer in send(project.agent, *batch) if answer.get("status") == "rejected"]


def numbers_for(seconds):
    over = time.monotonic() + seconds
    return itertools.takewhile(lambda _: time.monotonic() < over, itertools.count())


def connect(url, key):
    """A function that posts over a kept connection, and never tries again."""
    pool = urllib3.connection_from_url(url, retries=False, timeout=HOUR, headers={"Authorization": f"Bearer {key}"})
    return lambda path, body: pool.request("POST", f"/api/v1{path}", json=body)


@scene
def reused_key(stack, project, options):
    """1,000 runs reused one key, and its source is undone"""
    runs = [f"reuser-{number}" for number in range(scaled(1_000, options))]
    send(project.agent, *call("source", "mail", "mail", key="once"))
    send_all(project, ({"type": "intent", "run": run, "step": "mail", "tool": "mail", "key": "once"} for run in runs))

    def job():
        undone = {"step": "mail", "verdict": "undone", "reason": "Taken back by hand"}
        assert project.operator.post("/runs/source/repairs", undone).status < 300
        wait_for(lambda: project.viewer.get(f"/runs/{runs[-1]}").json["needs_attention"], HOUR)

    return job


@scene
def hung_executor(stack, project, options):
    """1,000 undos wait for an executor that hangs"""
    executor = stack.enter_context(Hook())
    executor.delay = HOUR
    project.add_executor("hung", executor.url)
    events = []
    for number in range(scaled(1_000, options)):
        run = f"hung-{number}"
        write = call(run, "set", "set", attempt=1, undo={"tool": "unset", "args": {}}, resource=run)
        ending = {"type": "finish", "run": run, "attempt": 1, "outcome": "ok"}
        events += [{"type": "start", "run": run, "agent": "hung"}, *write, ending]
    send_all(project, events)

    def job():
        assert roll_back(project.operator, agent="hung").status == 202
        wait_for(lambda: executor.messages, HOUR)
        time.sleep(options.seconds)

    return job


@scene
def stalled_uploads(stack, project, options):
    """Eight uploads stall in mid-body"""
    head = f"POST /api/v1/events HTTP/1.1\r\nHost: 127.0.0.1\r\nAuthorization: Bearer {project.keys['agent']}\r\n"

    def job():
        for _ in range(scaled(8, options)):
            client = stack.enter_context(socket.create_connection(("127.0.0.1", project.server.port)))
            client.sendall(f"{head}Content-Length: 1000000\r\n\r\n".encode() + b" " * 500_000)
        time.sleep(options.seconds)

    return job


@scene
def stalled_downloads(stack, project, options):
    """Eight downloads stall"""
    for number in range(24):  # More than the sockets' buffers take.
        send(project.agent, *call("long", f"s{number}", result="x" * 400_000))

    def job():
        for _ in range(scaled(8, options)):
            client = stack.enter_context(closing(HTTPConnection("127.0.0.1", project.server.port)))
            client.request("GET", "/api/v1/export", headers={"Authorization": f"Bearer {project.keys['admin']}"})
            assert stack.enter_context(client.getresponse()).status == 200
        time.sleep(options.seconds)

    return job


@scene
def erasure(stack, project, options):
    """Tiny runs are erased, one after another, in a 400 MB database"""
    sizes = [100, 300, 1_000, 3_000, 10_000, 200_000] * 10
    for number in range(scaled(400e6 / sum(sizes), options)):
        calls = (call(f"kept-{number}", f"s{n}", result=secrets.token_hex(size // 2)) for n, size in enumerate(sizes))
        send_all(project, itertools.chain.from_iterable(calls))

    def job():
        """By the command, which does not end before the files are cleared."""
        for number in numbers_for(options.seconds):
            send(project.agent, *call(f"tiny-{number}", "mail", args={"to": "cus_81@example.com"}))
            project.server.quick_cli("erase", "--project", project.name, "--run", f"tiny-{number}", "--reason", "Asked")

    return job


@scene
def idle_executors(stack, project, options):
    """Fifty idle pull executors"""
    count = scaled(50, options)

    def poll(number):
        """As the first release's client does, which asks the most often."""
        post, over = connect(project.server.url, project.keys["agent"]), time.monotonic() + options.seconds
        time.sleep(0.5 * number / count)
        while time.monotonic() < over:
            assert post("/actions/claim", {"agent": f"idle-{number}"}).status == 204
            time.sleep(0.5)

    return lambda: list(stack.enter_context(ThreadPoolExecutor(count)).map(poll, range(count)))


@scene
def many_orphans(stack, project, options):
    """Intents in a run of 2,000 orphans, and late receipts for 1,000 with probes"""
    count, probe = scaled(2_000, options), {"tool": "look", "args": {}}
    calls = (call("orphans", f"s{n}", outcome="unknown", resource=f"r{n}", probe=probe) for n in range(count))
    send_all(project, itertools.chain.from_iterable(calls))

    def job():
        for number in range(count // 2):
            send(project.agent, *call("orphans", f"new{number}", "mail"), call("orphans", f"s{number}")[1])
            time.sleep(PAUSE)

    return job


@scene
def large_intents(stack, project, options):
    """Intents of 500 kB, each followed by a receipt of 300 bytes"""
    args = secrets.token_hex(scaled(250_000, options))

    def job():
        for number in numbers_for(options.seconds):
            for event in call("large", f"s{number}", args=[number, args], result="x" * 200):
                send_all(project, [event])
                time.sleep(PAUSE)

    return job


def write(url, key, run, pipe):
    """The agent. It has a process to itself, since a scene's threads would slow it in this one."""
    post, seconds, refused = connect(url, key), [], 0
    assert post("/events", {"type": "start", "run": run, "agent": "beside", "lease": LEASE}).status == 200
    pipe.send("started")
    for number in itertools.count():
        began = time.perf_counter()
        try:
            answer = post("/events", call(run, f"step-{number}", args={"number": number}, attempt=1))
            refused += answer.status != 200 or answer.json()["results"][0]["decision"] != "go"
        except urllib3.exceptions.HTTPError:
            refused += 1
        seconds.append(time.perf_counter() - began)
        if pipe.poll(PAUSE):
            break
    post("/events", {"type": "finish", "run": run, "attempt": 1, "outcome": "ok"})
    pipe.send((seconds, refused))


def beside(project, run, job):
    """The seconds of each write that the agent made while the job ran, and how many were refused."""
    context = multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe()
    context.Process(target=write, args=(project.server.url, project.keys["agent"], run, theirs), daemon=True).start()
    theirs.close()
    ours.recv()
    job()
    ours.send("stop")
    return ours.recv()


def has_lapsed(project, run):
    page = {}
    while True:
        found = project.viewer.get(f"/runs/{run}/events", limit=1000, **page).json
        if any(event["type"] == "lapse" for event in found["items"]):
            return True
        if not found["next"]:
            return False
        page = {"cursor": found["next"]}


def measure(prepare, options):
    """The table's row, and whether the targets were met."""
    with ExitStack() as stack:
        project = start(stack, options.postgres)
        # Before the scene is set, since that leaves the worker events to count.
        idle, _ = beside(project, "alone", lambda: time.sleep(options.seconds / 2))
        busy, refused = beside(project, "beside", prepare(stack, project, options))
        lapsed = has_lapsed(project, "beside")
    alone, median = statistics.median(idle), statistics.median(busy)
    times = [f"{seconds * 1000:.1f}" for seconds in (alone, median, max(busy))]
    row = [prepare.__doc__, *times, f"{median / alone:.2f}", f"{refused} of {len(busy):,}", "Yes" if lapsed else "No"]
    return row, median <= MOST * alone and not refused and not lapsed


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenes", nargs="*", metavar="SCENE", help=f"of {', '.join(SCENES)}; default: all")
    parser.add_argument("--postgres", action="store_true", help="start PostgreSQL and Redis; default: SQLite")
    parser.add_argument("--scale", type=float, default=1.0, help="times the size that each scene names")
    parser.add_argument("--seconds", type=float, default=7.0, help="of a scene that has no end of its own")
    chosen = parser.parse_args()
    if unknown := [name for name in chosen.scenes if name not in SCENES]:
        parser.error(f"there is no scene {unknown[0]}. Choose from {', '.join(SCENES)}.")
    print(f"{os.cpu_count()} cores, at a load average of {os.getloadavg()[0]:.1f}. Scale {chosen.scale:g}.\n")
    print(
        "| Scene | Median alone, ms | Median beside it, ms | Slowest, ms | Ratio of medians | Refused | Lease lapsed |"
    )
    print("|---|---|---|---|---|---|---|")
    missed = []
    for name in chosen.scenes or SCENES:
        cells, is_met = measure(SCENES[name], chosen)
        print("|", " | ".join(cells), "|", flush=True)
        if not is_met:
            missed.append(name)
    if missed:
        sys.exit(f"\nA target was missed in: {', '.join(missed)}.")
