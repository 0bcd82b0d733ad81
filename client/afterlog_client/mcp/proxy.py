"""What all the sessions of one proxy share."""

import asyncio

from afterlog_client.mcp.catalogue import Catalogue
from afterlog_client.mcp.config import Config
from afterlog_client.mcp.messages import Message
from afterlog_client.mcp.runs import Ledger, Run

RUN = "afterlog/run"  # In a request's `_meta`.
MOST_RUNS = 10_000  # A run that is forgotten is taken up again as after a crash.


class Proxy:
    def __init__(self, ledger: Ledger | None, config: Config, run: str | None) -> None:
        """With no ledger, Afterlog is off."""
        self.ledger = ledger
        self.config = config
        self.catalogue = Catalogue(config.tools)
        self.is_closing = False
        self.overdue: set[tuple[str, str]] = set()
        """The run and step of each call that has timed out, and that the server has yet to answer."""
        self.withheld: dict[str, float] = {}
        """By a call's `print`, when its success could first be told only as an error."""
        self._run = run
        self._named: dict[str, Run] = {}

    def named_run(self, request: Message) -> Run | None:
        name = self._run or request.meta.get(RUN)
        if name is None or self.ledger is None:
            return None
        name = str(name)
        run = self._named[name] = self._named.pop(name) if name in self._named else Run(self.ledger, name)
        if len(self._named) > MOST_RUNS:
            del self._named[next(iter(self._named))]
        return run

    async def close(self, patience: float) -> None:
        if self.ledger:
            await asyncio.gather(*(run.close(patience) for run in list(self.ledger.open_runs)))
