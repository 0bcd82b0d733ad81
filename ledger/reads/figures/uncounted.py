"""Which runs have events that the Overview has not counted.

A write already marks its run as unsealed, and the mark goes only after a seal that lists the run is stored. So a run
that has changed is unsealed or in a later seal, in whatever order transactions commit, if the marks are read first.
"""

import json

from django.db.models import Exists, F, OuterRef, QuerySet
from django.db.models.functions import Coalesce

from ledger.core.enums import PROJECT_RUN
from ledger.core.errors import UNREADABLE
from ledger.db import sql
from ledger.models import Project, Rollup, Run, Seal

MOST_LISTED = 5_000


def among(runs: QuerySet[Run]) -> QuerySet[Run]:
    return runs.alias(known=Coalesce("counted__seq", 0)).filter(seq__gt=F("known"))


def unsealed(project: Project) -> QuerySet[Run]:
    return among(Run.objects.of(project).filter(unsealed=True))


def with_nothing_new() -> QuerySet[Rollup]:
    """One query for all projects, so that an idle one costs next to nothing. It reads marks and seals at one moment."""
    marked = among(Run.objects.filter(project=OuterRef("project"), unsealed=True).exclude(name=PROJECT_RUN))
    later = Seal.objects.filter(project=OuterRef("project"), number__gt=OuterRef("seal"))
    return Rollup.objects.filter(~Exists(marked), ~Exists(later), unread_below=0)


def sealed(project: Project, number: int) -> list[int] | None:
    """The ids of the runs that a seal lists, counted or not. None if it is damaged."""
    with sql.leniently():
        text = Seal.objects.filter(project=project, number=number).values_list("text", flat=True).first()
    try:
        names = [head["run"] for head in json.loads(text or "")["heads"]]
    except UNREADABLE:
        return None
    if not all(isinstance(name, str) and name.isprintable() for name in names):
        return None
    return [run for (run,) in sql.look_up("t.id", "ledger_run", ("project_id", "name"), project.pk, names)]


def last_seal(project: Project) -> int:
    return Seal.objects.filter(project=project).order_by("-number").values_list("number", flat=True).first() or 0


def listed(project: Project) -> list[int] | None:
    """Their ids, perhaps with some that are counted. None if they are too many to list."""
    rollup = Rollup.objects.filter(project=project).first()
    if rollup is None or rollup.unread_below:
        return None
    found = list(unsealed(project).values_list("pk", flat=True)[: MOST_LISTED + 1])
    for number in range(rollup.seal + 1, last_seal(project) + 1):
        if len(found) > MOST_LISTED or (more := sealed(project, number)) is None:
            return None
        found += more
    return found if len(found) <= MOST_LISTED else None
