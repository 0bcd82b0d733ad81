"""Runs trials side by side, each in a process group and a folder that go when it ends."""

import multiprocessing
import os
import shutil
import signal
import tempfile
import time
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from importlib import import_module
from multiprocessing.connection import Connection, wait
from pathlib import Path

from afterlog_client.drill.report import Outcome
from afterlog_client.drill.trial import KillPoint, Policy, Setup, Trial
from afterlog_client.drill.trial_process import explain, run_trial

# The client imports these on first use, which would be once in every forked process.
_PRELOADED = ("concurrent.futures.thread",)


class _Running:
    def __init__(self, setup: Setup, policy: Policy, point: KillPoint | None) -> None:
        self._setup = setup
        self._notes = Path(tempfile.mkdtemp(prefix="afterlog-drill-"))
        name = os.urandom(5).hex()
        self._trial = Trial(name, f"drill-{name}", self._notes / "world", policy, point)
        self._trial.folder.mkdir()
        self.deadline = time.monotonic() + setup.timeout
        self.verdict, sender = multiprocessing.Pipe(duplex=False)
        self._process = multiprocessing.get_context("fork").Process(target=self._hear, args=(sender,))
        self._process.start()
        sender.close()

    def outcome(self) -> Outcome:
        problem = f"It had not ended after {self._setup.timeout:g} s."
        if self.verdict.poll():
            try:
                outcome: Outcome = self.verdict.recv()
            except EOFError:
                problem = "The trial's own process died."
            else:
                return outcome
        return Outcome(self._trial.policy, self._trial.point, problem)

    def end(self) -> None:
        assert self._process.pid
        self._process.kill()  # It may not have made its group yet.
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self._process.pid, signal.SIGKILL)
        self._process.join()
        self._process.close()
        self.verdict.close()
        shutil.rmtree(self._notes, ignore_errors=True)

    def _hear(self, sender: Connection) -> None:
        os.setsid()
        try:
            sender.send(run_trial(self._setup, self._trial, self._notes))
        except Exception as error:  # noqa: BLE001 - one of the owner's functions, most likely
            sender.send(Outcome(self._trial.policy, self._trial.point, f"The trial raised {explain(error)}"))


def run_trials(setup: Setup, trials: Sequence[tuple[Policy, KillPoint | None]], workers: int) -> list[Outcome]:
    for module in _PRELOADED:
        import_module(module)
    waiting = deque(enumerate(trials))
    running: dict[int, _Running] = {}
    outcomes: dict[int, Outcome] = {}
    try:
        while waiting or running:
            while waiting and len(running) < workers:
                place, (policy, point) = waiting.popleft()
                running[place] = _Running(setup, policy, point)
            soonest = min(trial.deadline for trial in running.values())
            ready = wait([trial.verdict for trial in running.values()], max(0, soonest - time.monotonic()))
            for place, trial in list(running.items()):
                if trial.verdict in ready or time.monotonic() >= trial.deadline:
                    outcomes[place] = trial.outcome()
                    running.pop(place).end()
    finally:
        for trial in running.values():
            trial.end()
    return [outcomes[place] for place in range(len(trials))]
