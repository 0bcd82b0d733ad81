"""Prints what each request at or past a limit costs a real server whose web process has a cap on its memory."""

import argparse
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from tests.limits.capped import attempt, capped, web_process
from tests.limits.cases import CASES
from tests.support.server import Server


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--database-url", help="an empty PostgreSQL database; default: SQLite")
    parser.add_argument("words", nargs="*", help="only the requests whose name has one of these")
    options = parser.parse_args()
    cases = [case for case in CASES if any(word in case.name for word in options.words or [""])]
    wrong = 0
    with tempfile.TemporaryDirectory() as folder:
        server = Server(Path(folder) / "home", {"DATABASE_URL": options.database_url} if options.database_url else {})
        try:
            server.start()
            pid = web_process(server)
            print("| Request | Status | Seconds | CPU, s | Peak, MB |\n|---|---|---|---|---|")
            with capped(pid):
                for case in cases:
                    cost = attempt(case, server.new_project(), pid)
                    figures = f"{cost.seconds:.2f} | {cost.cpu_seconds:.2f} | {cost.peak_bytes / 1e6:.0f}"
                    print(f"| {case.name} | {cost.status} | {figures} |", flush=True)
                    if cost.status != case.status or case.says not in cost.text:
                        wrong += 1
                        print(f"Expected {case.status} and {case.says!r}: {cost.text[:300]}", file=sys.stderr)
        finally:
            server.stop()
    return bool(wrong)


if __name__ == "__main__":
    sys.exit(main())
