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
        gc.enable()
