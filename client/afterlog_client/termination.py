"""Turns SIGTERM into a handoff at the next safe point."""

import os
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
        self._is_deferred = False
        self._is_forked = False
        self._forking = threading.local()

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
        if not self._is_deferred:
            raise Terminated

    @contextmanager
    def listening(self, interrupt: Callable[[], object]) -> Iterator[None]:
        if not _in_main_thread() or signal.getsignal(signal.SIGTERM) in (signal.SIG_IGN, None):
            yield
            return
        if not self._listeners:
            self.signalled = False
            self._previous = signal.signal(signal.SIGTERM, self._handle)
        (listeners := self._listeners).append(interrupt)
        try:
            yield
        finally:
            listeners.remove(interrupt)
            if not self._listeners:
                self._stop_listening()

    @contextmanager
    def deferred(self) -> Iterator[None]:
        """Keep the signal from being raised inside this block. Call `check` after it."""
        if not _in_main_thread():
            yield
            return
        was_deferred, self._is_deferred = self._is_deferred, True
        try:
            if self._is_forked and not self._listeners:
                with self._listening_briefly():
                    yield
            else:
                yield
        finally:
            self._is_deferred = was_deferred

    def before_fork(self) -> None:
        """Python drops a signal that reaches a child before it first runs, so the signal must wait until then."""
        self._forking.mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])

    def after_fork_in_parent(self) -> None:
        signal.pthread_sigmask(signal.SIG_SETMASK, self._forking.mask)

    def after_fork_in_child(self) -> None:
        """The child has no run to hand off, and must end at SIGTERM without fail: a pool waits for that for ever.

        A handler in Python cannot promise it, since one that is due just as its thread blocks on a lock is never run.
        """
        if self._listeners:
            self._is_forked, self._listeners = True, []
            self._stop_listening()
        self.signalled = self._is_deferred = False
        self.after_fork_in_parent()

    @contextmanager
    def _listening_briefly(self) -> Iterator[None]:
        try:
            with self.listening(self.interrupt):
                yield
        finally:
            if self.must_exit:
                signal.raise_signal(signal.SIGTERM)

    def _stop_listening(self) -> None:
        if signal.getsignal(signal.SIGTERM) == self._handle:
            signal.signal(signal.SIGTERM, self._previous)

    def _handle(self, number: int, frame: FrameType | None) -> None:
        self.signalled = True
        if callable(self._previous):
            self._previous(number, frame)
            return
        for interrupt in list(self._listeners):
            interrupt()


sigterm = Termination()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=sigterm.before_fork,
        after_in_parent=sigterm.after_fork_in_parent,
        after_in_child=sigterm.after_fork_in_child,
    )
