"""Tells the workers that a row is due. That only saves it the wait for the sweep, so the broker may be down."""

import logging
import threading
import time
from collections.abc import Iterable

from celery import current_app

logger = logging.getLogger(__name__)

REST_SECONDS = 5.0  # As long as a call to a silent broker can take, so that such calls do not pile up.


class Waker:
    """After a failure only one caller at a time tries again, or a silent broker would hold every web thread."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._resting_until: float | None = None

    def __call__(self, ids: Iterable[str], task: str = "ledger.tasks.deliver") -> None:
        for row_id in ids:
            if not self._may_try():
                return
            try:
                current_app.send_task(task, args=[row_id], ignore_result=True)
            except Exception as error:  # noqa: BLE001  Each transport has its own, and the write has been committed.
                self._rest(error)
                return
            self._resting_until = None

    def could_double(self, queue: str) -> bool:
        """Whether a message that the sweep takes for lost may only be waiting. If so, it should send none yet."""
        if current_app.conf.broker_url.startswith("filesystem:"):  # There, a message waits at most once.
            return False
        if not self._may_try():
            return True
        try:
            found = waiting(queue)
        except Exception as error:  # noqa: BLE001  Each transport has its own.
            self._rest(error)
            return True
        self._resting_until = None
        return found > 0

    def _rest(self, error: Exception) -> None:
        self._resting_until = time.monotonic() + REST_SECONDS
        logger.warning("The broker did not take a message, so the sweep will send it again: %s", error)

    def _may_try(self) -> bool:
        with self._lock:
            if (until := self._resting_until) is None:
                return True
            if (now := time.monotonic()) < until:
                return False
            self._resting_until = now + REST_SECONDS
            return True


def waiting(queue: str) -> int:
    with current_app.connection_for_read() as broker:
        broker.ensure_connection(max_retries=0)
        try:
            return int(broker.default_channel.queue_declare(queue, passive=True).message_count)  # type: ignore[attr-defined]
        except broker.channel_errors as error:
            if "NOT_FOUND" not in str(error):  # Redis has no such thing as an empty list.
                raise
            return 0


wake = Waker()
