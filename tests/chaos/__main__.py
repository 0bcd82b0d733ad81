"""Breaks a running Afterlog again and again, and checks that nothing was lost or repeated. Exits with 1 if it was."""

import argparse
import shutil
import signal
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

from tests.chaos import checks, report
from tests.chaos.trial import SHORT, Form, Trial
from tests.support.backend import postgres_folder

OPTIONS = {
    "seed": "decides the runs, and the order and targets of the faults",
    "faults": "how many to inject",
    "steps": "the least number to execute",
    "nodes": "how many `afterlog up` share the database",
    "agents": "how many agent processes work at once",
    "minutes": "give up after this long",
}


def positive(text):
    if not text.isdecimal() or not int(text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number above zero")
    return int(text)


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.chaos", description=__doc__)
    parser.add_argument("--short", action="store_true", help="start from the form that `make test` runs")
    for name, meaning in OPTIONS.items():
        parser.add_argument(f"--{name}", type=positive, help=f"{meaning}; default {getattr(Form, name)}")
    given = vars(parser.parse_args())
    form = replace(SHORT if given["short"] else Form(), **{name: given[name] for name in OPTIONS if given[name]})
    if not (postgres_folder() and shutil.which("redis-server")):
        parser.error("it needs PostgreSQL's initdb and postgres, and redis-server")

    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the servers are stopped
    folder = Path(tempfile.mkdtemp(prefix="afterlog-chaos-"))
    print(f"Seed {form.seed}. Logs are in {folder}, which is kept if the trial fails.", file=sys.stderr)
    result = Trial(form, folder, lambda line: print(line, file=sys.stderr)).run()
    violations = checks.violations(result.history)
    print(f"\n{report.render(result, violations)}")
    if any(violations.values()):
        report.keep_ledger(result, folder / "ledger.json")
        return 1
    shutil.rmtree(folder)
    return 0


if __name__ == "__main__":
    sys.exit(main())
