"""Runs a few processes as one: restarts those that die, and stops them all together."""

import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from types import FrameType
from typing import Self

TICK_SECONDS = 0.05
# A child that keeps dying is restarted ever more slowly, up to this pause; one that lives this long is forgiven.
MAX_PAUSE_SECONDS = 10
# A child that dies this often before the service is ready is not going to work.
START_TRIES = 3


class FailedToStart(Exception):
    pass


@dataclass(frozen=True)
class Child:
    name: str
    argv: Sequence[str]
    env: Mapping[str, str] = field(default_factory=dict)
    restart: bool = True
    pass_fds: Sequence[int] = ()
    quiet: bool = False  # drop its standard output; errors still show


@dataclass
class _Slot:
    child: Child
    process: subprocess.Popen[bytes] | None = None
    started_at: float = 0
    due_at: float = 0
    deaths: int = 0


class Supervisor:
    """A context manager: no child, and no process that a child started, outlives the block."""

    def __init__(self, folder: Path, say: Callable[[str], None], stop_seconds: float) -> None:
        """Children have `stop_seconds` to finish the work in hand. Whatever is cut off then is safe to repeat."""
        self._stop_seconds = stop_seconds
        self._folder = folder
        self._say = say
        self._slots: list[_Slot] = []
        self._signals = 0

    def __enter__(self) -> Self:
        self._reaper = subprocess.Popen(
            [sys.executable, "-I", "-S", Path(__file__).with_name("reaper.py")],
            stdin=subprocess.PIPE,
            bufsize=0,
            start_new_session=True,
        )
        self._handlers = {
            number: signal.signal(number, self._on_signal)
            for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
            if (number, signal.getsignal(number)) != (signal.SIGHUP, signal.SIG_IGN)  # under nohup
        }
        return self

    def __exit__(self, *exception: object) -> None:
        running = self._running()
        for process in running:
            _signal_group(process, signal.SIGTERM)
        deadline = time.monotonic() + self._stop_seconds
        # A second Ctrl-C does not wait.
        while time.monotonic() < deadline and self._signals < 2 and any(each.poll() is None for each in running):
            time.sleep(TICK_SECONDS)
        for slot in self._slots:
            if slot.process and slot.process.poll() is None:
                self._say(f"The {slot.child.name} process had not finished, and was killed.")
        for process in running:
            _signal_group(process, signal.SIGKILL)
            process.wait()
        self._reaper.communicate(b"\n")
        for number, handler in self._handlers.items():
            signal.signal(number, handler)

    def start(self, child: Child) -> None:
        slot = _Slot(child)
        self._slots.append(slot)
        self._spawn(slot)

    def wait_until(self, ready: Callable[[], bool]) -> bool:
        """Supervise until the condition holds. False if a signal to stop came first."""
        while not self._signals:
            if ready():
                return True
            self._tick()
            for slot in self._slots:
                if slot.deaths >= START_TRIES:
                    raise FailedToStart(f"The {slot.child.name} process keeps exiting. Its errors are above.")
        return False

    def run(self) -> None:
        """Supervise until SIGINT, SIGTERM or SIGHUP."""
        while not self._signals:
            self._tick()

    def _on_signal(self, number: int, frame: FrameType | None) -> None:
        self._signals += 1

    def _tick(self) -> None:
        for slot in list(self._slots):
            if slot.process is None:
                if time.monotonic() >= slot.due_at:
                    self._spawn(slot)
            elif slot.process.poll() is not None:
                self._bury(slot, slot.process)
        time.sleep(TICK_SECONDS)

    def _spawn(self, slot: _Slot) -> None:
        slot.process = subprocess.Popen(
            slot.child.argv,
            cwd=self._folder,
            env={**os.environ, **slot.child.env},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL if slot.child.quiet else None,
            pass_fds=slot.child.pass_fds,
            start_new_session=True,  # its own process group, which the terminal's Ctrl-C does not reach
        )
        slot.started_at = time.monotonic()
        self._tell_reaper()

    def _bury(self, slot: _Slot, process: subprocess.Popen[bytes]) -> None:
        _signal_group(process, signal.SIGKILL)  # gunicorn's workers would otherwise serve on without their master
        slot.process = None
        self._tell_reaper()
        if not slot.child.restart:
            self._slots.remove(slot)
            return
        now = time.monotonic()
        slot.deaths = 1 if now - slot.started_at > MAX_PAUSE_SECONDS else slot.deaths + 1
        slot.due_at = now + min(0.1 * slot.deaths**2, MAX_PAUSE_SECONDS)
        code = process.returncode
        how = f"was killed by signal {-code}" if code < 0 else f"exited with status {code}"
        self._say(f"The {slot.child.name} process {how}; starting it again.")

    def _running(self) -> list[subprocess.Popen[bytes]]:
        return [slot.process for slot in self._slots if slot.process]

    def _tell_reaper(self) -> None:
        assert self._reaper.stdin is not None
        with suppress(BrokenPipeError):
            self._reaper.stdin.write(b" ".join(b"%d" % process.pid for process in self._running()) + b"\n")


def _signal_group(process: subprocess.Popen[bytes], number: signal.Signals) -> None:
    with suppress(ProcessLookupError, PermissionError):  # macOS says "not permitted" of a group of zombies
        os.killpg(process.pid, number)
