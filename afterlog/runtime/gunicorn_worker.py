"""Gunicorn's parts, as Afterlog needs them."""

from typing import Any

from gunicorn import glogging
from gunicorn.workers.gthread import ThreadWorker

from afterlog import settings
from afterlog.observability import logs


class Worker(ThreadWorker):  # type: ignore[misc]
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
