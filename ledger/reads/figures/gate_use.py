"""What gates have caught, and how much of each limit is used."""

import time
from dataclasses import dataclass
from fnmatch import fnmatchcase

from django.conf import settings
from django.db.models import Count, Max, Min, QuerySet, Sum

from ledger.core.enums import HitKind
from ledger.core.gates.definitions import DAY, EVERY, Reach
from ledger.core.json_text import fingerprint
from ledger.models import Gate, Hit, Project
from ledger.reads.finding import search

LINGER = 300.0  # Seconds for which a refusal is an incident at least, so that a short limit's does not come and go.


@dataclass(frozen=True, slots=True)
class Reached:
    """An incident: a limit that is refusing calls."""

    gate: Gate
    refusals: int
    first_at: float
    last_at: float

    @property
    def path(self) -> str:
        return f"/p/{self.gate.project.slug}/gates#gate-{self.gate.name}"

    @property
    def url(self) -> str:
        return f"{settings.AFTERLOG_URL}{self.path}"


def today(gate: Gate) -> dict[str, int]:
    """By kind of hit, since midnight in UTC."""
    found = _hits(gate, *HitKind).filter(at__gte=time.time() // DAY * DAY)
    return dict(found.values_list("kind").annotate(Count("at")))


def used(gate: Gate) -> float:
    """Of a limit. With `by`, for the value that has used most."""
    terms = gate.definition
    counts = _print(gate, "bucket", [gate.name, terms.sum, terms.by])
    window = _hits(gate, HitKind.COUNTED).filter(at__gt=time.time() - (terms.per or 0), bucket__startswith=counts)
    return float(window.values("bucket").annotate(total=Sum("amount")).aggregate(most=Max("total"))["most"] or 0)


def reached(project: Project) -> list[Reached]:
    """Each lasts until its refused calls would fit, or until the gate is changed."""
    now, found = time.time(), []
    for gate in project.gates.order_by("name"):
        if (per := gate.definition.per) is None:
            continue
        refusals = _hits(gate, HitKind.REFUSED).filter(at__gt=max(gate.changed_at, now - max(per, LINGER)))
        seen = refusals.aggregate(count=Count("at"), first=Min("at"), last=Max("at"), until=Max("until"))
        if seen["count"] and now < max(seen["until"], seen["last"] + LINGER):
            found.append(Reached(gate, seen["count"], seen["first"], seen["last"]))
    return found


def _hits(gate: Gate, *kinds: HitKind) -> QuerySet[Hit]:
    return Hit.objects.filter(gate=_print(gate, "gate", gate.name), kind__in=[kind.value for kind in kinds])


def _print(gate: Gate, purpose: str, value: object) -> str:
    return fingerprint(bytes.fromhex(gate.project.secret), purpose, value)


def warnings(project: Project, reach: Reach) -> list[str]:
    """A misspelt name would leave an agent running while its stop is in force."""
    known = search.agents(project)
    if reach.agent == EVERY or len(known) >= search.MOST_AGENTS or any(fnmatchcase(one, reach.agent) for one in known):
        return []
    return [f"No run has an agent that matches {reach.agent}. Check its spelling."]
