"""The Overview's figures, and the runs behind each. The work depends on the period, and not on the whole ledger."""

import math
import time
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from django.db.models import Exists, F, Max, Min, OuterRef, Q, QuerySet, Sum

from ledger.core.counting import AGENT, TOOL, WAIT, WAITS, Figure
from ledger.core.errors import Invalid
from ledger.db.snapshot import snapshot
from ledger.models import Contribution, Project, Rollup, Run, Tally
from ledger.models.overview import DAY, HOUR, MINUTE, SPANS
from ledger.reads.figures import uncounted

PERIODS = {"hour": HOUR, "day": DAY, "week": 7 * DAY, "month": 30 * DAY, "year": 365 * DAY}
CHARTED = (Figure.WRITES, Figure.FAILURES, Figure.ORPHANS, Figure.UNDOS, Figure.APPROVALS)
MOST_BARS = 62
MOST_RANKED = 8
BEHIND_SECONDS = 30  # The worker counts every five.
FEW = 2_000  # Contributions that are quicker to fetch than to look for run by run.
LAST_MOMENT = 253_370_764_800  # The year 9999 begins, and a bar that holds it still ends before `datetime` does.
_BARS = (MINUTE, 5 * MINUTE, 15 * MINUTE, HOUR, 6 * HOUR, DAY, 7 * DAY, 30 * DAY, 365 * DAY)


@dataclass(frozen=True)
class Axis:
    """A period of whole bars, each `seconds` long."""

    since: int
    until: int
    seconds: int

    @classmethod
    def covering(cls, since: float, until: float) -> "Axis":
        since, until = (min(max(at, 0), LAST_MOMENT) for at in (since, until))
        since = max(min(since, until), until - (MOST_BARS - 2) * _BARS[-1])
        seconds = next(one for one in _BARS if until - since <= one * (MOST_BARS - 2))
        first = int(since // seconds)
        return cls(first * seconds, max(math.ceil(until / seconds), first + 1) * seconds, seconds)

    @property
    def starts(self) -> range:
        return range(self.since, self.until, self.seconds)


@dataclass(frozen=True)
class Ranked:
    name: str
    failures: int
    orphans: int


@dataclass(frozen=True)
class Band:
    at_least: int
    below: int | None
    count: int


@dataclass(frozen=True)
class Waits:
    """From an alert to a person's decision. Each wait counts where it ended."""

    decided: int
    undecided: int
    mean_seconds: float | None
    median: Band | None
    bands: list[Band]


@dataclass(frozen=True)
class Overview:
    axis: Axis
    counted_until: float | None  # None until all the ledger has been read once.
    behind: bool
    series: dict[Figure, list[int]]  # A count for each bar.
    tools: list[Ranked]
    agents: list[Ranked]
    runs: Waits
    calls: Waits


def period(within: str | None, since: float | None, until: float | None) -> tuple[float | None, float | None]:
    return (max(since or 0, time.time() - PERIODS[within]) if within else since), until


def overview(project: Project, since: float | None = None, until: float | None = None) -> Overview:
    """The period grows to whole bars. It ends now, and lasts a day, unless it is given."""
    if since is not None and until is not None and since >= until:
        raise Invalid("invalid_request", "`since` must be before `until`.")
    until = max(time.time(), since or 0) if until is None else until
    axis = Axis.covering(until - DAY if since is None else since, until)
    with snapshot():
        return Overview(
            axis,
            *progress(project),
            series(project, axis, CHARTED),
            _ranked(project, axis, TOOL),
            _ranked(project, axis, AGENT),
            _waits(project, axis, Figure.RUNS_DECIDED, Figure.RUNS_UNDECIDED),
            _waits(project, axis, Figure.CALLS_DECIDED, Figure.CALLS_UNDECIDED),
        )


def progress(project: Project) -> tuple[float | None, bool]:
    """Until when all is counted, and whether that is further back than it should be."""
    until = Rollup.objects.filter(project=project).values_list("counted_until", flat=True).first()
    if until is None:
        return None, Run.objects.of(project).exists()
    return until, time.time() - until > BEHIND_SECONDS and uncounted.listed(project) != []


def series(project: Project, axis: Axis, figures: Collection[Figure]) -> dict[Figure, list[int]]:
    found = {figure: [0] * len(axis.starts) for figure in figures}
    for figure, start, count in (
        _tallies(project, axis, figures).filter(part="").values_list("figure", "start", "count")
    ):
        found[Figure(figure)][(start - axis.since) // axis.seconds] += count
    return found


def behind_figure(
    project: Project, runs: QuerySet[Run], figure: str, part: str, since: float | None, until: float | None
) -> QuerySet[Run]:
    """Those of `runs` that added to the figure, or to a part of it, in a minute that begins in the period."""
    since, until = (min(max(at, 0), 2 * LAST_MOMENT) for at in (since or 0, math.inf if until is None else until))
    terms = {"figure": figure, "part": part, "start__gte": math.ceil(since), "start__lt": math.ceil(until)}
    contributions = Contribution.objects.filter(project=project, **terms)
    # Whole hours or days around the period say how many there are at most, and among which ids.
    span = HOUR if until - since <= 15 * DAY else DAY
    around = Tally.objects.filter(project=project, span=span, **terms | {"start__gte": since // span * span})
    sums = around.aggregate(count=Sum("count"), first=Min("first_run"), last=Max("last_run"))
    if (sums["count"] or 0) <= FEW or contributions[: FEW + 1].count() <= FEW:
        return runs.filter(pk__in=contributions.values("run"))
    of_run = Contribution.objects.filter(run=OuterRef("pk"), **terms)
    # The sum keeps the database on the index of the list's order. By the index of ids it would sort all these runs.
    return runs.alias(number=F("pk") + 0).filter(Exists(of_run), number__range=(sums["first"], sums["last"]))


def _tallies(project: Project, axis: Axis, figures: Collection[Figure]) -> QuerySet[Tally]:
    span = max(span for span in SPANS if span <= axis.seconds)
    return Tally.objects.filter(
        project=project, span=span, figure__in=figures, start__gte=axis.since, start__lt=axis.until
    )


def _ranked(project: Project, axis: Axis, kind: str) -> list[Ranked]:
    both = (Figure.FAILURES, Figure.ORPHANS)
    sums = {figure.value: Sum("count", filter=Q(figure=figure), default=0) for figure in both}
    rows: QuerySet[Any, Any] = _tallies(project, axis, both).filter(part__startswith=kind).values("part")
    rows = rows.annotate(all=Sum("count"), **sums).order_by("-all", F("orphans").desc(), "part")
    worst = rows.values_list("part", *sums)[:MOST_RANKED]
    return [Ranked(part.removeprefix(kind), int(failures), int(orphans)) for part, failures, orphans in worst]


def _waits(project: Project, axis: Axis, decided: Figure, undecided: Figure) -> Waits:
    rows = _tallies(project, axis, (decided, undecided)).values_list("figure", "part")
    counts, waited = {}, 0.0
    for figure, part, count, seconds in rows.annotate(Sum("count"), Sum("seconds")):
        counts[figure, part] = int(count)
        waited += 0 if part else seconds
    total = counts.get((decided, ""), 0)
    bands = [
        Band(at_least, below, counts.get((decided, f"{WAIT}{at_least}"), 0))
        for at_least, below in zip(WAITS, (*WAITS[1:], None), strict=True)
    ]
    halves = (band for place, band in enumerate(bands, 1) if 2 * sum(one.count for one in bands[:place]) >= total)
    mean = round(waited / total, 3) if total else None
    return Waits(total, counts.get((undecided, ""), 0), mean, next(halves, None) if total else None, bands)
