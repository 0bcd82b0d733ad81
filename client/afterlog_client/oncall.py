"""One run as an operator reads it and decides on it, through the ledger's own routes."""

import time
from collections.abc import Callable
from urllib.parse import quote, urlencode

from afterlog_client.connection.transport import Json, Transport
from afterlog_client.steps import Step

PATIENCE = 30.0
SHORTEST_WAIT = 0.1


def every(transport: Transport, path: str, **query: str) -> list[Json]:
    """The items of all of a list's pages."""
    page = transport.get(f"{path}?{urlencode(query | {'limit': '1000'})}", PATIENCE)
    items: list[Json] = page["items"]
    return items + every(transport, path, **query | {"cursor": page["next"]}) if page["next"] else items


class OnCall:
    def __init__(self, transport: Transport, run: str, reason: str) -> None:
        self.url = ""
        self._transport = transport
        self._run = run
        self._reason = reason
        self._path = f"/runs/{quote(run, safe='')}"

    def look(self) -> Json:
        run = self._transport.get(self._path, PATIENCE)
        self.url = run["url"]
        return run

    def list(self, what: str, **query: str) -> list[Json]:
        return every(self._transport, f"{self._path}/{what}", **query)

    def step(self, step: str) -> Step:
        (found,) = self.list("steps", step=step)
        return Step.parse(self._run, found)

    def preview(self, kind: str, scope: object) -> Json:
        return self._transport.post(f"{self._path}/previews", {"kind": kind, "scope": scope}, PATIENCE)

    def decide(self, route: str, **fields: object) -> Json:
        return self._transport.post(f"{self._path}/{route}", {"reason": self._reason, **fields}, PATIENCE)

    def see_undos_through(self, serve_due: Callable[[], int], timeout: float = float("inf")) -> str:
        """Returns the status that they leave the run in."""
        deadline = time.monotonic() + timeout
        while (status := self.look()["status"]) == "compensating" and time.monotonic() < deadline:
            if not serve_due():
                time.sleep(SHORTEST_WAIT)
        return str(status)
