"""HTTP to the ledger, on kept-alive connections, with retries."""

import functools
import json
import random
import time
from collections.abc import Sequence
from typing import Any
from urllib.parse import urlsplit

from afterlog_client import forks
from afterlog_client.connection import sockets
from afterlog_client.errors import Rejected, Unavailable

Json = dict[str, Any]

TIMEOUT = 10.0
FIRST_PAUSE = 0.05
LONGEST_PAUSE = 2.0
# How long callers that can do without the ledger go on without asking it, after it failed.
DOWN_SECONDS = 2.0

_dumps = json.JSONEncoder(separators=(",", ":")).encode


def encode(value: Any) -> bytes:
    # ASCII escapes carry lone surrogates, which UTF-8 cannot.
    return _dumps(value).encode("ascii")


class Transport:
    def __init__(self, url: str, key: str) -> None:
        address = urlsplit(url)
        if address.scheme not in ("http", "https") or not address.hostname:
            raise ValueError(f"The ledger's address must start with http:// or https://: {url!r}")
        self.url = url.rstrip("/")
        self._root = address.path.rstrip("/") + "/api/v1"
        headers = {
            "Authorization": f"Bearer {key.strip()}",
            "Content-Type": "application/json",
            "Accept-Encoding": "identity",
            "User-Agent": "afterlog",
        }
        self._connect = functools.partial(sockets.Pool, url, headers)
        self._pool = self._connect()
        self._down_until = 0.0
        forks.watch(self)

    def after_fork(self) -> None:
        self._pool = self._connect()

    @property
    def seems_down(self) -> bool:
        return time.monotonic() < self._down_until

    def events(self, events: Sequence[bytes], patience: float) -> list[Json]:
        """One result for each encoded event."""
        answer = self._request("POST", "/events", b"[" + b",".join(events) + b"]", patience)
        results: list[Json] = answer.get("results", [])
        if len(results) != len(events):
            raise Unavailable(f"{self.url} does not answer like Afterlog.")
        if any(
            "id" in result and encode(result["id"]) not in event for result, event in zip(results, events, strict=True)
        ):
            self._pool = self._connect()
            raise Unavailable(f"The answer from {self.url} is to another request.")
        return results

    def post(self, path: str, body: Json, patience: float, timeout: float = TIMEOUT) -> Json:
        return self._request("POST", path, encode(body), patience, timeout)

    def get(self, path: str, patience: float) -> Json:
        return self._request("GET", path, None, patience)

    def _request(self, method: str, path: str, body: bytes | None, patience: float, timeout: float = TIMEOUT) -> Json:
        """Resend the same bytes for `patience` seconds: the ids in them make that safe."""
        deadline = time.monotonic() + patience
        pause = 0.0
        while True:
            asked_pause, dropped = 0.0, False
            try:
                response = self._pool.request(method, self._root + path, body, timeout)
            except OSError as error:
                cause, dropped = str(error), not isinstance(error, ConnectionRefusedError | TimeoutError)
            else:
                was_cut = response.status == 400 and b'"incomplete_body"' in response.data
                if response.status < 500 and response.status not in (408, 429) and not was_cut:
                    self._down_until = 0.0
                    return self._parse(response.status, response.data)
                cause, dropped = f"HTTP {response.status}", response.status == 408
                retry_after = response.headers.get(b"retry-after", b"")
                asked_pause = float(retry_after) if retry_after.isdigit() else 0.0
            left = deadline - time.monotonic()
            # A server may close an idle connection just as it is reused: that is no outage.
            if left <= 0 and not (dropped and pause == 0):
                self._down_until = time.monotonic() + DOWN_SECONDS
                raise Unavailable(f"The ledger at {self.url} is not answering: {cause}")
            time.sleep(max(0, min(left, max(asked_pause, pause * random.uniform(0.5, 1)))))
            pause = min(LONGEST_PAUSE, pause * 2 or FIRST_PAUSE)

    def _parse(self, status: int, data: bytes) -> Json:
        if status == 204:
            return {}
        try:
            answer = json.loads(data)
        except ValueError:
            answer = None
        if not isinstance(answer, dict):
            detail = f"{self.url} answered HTTP {status} without JSON. Is it Afterlog's address?"
            raise Rejected("not_afterlog", detail, status)
        if status >= 300 and "results" not in answer:
            raise Rejected(answer.get("code", f"http_{status}"), answer.get("detail", ""), status)
        return answer
