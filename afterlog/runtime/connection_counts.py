"""How many connections each web process has.

An agent keeps its connection, and left to themselves one process accepts most. Its threads then queue for one
interpreter while the other processes are idle.
"""

import mmap
import struct
import time

_ENTRY = struct.Struct("dq")  # When it was written, and the count.
_ENTRIES = 256
_STALE_SECONDS = 2.0  # A live process writes every second.

_shared = mmap.mmap(-1, _ENTRY.size * _ENTRIES)  # The master imports this before it forks.


def tell(process: int, count: int) -> None:
    """`process` is its number, in the order of their starts."""
    _ENTRY.pack_into(_shared, process % _ENTRIES * _ENTRY.size, time.monotonic(), count)


def another_has_fewer(count: int) -> bool:
    since = time.monotonic() - _STALE_SECONDS
    return any(at > since and theirs < count for at, theirs in _ENTRY.iter_unpack(_shared))
