"""The run list's look-ups, shaped so that their cost does not grow with the project."""

import time
from collections import Counter
from dataclasses import dataclass

from django.db.models import Count, QuerySet

from ledger.core.counting import Figure
from ledger.core.json_text import fingerprint, line
from ledger.db.sql import query
from ledger.models import Project, Run, Step
from ledger.reads import queries
from ledger.reads.figures import overview
from ledger.reads.figures.overview import Axis

ATTENTION = "attention"
HAD = tuple(figure for figure in Figure if figure is not Figure.RUNS)
MOST_AGENTS = 100
MOST_CHARTED = 500  # Runs that are read for the chart.
_SHORTEST_CHART = 1800
RECENT = 2_000  # Runs whose text a search reads, unless it is asked to read all.
# One probe of the index for each name, where DISTINCT would read every run.
_AGENTS = """
    WITH RECURSIVE found (agent, place) AS (
        SELECT CAST('' AS TEXT), 0
        UNION ALL
        SELECT (SELECT MIN(agent) FROM ledger_run WHERE project_id = %s AND agent > found.agent), place + 1
        FROM found WHERE agent IS NOT NULL AND place < %s
    )
    SELECT agent FROM found WHERE agent > ''
"""


@dataclass(frozen=True)
class Terms:
    """A run is selected if it meets all that are given."""

    q: str = ""
    thorough: bool = False  # `q` is looked for in the text of every run.
    status: str = ""  # Or `ATTENTION`.
    agent: str = ""
    parent: str = ""
    label: str = ""
    since: float | None = None  # Of the run's start.
    until: float | None = None
    had: str = ""  # It is behind this figure of the Overview, or this part of it, in this period.
    had_part: str = ""
    had_since: float | None = None
    had_until: float | None = None


@dataclass(frozen=True)
class Starts:
    axis: Axis
    counts: list[int]
    of_all: bool = False  # The filter is left out.
    behind: bool = False


@dataclass(frozen=True)
class Found:
    runs: QuerySet[Run]
    partial: bool = False  # Older runs were searched only for a whole id, key or resource.


def agents(project: Project, most: int = MOST_AGENTS) -> list[str]:
    return [agent for (agent,) in query(_AGENTS, [project.pk, most])]


def children(project: Project, runs: list[Run]) -> dict[str, int]:
    """How many runs each of these started, by its name."""
    started = Run.objects.filter(project=project, parent__in=[run.name for run in runs])
    return dict(started.values_list("parent").annotate(Count("pk")))


def select(project: Project, terms: Terms) -> Found:
    """The one meaning of a filter, for the list, its chart, the API and a rollback."""
    needy = terms.status == ATTENTION
    status = "" if needy else terms.status
    runs = queries.runs(project, status, terms.agent, needy or None, label=terms.label, parent=terms.parent)
    if terms.since is not None:
        runs = runs.filter(started_at__gte=terms.since)
    if terms.until is not None:
        runs = runs.filter(started_at__lt=terms.until)
    if terms.had:
        runs = overview.behind_figure(project, runs, terms.had, terms.had_part, terms.had_since, terms.had_until)
    if not (q := terms.q):
        return Found(runs)
    secret = bytes.fromhex(project.secret)  # Fingerprints outlast an erasure, which takes the text.
    keyed = Step.objects.filter(key=fingerprint(secret, "key", q), key__gt="").values("run")
    touched = Step.objects.filter(resource=fingerprint(secret, "resource", q), resource__gt="").values("run")
    edge = None if terms.thorough else runs.values_list("pk", flat=True)[RECENT : RECENT + 1].first()
    if edge is None:
        return Found(queries.search(runs, q) | runs.filter(pk__in=keyed.union(touched)))
    recent = queries.search(runs.filter(pk__gt=edge), q).order_by().values("pk")
    whole = Run.objects.filter(project=project, name=line(q)).values("pk")
    return Found(runs.filter(pk__in=recent.union(whole, keyed, touched)), partial=True)


def starts(project: Project, terms: Terms, runs: QuerySet[Run]) -> Starts:
    """When `runs`, which `terms` selects, started. If they are too many to read, when all the project's runs did."""
    times = (
        [] if terms.q else list(runs.order_by("-started_at").values_list("started_at", flat=True)[: MOST_CHARTED + 1])
    )
    is_read = not terms.q and len(times) <= MOST_CHARTED
    every, now = Run.objects.of(project).order_by("started_at").values_list("started_at", flat=True), time.time()
    until = now if terms.until is None else min(terms.until, now)
    first = terms.since
    if first is None:
        first = min(min(times, default=until) if is_read else every.first() or until, until - _SHORTEST_CHART)
    axis = Axis.covering(first, until)
    if not is_read:
        counts = overview.series(project, axis, [Figure.RUNS])[Figure.RUNS]
        return Starts(axis, counts, of_all=True, behind=overview.progress(project)[1])
    bars = Counter(int(at // axis.seconds) * axis.seconds for at in times)
    return Starts(axis, [bars[start] for start in axis.starts])
