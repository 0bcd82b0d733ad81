"""Whether the server answers (`GET /healthz`), and how the whole ledger is doing."""

import time
from dataclasses import dataclass

from django.db import DatabaseError, InterfaceError
from django.db.models import Count, Min, OuterRef, Q, Subquery
from django.http import HttpRequest, JsonResponse
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_safe

from ledger.audit import seal_copies
from ledger.core.enums import ApprovalState
from ledger.db import liveness
from ledger.db.sql import query
from ledger.models import Action, Approval, Check, Gate, Project, Run, Seal, Stop
from ledger.reads.figures import gate_use


@require_safe
@never_cache
def healthz(request: HttpRequest) -> JsonResponse:
    try:
        query("SELECT 1")
    except (DatabaseError, InterfaceError):
        return JsonResponse({"status": "unavailable", "detail": "The database does not answer."}, status=503)
    return JsonResponse({"status": "ok"})


OVERDUE_SECONDS = 60  # A dozen lost messages in a row, or a worker with no thread to spare.


@dataclass(frozen=True, slots=True)
class Vitals:
    """Each figure comes from an index of open work, so none grows with the events."""

    runs_needing_attention: int
    open_actions: int
    overdue_actions: int
    oldest_action_seconds: float
    sweep_seconds: float | None  # None before the first sweep.
    unsealed_seconds: float
    failing_seal_copies: int
    failed_verifications: int
    verification_seconds: float  # Since the project that has waited longest was verified.
    pending_approvals: int
    oldest_approval_seconds: float
    limits_reached: int
    stops: int


def read() -> Vitals:
    now = time.time()
    late = Q(due_at__lt=now - OVERDUE_SECONDS)
    queue = Action.objects.filter(open=True).aggregate(
        all=Count("*"), late=Count("pk", filter=late), oldest=Min("created_at")
    )
    swept = liveness.seen_at()
    checks = Check.objects.aggregate(failed=Count("pk", filter=~Q(problems=[])), oldest=Min("checked_at"))
    asked = Approval.objects.filter(state=ApprovalState.PENDING.value).aggregate(all=Count("*"), oldest=Min("asked_at"))
    gated = Project.objects.filter(pk__in=Gate.objects.values("project"))
    return Vitals(
        runs_needing_attention=Run.objects.filter(needs_attention=True).count(),
        open_actions=queue["all"],
        overdue_actions=queue["late"],
        oldest_action_seconds=_age(queue["oldest"], now),
        sweep_seconds=None if swept is None else _age(swept, now),
        unsealed_seconds=_age(_unsealed_since(), now),
        failing_seal_copies=seal_copies.failing().count(),
        failed_verifications=checks["failed"],
        verification_seconds=_age(checks["oldest"], now),
        pending_approvals=asked["all"],
        oldest_approval_seconds=_age(asked["oldest"], now),
        limits_reached=sum(len(gate_use.reached(project)) for project in gated),
        stops=Stop.objects.count(),
    )


def _unsealed_since() -> float | None:
    """No unsealed event is older than this. Its exact time would take a walk through the events."""
    waiting = Run.objects.filter(unsealed=True, seq__gt=0).values_list("project").annotate(Min("created_at"))
    begun: dict[int, float] = dict(waiting)
    last = Seal.objects.filter(project=OuterRef("pk")).order_by("-number").values("sealed_at")[:1]
    sealed = Project.objects.filter(pk__in=begun).annotate(at=Subquery(last)).values_list("pk", "at")
    return min((max(begun[project], at or 0.0) for project, at in sealed), default=None)


def _age(moment: float | None, now: float) -> float:
    return 0.0 if moment is None else max(now - moment, 0.0)
