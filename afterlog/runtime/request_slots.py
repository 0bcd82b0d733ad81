"""Keeps slow clients from holding up others. Each has a thread, and takes a slot only while Django works for it.

A slot is one of the process's database connections, so their number does not grow with the threads.
"""

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from functools import partial
from io import BytesIO
from queue import SimpleQueue
from threading import BoundedSemaphore
from typing import Any, TypeVar

from django.conf import settings
from django.db import DEFAULT_DB_ALIAS, connections
from django.db.backends.base.base import BaseDatabaseWrapper

from ledger.db.pacing import paced

T = TypeVar("T")
Application = Callable[[dict[str, Any], Any], Iterable[bytes]]

_SMALL = 256 << 10  # Bytes of a body.
_large_bodies = BoundedSemaphore(16)  # No key has been checked yet. Further ones wait, and small ones do not.
_downloads = BoundedSemaphore(32)  # Each holds a page of rows. Further ones wait.
_PIECE = 64 << 10  # Bytes of a download.
_FORM_PADDING = 1 << 20  # An upload's form may be this much larger than its file.


class RequestSlots:
    def __init__(self, application: Application, count: int) -> None:
        self._application = application
        self._free: list[BaseDatabaseWrapper] = []  # The last is taken first, as its connection is warm.
        self._turns: SimpleQueue[None] = SimpleQueue()  # One for each that is free.
        for _ in range(count):
            database = connections.create_connection(DEFAULT_DB_ALIAS)
            database.inc_thread_sharing()
            self._free.append(database)
            self._turns.put(None)
        _in_use.append(self)

    def __call__(self, environ: dict[str, Any], start_response: Any) -> Iterable[bytes]:
        with ExitStack() as held:
            if environ.get("CONTENT_LENGTH") or "HTTP_TRANSFER_ENCODING" in environ:
                _receive(environ, held)
            response = self.at_once(environ, start_response)
        return _Download(response, self) if getattr(response, "streaming", False) else response

    def at_once(self, environ: dict[str, Any], start_response: Any) -> Iterable[bytes]:
        """For a request whose body has arrived."""
        return self.work(self._application, environ, start_response)

    def wait(self) -> None:
        """Leaves the thread's own connection alone."""
        self._turns.put(self._turns.get())

    def work(self, function: Callable[..., T], *arguments: Any) -> T:
        self._turns.get()
        connections[DEFAULT_DB_ALIAS] = database = self._free.pop()
        try:
            return function(*arguments)
        finally:
            del connections[DEFAULT_DB_ALIAS]
            self._free.append(database)
            self._turns.put(None)


_in_use: list[RequestSlots] = []  # Empty under a server other than ours.


def wait_for_one() -> None:
    """Returns once a request that came now would be worked on."""
    for slots in _in_use:
        slots.wait()


class _Download:
    """Takes a slot to make each piece, and none to send it. So whatever makes the lines must leave no query open."""

    def __init__(self, response: Any, slots: RequestSlots) -> None:
        self._parts: Iterator[bytes] = iter(response)
        self._slots = slots
        self.close = response.close

    def __iter__(self) -> Iterator[bytes]:
        with _downloads:
            pieces = iter(partial(self._slots.work, self._piece), None)
            while piece := next(paced(pieces)):  # Paced anew, or the sending would count as work.
                yield piece

    def _piece(self) -> bytes:
        piece = bytearray()
        while len(piece) < _PIECE and (part := next(self._parts, None)) is not None:
            piece += part
        return bytes(piece)


def _receive(environ: dict[str, Any], held: ExitStack) -> None:
    """Up to a little past the limit, which is enough for the route to refuse it. Not in a file: a disk may be full."""
    body, is_large = BytesIO(), False
    while data := _read(environ, body.tell()):
        if not is_large and body.tell() > _SMALL:
            is_large = held.enter_context(_large_bodies)
        if body.tell() <= settings.AFTERLOG_MAX_BODY + _FORM_PADDING:
            body.write(data)
        elif not environ.get("CONTENT_TYPE", "").startswith("multipart/"):
            break  # But a browser shows no answer until it has sent its whole form.
    body.seek(0)
    environ["wsgi.input"] = held.enter_context(body)


def _read(environ: dict[str, Any], received: int) -> bytes:
    try:
        return bytes(environ["wsgi.input"].read(1 << 16))
    except OSError:  # It broke off. The route finds it shorter than its length, and says so.
        environ["CONTENT_LENGTH"] = environ.get("CONTENT_LENGTH") or str(received + 1)
        return b""
