"""Long work gives way to agents' writes, which share the process's interpreter with it, and SQLite's one lock."""

import threading
import time
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar, TypeVarTuple

from django.db import connection

T = TypeVar("T")
Arguments = TypeVarTuple("Arguments")

_SLICE_SECONDS = 0.002  # Of work between pauses.
_PAUSE = 2  # Times the work before it, so that long work still gets a third of the time.
_LONGEST_PAUSE = 0.5
_LONGEST_SPARING = 0.1  # SQLite's longest sleep between tries for its lock.
_RECENT_SECONDS = 0.05  # An agent that has just written is about to write again.

_writing: set[int] = set()  # Threads.
_written_at = 0.0


def for_an_agent(write: Callable[[*Arguments], T], *arguments: *Arguments) -> T:
    global _written_at  # noqa: PLW0603
    _writing.add(thread := threading.get_ident())
    try:
        return write(*arguments)
    finally:
        _written_at = time.monotonic()
        _writing.discard(thread)


def others_are_writing() -> bool:
    """Ask it within `for_an_agent`."""
    return len(_writing) > 1


def paced(items: Iterable[T]) -> Iterator[T]:
    """Pauses between items while this process's agents are busy. Hold no lock while you ask for the next."""
    began = time.monotonic()
    for item in items:
        if (worked := (now := time.monotonic()) - began) > _SLICE_SECONDS:
            if _writing or now - _written_at < _RECENT_SECONDS:
                time.sleep(min(_PAUSE * worked, _LONGEST_PAUSE))
            began = time.monotonic()
        yield item


def until_answered(transaction: Callable[[], list[T]]) -> list[T]:
    """For a transaction that may do only a piece of its work, and then gives nothing."""
    while True:
        began = time.monotonic()
        if answers := transaction():
            return answers
        spare_the_lock(time.monotonic() - began)


def spare_the_lock(held: float) -> None:
    """Between transactions that follow each other, of which the last took `held` seconds.

    SQLite's lock has no queue. A writer that finds it taken sleeps, ever longer, and would seldom find it free. This
    pauses whether or not an agent writes, since the worker cannot see the web processes' agents.
    """
    if connection.vendor == "sqlite" and not connection.in_atomic_block:
        time.sleep(min(_PAUSE * held, _LONGEST_SPARING))
