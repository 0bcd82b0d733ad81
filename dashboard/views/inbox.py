"""The runs that need a person, worst first."""

import time
from dataclasses import dataclass

from django.db.models import Count, Q
from django.http import HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_safe

from dashboard import listing, progress
from dashboard.access import MemberRequest, project_page
from dashboard.views.start import instructions
from ledger.core.words import Reason, Status
from ledger.models import Run

SHOWN = 25  # In each section.
_NEEDY = Q(needs_attention=True)
_SETTLED = _NEEDY & Q(blocking=0)
_STALLED = Q(reason=Reason.NOT_PICKED_UP)
_WAITED = Q(reason__in=[Reason.HOLD_EXPIRED, Reason.HOLD_FAILED])
_HALF_DONE = Q(standing__gt=0) | Q(unknown_writes__gt=0) | Q(broken_groups__gt=0)
SECTIONS = {
    "unknown": ("An effect is unknown or disputed", _NEEDY & Q(blocking__gt=0)),
    "half-done": ("Half done", _SETTLED & ~_STALLED & ~_WAITED & _HALF_DONE),
    "waited": ("A hold ran out or failed", _SETTLED & _WAITED),
    "stalled": ("No agent has picked it up", _SETTLED & _STALLED),
    "safe": ("Safe to resume", _SETTLED & ~_STALLED & ~_WAITED & ~_HALF_DONE),
    "held": ("Waiting, no action needed", Q(status=Status.HELD, needs_attention=False)),
}


@dataclass(frozen=True)
class Section:
    name: str
    heading: str
    entries: list[listing.Entry]
    total: int


@require_safe
@project_page()
def inbox(request: MemberRequest) -> HttpResponse:
    runs = Run.objects.of(request.member.project)
    if not runs.exists():
        return instructions(request)
    totals = runs.filter(_NEEDY | Q(status__in=[Status.HELD, Status.ACTIVE])).aggregate(
        active=Count("pk", filter=Q(status=Status.ACTIVE)),
        needy=Count("pk", filter=_NEEDY),
        **{name: Count("pk", filter=test) for name, (_, test) in SECTIONS.items()},
    )
    # Oldest first: a run that arrives joins the end of its section, and moves no button under the pointer.
    chosen = {
        name: list(runs.filter(test).order_by("status_at", "pk")[:SHOWN])
        for name, (_, test) in SECTIONS.items()
        if totals[name]
    }
    entries = listing.entries(request.member.project, [run for found in chosen.values() for run in found])
    sections = [
        Section(name, SECTIONS[name][0], [entries[run.pk] for run in found], totals[name])
        for name, found in chosen.items()
    ]
    completed = runs.filter(status=Status.COMPLETED, status_at__gt=time.time() - 86400).count()
    context = {"sections": sections, "totals": totals, "completed": completed, "worker": progress.worker()}
    return render(request, "dashboard/inbox.html", context)
