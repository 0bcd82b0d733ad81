"""Gunicorn's parts, as Afterlog needs them."""

import select
import socket
import struct
import threading
import time
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module
from types import SimpleNamespace
from typing import Any

from django.db import connections
from gunicorn import glogging
from gunicorn.http import wsgi
from gunicorn.workers.gthread import ThreadWorker

from afterlog import settings
from afterlog.observability import logs
from afterlog.runtime import connection_counts, repeated_heads
from afterlog.runtime.request_slots import Application, RequestSlots

SILENT_SECONDS = 60  # A client that neither sends nor reads for so long, within a request, is cut off.
_READ = 1 << 16
STAY_MILLISECONDS = 20  # Handing a socket to the main thread and back costs a tenth of a guarded step.
HEAD_START_SECONDS = 0.001  # That a process with fewer connections gets, to accept a new one.


def _asks_again(client: socket.socket) -> bool:
    poll = select.poll()
    poll.register(client, select.POLLIN)
    return bool(poll.poll(STAY_MILLISECONDS))


class Response(wsgi.Response):  # type: ignore[misc]
    sock: Any

    def write(self, arg: bytes) -> None:
        """Sends the head with the start of the body, so that the client wakes once."""
        pieces: list[bytes] = []
        client, self.sock = self.sock, SimpleNamespace(sendall=pieces.append)
        try:
            super().write(arg)
        finally:
            self.sock = client
        client.sendall(b"".join(pieces))


class Worker(ThreadWorker):  # type: ignore[misc]
    def load_wsgi(self) -> None:
        # Django's own store of connections looks for an event loop each time that it is asked, and no thread here has
        # one. This comes first: the application starts a thread, which must not lose its connection.
        connections._connections = threading.local()  # type: ignore[attr-defined]
        super().load_wsgi()
        wsgi.Response = Response
        self._slots = RequestSlots(self.wsgi, self.cfg.threads)
        self._takes_shortcut = import_module("afterlog.shortcut").takes
        self._parsed = threading.local()
        self.wsgi: Application = self._application

    def _application(self, environ: dict[str, Any], start_response: Any) -> Iterable[bytes]:
        may_repeat = self._takes_shortcut(environ) and repeated_heads.may_repeat(environ)
        self._parsed.environ = dict(environ) if may_repeat else None
        return self._slots(environ, start_response)

    def get_thread_pool(self) -> ThreadPoolExecutor:
        """It starts a thread only when all others are taken."""
        return ThreadPoolExecutor(self.cfg.worker_connections)

    def handle(self, conn: Any) -> Any:
        if not conn.initialized:
            for option in (socket.SO_RCVTIMEO, socket.SO_SNDTIMEO):
                conn.sock.setsockopt(socket.SOL_SOCKET, option, struct.pack("ll", SILENT_SECONDS, 0))
            conn.head = conn.environ = None
        while (is_open := self._handle_one(conn)) is True and self.alive and _asks_again(conn.sock):
            pass
        return is_open

    def _handle_one(self, conn: Any) -> Any:
        head = b""
        if self.alive and conn.environ and not conn.parser.unreader.buf.tell():
            try:
                if not conn.sock.getblocking():  # It has waited with the main thread.
                    conn.sock.setblocking(True)
                data = conn.sock.recv(_READ)
                head, body = repeated_heads.split(data)
                if head == conn.head:
                    repeated_heads.answer(self._slots.at_once, conn.environ, body, conn.sock.sendall)
                    return True
            except OSError:
                return False
            conn.parser.unreader.unread(data)
        self._parsed.environ = None
        is_open = super().handle(conn)
        conn.head, conn.environ = head or None, self._parsed.environ
        return is_open

    def notify(self) -> None:
        """Gunicorn calls this on each round of its loop."""
        super().notify()
        connection_counts.tell(self.age, self.nr_conns)

    def accept(self, listener: socket.socket) -> None:
        connection_counts.tell(self.age, self.nr_conns)
        if connection_counts.another_has_fewer(self.nr_conns):
            time.sleep(HEAD_START_SECONDS)
        super().accept(listener)

    def set_accept_enabled(self, enabled: bool) -> None:
        """Gunicorn keeps its socket open while it drains, so newcomers would wait, only to be cut off at the end."""
        super().set_accept_enabled(enabled)
        if not (enabled or self.alive):
            for listener in self.sockets:
                listener.close()
            self.sockets.clear()


class Logger(glogging.Logger):  # type: ignore[misc]
    def setup(self, cfg: Any) -> None:
        """The master process never sets Django up, and so needs its log configured here."""
        super().setup(cfg)
        logs.configure(settings.LOGGING)
