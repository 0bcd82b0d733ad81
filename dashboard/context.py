"""What the bar at the top of every page shows."""

from typing import Any

from django.http import HttpRequest

from dashboard import listing
from dashboard.access import DECIDERS
from ledger import incidents
from ledger.audit import checks
from ledger.models import Member


def navigation(request: HttpRequest) -> dict[str, Any]:
    member: Member | None = getattr(request, "member", None)
    if member is None:
        return {}
    memberships = Member.objects.filter(user=member.user_id).order_by("project__slug")
    # The last three are lazy, so a fragment that has no bar pays for none.
    return {
        "member": member,
        "project": member.project,
        "may_decide": member.role in DECIDERS,
        "projects": memberships.values_list("project__slug", flat=True),
        "attention": lambda: listing.tally(incidents.needy(member.project)),
        "failed_check": lambda: (check := checks.latest(member.project)) and check.problems,
    }
