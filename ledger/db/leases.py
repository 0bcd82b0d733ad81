"""Gives a row of background work to one worker for a while, so that a worker's death only delays it.

The row has a `leased_until`. An action is leased by a rule instead, since a lease that runs out is evidence there.
"""

from dataclasses import dataclass
from typing import Any

from django.db.models import QuerySet


@dataclass
class Lease:
    row: QuerySet[Any]
    seconds: float
    until: float

    @property
    def held(self) -> QuerySet[Any]:
        """The row, or nothing if the lease ran out and another worker has it."""
        return self.row.filter(leased_until=self.until)

    def renew(self, now: float, **changes: Any) -> None:
        if changes or self.until - now < self.seconds * 0.9:  # Not a write for every call.
            self.held.update(leased_until=now + self.seconds, **changes)
            self.until = now + self.seconds

    def release(self, **changes: Any) -> None:
        self.held.update(leased_until=0, **changes)


def take(row: QuerySet[Any], now: float, seconds: float, **due: Any) -> Lease | None:
    """None if another worker has the row, or it does not meet the conditions in `due`."""
    taken = row.filter(leased_until__lte=now, **due).update(leased_until=now + seconds)
    return Lease(row, seconds, now + seconds) if taken else None
