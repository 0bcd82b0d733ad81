"""Celery's filesystem transport, made safe to leave running and to kill.

Kombu writes a message in place, so a worker can read half of one and exit; and it keeps every message sent while
no worker runs, which for the sweep is a file a second. Here a message appears whole, and waits at most once.
"""

import hashlib
import logging
import os
import tempfile
from collections import deque
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from queue import Empty
from typing import Any

from kombu.transport import filesystem
from kombu.utils.json import dumps, loads

logger = logging.getLogger(__name__)


class Channel(filesystem.Channel):
    @cached_property
    def _listed(self) -> dict[str, deque[Path]]:
        """By queue, what is left of the last look at the folder. A look for each message would make a backlog slow."""
        return {}

    @property
    def folder(self) -> Path:
        """Made again at every use, so that deleting it loses messages and nothing else."""
        folder = Path(self.data_folder_in)
        folder.mkdir(0o700, exist_ok=True)
        return folder

    def _put(self, queue: str, payload: dict[str, Any], **kwargs: Any) -> None:  # type: ignore[override]
        headers = payload["headers"]
        call = dumps([headers.get("task"), headers.get("eta"), payload["body"]])
        path = self.folder / f"{hashlib.sha256(call.encode()).hexdigest()}.{queue}.msg"
        if path.exists():
            return
        handle, draft = tempfile.mkstemp(".draft", dir=path.parent)
        try:
            with os.fdopen(handle, "w") as file:
                file.write(dumps(payload))
            Path(draft).replace(path)
        except OSError:  # On a full disk, beat would leave an empty file every second.
            Path(draft).unlink(missing_ok=True)
            raise

    def _get(self, queue: str, timeout: float | None = None) -> Any:
        if not (listed := self._listed.get(queue)):
            listed = self._listed[queue] = deque(self._waiting(queue))
        while listed:
            path = listed.popleft()
            try:
                content = path.read_bytes()
                path.unlink()  # of two workers that read it, only one gets past this
                return loads(content)
            except FileNotFoundError:
                continue
            except ValueError:
                logger.warning("Dropped the damaged message %s; the sweep will send it again.", path.name)
        raise Empty

    def _waiting(self, queue: str) -> list[Path]:
        """Oldest first."""
        sent = {}
        for path in self.folder.glob(f"*.{queue}.msg"):
            with suppress(FileNotFoundError):
                sent[path] = path.stat().st_mtime_ns
        return sorted(sent, key=sent.__getitem__)

    def _size(self, queue: str) -> int:
        return len(self._waiting(queue))

    def _queue_bind(self, *args: Any) -> None:
        """Tasks go straight to their queue by name, so there is no routing table on disk to be half written."""


class Transport(filesystem.Transport):
    Channel = Channel

    def drain_events(self, connection: Any, timeout: float | None = None) -> None:  # type: ignore[override]
        # The worker asks for two seconds, and only between calls does it notice Ctrl-C or take on more work.
        super().drain_events(connection, timeout=self.polling_interval if timeout else None)
