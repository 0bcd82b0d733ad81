"""Keeps the garbage collector out of a process's start, and out of its exit."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def for_good() -> Iterator[None]:
    """For imports. What they make lives as long as the process, so no collection needs to look through it."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.set_threshold(20_000)  # At 700, a batch of events is looked through dozens of times while it is built.
        gc.enable()
