"""Which addresses the ledger may call, and one request that is checked first, and bounded in time and size."""

import errno
import socket
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cache
from http.client import HTTPException
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from pathlib import Path
from typing import Any

from django.conf import settings
from urllib3.connection import HTTPConnection, HTTPSConnection
from urllib3.exceptions import HTTPError
from urllib3.util import Url, parse_url

from ledger.atomic_file import keep

CONNECT_SECONDS = 5.0
_NAT64 = ip_network("64:ff9b::/96")  # Counted as global, but it leads to whichever IPv4 address it ends in.


class Forbidden(Exception):
    """The address is not one that the ledger may call."""


class Unreached(Exception):
    """No byte of the request was sent."""


class Unanswered(Exception):
    """The request may have arrived, but no whole answer did."""


@dataclass(frozen=True, slots=True)
class Answer:
    status: int
    retry_after: str
    body: bytes


def request(
    method: str, url: str, headers: dict[str, str], body: bytes | None, seconds: float, most_bytes: int
) -> Answer:
    """Follows no redirect, and reads at most `most_bytes` of the answer."""
    parts = parse_url(url)
    connection = _connect(parts, seconds)
    # A socket's own timeout starts again with every byte, so an answer that trickles in would never trip it.
    watchdog = threading.Timer(seconds, _cut, [connection.sock])
    watchdog.start()
    try:
        connection.timeout = seconds
        headers = headers | {"Host": str(parts.netloc)}
        connection.request(method, parts.request_uri, body=body, headers=headers, preload_content=False)
        response = connection.getresponse()
        answer = Answer(response.status, response.headers.get("Retry-After", ""), response.read(most_bytes))
    except (OSError, HTTPException, HTTPError) as error:
        late = watchdog.finished.is_set() or isinstance(error, TimeoutError)
        raise Unanswered(
            f"No answer came within {seconds:g} s." if late else f"The connection broke: {error}"
        ) from error
    finally:
        watchdog.cancel()
        connection.close()
    return answer


def allowed(address: IPv4Address | IPv6Address) -> bool:
    if isinstance(address, IPv6Address):
        inner = (
            IPv4Address(int(address) & 0xFFFFFFFF) if address in _NAT64 else address.ipv4_mapped or address.sixtofour
        )
        if inner:
            return allowed(inner)
    if any(address in network for network in settings.AFTERLOG_ALLOWED_NETWORKS):
        return True
    if address.is_loopback:
        return not settings.AFTERLOG_ALLOWED_NETWORKS and _listens_on_loopback() is True
    site_local = isinstance(address, IPv6Address) and address.is_site_local
    return address.is_global and not (address.is_multicast or address.is_reserved or site_local)


def resolve(host: str) -> list[str]:
    """Those of the host's addresses that may be called, of which there is at least one."""
    found = look_up(host)
    addresses = [str(address) for address in found if allowed(address)]
    if not addresses:
        raise _forbidden(host, found[0])
    return addresses


def look_up(host: str, flags: int = 0) -> list[IPv4Address | IPv6Address]:
    try:
        found = socket.getaddrinfo(host.strip("[]"), None, type=socket.SOCK_STREAM, flags=flags)
    except (OSError, UnicodeError) as error:
        raise Unreached(f"{host} could not be looked up: {error}") from error
    return list(dict.fromkeys(ip_address(info[4][0]) for info in found))


def screen(host: str) -> None:
    """Refuses a new address that is plainly forbidden. A name is left to the workers, whose resolver may differ."""
    try:
        found = look_up(host, 0 if host.lower() == "localhost" else socket.AI_NUMERICHOST)
    except Unreached:
        return
    unsettled = not settings.AFTERLOG_ALLOWED_NETWORKS and _listens_on_loopback() is None
    if not any(allowed(address) or (address.is_loopback and unsettled) for address in found):
        raise _forbidden(host, found[0])


def _forbidden(host: str, address: IPv4Address | IPv6Address) -> Forbidden:
    where = host if host.strip("[]") == str(address) else f"{host} is at {address}, which"
    return Forbidden(f"{where} is not public. Add its network to AFTERLOG_ALLOWED_NETWORKS.")


def remember_listener(host: str) -> None:
    """Loopback may be called by default only while the web server listens there, which workers learn from this."""
    if _listens_on_loopback() != ip_address(host).is_loopback:
        keep(_listener_file(), "loopback" if ip_address(host).is_loopback else "network", 0o600)


def _listens_on_loopback() -> bool | None:
    """None if no web server has used this data folder. It is read each time, since a worker may start first."""
    try:
        return _listener_file().read_bytes() == b"loopback"
    except OSError:
        return None


def _listener_file() -> Path:
    return Path(settings.AFTERLOG_HOME) / "listener"


def _connect(parts: Url, seconds: float) -> HTTPConnection:
    """Connects to an address that it has checked, and not to the name, which could resolve to another next time."""
    secure = parts.scheme == "https"
    host, port = str(parts.host).strip("[]"), parts.port or (443 if secure else 80)
    addresses = resolve(host)
    timeout, cause = min(seconds, CONNECT_SECONDS), ""
    for address in addresses:
        connection = (
            HTTPSConnection(address, port, timeout=timeout, server_hostname=host)
            if secure
            else HTTPConnection(address, port, timeout=timeout)
        )
        try:
            connection.connect()
        except (OSError, HTTPError) as error:
            connection.close()
            cause = str(error.__cause__ or error)
        else:
            return connection
    raise Unreached(f"Could not connect to {parts.netloc}: {cause}")


def _cut(sock: socket.socket) -> None:
    with suppress(OSError):
        sock.shutdown(socket.SHUT_RDWR)


_barred: ContextVar[list[str] | None] = ContextVar("barred", default=None)


@contextmanager
def checking_connections() -> Iterator[list[str]]:
    """Holds a library that makes its own connections to these rules, and gives the addresses that were refused.

    Checking a name beforehand would not do: the library looks it up again, and may be given another answer. Python's
    audit event `socket.connect` carries the very address. It covers this thread, and those that are handed its context.
    """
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
        fine = all(map(allowed, look_up(address[0], socket.AI_NUMERICHOST)))
    except Unreached:  # A name, which `connect` would look up where this cannot see.
        fine = False
    if not fine:
        barred.append(address[0])
        raise PermissionError(errno.EACCES, "The address is not one that the ledger may call")
