from typing import Any

from django.core.management.base import CommandParser
from django.db import connection

from afterlog.config import home
from afterlog.management.service import ServiceCommand
from afterlog.runtime import listener, processes
from afterlog.runtime.supervisor import Child


class Command(ServiceCommand):
    help = "Run the web server alone: the API and the dashboard."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument(
            "--port", type=listener.port, default=home.DEFAULT_PORT, help="default %(default)s; 0 picks a free one"
        )
        parser.add_argument("--host", default="127.0.0.1", help="the address to listen on; default %(default)s")

    def handle(self, *args: Any, **options: Any) -> None:
        if not self.whole:
            self.check_seal_keys()
            self.expect_shared("AFTERLOG_SECRET_KEY", "people will be signed out as they move between machines")
        # The socket closes before the children are stopped, so that a newcomer is refused and tries elsewhere.
        with (
            processes.metrics_folder() as metrics,
            self.supervising() as self.supervisor,
            listener.listen(options["host"], options["port"]) as socket,
        ):
            url = listener.publish(socket)
            for child in [processes.web(socket, metrics), *self.extra_children(url)]:
                self.supervisor.start(child)
            if not self.supervisor.wait_until(lambda: listener.healthy(socket)):
                return
            self.on_ready(url)
            self.stdout.flush()
            connection.close()
            self.supervisor.run()

    def extra_children(self, url: str) -> list[Child]:
        """More processes to supervise. Called before anything is started."""
        return []

    def on_ready(self, url: str) -> None:
        """Called once, when the server answers."""
        self.greet(f"Afterlog's web server is running at {url}")
