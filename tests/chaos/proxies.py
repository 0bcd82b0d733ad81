"""Loopback proxies that cut a connection at the worst moment: when the other side has acted, and not yet said so."""

import random
import re
import socket
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from socketserver import BaseRequestHandler, ThreadingTCPServer

import urllib3

LOOPBACK = "127.0.0.1"
IDLE = b"Z\x00\x00\x00\x05I"  # PostgreSQL's ReadyForQuery, outside a transaction: after COMMIT, or a lone statement.
UNDONE = re.compile(rb"ROLLBACK\x00|SERROR\x00")
RUN = re.compile(rb"run-\d+")
# A run has one of these chances that a request goes to another web process than its last did.
CHANCES_OF_MOVING = (0.1, 0.5, 1)
RECORD = re.compile(rb'"prev\\?":')  # A field of every stored record, as it is or inside a JSON string


@dataclass(frozen=True)
class Exchange:
    path: str
    request: bytes
    status: int
    answer: bytes
    port: int = 0


@dataclass
class Ambush:
    matches: Callable
    then: Callable
    sprung: threading.Event = field(default_factory=threading.Event)


class Proxy:
    daemon_threads = True
    request_queue_size = 256

    def __init__(self, handler):
        super().__init__((LOOPBACK, 0), handler)
        self.port = self.server_address[1]
        self._ambush = None
        self._lock = threading.Lock()
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()

    def close(self):
        self.shutdown()
        self.server_close()

    def cut_next(self, matches, then=lambda: None):
        """The next answer that matches is withheld, `then` is called, and the connection is cut. Returns an event."""
        self._ambush = ambush = Ambush(matches, then)
        return ambush.sprung

    def withholds(self, answer):
        with self._lock:
            ambush = self._ambush
            if not (ambush and ambush.matches(answer)):
                return False
            self._ambush = None
        ambush.then()
        ambush.sprung.set()
        return True


class HttpProxy(Proxy, ThreadingHTTPServer):
    """Spreads requests over `ports`, and shows each answer to `observe`, even one that it then withholds."""

    def __init__(self, ports, observe=lambda exchange: None):
        self._pools = [
            urllib3.HTTPConnectionPool(LOOPBACK, port, maxsize=32, timeout=60, retries=False) for port in ports
        ]
        self._latest = {}
        self.observe = observe
        super().__init__(_Forward)
        self.url = f"http://{LOOPBACK}:{self.port}"

    def pool_for(self, request):
        if len(self._pools) == 1 or not (named := RUN.search(request)):
            return random.choice(self._pools)
        run, pool = named[0], self._latest.get(named[0])
        if not pool or random.random() < random.Random(run).choice(CHANCES_OF_MOVING):
            pool = self._latest[run] = random.choice([other for other in self._pools if other is not pool])
        return pool


class _Forward(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        with suppress(OSError):  # The caller was killed.
            super().handle()

    def forward(self):
        length = int(self.headers.get("Content-Length", 0))
        body = self.rfile.read(length)
        self.close_connection = True
        if len(body) < length:
            return
        pool = self.server.pool_for(self.path.encode() + body)
        try:
            answer = pool.urlopen(self.command, self.path, body, dict(self.headers), redirect=False)
        except urllib3.exceptions.HTTPError:
            return
        exchange = Exchange(self.path, body, answer.status, answer.data, pool.port)
        self.server.observe(exchange)
        if self.server.withholds(exchange):
            return
        self.close_connection = False
        head = [f"HTTP/1.1 {answer.status} {answer.reason}", f"Content-Length: {len(answer.data)}"]
        head += [
            f"{name}: {answer.headers[name]}" for name in ("Content-Type", "Retry-After") if name in answer.headers
        ]
        self.wfile.write("\r\n".join([*head, "", ""]).encode() + answer.data)

    do_GET = do_POST = do_DELETE = forward  # noqa: N815


class DatabaseProxy(Proxy, ThreadingTCPServer):
    """The only answer that it offers to `cut_next` is that to the COMMIT of an event."""

    def __init__(self, port):
        self.upstream = (LOOPBACK, port)
        self.links = set()
        super().__init__(_Link)

    def cut_all(self):
        for link in self.links.copy():
            link.cut()


class _Link(BaseRequestHandler):
    wrote = False

    def handle(self):
        try:
            self.database = socket.create_connection(self.server.upstream)
        except OSError:
            return
        with self.database:
            for end in (self.request, self.database):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self.server.links.add(self)
            asking = threading.Thread(target=self.pump, args=[self.request, self.database, self.asked], daemon=True)
            asking.start()
            self.pump(self.database, self.request, self.answered)
            asking.join()
            self.server.links.discard(self)

    def asked(self, data):
        self.wrote = self.wrote or bool(RECORD.search(data))
        return True

    def answered(self, data):
        if not (self.wrote and data.endswith(IDLE)):
            return True
        self.wrote = False
        return UNDONE.search(data) or not self.server.withholds(data)

    def pump(self, source, sink, passes):
        with suppress(OSError):
            while (data := source.recv(65536)) and passes(data):
                sink.sendall(data)
        self.cut()

    def cut(self):
        for end in (self.request, self.database):
            with suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)
