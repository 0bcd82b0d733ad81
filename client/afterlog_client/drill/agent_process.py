"""The agent's process, which gets SIGKILL when it reaches the trial's kill point."""

import inspect
import json
import multiprocessing
import os
import signal
import threading
from collections import Counter
from pathlib import Path

from afterlog_client import boundaries
from afterlog_client.boundaries import Boundary
from afterlog_client.calls.declarations import Call
from afterlog_client.drill.trial import KillPoint, Setup, Trial

# For an attempt that is not going to be killed, and whose lease nobody has to wait out.
CALM_LEASE = 60.0


class AgentProcess:
    """What it has to tell goes through files in `notes`, which outlast a kill."""

    def __init__(self, setup: Setup, trial: Trial, notes: Path) -> None:
        self._setup = setup
        self._trial = trial
        self._crossings = notes / "crossings"
        self._error = notes / "error"
        self._crossings.touch()

    @property
    def crossed(self) -> tuple[KillPoint, ...]:
        lines = map(json.loads, self._crossings.read_text().splitlines())
        return tuple(KillPoint(tool, call, Boundary(boundary)) for tool, call, boundary in lines)

    @property
    def was_killed(self) -> bool:
        return self._trial.point in self.crossed

    @property
    def last_words(self) -> str:
        """A sentence about the exception that ended its latest attempt, if one did."""
        return f" The agent raised {self._error.read_text()}" if self._error.exists() else ""

    def attempt(self) -> None:
        self._error.unlink(missing_ok=True)
        process = multiprocessing.get_context("fork").Process(target=self._live)
        process.start()
        process.join()

    def _live(self) -> None:
        doomed = self._trial.point is not None and not self.was_killed
        calls = Counter((point.tool, point.boundary) for point in self.crossed)
        lock = threading.Lock()

        def cross(boundary: Boundary, call: Call) -> None:
            with lock:
                calls[call.tool, boundary] += 1
                point = KillPoint(call.tool, calls[call.tool, boundary], boundary)
                with self._crossings.open("a") as crossings:
                    crossings.write(json.dumps([point.tool, point.call, boundary]) + "\n")
                if point == self._trial.point:
                    os.kill(os.getpid(), signal.SIGKILL)

        boundaries.watch(cross)
        try:
            working = self._setup.work(self._trial.run, self._setup.lease if doomed else CALM_LEASE)
            if inspect.iscoroutine(working):
                import asyncio

                asyncio.run(working)
        except Exception as error:  # noqa: BLE001 - the ledger says whether it matters
            self._error.write_text(f"{type(error).__name__}: {error}", errors="replace")
