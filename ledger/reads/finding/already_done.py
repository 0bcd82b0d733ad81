"""Whether what a key or a resource names has been done. It gives no verdict without a step to show for it."""

from dataclasses import dataclass
from typing import Literal

from django.db.models import Case, Count, Exists, OuterRef, Q, QuerySet, When

from ledger.core.enums import Orphaned, State
from ledger.models import Project, Step
from ledger.models.projections import UNDER_WAY, WRITE
from ledger.reads import queries
from ledger.reads.resources import print_of

Finding = Literal["doubt", "busy", "stale", "done", "undone", "declared", "read"]
Answer = Literal["yes", "no", "unknown"]
SHOWN = 5  # Of the steps behind a verdict.
_ANSWERS: dict[Finding, Answer] = {"doubt": "unknown", "busy": "unknown", "stale": "yes", "done": "yes"}
# An error in an imported log does not prove that nothing changed.
_UNPROVEN = Q(state=State.ORPHANED) | Q(state=State.FAILED, repaired=False, run__from_log=True)
_COMMITTED = Q(state=State.COMMITTED, reused=False)  # A reused step did nothing itself.


@dataclass(frozen=True)
class Verdict:
    finding: Finding
    by_key: bool
    counts: dict[str, int]  # Of the steps, by the finding that each speaks for, and "all".
    steps: QuerySet[Step]  # Those that decide it come first.

    @property
    def answer(self) -> Answer:
        return _ANSWERS.get(self.finding, "no")


def verdict(project: Project, asked: str) -> Verdict | None:
    """None if `asked` is neither the key nor the resource of any step."""
    keyed, touched = queries.effects(project, key=asked), queries.effects(project, resource=asked)
    by_key = keyed.exists()
    if not (by_key or touched.exists()):
        return None
    # As an intent is answered: a key that one step has committed is done, whatever became of another's try at it.
    holder = Step.objects.filter(_COMMITTED, key=OuterRef("key"), key__gt="")
    doubt = Q(disputed=True) | (_UNPROVEN & ~Exists(holder)) | Q(reason=Orphaned.UNDO_UNKNOWN)
    tests: dict[Finding, Q] = {"doubt": doubt}
    if by_key:
        tests |= {"done": _COMMITTED, "busy": UNDER_WAY}
    else:
        tests |= {"busy": UNDER_WAY, "stale": Q(stands=True, missed__gt=""), "done": _COMMITTED}
    tests["undone"] = Q(state=State.COMPENSATED)
    found = keyed if by_key else _with_holders(touched.filter(WRITE), print_of(project, asked))
    counts = found.aggregate(all=Count("name"), **{name: Count("name", filter=test) for name, test in tests.items()})
    finding = next((name for name in tests if counts[name]), "declared" if counts["all"] else "read")
    weight = Case(*(When(test, then=place) for place, test in enumerate(tests.values())), default=len(tests))
    return Verdict(finding, by_key, counts, found.order_by(weight, "-changed_at"))


def _with_holders(writes: QuerySet[Step], resource: str) -> QuerySet[Step]:
    """What became of a reused or unproven write is told by the others with its key, which may name no resource."""
    keys = writes.filter(Q(reused=True) | _UNPROVEN, key__gt="").order_by().values("key")
    if not keys.exists():
        return writes
    # Each project has its own fingerprints, so these two indexes lead to no other's steps.
    either = Q(resource=resource, resource__gt="") | Q(key__in=keys, key__gt="")
    return Step.objects.filter(either, WRITE).select_related("run")
