"""Keeps slow clients from holding up others. Each has a thread, and takes a turn only while Django works for it.

A turn is one of the process's database connections, so their number does not grow with the threads.
"""

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from queue import LifoQueue
from tempfile import SpooledTemporaryFile
from threading import BoundedSemaphore
from typing import Any

from django.conf import settings
from django.db import DEFAULT_DB_ALIAS, connections
from django.db.backends.base.base import BaseDatabaseWrapper

Application = Callable[[dict[str, Any], Any], Iterable[bytes]]

_IN_MEMORY = 256 << 10  # Bytes of a body. A larger one waits in a file with no name.
_files = BoundedSemaphore(64)  # No key has been checked yet. Further large bodies wait, and small ones do not.
_FORM_PADDING = 1 << 20  # An upload's form may be this much larger than its file.


class Turns:
    def __init__(self, application: Application, count: int) -> None:
        self._application = application
        self._free: LifoQueue[BaseDatabaseWrapper] = LifoQueue()
        for _ in range(count):
            database = connections.create_connection(DEFAULT_DB_ALIAS)
            database.inc_thread_sharing()
            self._free.put(database)

    def __call__(self, environ: dict[str, Any], start_response: Any) -> Iterable[bytes]:
        with ExitStack() as held:
            if environ.get("CONTENT_LENGTH") or "HTTP_TRANSFER_ENCODING" in environ:
                _receive(environ, held.enter_context(SpooledTemporaryFile(_IN_MEMORY)), held)
            held.enter_context(self._turn())
            response = self._application(environ, start_response)
            # A download reads the database as it goes, so it keeps its turn.
            return _Download(response, held.pop_all()) if getattr(response, "streaming", False) else response

    @contextmanager
    def _turn(self) -> Iterator[None]:
        connections[DEFAULT_DB_ALIAS] = database = self._free.get()
        try:
            yield
        finally:
            del connections[DEFAULT_DB_ALIAS]
            self._free.put(database)


class _Download:
    def __init__(self, response: Any, held: ExitStack) -> None:
        self._response = response
        held.callback(response.close)
        self.close = held.close

    def __iter__(self) -> Iterator[bytes]:
        yield from self._response


def _receive(environ: dict[str, Any], body: "SpooledTemporaryFile[bytes]", held: ExitStack) -> None:
    """Up to a little past the limit, which is enough for the route to refuse it."""
    has_file = False
    while data := _read(environ, body.tell()):
        if not has_file and body.tell() + len(data) > _IN_MEMORY:
            has_file = held.enter_context(_files)
        if body.tell() <= settings.AFTERLOG_MAX_BODY + _FORM_PADDING:
            body.write(data)  # If the disk is full, the connection is closed, and clients try again.
        elif not environ.get("CONTENT_TYPE", "").startswith("multipart/"):
            break  # But a browser shows no answer until it has sent its whole form.
    body.seek(0)
    environ["wsgi.input"] = body


def _read(environ: dict[str, Any], received: int) -> bytes:
    try:
        return bytes(environ["wsgi.input"].read(1 << 16))
    except OSError:  # It broke off. The route finds it shorter than its length, and says so.
        environ["CONTENT_LENGTH"] = environ.get("CONTENT_LENGTH") or str(received + 1)
        return b""
