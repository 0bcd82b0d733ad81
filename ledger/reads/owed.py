"""What an undo that has ended left standing, and what of that a person still has to reverse."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from django.db.models import Count, Exists, OuterRef, Q

from ledger.core.enums import Effect
from ledger.models import DefaultUndo, HttpRequest, Run, Step


@dataclass(frozen=True)
class Owed:
    """Each counts writes by their tool. Those that have an undo, and were left out, are in neither."""

    by_hand: Counter[str] = field(default_factory=Counter)
    irreversible: Counter[str] = field(default_factory=Counter)


def of(runs: Sequence[Run]) -> dict[int, Owed]:
    """By run id."""
    project = {"project": OuterRef("run__project")}
    has_default = Exists(DefaultUndo.objects.filter(tool=OuterRef("tool"), **project)) | Exists(
        HttpRequest.objects.filter(kind="undo", subject=OuterRef("tool"), current=True, **project)
    )
    no_undo = Q(effect=Effect.IRREVERSIBLE) | (Q(has_undo=False) & ~has_default)
    steps = Step.objects.filter(no_undo, run__in=[run.pk for run in runs], stands=True)
    found: dict[int, Owed] = defaultdict(Owed)
    for run, effect, tool, times in steps.values_list("run", "effect", "tool").annotate(Count("name")).order_by("tool"):
        (found[run].irreversible if effect == Effect.IRREVERSIBLE else found[run].by_hand)[tool] = times
    return found
