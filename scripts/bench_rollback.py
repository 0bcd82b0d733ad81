"""Times a large rollback's preview, approval and undos on a real server, and an agent's writes beside each."""

import argparse
import json
import os
import random
import statistics
import sys
import tempfile
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from pathlib import Path

import urllib3

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from benchmarks.contestants import Agent
from tests.support import backend
from tests.support.receivers import Hook
from tests.support.scenes import call, send
from tests.support.server import QUICK, Server
from tests.support.waiting import wait_for

WRITES = 10  # Of a run, and on average to a record.
ROUNDS = 7
HOUR = 3600


def start(stack, postgres):
    folder, env = Path(stack.enter_context(tempfile.TemporaryDirectory())), {}
    if postgres:
        database, redis = stack.enter_context(closing(backend.Postgres(durable=True))), backend.Redis()
        stack.callback(redis.stop)
        env = {"DATABASE_URL": database.new_database(), "CELERY_BROKER_URL": redis.url}
    server = Server(folder / "home", env)
    server.env = {name: value for name, value in server.env.items() if name not in QUICK}
    stack.callback(server.stop)
    server.start()
    return server.new_project()


def fill(project, agent, runs):
    chance, events = random.Random(runs), []
    for number in range(runs):
        run = f"{agent}-{number}"
        events.append({"type": "start", "run": run, "agent": agent})
        for step in range(WRITES):
            record = f"{agent}-record-{chance.randrange(runs)}"
            about = {"args": {"record": record, "value": number}, "result": {"before": step}, "resource": record}
            events += call(run, f"set-{step}", "set", attempt=1, **about)
        events.append({"type": "finish", "run": run, "attempt": 1, "outcome": "ok"})
        if number % 50 == 49 or number == runs - 1:
            send(project.agent, *events)
            events = []


def post(project, path, body, status=200):
    """The seconds until the whole answer has come, and that answer."""
    headers, began = {"Authorization": f"Bearer {project.keys['operator']}"}, time.perf_counter()
    answer = urllib3.request("POST", project.operator.base + path, json=body, headers=headers, timeout=HOUR)
    assert answer.status == status, answer.data
    return time.perf_counter() - began, answer.data


def preview(project, agent):
    return post(project, "/rollbacks/previews", {"agent": agent})


def beside(agent, job, *arguments):
    """What the job gives, and the seconds of each write that the agent made, one after another, while it ran."""
    with ThreadPoolExecutor(1) as pool:
        running, seconds = pool.submit(job, *arguments), []
        while not running.done():
            seconds += agent.turn(3)
        return running.result(), seconds


def carry_out(project, rollback, service, undos):
    wait_for(lambda: len(service.messages) >= undos, HOUR)
    wait_for(lambda: project.viewer.get("/rollbacks").json["items"][0]["status"] != "running")
    assert (project.viewer.get(f"/rollbacks/{rollback}").json["status"], len(service.messages)) == ("done", undos)


def measure(stack, options):
    project, service = start(stack, options.postgres), stack.enter_context(Hook())
    undo = {"method": "POST", "url": service.url, "json": {"record": "{args.record}", "value": "{result.before}"}}
    assert project.admin.send("PUT", "/tools/set", {"undo": undo, "reason": "Timing"}).status == 200
    sizes = {"tenth": options.runs // 10, "whole": options.runs}
    for name, runs in sizes.items():
        fill(project, name, runs)
    spool = stack.enter_context(tempfile.TemporaryDirectory())
    env = {"AFTERLOG_URL": project.server.url, "AFTERLOG_KEY": project.keys["agent"], "AFTERLOG_SPOOL": spool}
    agent = stack.enter_context(closing(Agent("afterlog", "beside", "", **env)))

    took, writes = defaultdict(list), defaultdict(list)
    for _ in range(options.rounds):
        for name, runs in sizes.items():
            took[f"Preview of {runs * WRITES:,} writes in {runs:,} runs"].append(preview(project, name)[0])
        writes["Alone"] += agent.turn(100)
        (seconds, shown), during = beside(agent, preview, project, "whole")
        took["The same, beside the agent"].append(seconds)
        writes["During the preview"] += during
    if not options.previews_only:
        approval = {"agent": "whole", "digest": json.loads(shown)["digest"], "reason": "Timing"}
        (seconds, answer), writes["During the approval"] = beside(agent, post, project, "/rollbacks", approval, 202)
        took["Its approval, beside the agent"], began = [seconds], time.perf_counter()
        rest = project, json.loads(answer)["rollback"], service, options.runs * WRITES
        _, writes["During the undos"] = beside(agent, carry_out, *rest)
        took["Its undos, beside the agent"] = [time.perf_counter() - began]
    return took, writes


def report(took, writes):
    print("\n| Rollback | Seconds | Ratio |\n|---|---|---|")
    base = statistics.median(next(iter(took.values())))
    for name, seconds in took.items():
        print(f"| {name} | {statistics.median(seconds):.2f} | {statistics.median(seconds) / base:.1f} |")
    print("\n| A guarded write | Median, ms | Mean, ms | Slowest, ms | Ratio of medians | Ratio of means |")
    print("|---|---|---|---|---|---|")
    for name, seconds in writes.items():
        times = [f"{of(seconds) * 1000:.1f}" for of in (statistics.median, statistics.mean, max)]
        ratios = [f"{of(seconds) / of(writes['Alone']):.2f}" for of in (statistics.median, statistics.mean)]
        print("|", " | ".join([name, *times, *ratios]), "|")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--postgres", action="store_true", help="start PostgreSQL and Redis; default: SQLite")
    parser.add_argument("--runs", type=int, default=1_000, help=f"of {WRITES} writes each")
    parser.add_argument("--rounds", type=int, default=ROUNDS, help="of previews")
    parser.add_argument("--previews-only", action="store_true")
    print(f"{os.cpu_count()} cores, at a load average of {os.getloadavg()[0]:.1f} before the start.")
    with ExitStack() as everything:
        report(*measure(everything, parser.parse_args()))
