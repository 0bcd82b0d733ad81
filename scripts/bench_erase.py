"""Times the erasure of one long run on SQLite, beside another of the same length that stays."""

import argparse
import os
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import django
from django.core.management import call_command

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))


@contextmanager
def timed(what: str) -> Iterator[None]:
    began = time.perf_counter()
    yield
    print(f"{what}: {time.perf_counter() - began:.1f} s")


def measure(database: Path, steps: int) -> None:
    from ledger import append
    from ledger.accounts import projects
    from ledger.audit import erase, rebuild, sqlite_scrub
    from tests.support.stored import readable

    call_command("migrate", verbosity=0)
    project = projects.ensure_project("bench", "bench")
    for start in range(0, steps, 500):
        for run in ("gone", "kept"):
            mark = f"customer-{run}"
            told = {"type": "receipt", "run": run, "tool": "charge", "outcome": "ok", "result": {"paid_by": mark}}
            events = [told | {"step": str(n), "args": {"to": mark}} for n in range(start, min(start + 500, steps))]
            events[0]["labels"] = {"customer": mark}
            append.submit(project, "bench", events)
    with timed("Finding the label"):
        erase.erase_label(project, "customer=customer-gone", "bench", "Asked", dry_run=True)
    with timed(f"Finding it and erasing {steps:,} steps"):
        erase.erase_label(project, "customer=customer-gone", "bench", "Asked")
    with timed(f"Clearing {database.stat().st_size >> 20} MiB"):
        left = sqlite_scrub.clear()
    if left or rebuild.rebuild(check=True) or b"customer-gone" in readable(database.read_bytes()):
        raise SystemExit(f"The erasure was not complete. {left}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=50_000)
    wanted = parser.parse_args().steps
    with tempfile.TemporaryDirectory() as home:
        os.environ.update(AFTERLOG_HOME=home, DATABASE_URL="", DJANGO_SETTINGS_MODULE="afterlog.settings")
        django.setup()
        measure(Path(home, "afterlog.sqlite3"), wanted)
