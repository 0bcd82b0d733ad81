"""Gunicorn's parts, as Afterlog needs them."""

from gunicorn.workers.gthread import ThreadWorker


class Worker(ThreadWorker):  # type: ignore[misc]
    def set_accept_enabled(self, enabled: bool) -> None:
        """Gunicorn keeps its socket open while it drains, so newcomers would wait, only to be cut off at the end."""
        super().set_accept_enabled(enabled)
        if not (enabled or self.alive):
            for listener in self.sockets:
                listener.close()
            self.sockets.clear()
