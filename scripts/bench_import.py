"""Imports a generated Claude Code log and one ten times its size, and prints the peak memory and CPU time of each."""

import argparse
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from datetime import UTC, datetime
from itertools import count
from pathlib import Path
from typing import Any

MB = 1_000_000
TOOLS = ("Read", "Bash", "Edit", "Grep", "Write")
CODE = '    total = sum(line["cents"] for line in order.lines)  # Before tax.\n'
LONGEST_RESULT = 500_000


def exchanges() -> Iterator[list[dict[str, Any]]]:
    """A call and its result, which Claude Code writes twice. Sizes are log-normal, with a median of 3 kB."""
    dice = random.Random(1)
    for number in count():
        size = min(int(dice.lognormvariate(8, 1.4)), LONGEST_RESULT)
        text = f"{number}\n" + CODE * (size // len(CODE))
        line = {"sessionId": "bench", "timestamp": datetime.fromtimestamp(1_780_000_000 + number, UTC).isoformat()}
        call = {"type": "tool_use", "id": f"t{number}", "name": dice.choice(TOOLS), "input": {"path": f"{number}.py"}}
        usage = {"input_tokens": 4, "cache_read_input_tokens": 40_000, "output_tokens": 120}
        result = {"type": "tool_result", "tool_use_id": f"t{number}", "content": text}
        yield [
            line | {"type": "assistant", "message": {"id": f"m{number}", "content": [call], "usage": usage}},
            line | {"type": "user", "message": {"content": [result]}, "toolUseResult": {"content": text}},
        ]


def write_log(path: Path, size: int) -> int:
    """Returns the number of calls."""
    calls, made = 0, exchanges()
    with path.open("wb") as file:
        while file.tell() < size:
            file.writelines(f"{json.dumps(line)}\n".encode() for line in next(made))
            calls += 1
    return calls


def measure(size: int) -> str:
    with tempfile.TemporaryDirectory() as home:
        env = {name: value for name, value in os.environ.items() if not name.startswith(("AFTERLOG_", "DATABASE_URL"))}
        env["AFTERLOG_HOME"] = home
        afterlog = [sys.executable, "-m", "afterlog"]
        subprocess.run([*afterlog, "rebuild"], env=env, check=True, capture_output=True)  # Migrates, unmeasured.
        log = Path(home, "log.jsonl")
        calls = write_log(log, size)
        began = time.monotonic()
        command = [*afterlog, "import", "--project", "bench", "--json", str(log)]
        with subprocess.Popen(command, env=env, stdout=subprocess.PIPE) as process:
            _, _, used = os.wait4(process.pid, 0)
            [run] = json.loads(process.communicate()[0])["runs"]
        elapsed = time.monotonic() - began
    if run["counts"]["committed"] != calls:
        sys.exit(f"The log has {calls} calls, and the run has {run['counts']}.")
    peak = used.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / MB
    return f"| {size // MB} MB | {calls:,} | {peak:.0f} | {used.ru_utime + used.ru_stime:.1f} | {elapsed:.1f} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=int, default=200, help="the size of the larger log")
    size = parser.parse_args().megabytes * MB
    print("| Log | Calls | Peak memory, MB | CPU, s | Elapsed, s |\n|---|---|---|---|---|")
    for one in (size // 10, size):
        print(measure(one), flush=True)


if __name__ == "__main__":
    main()
