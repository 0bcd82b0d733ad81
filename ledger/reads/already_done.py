"""Whether what a key or a resource names has been done. It gives no verdict without a step to show for it."""

from dataclasses import dataclass
from typing import Literal

from django.db.models import Case, Count, Exists, OuterRef, Q, QuerySet, When

from ledger.core.enums import State
from ledger.models import Project, Step
from ledger.models.projections import UNDER_WAY, WRITE
from ledger.reads import queries

Finding = Literal["doubt", "busy", "stale", "done", "undone", "declared", "read"]
# An error in an imported log does not prove that nothing changed.
_LOGGED_ERROR = Q(state=State.FAILED, repaired=False, run__from_log=True)
_COMMITTED = Q(state=State.COMMITTED)


@dataclass(frozen=True)
class Verdict:
    finding: Finding
    by_key: bool
    counts: dict[str, int]  # Of the steps, by the finding that each speaks for, and "all".
    steps: QuerySet[Step]  # Those that decide it come first.


def verdict(project: Project, asked: str) -> Verdict | None:
    """None if `asked` is neither the key nor the resource of any step."""
    keyed, touched = queries.effects(project, key=asked), queries.effects(project, resource=asked)
    by_key = keyed.exists()
    if not (by_key or touched.exists()):
        return None
    # As an intent is answered: a key that one step has committed is done, whatever became of another's try at it.
    holder = Step.objects.filter(_COMMITTED, key=OuterRef("key"), key__gt="", reused=False)
    unsettled = (Q(state=State.ORPHANED) | _LOGGED_ERROR) & ~Exists(holder)
    tests: dict[Finding, Q] = {"doubt": Q(disputed=True) | unsettled | Q(reason="undo_unknown")}
    if by_key:
        tests |= {"done": _COMMITTED & Q(reused=False), "busy": UNDER_WAY}
    else:
        tests |= {"busy": UNDER_WAY, "stale": Q(stands=True, missed__gt=""), "done": _COMMITTED}
    tests["undone"] = Q(state=State.COMPENSATED)
    found = keyed if by_key else touched.filter(WRITE)
    counts = found.aggregate(all=Count("name"), **{name: Count("name", filter=test) for name, test in tests.items()})
    if not by_key and counts["done"]:  # A reused step and its source are one write.
        counts["done"] = found.filter(_COMMITTED, reused=False).count() or 1
    finding = next((name for name in tests if counts[name]), "declared" if counts["all"] else "read")
    weight = Case(*(When(test, then=place) for place, test in enumerate(tests.values())), default=len(tests))
    return Verdict(finding, by_key, counts, found.order_by(weight, "-changed_at"))
