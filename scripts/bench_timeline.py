"""Compares the page of a long run with that of a short one, and times how soon a new step shows in Chromium.

Each run has reads, writes, a few failures, and one orphan in the middle. The two pages are fetched in turns, so that
a busy machine slows both alike. It exits with 1 if the long run's page costs more than twice the short one's.
"""

import argparse
import os
import random
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

import django

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from ledger.core.protocol.answers import Rejected, Stop
from tests.support.chromium import find_chromium

if TYPE_CHECKING:
    from ledger.models import Project

SHORT = 500
BATCH = 1_000
USER = "oncall"
AFTERLOG = [sys.executable, "-m", "afterlog"]
# The views that must cost the same at any size, and then those that have to read the whole run.
BOUNDED = {"Opening": "", "First window": "?start=0", "Last step": "?step=last", "Problems": "?show=problems"}
UNBOUNDED = {"Find": "?find=charge_card", "Undo preview": "/undo?scope=all"}


def events(run: str, size: int) -> Iterator[dict[str, Any]]:
    yield {"type": "start", "run": run, "agent": "bench", "lease": 3600}
    for number in range(size):
        step = {"run": run, "attempt": 1, "step": "last" if number == size - 1 else f"s{number}"}
        call: dict[str, Any] = {"tool": "get_order", "effect": "read"}
        outcome = "error" if number % (size // 5) == 8 else "ok"
        if number == size // 2:
            call, outcome = {"tool": "charge_card"}, "unknown"
        elif number % 2:
            call = {"tool": "reserve_stock", "undo": {"tool": "release_stock", "args": {"order": number}}}
        yield {"type": "intent", **step, **call, "args": {"order": number}}
        yield {"type": "receipt", **step, "outcome": outcome}
    yield {"type": "finish", "run": run, "attempt": 1, "outcome": "failed"}


def write(project: "Project", run: str, size: int) -> None:
    from ledger import append

    waiting = events(run, size)
    while batch := list(islice(waiting, BATCH)):
        for result in append.submit(project, "bench", batch):
            if isinstance(result, Rejected | Stop):
                sys.exit(f"The ledger refused an event of the {run} run: {result}")


def compare(project: "Project", turns: int) -> bool:
    from django.db import connection
    from django.test import Client
    from django.test.utils import CaptureQueriesContext

    from ledger.accounts import users

    client = Client(headers={"Host": "127.0.0.1"})
    client.force_login(users.ensure_user(USER))
    within = True
    print("| View | ms, short | ms, long | Ratio | kB, short | kB, long | Ratio | Queries |\n" + "|---" * 8 + "|")
    for view, address in (BOUNDED | UNBOUNDED).items():
        urls = [f"/p/{project.slug}/runs/{run}{address}" for run in ("short", "long")]
        sizes, queries = [], []
        for url in urls:
            with CaptureQueriesContext(connection) as captured:
                page = client.get(url)
            if page.status_code != 200:
                sys.exit(f"{url} answered {page.status_code}.")
            sizes.append(len(page.content) / 1000)
            queries.append(len(captured))
        taken: dict[str, list[float]] = {url: [] for url in urls}
        for url in urls * (turns if view in BOUNDED else 3):
            began = time.perf_counter()
            client.get(url)
            taken[url].append(1000 * (time.perf_counter() - began))
        times = [statistics.median(taken[url]) for url in urls]
        figures = " | ".join(f"{short:,.0f} | {long:,.0f} | {long / short:.2f}" for short, long in (times, sizes))
        print(f"| {view} | {figures} | {queries[0]}, {queries[1]} |", flush=True)
        within &= sizes[1] <= 2 * sizes[0] and (times[1] <= 2 * times[0] or view in UNBOUNDED)
    return within


def delays(project: "Project", count: int) -> list[float]:
    """Seconds from a step's submission to its row, on the open page of the long run."""
    from playwright.sync_api import sync_playwright

    from ledger import append

    program = find_chromium() or sys.exit("Put chromium on PATH, or set CHROMIUM.")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    taken, pauses = [], random.Random(0)
    with subprocess.Popen([*AFTERLOG, "up", "--port", str(port)], stdout=subprocess.DEVNULL) as server:
        try:
            while not _listening(port):
                if server.poll() is not None:
                    sys.exit("The server stopped as it started.")
                time.sleep(0.2)
            link = subprocess.check_output([*AFTERLOG, "user", "link", "--user", USER], text=True).strip()
            with sync_playwright() as playwright:
                page = playwright.chromium.launch(executable_path=program).new_page(base_url=f"http://127.0.0.1:{port}")
                page.set_default_timeout(120_000)
                page.goto(link[link.index("/link/") :])
                page.goto(f"/p/{project.slug}/runs/long?step=last")
                for number in range(count):
                    time.sleep(pauses.random())  # Or each step would meet the polls at the same phase.
                    step = {"run": "long", "step": f"new{number}", "tool": f"new{number}", "effect": "read"}
                    began = time.perf_counter()
                    append.submit(project, "bench", [{"type": "receipt", **step, "outcome": "ok"}])
                    # Playwright's own waits back off to half a second, which would be counted as delay.
                    page.evaluate(_UNTIL_SHOWN, f"[data-tool=new{number}]")
                    taken.append(time.perf_counter() - began)
        finally:
            server.terminate()
    return taken


_UNTIL_SHOWN = """selector => new Promise((done, fail) => {
    setTimeout(() => fail(new Error(`No row ${selector} after a minute.`)), 60000);
    const look = () => document.querySelector(selector) ? done() : setTimeout(look, 10);
    look();
})"""


def _listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--database-url", default="", help="an empty PostgreSQL database; by default a new SQLite file")
    parser.add_argument("--steps", type=int, default=50_000, help="of the long run")
    parser.add_argument("--turns", type=int, default=15)
    parser.add_argument("--live", type=int, default=15, help="new steps to time in Chromium")
    arguments = parser.parse_args()
    if arguments.steps < SHORT or arguments.turns < 1:
        parser.error(f"--steps must be at least {SHORT}, and --turns at least 1.")
    with tempfile.TemporaryDirectory() as home:
        for name in [name for name in os.environ if name.startswith(("AFTERLOG_", "CELERY_"))]:
            del os.environ[name]
        os.environ.update(AFTERLOG_HOME=home, DATABASE_URL=arguments.database_url)
        # Django takes Playwright's event loop for an async view.
        os.environ.update(DJANGO_SETTINGS_MODULE="afterlog.settings", DJANGO_ALLOW_ASYNC_UNSAFE="true")
        member = ["key", "create", "--project", "bench", "--role", "operator", "--user", USER]
        subprocess.run([*AFTERLOG, *member], check=True, stdout=subprocess.DEVNULL)
        django.setup()
        from ledger.accounts import projects

        project = projects.ensure_project("bench", USER)
        write(project, "short", SHORT)
        write(project, "long", arguments.steps)
        within = compare(project, arguments.turns)
        if arguments.live > 0:
            taken = delays(project, arguments.live)
            print(f"A new step showed after {statistics.median(taken):.2f} s (median), {max(taken):.2f} s at most.")
    sys.exit(0 if within else 1)


if __name__ == "__main__":
    main()
