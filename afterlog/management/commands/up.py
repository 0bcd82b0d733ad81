import errno
import ipaddress
import os
import socket
from argparse import ArgumentTypeError
from http.client import HTTPConnection, HTTPException
from typing import Any

from django.conf import settings
from django.core.management.base import CommandError, CommandParser
from django.db import connection

from afterlog import environment, home, processes
from afterlog.management.base import AfterlogCommand
from afterlog.supervisor import Child, FailedToStart, Supervisor
from ledger.models.projects import Member

LOOPBACK = "127.0.0.0/8,::1/128"


class Command(AfterlogCommand):
    help = "Run the web server, the Celery workers and beat, until Ctrl-C."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument(
            "--port", type=_port, default=home.DEFAULT_PORT, help="default %(default)s; 0 picks a free one"
        )
        parser.add_argument("--host", default="127.0.0.1", help="the address to listen on; default %(default)s")

    def handle(self, *args: Any, **options: Any) -> None:
        with (
            _listen(options["host"], options["port"]) as listener,
            Supervisor(settings.AFTERLOG_HOME, self.stderr.write) as self.supervisor,
        ):
            local = _local_address(listener)
            url = _publish_settings(listener, local)
            for child in [processes.web(listener), *processes.background(), *self.extra_children(url)]:
                self.supervisor.start(child)
            try:
                if not self.supervisor.wait_until(lambda: _healthy(local)):
                    return
            except FailedToStart as error:
                raise CommandError(error) from error
            self.on_ready(url)
            self.stdout.flush()
            connection.close()
            self.supervisor.run()

    def extra_children(self, url: str) -> list[Child]:
        """More processes to supervise. Called before anything is started."""
        return []

    def on_ready(self, url: str) -> None:
        """Called once, when the server answers."""
        self.stdout.write(f"Afterlog is running at {url}\nIts data folder is {settings.AFTERLOG_HOME}\n\n")
        if Member.objects.exists():
            self.stdout.write("To sign in:  afterlog user link --user NAME\n\n")
        else:
            self.stdout.write(
                "In another terminal, make a key for your agents, then an account, then sign in:\n\n"
                "  afterlog key create --project main --role agent\n"
                "  afterlog key create --project main --role admin --user admin\n"
                "  afterlog user link --user admin\n\n"
            )
        self.stdout.write("Ctrl-C stops it.")


def _port(text: str) -> int:
    if not (text.isdecimal() and int(text) <= 65535):
        raise ArgumentTypeError(f"{text!r} is not a number from 0 to 65535")
    return int(text)


def _listen(host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        return socket.create_server((host, port), family=family, backlog=socket.SOMAXCONN)
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise CommandError(
                f"Port {port} is in use. Stop what is using it, or choose another with --port."
            ) from error
        raise CommandError(f"Cannot listen on {host}, port {port}: {error.strerror}.") from error


def _local_address(listener: socket.socket) -> str:
    """HOST:PORT, at which this machine reaches the listener."""
    host, port = listener.getsockname()[:2]
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def _publish_settings(listener: socket.socket, local: str) -> str:
    """Settle the defaults that depend on where the server listens, for its children and for later commands."""
    url = environment.base_url("AFTERLOG_URL", f"http://{local}")
    settings.AFTERLOG_URL = os.environ["AFTERLOG_URL"] = url
    home.remember_url(settings.AFTERLOG_HOME, url)
    os.environ["AFTERLOG_HOME"] = str(settings.AFTERLOG_HOME)  # a relative one would mean another folder to them
    if not settings.AFTERLOG_ALLOWED_NETWORKS and ipaddress.ip_address(listener.getsockname()[0]).is_loopback:
        os.environ["AFTERLOG_ALLOWED_NETWORKS"] = LOOPBACK
    return url


def _healthy(address: str) -> bool:
    probe = HTTPConnection(address, timeout=1)
    try:
        probe.request("GET", "/healthz", headers={"Host": "localhost"})
        return probe.getresponse().status == 200
    except (OSError, HTTPException):
        return False
    finally:
        probe.close()
