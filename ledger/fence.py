"""Holds a library that makes its own connections to the rules of `outgoing`.

Checking a name beforehand would not do: the library looks it up again, and may be given another answer. Python's
audit event `socket.connect` carries the very address that is about to be used.
"""

import errno
import socket
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import Any

from ledger import outgoing

_barred: ContextVar[list[str] | None] = ContextVar("barred", default=None)


@contextmanager
def raised() -> Iterator[list[str]]:
    """Gives the addresses that were refused. It covers this thread, and those that are handed its context."""
    _listen()
    barred: list[str] = []
    outer = _barred.set(barred)
    try:
        yield barred
    finally:
        _barred.reset(outer)


@cache
def _listen() -> None:
    sys.addaudithook(_judge)  # A hook cannot be removed, so only a process that needs it gets one.


def _judge(event: str, arguments: tuple[Any, ...]) -> None:
    if event != "socket.connect" or (barred := _barred.get()) is None:
        return
    sock, address = arguments
    if sock.family not in (socket.AF_INET, socket.AF_INET6):
        return
    try:
        fine = all(map(outgoing.allowed, outgoing.look_up(address[0], socket.AI_NUMERICHOST)))
    except outgoing.Unreached:  # A name, which `connect` would look up where this cannot see.
        fine = False
    if not fine:
        barred.append(address[0])
        raise PermissionError(errno.EACCES, "The address is not one that the ledger may call")
