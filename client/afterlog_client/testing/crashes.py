"""Ends an agent as a kill would, but inside the test's own process."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from afterlog_client import boundaries
from afterlog_client.boundaries import Boundary
from afterlog_client.calls.declarations import Call


class Crashed(BaseException):
    """No `Exception`, so that neither the agent nor its framework carries on."""


@contextmanager
def crashing(tool: str, at: Boundary, call: int) -> Iterator[None]:
    """From then on no guarded call begins or is reported, as one in another thread or a `finally` otherwise would."""
    reached, lock, tools = 0, threading.Lock(), set()

    def cross(boundary: Boundary, made: Call) -> None:
        nonlocal reached
        with lock:
            tools.add(made.tool)
            reached += (boundary, made.tool) == (at, tool)
            if reached >= call:
                raise Crashed(f"A test crashed the agent {at.replace('_', ' the ')} of {tool}.")

    stop_watching = boundaries.watch(cross)
    try:
        yield
    except* Crashed:
        pass
    finally:
        stop_watching()
    if reached < call:
        others = f" It called {', '.join(sorted(tools))}." if tools else ""
        raise AssertionError(f"The agent was not crashed: it did not reach call {call} of {tool}.{others}")
