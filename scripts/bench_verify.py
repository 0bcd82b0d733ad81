"""Exports and verifies a ledger of 100,000 events and one of a million, and prints each one's rate and peak memory."""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import IO

MB = 1_000_000
BATCH = 1000
SHORT_RUN = 20  # Events. Half of the ledger is in runs this short, and the other half in one run.


def grow(start: int, end: int) -> None:
    import django

    django.setup()
    from afterlog.migrating import migrate
    from ledger import accounts, append

    migrate()
    project = accounts.ensure_project("bench", "bench")
    for first in range(start, end, BATCH):
        receipts = [
            {"type": "receipt", "run": "long" if number % 2 else f"order-{number // (2 * SHORT_RUN)}", "step": number}
            | {"tool": "charge", "outcome": "ok", "args": {"customer": f"cus_{number}", "cents": 18400}}
            | {"result": {"charge": f"ch_{number}", "status": "succeeded"}}
            for number in range(first, first + BATCH)
        ]
        if any(result["status"] != "recorded" for result in append.submit(project, "bench", receipts)):
            sys.exit("A receipt was not recorded.")


def measure(events: int, *arguments: str | Path, output: IO[bytes] | int = subprocess.DEVNULL) -> str:
    began = time.monotonic()
    process = subprocess.Popen([sys.executable, "-m", "afterlog", *arguments], stdout=output)
    _, status, used = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        sys.exit(f"afterlog {arguments[0]} failed.")
    peak = used.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / MB
    return f"{events / (time.monotonic() - began):,.0f} | {peak:.0f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=1_000_000, help="in the larger ledger")
    parser.add_argument("--database-url", default="", help="an empty PostgreSQL database; default: SQLite")
    parser.add_argument("--grow", type=int, nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.grow:
        return grow(*options.grow)
    print("| Events | Command | Events a second | Peak memory, MB |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as home:
        os.environ.update(AFTERLOG_HOME=home, DATABASE_URL=options.database_url)
        os.environ.update(DJANGO_SETTINGS_MODULE="afterlog.settings", AFTERLOG_SEAL_KEYS="")
        seal, export = Path(home, "seal.json"), Path(home, "export.jsonl")
        for start, end in ((0, options.events // 10), (options.events // 10, options.events)):
            # In a process of its own: a child's peak memory starts from its parent's.
            subprocess.run([sys.executable, __file__, "--grow", str(start), str(end)], check=True)
            with seal.open("wb") as sealed, export.open("wb") as exported:
                measure(end, "seal", "--project", "bench", output=sealed)
                print(f"| {end:,} | `export` | {measure(end, 'export', '--project', 'bench', output=exported)} |")
            print(f"| {end:,} | `verify` | {measure(end, 'verify', '--seal', seal)} |")
            checked = measure(end, "verify", "--seal", seal, "--file", export)
            print(f"| {end:,} | `verify --file`, {export.stat().st_size / MB:,.0f} MB | {checked} |", flush=True)
    return None


if __name__ == "__main__":
    main()
