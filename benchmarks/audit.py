"""The rate and the peak memory of `export` and `verify`."""

import os
import subprocess
import sys
import time
from pathlib import Path

# A child's peak memory starts from its parent's, so a small process stands between them.
_MEASURED = """
import os, sys
_, status, used = os.wait4(os.spawnv(os.P_NOWAIT, sys.argv[1], sys.argv[1:]), 0)
print(used.ru_maxrss, file=sys.stderr)
sys.exit(os.waitstatus_to_exitcode(status))
"""


def _run(server, output, *arguments):
    command = [sys.executable, "-S", "-c", _MEASURED, sys.executable, "-m", "afterlog", *map(str, arguments)]
    began = time.monotonic()
    with Path(output).open("wb") as file:
        done = subprocess.run(command, env=server.env, stdout=file, stderr=subprocess.PIPE, text=True, check=False)
    assert done.returncode == 0, f"afterlog {arguments[0]} failed: {done.stderr}"
    return time.monotonic() - began, int(done.stderr.split()[-1]) * (1 if sys.platform == "darwin" else 1024)


def rows(project, events):
    server, name = project.server, project.name
    seal, export = server.home / "seal.json", server.home / "export.jsonl"
    _run(server, seal, "seal", "--project", name)
    for title, output, arguments in (
        ("export", export, ("export", "--project", name)),
        ("verify --seal", os.devnull, ("verify", "--seal", seal)),
        ("verify --seal --file", os.devnull, ("verify", "--seal", seal, "--file", export)),
    ):
        seconds, peak = _run(server, output, *arguments)
        yield f"| {events:,} | `{title}` | {events / seconds:,.0f} | {peak / 1e6:.0f} |"
