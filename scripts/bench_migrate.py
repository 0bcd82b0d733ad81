"""Upgrades a large database of the first release: once in peace, and once killed half-way and begun again.

The first release's own code writes the database, so this needs a checkout with its history.
"""

import argparse
import io
import os
import secrets
import shutil
import subprocess
import sys
import tarfile
import tempfile
import time
from contextlib import ExitStack, closing
from pathlib import Path

ROOT = Path(__file__).parent.parent
sys.path.insert(0, str(ROOT))

from tests.support import backend  # noqa: E402

RELEASE = "228f67e"
# A tenth of the events are in one run, and the rest in runs of 100, of which some are from the Claude Code hook. One
# step in ten has 2 kB of values, and some have a key, reuse another run's result, fail or are in doubt.
FILL = """
import sys, django
django.setup()
from django.core.management import call_command
from ledger import accounts, append
from ledger.audit import seals

def step(number, steps):
    run = "long" if number < steps // 10 else f"run-{number // 50}"
    about = {"run": run, "step": f"s{number}", "agent": "shop"}
    value = {"order": number, "text": "words " * (170 if number % 10 == 0 else 1)}
    intent = about | {"type": "intent", "id": f"i{number}", "tool": f"tool_{number % 7}", "args": value}
    if number % 500 == 0:
        intent["labels"] = {"source": "claude-code-hook"}
    if number % 5 == 1:
        intent |= {"key": f"order:{number}", "resource": f"customer:{number % 1000}", "undo": {"tool": "refund"}}
    if number % 500 == 499:
        return [intent | {"id": f"{one}{number}", "tool": "mail", "args": {}, "key": "once"} for one in "ij"]
    outcome = {2: "error", 52: "unknown"}.get(number % 100, "ok")
    tool = {"tool": "unsure"} if outcome == "unknown" else {}
    receipt = about | {"type": "receipt", "id": f"r{number}", "outcome": outcome, "result": value}
    return [intent | tool | {"record": True}, receipt]

call_command("migrate", verbosity=0)
project, steps = accounts.ensure_project("bench", "bench"), int(sys.argv[1]) // 2
first = {"type": "receipt", "run": "first", "step": "s", "tool": "mail", "args": {}, "key": "once", "outcome": "ok"}
append.submit(project, "bench", [first])
for start in range(0, steps, 250):
    events = [event for number in range(start, min(start + 250, steps)) for event in step(number, steps)]
    refused = [one for one in append.submit(project, "bench", events) if one.get("status") == "rejected"]
    assert not refused, refused[0]
print(seals.seal(project).line)
"""
AS_RELEASED = "import django; django.setup(); from afterlog.migrating import gap; assert not gap().unknown"


def start(code: Path, env: dict[str, str], *arguments: object, output: int | None = None) -> subprocess.Popen[bytes]:
    env = env | {"PYTHONPATH": f"{code}:{code / 'client'}"}
    return subprocess.Popen([sys.executable, *map(str, arguments)], cwd=code, env=env, stdout=output)


def measured(what: str, env: dict[str, str], *arguments: object) -> float:
    began = time.monotonic()
    process = start(ROOT, env, "-m", "afterlog", *arguments, output=sys.stderr.fileno())
    _, process.returncode, used = os.wait4(process.pid, 0)
    if process.returncode:
        sys.exit(f"afterlog {arguments[0]} failed.")
    seconds, peak = time.monotonic() - began, used.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    print(f"| {what} | {seconds:.0f} | {peak / 1e6:.0f} |", flush=True)
    return seconds


def measure(folder: Path, events: int, postgres: backend.Postgres | None) -> None:
    released, home, seal = folder / "released", folder / "home", folder / "seal.json"
    with tarfile.open(fileobj=io.BytesIO(subprocess.check_output(["git", "archive", RELEASE], cwd=ROOT))) as archive:
        archive.extractall(released)
    home.mkdir(mode=0o700)
    env = os.environ | {"DJANGO_SETTINGS_MODULE": "afterlog.settings", "AFTERLOG_SECRET_KEY": secrets.token_hex(32)}
    env |= {"AFTERLOG_HOME": str(home), "DATABASE_URL": postgres.new_database() if postgres else ""}
    with seal.open("wb") as file:
        if start(released, env, "-c", FILL, events, output=file.fileno()).wait():
            sys.exit("The first release could not write the database.")

    print(f"| {events:,} events | Seconds | Peak memory, MB |\n|---|---|---|")
    copy = {"AFTERLOG_HOME": str(shutil.copytree(home, folder / "copy"))}
    copy["DATABASE_URL"] = postgres.new_database(copy_of=env["DATABASE_URL"]) if postgres else ""
    seconds = measured("`migrate`", env | copy, "migrate")

    with start(ROOT, env, "-m", "afterlog", "migrate") as victim:
        try:
            victim.wait(seconds / 2)
            sys.exit("The migration ended before it could be killed.")
        except subprocess.TimeoutExpired:
            victim.kill()
    if start(released, env, "-c", AS_RELEASED).wait():
        sys.exit("The killed migration left a database that the first release refuses.")
    measured("`migrate`, after one was killed half-way", env, "migrate")
    measured("`verify`, against the first release's seal", env, "verify", "--seal", seal)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=1_000_000)
    parser.add_argument("--postgres", action="store_true", help="on a throwaway PostgreSQL, and not on SQLite")
    options = parser.parse_args()
    with ExitStack() as stack:
        service = stack.enter_context(closing(backend.Postgres())) if options.postgres else None
        measure(Path(stack.enter_context(tempfile.TemporaryDirectory())), options.events, service)
