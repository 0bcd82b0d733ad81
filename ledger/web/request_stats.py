"""Counts what became of the events in a request, whichever way they came in, for its metrics and its log line."""

from collections.abc import Iterable
from contextvars import ContextVar
from dataclasses import dataclass, field

from ledger.core.protocol.answers import Answer, Stop
from ledger.core.rules.gates.admission import REFUSALS


@dataclass(slots=True)
class Tally:
    statuses: dict[str, int] = field(default_factory=dict)
    decisions: dict[str, int] = field(default_factory=dict)
    refusals: dict[str, int] = field(default_factory=dict)
    runs: set[str | None] = field(default_factory=set)


current: ContextVar[Tally | None] = ContextVar("tally", default=None)


def count(answers: Iterable[Answer]) -> None:
    if (tally := current.get()) is None:
        return
    for answer in answers:
        tally.statuses[answer.status] = tally.statuses.get(answer.status, 0) + 1
        if decision := vars(answer).get("decision"):
            tally.decisions[decision] = tally.decisions.get(decision, 0) + 1
        if decision and isinstance(answer, Stop) and answer.reason in REFUSALS:
            tally.refusals[answer.reason] = tally.refusals.get(answer.reason, 0) + 1
        tally.runs.add(answer.run)
