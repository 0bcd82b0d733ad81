"""Counts what became of the events in a request, whichever way they came in, for its metrics and its log line."""

from collections.abc import Iterable
from contextvars import ContextVar
from dataclasses import dataclass, field

from ledger.core.json_text import Json


@dataclass(slots=True)
class Tally:
    statuses: dict[str, int] = field(default_factory=dict)
    decisions: dict[str, int] = field(default_factory=dict)
    runs: set[str | None] = field(default_factory=set)


current: ContextVar[Tally | None] = ContextVar("tally", default=None)


def count(results: Iterable[Json]) -> None:
    if (tally := current.get()) is None:
        return
    for result in results:
        tally.statuses[result["status"]] = tally.statuses.get(result["status"], 0) + 1
        if decision := result.get("decision"):
            tally.decisions[decision] = tally.decisions.get(decision, 0) + 1
        tally.runs.add(result["run"])
