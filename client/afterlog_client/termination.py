"""Turns SIGTERM into a handoff at the next safe point."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any


class Terminated(SystemExit):
    """Ends the process as SIGTERM would have, after its runs have been handed off."""

    def __init__(self) -> None:
        super().__init__(128 + signal.SIGTERM)


def _in_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()


class Termination:
    """Listens while the main thread has a run open; Python delivers signals nowhere else.

    If the host has a handler of its own, that one still decides how the process stops.
    """

    def __init__(self) -> None:
        self.signalled = False
        self._listeners: list[Callable[[], object]] = []
        self._previous: Any = signal.SIG_DFL
        self._deferrals = 0

    @property
    def must_exit(self) -> bool:
        return self.signalled and not callable(self._previous)

    @property
    def is_listening(self) -> bool:
        return bool(self._listeners)

    def check(self) -> None:
        if self.must_exit:
            raise Terminated

    def interrupt(self) -> None:
        """The listener of a synchronous run."""
        if not self._deferrals:
            raise Terminated

    @contextmanager
    def listening(self, interrupt: Callable[[], object]) -> Iterator[None]:
        if not _in_main_thread() or signal.getsignal(signal.SIGTERM) in (signal.SIG_IGN, None):
            yield
            return
        if not self._listeners:
            self.signalled = False
            self._previous = signal.signal(signal.SIGTERM, self._handle)
        self._listeners.append(interrupt)
        try:
            yield
        finally:
            self._listeners.remove(interrupt)
            if not self._listeners and signal.getsignal(signal.SIGTERM) == self._handle:
                signal.signal(signal.SIGTERM, self._previous)

    @contextmanager
    def deferred(self) -> Iterator[None]:
        """Keep the signal from being raised inside this block. Call `check` after it."""
        if not _in_main_thread():
            yield
            return
        self._deferrals += 1
        try:
            yield
        finally:
            self._deferrals -= 1

    def _handle(self, number: int, frame: FrameType | None) -> None:
        self.signalled = True
        if callable(self._previous):
            self._previous(number, frame)
            return
        for interrupt in list(self._listeners):
            interrupt()


sigterm = Termination()
