"""The web server's socket, and the defaults that depend on where it listens."""

import errno
import os
import socket
from argparse import ArgumentTypeError
from http.client import HTTPConnection, HTTPException

from django.conf import settings
from django.core.management.base import CommandError

from afterlog.config import environment, home
from ledger.delivery import egress


def port(text: str) -> int:
    if not (text.isdecimal() and int(text) <= 65535):
        raise ArgumentTypeError(f"{text!r} is not a number from 0 to 65535")
    return int(text)


def listen(host: str, number: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        return socket.create_server((host, number), family=family, backlog=socket.SOMAXCONN)
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise CommandError(
                f"Port {number} is in use. Stop what is using it, or choose another with --port."
            ) from error
        raise CommandError(f"Cannot listen on {host}, port {number}: {error.strerror}.") from error


def publish(listener: socket.socket) -> str:
    """Tell the server's children, and other commands on this data folder, where it listens. Returns its URL."""
    url = environment.base_url("AFTERLOG_URL", f"http://{_local_address(listener)}")
    settings.AFTERLOG_URL = os.environ["AFTERLOG_URL"] = url
    home.remember_url(settings.AFTERLOG_HOME, url)
    egress.remember_listener(listener.getsockname()[0])
    return url


def healthy(listener: socket.socket) -> bool:
    probe = HTTPConnection(_local_address(listener), timeout=1)
    try:
        probe.request("GET", "/healthz", headers={"Host": "localhost"})
        return probe.getresponse().status == 200
    except (OSError, HTTPException):
        return False
    finally:
        probe.close()


def _local_address(listener: socket.socket) -> str:
    """HOST:PORT, at which this machine reaches the listener."""
    host, number = listener.getsockname()[:2]
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"[{host}]:{number}" if ":" in host else f"{host}:{number}"
