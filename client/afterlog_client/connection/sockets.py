"""HTTP/1.1 on kept sockets. A library's request and response objects would take a sixth of a guarded call's time."""

import socket
import weakref
from collections.abc import Callable
from contextvars import ContextVar
from functools import lru_cache
from typing import IO, TYPE_CHECKING, NamedTuple
from urllib.parse import quote, urlsplit

if TYPE_CHECKING:
    from ssl import SSLContext

_MOST_IDLE = 32
_LONGEST_LINE = 65_536
_MOST_HEADERS = 100
_PIECE = 1 << 20  # Bytes read at once, so that a wrong length reserves no memory.
_IN_A_TARGET = "%/?&=+:@,;!$'()*"
# Called while the server works on a request, when it costs the caller no time.
MEANWHILE: ContextVar[Callable[[], object] | None] = ContextVar("afterlog_meanwhile", default=None)


class BadAnswer(ConnectionError):
    """It broke off, or is not HTTP."""


class Response(NamedTuple):
    status: int
    headers: dict[bytes, bytes]  # By names in lower case.
    data: bytes


class _Connection:
    def __init__(self, connected: socket.socket) -> None:
        self._socket, self._reader = connected, connected.makefile("rb")
        self.close = weakref.finalize(self, _close, self._reader, connected)
        self.close.atexit = False  # Receipts are sent at exit.

    def exchange(self, request: bytes, timeout: float) -> Response:
        if self._socket.gettimeout() != timeout:
            self._socket.settimeout(timeout)
        try:
            self._socket.sendall(request)
        except (BrokenPipeError, ConnectionResetError):  # A server may refuse a large body before it has it all.
            response = self._response()
            self.close()
            return response
        if chores := MEANWHILE.get():
            chores()
        return self._response()

    def _response(self) -> Response:
        status = 100
        while status < 200:
            first = self._line()
            if not (first.startswith(b"HTTP/1.") and first[9:12].isdigit()):
                raise BadAnswer(f"the answer begins with {first[:40]!r}")
            status, headers = int(first[9:12]), self._headers()
        is_last = first.startswith(b"HTTP/1.0") or b"close" in headers.get(b"connection", b"").lower()
        if status in (204, 304):
            data = b""
        elif b"chunked" in headers.get(b"transfer-encoding", b"").lower():
            data = b"".join(iter(self._chunk, b""))
        elif b"content-length" in headers:
            data = self._read(headers[b"content-length"], 10)
        else:
            data, is_last = self._reader.read(), True
        if is_last:
            self.close()
        return Response(status, headers, data)

    def _headers(self) -> dict[bytes, bytes]:
        headers: dict[bytes, bytes] = {}
        for _ in range(_MOST_HEADERS):
            name, colon, value = self._line().partition(b":")
            if not colon and name.isspace():
                return headers
            headers[name.lower()] = value.strip()
        raise BadAnswer(f"the answer has over {_MOST_HEADERS} headers")

    def _chunk(self) -> bytes:
        data = self._read(self._line().partition(b";")[0], 16)
        self._headers()  # The end of its line, or after the last chunk, any trailers.
        return data

    def _line(self) -> bytes:
        line = self._reader.readline(_LONGEST_LINE)
        if not line.endswith(b"\n"):
            raise BadAnswer("the connection was closed before the answer was whole")
        return line

    def _read(self, length: bytes, base: int) -> bytes:
        try:
            left = int(length, base)
        except ValueError:
            raise BadAnswer(f"the answer gives {length[:40]!r} as a length") from None
        pieces = []
        while left > 0 and (piece := self._reader.read(min(left, _PIECE))):
            pieces.append(piece)
            left -= len(piece)
        if left:
            raise BadAnswer("the connection was closed before the answer was whole")
        return b"".join(pieces)


class Pool:
    """For any number of threads. Whatever goes wrong with a request is an `OSError`."""

    def __init__(self, url: str, headers: dict[str, str]) -> None:
        address = urlsplit(url)
        self._new_context: Callable[[], SSLContext] | None = None
        if address.scheme == "https":
            from urllib3.util import create_urllib3_context

            self._new_context = create_urllib3_context
        host = address.hostname or ""
        self._host = host.encode("ascii" if host.isascii() else "idna")
        self._port = address.port or (443 if self._new_context else 80)
        named = f"[{host}]" if ":" in host else self._host.decode()
        headers = {"Host": f"{named}:{address.port}" if address.port else named, **headers}
        for name, value in headers.items():
            if not (value.isascii() and value.isprintable()):
                raise ValueError(f"The header {name} would hold a line break, or another character that it cannot.")
        self._headers = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
        self._idle: list[_Connection] = []

    def request(self, method: str, target: str, body: bytes | None, timeout: float) -> Response:
        length = "" if body is None else f"Content-Length: {len(body)}\r\n"
        head = f"{method} {_quoted(target)} HTTP/1.1\r\n{self._headers}{length}\r\n"
        try:
            connection = self._idle.pop()
        except IndexError:
            connection = self._connect(timeout)
        try:
            response = connection.exchange(head.encode() + (body or b""), timeout)
        except BaseException:
            connection.close()
            self._idle.clear()  # They have waited longer, so the server has probably closed them too.
            raise
        if response.status == 408:  # Some proxies say this as they close an idle connection.
            connection.close()
            self._idle.clear()
        elif connection.close.alive and len(self._idle) < _MOST_IDLE:
            self._idle.append(connection)
        return response

    def _connect(self, timeout: float) -> _Connection:
        # As text, the host would load the codec `idna` at the first call, perhaps while another thread forks.
        connected = socket.create_connection((self._host, self._port), timeout)  # type: ignore[arg-type]
        connected.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if self._new_context:
            context = self._new_context()
            context.load_default_certs()
            connected = context.wrap_socket(connected, server_hostname=self._host.rstrip(b"."))
        return _Connection(connected)


@lru_cache(maxsize=16)
def _quoted(target: str) -> str:
    return quote(target, _IN_A_TARGET)


def _close(*parts: IO[bytes] | socket.socket) -> None:
    for part in parts:
        part.close()
