"""The run list's look-ups, shaped so that their cost does not grow with the project."""

from dataclasses import dataclass

from django.db.models import Count, QuerySet

from ledger.core.json_text import fingerprint, line
from ledger.db.sql import query
from ledger.models import Project, Run, Step
from ledger.reads import queries

MOST_AGENTS = 100
RECENT = 2_000  # Runs whose text a search reads, unless it is asked to read all.
# A run gets its id before its transaction reads the clock, so the two orders differ by a wait for locks at most.
_SLACK_SECONDS = 300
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
class Found:
    runs: list[Run]
    partial: bool = False  # Older runs were searched only for a whole id, key or resource.


def agents(project: Project) -> list[str]:
    return [agent for (agent,) in query(_AGENTS, [project.pk, MOST_AGENTS])]


def children(project: Project, runs: list[Run]) -> dict[str, int]:
    """How many runs each of these started, by its name."""
    started = Run.objects.filter(project=project, parent__in=[run.name for run in runs])
    return dict(started.values_list("parent").annotate(Count("pk")))


def started(project: Project, runs: QuerySet[Run], since: float | None, until: float | None) -> QuerySet[Run]:
    """The list is in order of id, so each time is also turned into an id at which the scan can stop."""
    every = Run.objects.filter(project=project).values_list("pk", flat=True)
    if since is not None:
        floor = every.filter(created_at__lt=since - _SLACK_SECONDS).order_by("-created_at").first()
        runs = runs.filter(created_at__gte=since, pk__gt=floor or 0)
    if until is not None:
        runs = runs.filter(created_at__lt=until)
        if ceiling := every.filter(created_at__gt=until + _SLACK_SECONDS).order_by("created_at").first():
            runs = runs.filter(pk__lt=ceiling)
    return runs


def page(project: Project, runs: QuerySet[Run], q: str, before: int | None, size: int, *, thorough: bool) -> Found:
    """The newest `size` of `runs` that match `q` and are older than `before`."""
    older = runs.filter(pk__lt=before) if before else runs
    if not q:
        return Found(list(older[:size]))
    edge = None if thorough else runs.values_list("pk", flat=True)[RECENT : RECENT + 1].first()
    if edge is None:
        return Found(list(queries.search(older, q)[:size]))
    recent = list(queries.search(older.filter(pk__gt=edge), q)[:size])
    if len(recent) == size:
        return Found(recent)
    secret = bytes.fromhex(project.secret)
    whole = Run.objects.filter(project=project, name=line(q)).values("pk")
    keyed = Step.objects.filter(key=fingerprint(secret, "key", q), key__gt="").values("run")
    touched = Step.objects.filter(resource=fingerprint(secret, "resource", q), resource__gt="").values("run")
    exact = older.filter(pk__lte=edge, pk__in=whole.union(keyed, touched))
    return Found([*recent, *exact[: size - len(recent)]], partial=True)
