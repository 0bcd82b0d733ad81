"""What the bar at the top of every page shows."""

from typing import Any

from django.http import HttpRequest

from dashboard.auth.access import ADMINS, DECIDERS
from dashboard.lists import run_rows
from ledger.audit import scheduled_verify
from ledger.models import Member, Project
from ledger.reads import approvals, incidents, proposals


def navigation(request: HttpRequest) -> dict[str, Any]:
    member: Member | None = getattr(request, "member", None)
    if member is None:
        return {}
    memberships = Member.objects.filter(user=member.user_id).order_by("project__slug")
    # Those that need a query are lazy, so a fragment that has no bar pays for none.
    return {
        "member": member,
        "project": member.project,
        "may_decide": member.role in DECIDERS,
        "is_admin": member.role in ADMINS,
        "projects": memberships.values_list("project__slug", flat=True),
        "attention": lambda: run_rows.tally(incidents.needy(member.project), _asking(member.project)),
        "stops": member.project.stops.order_by("created_at"),
        "failed_check": lambda: (check := scheduled_verify.latest(member.project)) and check.problems,
    }


def _asking(project: Project) -> int:
    return approvals.pending(project).count() + proposals.total(project)
