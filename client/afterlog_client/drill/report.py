"""What a drill found."""

import operator
import textwrap
from dataclasses import astuple, dataclass, fields
from typing import Self

from afterlog_client.connection.transport import Json
from afterlog_client.drill.trial import KillPoint, Policy

_HEADINGS = ("Policy", "Passed", "Reasoning", "Discarded cost", "tokens", "Writes preserved", "Human repairs")


@dataclass(frozen=True)
class AbortBudget:
    """The ledger's figures for the attempts that were killed, had a conflict or otherwise ended early."""

    reasoning_seconds: float = 0.0
    discarded_cost: float = 0.0
    discarded_tokens: int = 0
    writes_preserved: int = 0
    human_repairs: int = 0

    @classmethod
    def parse(cls, item: Json) -> Self:
        return cls(*(item[figure.name] for figure in fields(cls)))

    def __add__(self, other: "AbortBudget") -> "AbortBudget":
        return AbortBudget(*(round(total, 9) for total in map(operator.add, astuple(self), astuple(other))))


@dataclass(frozen=True)
class Outcome:
    """Of one trial."""

    policy: Policy
    point: KillPoint | None
    problem: str | None
    url: str = ""
    """Of the run's page."""
    budget: AbortBudget = AbortBudget()
    crossed: tuple[KillPoint, ...] = ()
    """In the rehearsal: every boundary that the agent reached."""

    def __str__(self) -> str:
        what = f"{self.policy} after a kill {self.point}" if self.point else "the rehearsal, with no kill"
        if not self.problem:
            return f"passed: {what}"
        return f"FAILED: {what}\n" + textwrap.indent(f"{self.problem}\n{self.url}".strip(), "    ")


@dataclass(frozen=True)
class Report:
    """Print it. It is true if every trial passed."""

    agent: str
    rehearsal: Outcome
    outcomes: tuple[Outcome, ...]
    seconds: float

    @property
    def failures(self) -> list[Outcome]:
        return [outcome for outcome in (self.rehearsal, *self.outcomes) if outcome.problem]

    @property
    def ok(self) -> bool:
        return not self.failures

    @property
    def budgets(self) -> dict[Policy, AbortBudget]:
        """Summed over each policy's trials."""
        sums: dict[Policy, AbortBudget] = {}
        for outcome in self.outcomes:
            sums[outcome.policy] = sums.get(outcome.policy, AbortBudget()) + outcome.budget
        return sums

    def __bool__(self) -> bool:
        return self.ok

    def __str__(self) -> str:
        if not self.outcomes:
            return f"Drill of {self.agent}: no trial was held.\n\n{self.rehearsal}"
        verdict = "all passed" if self.ok else f"{len(self.failures)} FAILED"
        size = f"{len(self.rehearsal.crossed)} kill points, {len(self.outcomes)} trials in {self.seconds:.1f} s"
        return "\n\n".join([f"Drill of {self.agent}: {size}, {verdict}.", *map(str, self.failures), self._table()])

    def _table(self) -> str:
        rows: list[tuple[str, ...]] = [_HEADINGS]
        for policy, budget in self.budgets.items():
            passed = [not outcome.problem for outcome in self.outcomes if outcome.policy == policy]
            seconds, cost, *counts = astuple(budget)
            figures = (f"{seconds:,.1f} s", f"{cost:,.3f}", *(f"{count:,}" for count in counts))
            rows.append((policy, f"{sum(passed)}/{len(passed)}", *figures))
        first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
        return "\n".join("  ".join([name.ljust(first), *map(str.rjust, cells, widths)]) for name, *cells in rows)
