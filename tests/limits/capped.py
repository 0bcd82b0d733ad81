"""Sends a case to a real server whose web process has a cap on its memory, and measures what it cost. Linux only."""

import os
import resource
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from tests.limits.cases import UPLOAD, encoded
from tests.support.processes import process_table
from tests.support.scenes import send
from tests.support.session import signed_in

MEMORY = 512 << 20  # Beyond what the process has mapped already.


@dataclass(frozen=True)
class Cost:
    status: int
    text: str
    seconds: float
    cpu_seconds: float
    peak_bytes: int


def web_process(server):
    master = server.pids()["web"]
    [worker] = [pid for pid, parent, _ in process_table() if parent == master]
    return worker


@contextmanager
def capped(pid):
    before = resource.prlimit(pid, resource.RLIMIT_DATA)
    resource.prlimit(pid, resource.RLIMIT_DATA, (_bytes(pid, "VmData") + MEMORY, before[1]))
    try:
        yield
    finally:
        resource.prlimit(pid, resource.RLIMIT_DATA, before)


def attempt(case, project, pid):
    if events := case.before():
        send(project.agent, *events)
    body = case.body()
    with signed_in(project, "operator") as session:
        if case.path == UPLOAD:
            address, options = f"/p/{project.name}/upload", {"files": {"log": ("log.json", body)}}
        else:
            headers = {"Authorization": f"Bearer {project.keys['agent']}", "Content-Type": case.content_type}
            data = body if isinstance(body, bytes | Iterator) else encoded(body)
            address, options = case.path, {"data": data, "headers": headers}
        Path(f"/proc/{pid}/clear_refs").write_text("5")  # Resets the peak.
        cpu, start = _cpu_seconds(pid), time.monotonic()
        answer = session.post(project.server.url + address, **options)
        seconds = time.monotonic() - start
    peak = _bytes(pid, "VmHWM")
    return Cost(answer.status_code, answer.content.decode(errors="replace"), seconds, _cpu_seconds(pid) - cpu, peak)


def _cpu_seconds(pid):
    """With that of its children that have ended."""
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return sum(map(int, fields[11:15])) / os.sysconf("SC_CLK_TCK")


def _bytes(pid, field):
    return int(Path(f"/proc/{pid}/status").read_text().partition(f"{field}:")[2].split()[0]) << 10
