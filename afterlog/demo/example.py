"""What a module in `agents` has to offer, and how one of its runs becomes a process."""

import os
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from importlib import import_module
from typing import Protocol, cast

from afterlog.demo.agents import EXAMPLES
from afterlog_client import Afterlog


@dataclass(frozen=True)
class Job:
    run: str
    killed_after: str | None = None
    """A tool. The process gets SIGKILL between that tool's effect and its receipt. `tool:3` is its third call."""
    settings: Mapping[str, str] = field(default_factory=dict)
    """Environment variables for this attempt alone."""
    decision: str | None = None
    """What the demo's script decides about the run, once its process has ended."""
    stopped_after: float | None = None
    """Seconds after which the script stops the example's agent."""


class Example(Protocol):
    """It may also have `GATES`: the terms of each gate that it needs, by name."""

    log: Afterlog

    def jobs(self) -> Iterator[Job]:
        """The runs to start, each as soon as it is yielded."""

    def work(self, run_id: str, lease: float) -> None:
        """One attempt at a run, whether the first or a resumed one."""


def load(name: str) -> Example:
    return cast("Example", import_module(f"afterlog.demo.agents.{name}"))


def for_each(function: Callable[[str, Example], None]) -> None:
    """Call `function` for all examples at once, and wait for them."""
    threads = [threading.Thread(target=function, args=(name, load(name))) for name in EXAMPLES]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()


def run_process(name: str, job: Job) -> None:
    killed_after = [job.killed_after] if job.killed_after else []
    command = [sys.executable, "-m", "afterlog.demo.agent", name, job.run, *killed_after]
    subprocess.run(command, env={**os.environ, **job.settings}, check=False)
